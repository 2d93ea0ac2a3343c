"""Filters: cheap lower bounds on distances, which rule rows out unmeasured."""
