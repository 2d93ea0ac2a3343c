"""The automatic model's features of words, tags and embeddings in format 2."""

import numpy as np

from nearkin.schema.composites import Composite
from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto.composites.classes import ClassMixer
from nearkin.tables.auto.composites.encoding import CellEncoder
from nearkin.tables.auto.composites.features import CompositeFeatures
from nearkin.tables.auto.composites.vectorisers import (
    EmbeddingVectoriser,
    TermVectoriser,
    Vectoriser,
)
from nearkin.tables.formats.fields import Document, Fields, are_indices, require
from nearkin.tables.formats.textbook_composites import read_vocabulary

# What a file may ask for, so that every feature is finite.
_LARGEST_NUMBER = 1e12


def write_composite_features(features: CompositeFeatures) -> Document | None:
    if not features.layout.composites:
        return None
    return {
        "label_positions": features.label_positions,
        "encoders": [_write_encoder(encoder) for encoder in features.encoders],
        "mixer": None if features.mixer is None else _write_mixer(features.mixer),
    }


def read_composite_features(encoder: Fields, layout: MatrixColumns) -> CompositeFeatures:
    """Read the part of a learned encoder's fields that a table with such columns has."""
    if not layout.composites:
        return CompositeFeatures(layout, np.empty(0, np.int64))
    fields = encoder.part("composites")
    label_positions = fields.array("label_positions", "i", 1).astype(np.int64)
    require(are_indices(label_positions - layout.n_plain, len(layout.composites)), "columns")
    encoders = [_read_encoder(part, layout) for part in fields.parts("encoders")]
    mixer = _read_mixer(fields.part("mixer"), encoders) if fields.has("mixer") else None
    return CompositeFeatures(layout, label_positions, encoders, mixer)


def _write_encoder(encoder: CellEncoder) -> Document:
    return {
        "position": encoder.position,
        "vectoriser": _write_vectoriser(encoder.vectoriser),
        "n_scores": encoder.n_scores,
        "coefficients": encoder.coefficients,
        "known_cells": encoder.known_cells,
        "known_features": encoder.known_features,
    }


def _read_encoder(fields: Fields, layout: MatrixColumns) -> CellEncoder:
    position = fields.value("position", int)
    require(0 <= position - layout.n_plain < len(layout.composites), "columns")
    composite = layout.composite_at(position)
    encoder = CellEncoder(
        composite=composite,
        position=position,
        vectoriser=_read_vectoriser(fields.part("vectoriser"), composite),
        n_scores=fields.value("n_scores", int),
        coefficients=_read_modest(fields, "coefficients", 2),
        known_cells=fields.array("known_cells", "i", 1),
        known_features=_read_modest(fields, "known_features", 2),
    )
    cells = encoder.known_cells
    require(len(encoder.coefficients) == encoder.vectoriser.width, "terms")
    require(0 <= encoder.n_scores <= encoder.n_features, "scores")
    require(len(cells) and are_indices(cells, composite.n_known), "cells")
    require((cells[1:] > cells[:-1]).all(), "cells")
    require(encoder.known_features.shape == (len(cells), encoder.n_features), "cells")
    return encoder


def _write_vectoriser(vectoriser: Vectoriser) -> Document:
    if isinstance(vectoriser, TermVectoriser):
        return {"vocabulary": vectoriser.vocabulary.to_arrays()}
    return {
        "unit": vectoriser.unit,
        "mean": vectoriser.mean,
        "spread": vectoriser.spread,
        "largest_value": vectoriser.largest_value,
    }


def _read_vectoriser(fields: Fields, composite: Composite) -> Vectoriser:
    if composite.kind != "embedding":
        return TermVectoriser(read_vocabulary(fields, composite))
    vectoriser = EmbeddingVectoriser(
        unit=fields.value("unit", float),
        mean=fields.array("mean", "f", 1),
        spread=fields.value("spread", float),
        largest_value=fields.value("largest_value", float),
    )
    vectors = composite.column.vectors
    require(vectors is not None and vectoriser.width == vectors.shape[1], "embeddings")
    require(vectoriser.unit > 0 and vectoriser.spread > 0, "embeddings")
    require(0 < vectoriser.largest_value <= _LARGEST_NUMBER, "embeddings")
    return vectoriser


def _write_mixer(mixer: ClassMixer) -> Document:
    return {"priors": mixer.priors, "factors": mixer.factors, "least_odds": mixer.least_odds}


def _read_mixer(fields: Fields, encoders: list[CellEncoder]) -> ClassMixer:
    mixer = ClassMixer(
        priors=fields.array("priors", "f", 1),
        factors=_read_modest(fields, "factors", 1),
        least_odds=fields.value("least_odds", float),
    )
    widths = [encoder.n_scores for encoder in encoders if encoder.n_scores]
    require({*widths} == {len(mixer.priors)}, "scores")
    require(len(mixer.factors) == ClassMixer.n_factors(len(widths)), "scores")
    require(((mixer.priors > 0) & (mixer.priors <= 1)).all() and mixer.least_odds > 0, "classes")
    return mixer


def _read_modest(fields: Fields, name: str, ndim: int) -> np.ndarray:
    values = fields.array(name, "f", ndim)
    require(float(np.abs(values).max(initial=0)) <= _LARGEST_NUMBER, name)
    return values
