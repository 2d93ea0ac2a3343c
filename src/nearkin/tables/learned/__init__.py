"""The automatic model: learn from the training rows what "near" should mean.

`fitting.py` runs the steps. Whatever is fitted to the target exists in several *versions*: one
without each fold, and a last one from all rows. A row that plays the query sees only the version
fitted without its fold, so it is judged as a new row would be.
"""
