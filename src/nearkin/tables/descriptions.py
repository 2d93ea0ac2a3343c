"""What `help()` says of the parameters that the table classes share."""

from nearkin.messages.docstrings import parameters_from

_FILTERS = {
    "where": 'A SQL condition, such as "age < 25". Only rows that pass it can be neighbours.',
    "same": "A column, or several, in which a neighbour must have the query's value.",
    "different": "A column, or several, in which a neighbour must have another value.",
}

with_settings = parameters_from(
    {
        "k": "How many neighbours vote. The textbook default is 5, or all rows if they are fewer.",
        "metric": '"euclidean", the textbook default, or "manhattan", "cosine" and others.',
        "weights": '"uniform", the textbook default, or "distance", "gaussian", "triangular",\n'
        '"epanechnikov", "rank", or a function of the distances.',
        "scale": '"z" for z-scores, the textbook default, or "none".',
        "missing": '"mean" keeps rows with gaps, and "drop" keeps them from being neighbours.',
        "columns": "The only columns to measure.",
        "ignore": "Columns to leave out.",
        "id": "The column that names the rows. It never enters the distance.",
        "types": 'Maps a column to "words", "tags", "category" or another type of `read_table`.',
        "weigh": 'A mapping such as {"age": 3}, which multiplies a column\'s differences.',
        "place": "The latitude and longitude, which the textbook distance takes as one position\n"
        "on the globe. By default they are found by name, and False leaves them plain numbers.",
        "group": "A column, such as a patient's number, whose rows must not vouch for each other.",
        "time": "The column that new rows come later in. By default, the latest measured date.",
        "threshold": 'A mapping such as {"Yes": 0.2}: a class is predicted as soon as its\n'
        "probability reaches that. It can be changed without fitting again.",
        "seed": "The same seed gives the same model.",
        "device": 'Where to search: "cpu", "cuda" or a GPU\'s number, as in "cuda:1".',
    }
)

with_prediction_parameters = parameters_from(
    {
        "X": "The new rows: a frame, a mapping or an array, with the measured columns.",
        "coverage": "The share of new rows for which the answer holds the truth.",
        **_FILTERS,
    }
)

with_search_parameters = parameters_from(
    {
        "name": "The row's name, or its label in a pandas index. With a list, the search starts\n"
        "from the middle of those rows.",
        "k": "How many neighbours. By default 5, or all the other rows if they are fewer.",
        "row": "In place of `name`, the row's number from 0, or a list of numbers.",
        "like": "In place of `name`, a mapping or a row of a frame. Only its columns are measured.",
        "explain": "Add the columns in which each neighbour is most `alike`, and in which it\n"
        "`differs`.",
        "other": "The table whose rows look for a match.",
        "on": "Maps columns of `other` to the fitted table's, where their names differ.",
        "progress": "Called now and then with (steps done, all steps).",
        **_FILTERS,
    }
)
