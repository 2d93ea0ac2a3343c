"""Which rows are neighbours and what they count for, tuned on out-of-fold searches."""
