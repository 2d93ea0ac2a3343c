"""recall=: search only the cells with the nearest centres, as many as the recall takes."""
