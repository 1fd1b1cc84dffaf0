"""`suggest`: reading the labels so far, running the models, and choosing the next rows."""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from alberti import checkpoint
from alberti.analysis import sampling
from alberti.analysis.directions import embedded
from alberti.analysis.label_vectors import label_text, label_vectors
from alberti.analysis.pool import SAMPLE_ROWS, Pool, PoolRow, read_pool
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
from alberti.data.table import count_rows
from alberti.engine import Predictor
from alberti.errors import DataError
from alberti.messages import silenced
from alberti.options import warn_of_unused

log = logging.getLogger("alberti")

ABOUT_LABELS = ("label_column", "exact_labels", "complete")


class Known(NamedTuple):
    """A row that has been shown to a person already."""

    example: Example
    classes: tuple[str, ...] = ()  # none if it is blank, or if its label is a number
    is_skipped: bool = False  # It was left blank though later rows were labelled.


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
) -> tuple[Pool, list[Known]]:
    """Read the pool and the labelled files. Only options about labels apply to the latter."""
    of_labels = ReadOptions(**{name: getattr(options, name) for name in ABOUT_LABELS})
    of_pool = replace(options, **{name: getattr(ReadOptions, name) for name in ABOUT_LABELS})
    expected = model.task.expected() if model else Expected(labels=names, numbered_labels=names)
    record, known = checkpoint.read_split(model.folder if model else None), list[Known]()
    with open_inputs(source, of_pool, expected, "cells") as inputs:
        texts = tuple(inputs.header[at] for at in inputs.text_positions)
        alike = replace(expected, columns=Columns(texts, None), texts=len(texts) or None)
        for each in labelled:
            known += _read_labels(each, of_labels, alike, known)
        seed += len(known) + len(record.train)  # so that each round has another sample
        examples = [row.example for row in known]
        pool = read_pool(inputs, options.label_column, examples, record, seed)
    if pool.labelled:
        with silenced():
            known += _read_labels(pool.labelled, replace(of_labels, label_column=()), alike, known)
    known += map(Known, pool.learned)
    return pool, random.Random(seed).sample(known, min(len(known), SAMPLE_ROWS))


def choose(
    pool: Pool,
    count: int,
    known: Sequence[Known],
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
    both = embedded([*examples, *(row.example for row in known)], encoder.logits)
    vectors, known_vectors = both[: len(examples)], both[len(examples) :]
    if model:
        guesses = _by_model(model, examples)
    else:
        members = [(row, label) for row, own in enumerate(known) for label in own.classes]
        points = known_vectors[[row for row, _ in members]]
        if names:  # A name counts as one more row of its label.
            raw = encoder.logits([label_text(*described) for described in names.items()])
            points = np.vstack([points, label_vectors(raw, both)])
        guesses = _by_centroids(vectors, points, [*(label for _, label in members), *names])
    are_skipped = np.array([row.is_skipped for row in known])
    weights = guesses.weights * sampling.weights_for_scope(vectors, known_vectors, are_skipped)
    order, picked = sampling.best_first(vectors, known_vectors, weights), NearCopies()
    distinct = (row for row in order if picked.add_if_new(pool.candidates[row].sketch))
    rows = [*islice(distinct, count)]
    return [pool.candidates[row] for row in rows], [guesses.labels[row] for row in rows]


def _read_labels(
    source: Source, options: ReadOptions, expected: Expected, earlier: Sequence[Known]
) -> list[Known]:
    """Labels are spelled as in the `earlier` rows. A blank row counts if `suggest` chose it."""
    labels = dict.fromkeys([*expected.labels, *(name for row in earlier for name in row.classes)])
    dataset = read_labelled(source, options, replace(expected, labels=(*labels,)), partly=True)
    blank = dataset.unlabelled if dataset.layout == "suggest" else []
    if not (dataset.examples or blank):
        raise DataError(f"{dataset.name} has no labels. Name their column with --label-column.")
    if blank:
        problem = f"{len(blank):,} of its rows have no label yet"
        log.warning(f"{dataset.name}: {problem}. They are not chosen again.")
    last = max((example.row for example in dataset.examples), default=0)
    known = [Known(each, _classes(each.label or "", dataset.kind)) for each in dataset.examples]
    return known + [Known(example, is_skipped=example.row < last) for example in blank]


def _classes(label: str, kind: LabelKind) -> tuple[str, ...]:
    """An empty set of labels is a class of its own."""
    if kind == LabelKind.SET:
        return tuple(split_labels(label)) or ("",)
    return (label,) if kind == LabelKind.CLASS else ()


def _by_model(model: Predictor, examples: Sequence[Example]) -> Guesses:
    """`exit_temperature` is undone, since it would make the easiest texts look unsure."""
    last, temperature = len(model.config.passes), model.config.exit_temperature
    rows = model.rows(examples)
    outputs = (row.outputs * (temperature if row.depth < last else 1) for row in rows)
    scores = np.stack([*map(model.task.probabilities, outputs)])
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
