"""Turn neighbours into a prediction: ties, weights and the tally. It needs no scikit-learn."""
