"""Pseudo-labels for compressing a model that has no labelled rows to judge by."""

import random
from dataclasses import replace

from alberti.checkpoint import Checkpoint
from alberti.compression.reference import FEWEST_JUDGED, outputs_of
from alberti.data import Example, Origin
from alberti.training.split import Split

MOST_ROWS = 400


def self_labelled(model: Checkpoint, split: Split) -> Split:
    """The split with some unlabelled texts added as rows, labelled by the model.

    Each label is sampled from the model's probabilities, so calibration leaves those as they are.
    """
    task, chance = split.task, random.Random(0)
    texts = chance.sample(split.unlabelled, min(len(split.unlabelled) // 2, MOST_ROWS))
    if len(texts) < FEWEST_JUDGED:  # Even a handful of texts must leave rows on both sides.
        texts += map(Example, split.name_texts() * 2)
    rows = []
    for text, outputs in zip(texts, outputs_of(model, task, texts), strict=True):
        shares = task.probabilities(outputs).tolist()
        [label] = chance.choices(task.labels, shares)
        by_label = tuple(zip(task.labels, shares, strict=True))
        rows.append(replace(text, label=label, shares=by_label, origin=Origin.GUESSED))
    return split.with_rows([*split.train, *rows[::2]], split.held_out or rows[1::2])
