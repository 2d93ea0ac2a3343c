import numpy as np
import pytest

from nearkin.tables.rows.partial_copies import find_partial_copies


def with_gaps(matrix, rng):
    return np.where(rng.random(matrix.shape) < 0.04, np.nan, matrix)


@pytest.mark.parametrize("seed", range(3))
def test_copies_that_lost_cells_lead_to_the_fullest(seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(0, 200, 500)
    matrix = with_gaps(rng.integers(0, 30, (200, 10))[source], rng)
    # Whole copies are found beforehand.
    kept = np.unique(np.nan_to_num(matrix, nan=-1), axis=0, return_index=True)[1]
    matrix, source = matrix[kept], source[kept]
    originals = find_partial_copies(matrix, source % 2, None)
    gaps = np.isnan(matrix).sum(axis=1)
    assert (source[originals] == source).all()
    assert gaps[originals].tolist() == [gaps[source == one].min() for one in source]
    assert len(set(originals)) == len(set(source))
    own_groups = np.arange(len(source))
    assert (find_partial_copies(matrix, source % 2, own_groups) == own_groups).all()


@pytest.mark.parametrize("noise", [0.03, 0.1, 0.5])
def test_columns_that_go_together_make_no_copies(noise):
    rng = np.random.default_rng(0)
    party = rng.integers(0, 2, 600)
    votes = with_gaps(party[:, None] ^ (rng.random((600, 30)) < noise), rng)
    assert (find_partial_copies(votes, party, None) == np.arange(600)).all()
