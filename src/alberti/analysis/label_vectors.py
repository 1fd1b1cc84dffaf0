"""Vectors for labels that have only a name, in the space of a sentence encoder."""

import re

import numpy as np

from alberti.analysis.directions import directions
from alberti.tasks.calibration import softmax

NEIGHBOURS = 30  # the unlabelled texts that a name first moves toward
PULL = 2  # the weight of a label's texts, beside that of its name
STEPS, TEMPERATURE = 3, 0.05  # With more steps, labels drift from their names to mere topics.

_WORD_BREAK = re.compile(r"[_\-./:\s]+|(?<=[a-z])(?=[A-Z])")


def label_text(name: str, description: str = "") -> str:
    """What the encoder reads for a label. `card_arrival` and `CardArrival` become two words."""
    words = _WORD_BREAK.sub(" ", name).strip() or name
    return f"{words}: {description}" if description else words


def label_vectors(names: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Directions `[labels, H]` from the texts' centre, given the encoder's vectors of both.

    Each name moves toward its nearest texts. A few steps of soft k-means follow, in which the
    names hold the centres back.
    """
    texts, names = directions(texts, texts.mean(0)), directions(names, names.mean(0))
    count = max(1, min(NEIGHBOURS, len(texts) // len(names)))
    nearest = np.argpartition(-names @ texts.T, count - 1)[:, :count]
    vectors = directions(names + PULL * texts[nearest].mean(1))
    for _ in range(STEPS):
        shares = softmax(texts @ vectors.T / TEMPERATURE).astype(texts.dtype)  # [rows, labels]
        vectors = directions(names + PULL * directions(shares.T @ texts))
    return vectors
