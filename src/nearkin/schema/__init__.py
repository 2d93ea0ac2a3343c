"""What each column of a table is, whether it comes from a file, a frame or an array."""
