"""The rows of a table most like a given row. Imports no scikit-learn."""
