"""Write a new table (`writing`), or a file's own with values in its gaps (`patching`)."""
