"""Rows whose label is probably wrong, since a linear model fitted to all the others disagrees.

The model is ridge regression from frozen embeddings to one-hot labels. Its prediction for a text
that it was fitted without has a closed form, so each text is a fold of its own.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.analysis.directions import Embed, embedded
from alberti.analysis.ridge import PENALTIES, fit_ridge
from alberti.data import Example
from alberti.data.copies import sketch
from alberti.tasks.calibration import best_temperature, softmax

FEWEST_TEXTS = 3  # of a label; with fewer, the others cannot vouch for any one of them
USUAL_TEMPERATURE = 0.1  # as a share of a row's greatest prediction, which many labels make small
# The share of labels that are taken to be random. Calibration would otherwise fit them too.
NOISE = 0.05
# With thousands of labels, a matrix of all rows by all labels would not fit in memory.
LABELS_AT_ONCE, SCORES_AT_ONCE = 256, 4_000_000


@dataclass(frozen=True)
class Audit:
    suspects: list[dict[str, Any]]  # the likeliest first
    agreement: float  # the share of the audited rows whose label was predicted
    majority: float  # the share of the commonest label
    too_rare: list[str]  # labels whose rows were not audited


def audit(examples: Sequence[Example], embed: Embed) -> Audit | None:
    """Find the suspect labels. None unless at least two labels have enough texts."""
    keys = [*map(sketch, examples)]
    distinct = {(key, example.label) for key, example in zip(keys, examples, strict=True)}
    counts = Counter(label for _, label in distinct)
    labels = sorted(str(label) for label, count in counts.items() if count >= FEWEST_TEXTS)
    if len(labels) < 2:
        return None
    numbers = {label: number for number, label in enumerate(labels)}
    rows = [row for row, example in enumerate(examples) if example.label in numbers]
    classes = np.array([numbers[str(examples[row].label)] for row in rows])
    # Copies of a text, or near copies, are left out together, or each would vouch for the others.
    _, firsts, text_of = np.unique(np.array(keys)[rows], return_index=True, return_inverse=True)
    features = embedded([examples[rows[first]] for first in firsts], embed).astype(np.float64)
    logits_of = _left_out_logits(features, text_of, classes)
    # Each part is spread evenly over the rows, so the first one can calibrate all.
    part_count = math.ceil(len(rows) * len(labels) / SCORES_AT_ONCE)
    parts = [np.arange(start, len(rows), part_count) for start in range(part_count)]
    temperature = _temperature(logits_of(parts[0]), classes[parts[0]])
    best, own = np.empty_like(classes), np.empty(len(rows))
    for part in parts:
        scores = softmax(logits_of(part) / temperature)
        best[part], own[part] = scores.argmax(1), scores[np.arange(len(part)), classes[part]]
    floor = NOISE / len(labels)
    chance_wrong = floor / ((1 - NOISE) * own + floor)  # by Bayes' rule
    doubted = np.flatnonzero(best != classes)
    suspects = [
        _suspect(examples[rows[index]], labels[best[index]], float(chance_wrong[index]))
        for index in doubted[np.argsort(own[doubted], kind="stable")]
    ]
    return Audit(
        suspects,
        agreement=1 - len(doubted) / len(rows),
        majority=float(np.bincount(classes).max() / len(rows)),
        too_rare=sorted(str(label) for label in counts if label not in numbers),
    )


def _left_out_logits(
    features: np.ndarray, text_of: np.ndarray, classes: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit the texts, and return a function from rows to their leave-one-out logits."""
    shares, labels = 1 / np.bincount(text_of)[text_of], np.arange(classes.max() + 1)

    def targets(texts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Each of these labels' share of the rows of each of these texts. Both are sorted."""
        found = np.zeros((len(texts), len(wanted)))
        rows = np.isin(text_of, texts) & np.isin(classes, wanted)
        places = texts.searchsorted(text_of[rows]), wanted.searchsorted(classes[rows])
        np.add.at(found, places, shares[rows])
        return found

    weight = np.empty((len(labels), features.shape[1]), np.float32)
    bias, penalties = np.empty(len(labels), np.float32), PENALTIES
    block_count = math.ceil(len(labels) / LABELS_AT_ONCE)
    for block in (labels[start::block_count] for start in range(block_count)):
        fit = fit_ridge(features, targets(np.arange(len(features)), block), penalties)
        weight[block], bias[block], penalties = fit.weight, fit.bias, np.array([fit.penalty])

    def logits_of(rows: np.ndarray) -> np.ndarray:
        texts, places = np.unique(text_of[rows], return_inverse=True)
        fitted, leverage = features[texts] @ weight.T + bias, fit.leverage[texts, None]
        left_out = (fitted - leverage * targets(texts, labels)) / (1 - leverage)
        return left_out[places]

    return logits_of


def _temperature(logits: np.ndarray, classes: np.ndarray) -> float:
    rows, floor = np.arange(len(classes)), NOISE / logits.shape[1]
    usual = USUAL_TEMPERATURE * float(logits.max(1).mean())

    def loss(factor: float) -> float:
        own = softmax(logits / (usual * factor))[rows, classes]
        return -np.log((1 - NOISE) * own + floor).sum()

    return usual * best_temperature(loss)


def _suspect(example: Example, suggested: str, score: float) -> dict[str, Any]:
    pair = {} if example.pair is None else {"pair": example.pair}
    given = {"row": example.row, "text": example.text, **pair, "label": example.label}
    return given | {"suggested": suggested, "score": score}
