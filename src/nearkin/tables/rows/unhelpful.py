"""Find the columns of names, notes, tags and embeddings that say nothing of the target.

Their cells seldom repeat, so they would only blur the distance. Once they are left out, the model
is the one that the table would give without them, and new rows need not have them.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from nearkin.schema.identifiers import is_identifier
from nearkin.schema.roles import Roles
from nearkin.tables.auto import ROWS_TO_RULE_OUT_WORDS, unhelpful_columns
from nearkin.tables.rows.training import TrainingRows


def doubtful_columns(frame: pl.DataFrame, roles: Roles) -> list[str]:
    """Return the columns that have to show their worth. Few rows cannot, so there only names do."""
    if frame.height < ROWS_TO_RULE_OUT_WORDS:
        return [name for name in roles.words if name in roles.identifiers]
    words = [name for name in roles.words if is_identifier(frame[name])]
    tags = [name for name in roles.tags if frame[name].n_unique() >= ROWS_TO_RULE_OUT_WORDS]
    return words + tags + roles.embeddings


def find_unhelpful(training: TrainingRows, doubtful: Collection[str], seed: int) -> list[str]:
    """Return those of the doubtful columns that fail, unless no column would be left."""
    names = training.columns.names
    positions = [at for at, name in enumerate(names) if name in doubtful]
    if not positions or len(names) == 1:
        return []
    failing = unhelpful_columns(
        training.matrix,
        training.columns,
        positions,
        training.targets,
        training.n_classes,
        training.sample_weight,
        training.groups,
        np.random.default_rng(seed),
    )
    return [names[at] for at in failing] if len(failing) < len(names) else []
