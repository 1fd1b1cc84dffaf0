"""Whether the audit finds wrong labels, and whether an explanation names the words that matter.

The audit's design was chosen on 20 other intents, and on SST-2's training rows.
"""

import random
from statistics import fmean
from typing import Any

import numpy as np

import alberti

from harness import data
from harness.cache import albert_int8

FLIPPED, DRAWS = 0.05, 3
SENTENCES, REMOVED = 100, (1, 3)


def flipped_intents(seed: int) -> tuple[data.Rows, set[int]]:
    """The training rows of 20 intents, and the indices of those that were given another label."""
    rows = data.labelled(data.BANKING77.train)
    intents = sorted({label for _, label in rows})[::4]
    rows, chance = [row for row in rows if row[1] in intents], random.Random(seed)
    flipped = chance.sample(range(len(rows)), round(FLIPPED * len(rows)))
    for index in flipped:
        text, label = rows[index]
        rows[index] = text, chance.choice([name for name in intents if name != label])
    return rows, set(flipped)


def audit() -> dict[str, Any]:
    """The share of the flipped rows that are among as many of the first suspects."""
    found = []
    for seed in range(DRAWS):
        rows, flipped = flipped_intents(seed)
        suspects = alberti.inspect(rows, audit=True)["suspects"][: len(flipped)]
        found.append(fmean(suspect["row"] - 1 in flipped for suspect in suspects))
    return {"rows": len(rows), "flipped": len(flipped), "found": found}


def explanations() -> dict[str, Any]:
    """How far the answer's score falls when the top words are removed, or random ones."""
    model, chance = alberti.load(albert_int8(), threads=1), random.Random(0)
    long_enough = [t for t in data.texts(data.SST2.scored) if len(t.split()) > 2 * max(REMOVED)]
    texts = chance.sample(long_enough, SENTENCES)
    answers = model.predict(texts, explain=True)
    classes = [model.labels.index(answer.label) for answer in answers]
    scores = np.array([answer.score for answer in answers])

    def effect(chosen: list[list[Any]]) -> dict[str, float]:
        shorter = [*map(without, texts, chosen)]
        left = model.predict_proba(shorter)[np.arange(len(texts)), classes]
        error = float((scores - left).std(ddof=1) / len(texts) ** 0.5)
        return {"fall": fmean(scores - left), "standard_error": error, "flipped": fmean(left < 0.5)}

    ranked = [sorted(answer.explanation, key=lambda word: -word.weight) for answer in answers]
    return {"sentences": len(texts)} | {
        f"{count} removed": {
            "top": effect([own[:count] for own in ranked]),
            "random": effect([chance.sample(own, count) for own in ranked]),
        }
        for count in REMOVED
    }


def without(text: str, words: list[Any]) -> str:
    for word in sorted(words, key=lambda word: -word.start):
        text = text[: word.start] + text[word.end :]
    return " ".join(text.split())


PARTS = {"score:audit": audit, "score:explanations": explanations}
