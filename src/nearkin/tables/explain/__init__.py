"""Why a model answers as it does: the rows behind a prediction, and the columns that matter."""
