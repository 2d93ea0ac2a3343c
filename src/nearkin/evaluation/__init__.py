"""Score table models on rows that they have not seen."""
