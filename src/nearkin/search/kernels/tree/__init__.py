"""The kd-tree over dense rows: growing it, packing its cells, and searching it."""
