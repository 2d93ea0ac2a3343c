from hypothesis import given
from hypothesis import strategies as st

from nearkin.messages import shortened

PARTS = st.sampled_from(["Department of Public", "x" * 30, "a", "b"])


@given(st.lists(st.lists(PARTS, min_size=1, max_size=5).map(" ".join)), st.integers(12, 40))
def test_labels_are_short_and_equal_only_where_their_texts_are(texts, most):
    labels = shortened(texts, most)
    assert len(set(labels)) == len(set(texts)) == len(set(zip(texts, labels, strict=True)))
    assert all(len(label) <= most + len(" (99)") for label in labels)
    assert all(
        label == text for text, label in zip(texts, labels, strict=True) if len(text) <= most
    )
