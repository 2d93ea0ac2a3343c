"""The table models' files, field by field. docs/file-format.md describes them."""
