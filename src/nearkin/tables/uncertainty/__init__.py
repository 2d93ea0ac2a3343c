"""Intervals and sets that hold: on rows like the training rows, beyond them, and later."""
