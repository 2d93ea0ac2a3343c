"""Cross-validation within the training rows: the folds, the models compared, the learning curve."""
