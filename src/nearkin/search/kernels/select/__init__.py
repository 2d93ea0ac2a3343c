"""Selection: keep the k nearest of the rows that an engine proposes."""
