"""Block and sparse attention against full attention, on albert-base-v2."""

import random
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import alberti
from alberti import checkpoint
from alberti.checkpoint.lengths import for_length
from alberti.checkpoint.speed_settings import first_passes
from alberti.config import Head
from alberti.engine.network import Network
from alberti.text import Tokens, pack

from harness.cache import albert_int8, trained
from harness.data import Rows
from harness.memory import in_new_process, peak_rise
from harness.paths import ALBERT, DATA
from harness.timing import THREADS, by_turns

PATTERNS, LENGTHS = ("full", "block", "sparse"), (512, 1024, 2048, 4096)
PASSES, TURNS = 2, 7  # Two passes stand for twelve, though a pattern pays its set-up in full.
SCORED, VALID = 150, 10
WAYS: dict[str, dict[str, Any]] = {
    "full": {"max_length": 1024, "truncate": True},
    "block": {"max_length": 1024, "truncate": True, "attention": "block"},
    "sparse": {"max_length": 1024, "truncate": True, "attention": "sparse"},
    "windows": {},
    "cut to 128": {"max_length": 128, "truncate": True},
}
DISTILLED = {"attention": "block", "layers": 12, "exits": False, "alpha": 1.0, "augment": 0}


def network(precision: str, pattern: str) -> Network:
    stored = checkpoint.read(albert_int8() if precision == "int8" else ALBERT)
    model = for_length(first_passes(stored, PASSES), max(LENGTHS), pattern, None)
    head = Head("pool", model.config.hidden_size)
    found = Network(model.config, head, model.weights, threads=THREADS)
    found(text(16))
    return found


def text(length: int) -> Any:
    """Every token is read, so that the last pass is a whole one too."""
    ids = np.random.default_rng(0).integers(5, 100, length).tolist()
    return pack([Tokens(ids, length, range(length))])


def megabytes(precision: str, pattern: str) -> dict[int, float]:
    return {
        length: peak_rise(partial(network(precision, pattern), text(length)))
        for length in (1024, 4096)
    }


def scaling() -> dict[str, Any]:
    """Milliseconds a pass for one text, as the median of turns; and the rise in peak memory."""
    kinds = [(precision, pattern) for precision in ("fp32", "int8") for pattern in PATTERNS]
    networks = {kind: network(*kind) for kind in kinds}
    turns = {length: by_turns(networks, [text(length)] * TURNS) for length in LENGTHS}
    return {
        ", ".join(reversed(kind)): {
            "milliseconds": {n: 1000 * turns[n][kind].median / PASSES for n in LENGTHS},
            "megabytes": in_new_process(megabytes, *kind),
        }
        for kind in kinds
    }


def articles() -> Rows:
    rows = [
        (path.read_text(encoding="utf-8", errors="replace"), path.parent.name)
        for path in sorted((DATA / "bbc").glob("*/*.txt"))
    ]
    random.Random(0).shuffle(rows)
    return rows


def bbc_models() -> dict[str, Path]:
    """One model is tuned on the articles' openings, and each way goes on from that."""
    rows = articles()
    valid, train = rows[SCORED : SCORED + VALID], rows[SCORED + VALID :]
    first = {"max_steps": 50, "batch_size": 8, "lr": 3e-5, **WAYS["cut to 128"]}
    start = trained("bbc", alberti.fit, train, valid=valid, **first)
    shared = {"valid": valid, "batch_size": 4, "lr": 1e-5}
    fit = partial(alberti.fit, train, base=start, max_steps=8, **shared)
    found = {way: trained(f"bbc-{way.replace(' ', '-')}", fit, **WAYS[way]) for way in WAYS}
    distill = partial(alberti.distill, found["full"], train, epochs=1, **shared, **DISTILLED)
    return found | {"distilled block": trained("bbc-distilled-block", distill)}


def bbc() -> dict[str, Any]:
    texts, labels = zip(*articles()[:SCORED], strict=True)
    answers = {
        way: np.array([answer.label for answer in alberti.load(folder, threads=1).predict(texts)])
        for way, folder in bbc_models().items()
    }
    return {
        way: {"accuracy": np.mean(own == labels), "agreement": np.mean(own == answers["full"])}
        for way, own in answers.items()
    }


PARTS = {"train:bbc": bbc_models, "score:bbc": bbc, "time:attention": scaling}
