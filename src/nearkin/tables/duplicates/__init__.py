"""Group the rows of a table that are the same thing. Start at `finding.py`."""
