"""scikit-learn's neighbour estimators, under their own names, on nearkin's search."""
