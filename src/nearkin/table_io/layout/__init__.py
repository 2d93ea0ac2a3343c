"""Find the table among a file's cells: its header, its rows, and what is no part of it.

`table` takes the steps in order. `shapes` learns what a row of data looks like, `header` finds the
row of names and `headings` the rows that belong with it, `ragged` lines up uneven rows, and
`repeats` and `footer` drop what is no data. Every line that is skipped gets a remark.
"""
