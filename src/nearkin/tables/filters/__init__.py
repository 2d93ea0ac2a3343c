"""Choose which rows may be neighbours. A filter changes no distance."""
