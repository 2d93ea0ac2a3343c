"""Functions that join the layers below."""
