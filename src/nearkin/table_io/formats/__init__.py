"""One reader for each format. `detection` tells them apart by their content."""
