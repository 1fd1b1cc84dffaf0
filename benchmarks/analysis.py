"""Whether the audit finds wrong labels, and whether an explanation names the words that matter.

    python benchmarks/analysis.py [audit] [explanations]

The audit's design was chosen on 20 other intents, and on SST-2's training rows.
"""

import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from common import DATA, run_parts, sst2, teacher_int8

import alberti

FLIPPED, SEEDS = 0.05, 3
SENTENCES, REMOVED = 100, (1, 3)


def flipped_intents(seed: int) -> tuple[list[list[str]], set[int]]:
    """The training rows of 20 intents, and the indices of those that were given another label."""
    with (DATA / "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    intents = sorted({label for _, label in rows})[::4]
    rows, chance = [row for row in rows if row[1] in intents], random.Random(seed)
    flipped = chance.sample(range(len(rows)), round(FLIPPED * len(rows)))
    for index in flipped:
        rows[index][1] = chance.choice([name for name in intents if name != rows[index][1]])
    return rows, set(flipped)


def audit() -> dict[str, Any]:
    """The whole command, start-up included, with its encoder in the cache."""
    found, seconds, core_seconds = [], [], []
    for seed in range(SEEDS):
        rows, flipped = flipped_intents(seed)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "rows.jsonl")
            path.write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in rows))
            clock, used = time.perf_counter(), children_seconds()
            command = [sys.executable, "-m", "alberti", "inspect", path, "--audit"]
            report = json.loads(subprocess.check_output(command))
        seconds.append(time.perf_counter() - clock)
        core_seconds.append(children_seconds() - used)
        first = {suspect["row"] - 1 for suspect in report["suspects"][: len(flipped)]}
        found.append(len(first & flipped) / len(flipped))
    counts = {"rows": len(rows), "flipped": len(flipped)}
    return counts | {"found": found, "seconds": seconds, "core_seconds": core_seconds}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def explanations() -> dict[str, Any]:
    """The fall in the answer's score when words go together. Random ones are drawn once."""
    model, chance = alberti.load(teacher_int8()), random.Random(0)
    long_enough = [text for text, _ in sst2("dev.tsv") if len(text.split()) > 2 * max(REMOVED)]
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


if __name__ == "__main__":
    run_parts("analysis", audit, explanations)
