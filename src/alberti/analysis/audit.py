"""Rows whose label is probably wrong, since a linear model fitted to all the others disagrees.

The model is ridge regression from frozen embeddings to one-hot labels. Its prediction for a text
that it was fitted without has a closed form, so each text is a fold of its own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.analysis.ridge import fit_ridge
from alberti.data import Example
from alberti.data.holdout import fingerprint
from alberti.tasks.calibration import best_temperature, softmax

FEWEST_TEXTS = 3  # of a label; with fewer, the others cannot vouch for any one of them
USUAL_TEMPERATURE = 0.1  # of predictions for one-hot labels, which lie between 0 and 1
# The share of labels that are taken to be random. Calibration would otherwise fit them too.
NOISE = 0.05


@dataclass(frozen=True)
class Audit:
    suspects: list[dict[str, Any]]  # the likeliest first
    agreement: float  # the share of the audited rows whose label was predicted
    majority: float  # the share of the commonest label
    too_rare: list[str]  # labels whose rows were not audited


def audit(examples: Sequence[Example], embed: Callable[[list[str]], np.ndarray]) -> Audit | None:
    """`embed` gives texts their vectors. None if there are not two labels with enough texts."""
    keys = [*map(fingerprint, examples)]
    counts = Counter(label for _, label in set(zip(keys, (e.label for e in examples), strict=True)))
    labels = sorted(str(label) for label, count in counts.items() if count >= FEWEST_TEXTS)
    if len(labels) < 2:
        return None
    numbers = {label: number for number, label in enumerate(labels)}
    rows = [row for row, example in enumerate(examples) if example.label in numbers]
    classes = np.array([numbers[str(examples[row].label)] for row in rows])
    # Copies of a text are left out together, or each would vouch for the others.
    _, firsts, text_of = np.unique(np.array(keys)[rows], return_index=True, return_inverse=True)
    targets = np.zeros((len(firsts), len(labels)))
    np.add.at(targets, (text_of, classes), 1)
    features = _features([examples[rows[first]] for first in firsts], embed)
    predicted = fit_ridge(features, targets / targets.sum(1, keepdims=True)).left_out[text_of]
    probabilities = _calibrated(predicted, classes)
    best, own = probabilities.argmax(1), probabilities[np.arange(len(rows)), classes]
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


def _features(examples: Sequence[Example], embed: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """Of length 1. A pair has both its vectors, their distances and their products."""
    first = _directions(embed([example.text for example in examples]))
    if examples[0].pair is None:
        return first
    second = _directions(embed([example.pair or "" for example in examples]))
    parts = (first, second, np.abs(first - second), first * second * first.shape[1] ** 0.5)
    return np.hstack(parts) / 2


def _directions(vectors: np.ndarray) -> np.ndarray:
    """From the centre, since raw vectors are all much alike."""
    centred = vectors.astype(np.float64) - vectors.mean(0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)


def _calibrated(predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
    rows, floor = np.arange(len(classes)), NOISE / predicted.shape[1]
    logits = predicted / USUAL_TEMPERATURE

    def loss(temperature: float) -> float:
        own = softmax(logits / temperature)[rows, classes]
        return -np.log((1 - NOISE) * own + floor).sum()

    return softmax(logits / best_temperature(loss))


def _suspect(example: Example, suggested: str, score: float) -> dict[str, Any]:
    pair = {} if example.pair is None else {"pair": example.pair}
    given = {"row": example.row, "text": example.text, **pair, "label": example.label}
    return given | {"suggested": suggested, "score": score}
