"""Neighbours and predictions for tables with text, dates and gaps."""
