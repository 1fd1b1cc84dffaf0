"""Vectors for labels that have only a name, in the space of a sentence encoder."""

import re

import numpy as np

NEIGHBOURS = 30  # the unlabelled texts that a name moves toward

_WORD_BREAK = re.compile(r"[_\-./:\s]+|(?<=[a-z])(?=[A-Z])")


def label_text(name: str, description: str = "") -> str:
    """What the encoder reads for a label. `card_arrival` and `CardArrival` become two words."""
    words = _WORD_BREAK.sub(" ", name).strip() or name
    return f"{words}: {description}" if description else words


def directions(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Of length 1 from the centre, since an encoder's raw vectors are all much alike."""
    centred = vectors - centre
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)


def label_vectors(names: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Directions `[labels, H]` from the texts' centre, each moved toward its nearest texts.

    `names` `[labels, H]` and `texts` `[rows, H]` are the encoder's raw vectors.
    """
    texts = directions(texts, texts.mean(0))
    names = directions(names, names.mean(0))
    count = max(1, min(NEIGHBOURS, len(texts) // len(names)))
    nearest = np.argpartition(-names @ texts.T, count - 1)[:, :count]
    return directions(names + texts[nearest].mean(1), np.zeros(1, np.float32))
