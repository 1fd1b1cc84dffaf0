"""`suggest`: reading the labels so far, running the models, and choosing the next rows."""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from alberti import checkpoint
from alberti.analysis import sampling
from alberti.analysis.directions import embedded
from alberti.analysis.label_vectors import label_text, label_vectors
from alberti.data import (
    Columns,
    Example,
    Expected,
    LabelKind,
    ReadOptions,
    Source,
    open_inputs,
    read_labelled,
    split_labels,
)
from alberti.data.copies import NearCopies
from alberti.data.pool import SAMPLE_ROWS, Pool, PoolRow, read_pool
from alberti.data.table import count_rows
from alberti.engine import Predictor
from alberti.errors import DataError
from alberti.messages import silenced
from alberti.options import warn_of_unused

log = logging.getLogger("alberti")

ABOUT_LABELS = ("label_column", "exact_labels", "complete")


@dataclass(frozen=True)
class Known:
    """What has been shown to a person already."""

    examples: tuple[Example, ...] = ()
    classes: tuple[tuple[str, ...], ...] = ()  # of each; none if it was passed over, or is a number

    def __add__(self, other: "Known") -> "Known":
        return Known(self.examples + other.examples, self.classes + other.classes)

    @classmethod
    def without_classes(cls, examples: Sequence[Example]) -> "Known":
        return cls(tuple(examples), ((),) * len(examples))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for own in self.classes for label in own))

    def sample(self, seed: int) -> "Known":
        count = len(self.examples)
        chosen = random.Random(seed).sample(range(count), min(count, SAMPLE_ROWS))
        examples = tuple(self.examples[row] for row in chosen)
        return Known(examples, tuple(self.classes[row] for row in chosen))


class Guesses(NamedTuple):
    weights: np.ndarray  # [rows]: how much a label near each would teach
    labels: Sequence[str]  # the likeliest for each row, or "" if there is nothing to go by


def read_sources(
    source: Source,
    labelled: Sequence[Source],
    options: ReadOptions,
    names: tuple[str, ...],
    model: Predictor | None,
    seed: int,
) -> tuple[Pool, Known]:
    """Read the pool and the labelled files. Only options about labels apply to the latter."""
    of_labels = ReadOptions(**{name: getattr(options, name) for name in ABOUT_LABELS})
    of_pool = replace(options, **{name: getattr(ReadOptions, name) for name in ABOUT_LABELS})
    expected = model.task.expected() if model else Expected(labels=names, numbered_labels=names)
    record, known = checkpoint.read_split(model.folder if model else None), Known()
    with open_inputs(source, of_pool, expected) as inputs:
        texts = tuple(inputs.header[at] for at in inputs.text_positions)
        alike = replace(expected, columns=Columns(texts, None), texts=len(texts) or None)
        for each in labelled:
            known = _with_file(known, each, of_labels, alike)
        seed += len(known.examples) + len(record.train)  # so that each round has another sample
        pool = read_pool(inputs, options.label_column, known.examples, record, seed)
    if pool.labelled:
        with silenced():
            known = _with_file(known, pool.labelled, replace(of_labels, label_column=()), alike)
    return pool, (known + Known.without_classes(pool.learned)).sample(seed)


def choose(
    pool: Pool,
    count: int,
    known: Known,
    names: Mapping[str, str],
    encoder: Predictor,
    model: Predictor | None,
) -> tuple[list[PoolRow], list[str]]:
    """The rows, the most useful first, and the likeliest label of each."""
    examples = [row.example for row in pool.candidates]
    if names and (model or examples[0].pair is not None):
        warn_of_unused(["label_names"], "a model's own labels" if model else "pairs of texts")
        names = {}
    log.info(f"Choosing among {count_rows(len(examples))}, by the embeddings of {encoder.name}.")
    both = embedded([*examples, *known.examples], encoder.logits)
    vectors, known_vectors = both[: len(examples)], both[len(examples) :]
    if model:
        guesses = _by_model(model, examples)
    else:
        members = [(row, label) for row, own in enumerate(known.classes) for label in own]
        points = known_vectors[[row for row, _ in members]]
        if names:  # A name counts as one more row of its label.
            raw = encoder.logits([label_text(*described) for described in names.items()])
            points = np.vstack([points, label_vectors(raw, both)])
        guesses = _by_centroids(vectors, points, [*(label for _, label in members), *names])
    order, picked = sampling.best_first(vectors, known_vectors, guesses.weights), NearCopies()
    distinct = (row for row in order if picked.add_if_new(pool.candidates[row].sketch))
    rows = [*islice(distinct, count)]
    return [pool.candidates[row] for row in rows], [guesses.labels[row] for row in rows]


def _with_file(known: Known, source: Source, options: ReadOptions, expected: Expected) -> Known:
    """Add a labelled file. Its blank rows count only if `suggest` chose them."""
    expected = replace(expected, labels=tuple(dict.fromkeys(expected.labels + known.labels)))
    dataset = read_labelled(source, options, expected, partly=True)
    passed_over = dataset.unlabelled if dataset.layout == "suggest" else []
    if not (dataset.examples or passed_over):
        raise DataError(f"{dataset.name} has no labels. Name their column with --label-column.")
    if passed_over:
        blank = f"{len(passed_over):,} of its rows have no label yet"
        log.warning(f"{dataset.name}: {blank}. They are not chosen again.")
    classes = tuple(_classes(example.label or "", dataset.kind) for example in dataset.examples)
    return known + Known(tuple(dataset.examples), classes) + Known.without_classes(passed_over)


def _classes(label: str, kind: LabelKind) -> tuple[str, ...]:
    """An empty set of labels is a class of its own."""
    if kind == LabelKind.SET:
        return tuple(split_labels(label)) or ("",)
    return (label,) if kind == LabelKind.CLASS else ()


def _by_model(model: Predictor, examples: Sequence[Example]) -> Guesses:
    scores = model.predict_proba(examples)
    if model.task.label_kind == LabelKind.SET:
        thresholds = np.array(model.task.settings()["thresholds"] or 0.5)
        sets = ["|".join(compress(model.labels, row >= thresholds)) for row in scores]
        return Guesses(sampling.weights_for_sets(scores), sets)
    return _likeliest(scores, model.labels)


def _by_centroids(vectors: np.ndarray, points: np.ndarray, labels: Sequence[str]) -> Guesses:
    distinct, classes = np.unique(labels, return_inverse=True)
    if len(distinct) < 2:
        return Guesses(np.ones(len(vectors)), [""] * len(vectors))
    return _likeliest(sampling.class_probabilities(vectors, points, classes), distinct.tolist())


def _likeliest(scores: np.ndarray, labels: Sequence[str]) -> Guesses:
    return Guesses(
        sampling.weights_for_classes(scores), [labels[best] for best in scores.argmax(1)]
    )
