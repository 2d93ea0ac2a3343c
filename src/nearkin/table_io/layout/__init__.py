"""Find the table among a file's cells: its header, its rows, and what is no part of it.

Every line that is skipped gets a remark.
"""
