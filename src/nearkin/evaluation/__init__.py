"""Score models on rows that they have not seen: splits, the k sweep, comparisons and curves."""
