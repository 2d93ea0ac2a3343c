"""Tell whether two rows with names are the same thing, for matching and for duplicates.

`fields` chooses and reads the columns. `space` makes each row one sparse vector, which an `Index`
searches. `differences` then compares the pairs that were found, column by column.
"""
