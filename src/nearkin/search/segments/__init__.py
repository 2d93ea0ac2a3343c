"""An index that changes: its segments, its row filters, and the merging of their answers."""
