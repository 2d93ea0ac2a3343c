"""Read cells of text as numbers, dates, true and false, or labels.

`columns` tries each of `numbers`, `dates` and `labels` on a column. `strays` decides what a few
unread cells mean, and `conventions` and `centuries` settle cells that can be read in two ways.
"""
