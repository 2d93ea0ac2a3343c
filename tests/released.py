"""What the tests of each released file format share."""

from numpy.testing import assert_allclose

import nearkin

STATES = ["as released", "saved again"]


def file_in_state(released, state, folder):
    if state == "as released":
        return released
    nearkin.load(released).save(folder / "again.nearkin")
    return folder / "again.nearkin"


def assert_answers_as_recorded(model, rows, recorded):
    """All but the sets, which have changed since format 1."""
    predictions = model.predict(rows)
    if "probabilities" in recorded:
        assert predictions.tolist() == recorded["predictions"]
        assert_allclose(model.predict_proba(rows), recorded["probabilities"], rtol=1e-6)
    else:
        assert_allclose(predictions, recorded["predictions"], rtol=1e-6)
        assert_allclose(model.predict_interval(rows, 0.8), recorded["intervals"], rtol=1e-6)
    nearest = model.explain(rows).group_by("query", maintain_order=True).first()
    assert nearest["row"].to_list() == recorded["first_rows"]
    assert_allclose(nearest["distance"], recorded["first_distances"], rtol=1e-6)
