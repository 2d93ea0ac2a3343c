"""Read cells of text as numbers, dates, true and false, or labels."""
