"""The textbook encoding of words, tags and embeddings in format 2."""

from nearkin.schema.composites import Composite
from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.formats.fields import Document, Fields, require
from nearkin.tables.settings import METRICS
from nearkin.tables.textbook_composites import CompositeEncoder, EmbeddingEncoder, TermEncoder
from nearkin.text import Vocabulary


def write_composite(encoder: CompositeEncoder) -> Document:
    if isinstance(encoder, TermEncoder):
        return {"vocabulary": encoder.vocabulary.to_arrays(), "metric": encoder.metric}
    return {"mean": encoder.mean, "spread": encoder.spread, "is_scaled": encoder.is_scaled}


def read_composites(parts: list[Fields], columns: MatrixColumns) -> list[CompositeEncoder]:
    require(len(parts) == len(columns.composites), "columns")
    return [
        (_read_embedding if composite.kind == "embedding" else _read_terms)(part, composite, at)
        for at, (part, composite) in enumerate(
            zip(parts, columns.composites, strict=True), columns.n_plain
        )
    ]


def read_vocabulary(fields: Fields, composite: Composite) -> Vocabulary:
    vocabulary = Vocabulary.from_arrays(fields.unchecked("vocabulary"))
    are_tags = {block.kind == "tags" for block in vocabulary.blocks}
    require(are_tags == {composite.kind == "tags"}, "words")
    return vocabulary


def _read_terms(fields: Fields, composite: Composite, position: int) -> CompositeEncoder:
    metric = fields.value("metric", str)
    require(metric in METRICS, "words")
    return TermEncoder(composite, position, read_vocabulary(fields, composite), metric)


def _read_embedding(fields: Fields, composite: Composite, position: int) -> CompositeEncoder:
    mean = fields.array("mean", "f", 1)
    spread = fields.value("spread", float)
    vectors = composite.column.vectors
    require(vectors is not None and len(mean) == vectors.shape[1] and spread > 0, "embeddings")
    return EmbeddingEncoder(composite, position, mean, spread, fields.value("is_scaled", bool))
