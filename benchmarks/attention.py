"""Block and sparse attention against full attention, on albert-base-v2.

    python benchmarks/attention.py [scaling] [bbc]

`scaling` is timed, so it needs a quiet machine for three minutes. `bbc` tunes one model on the
articles' openings, and then goes on from it in each of five ways. The one with full attention
is also distilled into block attention.
"""

import random
from functools import partial
from typing import Any

import numpy as np
from common import CACHE, DATA, THREADS, apart, peak_rise, run_parts, teacher_int8, tuned

import alberti
from alberti import checkpoint
from alberti.checkpoint.lengths import for_length
from alberti.checkpoint.speed_settings import first_passes
from alberti.config import Head
from alberti.engine.network import Network
from alberti.text import Tokens, pack

PATTERNS, LENGTHS = ("full", "block", "sparse"), (256, 512, 1024, 2048, 4096)
PASSES, TURNS = 2, 7  # two passes stand for twelve, though patterns pay their set-up in full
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
    stored = checkpoint.read(teacher_int8() if precision == "int8" else "albert/albert-base-v2")
    model = for_length(first_passes(stored, PASSES), max(LENGTHS), pattern, None)
    head = Head("pool", model.config.hidden_size)
    found = Network(model.config, head, model.weights, threads=THREADS)
    found(text(16))
    return found


def text(length: int) -> Any:
    """Every token is read, so that the last pass is a whole one too."""
    ids = np.random.default_rng(0).integers(5, 30_000, length).tolist()
    return pack([Tokens(ids, length, range(length))])


def megabytes(precision: str, pattern: str) -> dict[int, float]:
    return {
        length: peak_rise(partial(network(precision, pattern), text(length)))["megabytes"]
        for length in (1024, 4096)
    }


def scaling() -> dict[str, Any]:
    """Milliseconds a pass for one text, as the median of turns; and the rise in peak memory."""
    import peers

    found = {}
    for precision in ("fp32", "int8"):
        networks = {pattern: network(precision, pattern) for pattern in PATTERNS}
        times = [
            [[peers.timed(partial(run, text(n)))[0] for run in networks.values()] for n in LENGTHS]
            for _ in range(TURNS)
        ]
        for pattern, row in zip(PATTERNS, np.median(times, 0).T * 1000 / PASSES, strict=True):
            found[f"{pattern}, {precision}"] = {
                "milliseconds": dict(zip(LENGTHS, row.tolist(), strict=True)),
                "megabytes": apart(megabytes, precision, pattern),
            }
    return found


def bbc() -> dict[str, Any]:
    rows = [
        (path.read_text(encoding="utf-8", errors="replace"), path.parent.name)
        for path in sorted((DATA / "bbc").glob("*/*.txt"))
    ]
    random.Random(0).shuffle(rows)
    texts, labels = zip(*rows[:SCORED], strict=True)
    train = rows[SCORED + VALID :]
    shared: dict[str, Any] = {"valid": rows[SCORED : SCORED + VALID]}
    tuned("bbc", train, max_steps=50, batch_size=8, lr=3e-5, **shared, **WAYS["cut to 128"])
    shared |= {"base": CACHE / "bbc", "max_steps": 8, "batch_size": 4, "lr": 1e-5}
    folders = {way: CACHE / f"bbc-{way.replace(' ', '-')}" for way in [*WAYS, "distilled block"]}
    for way, settings in WAYS.items():
        tuned(folders[way].name, train, **shared, **settings)
    epoch = {"valid": shared["valid"], "epochs": 1, "batch_size": 4, "lr": 1e-5, "resume": True}
    alberti.distill(folders["full"], train, folders["distilled block"], **epoch, **DISTILLED)
    answers = {
        way: np.array([answer.label for answer in alberti.load(folder).predict(texts)])
        for way, folder in folders.items()
    }
    return {
        way: {"accuracy": np.mean(own == labels), "agreement": np.mean(own == answers["full"])}
        for way, own in answers.items()
    }


if __name__ == "__main__":
    run_parts("attention", scaling, bbc)
