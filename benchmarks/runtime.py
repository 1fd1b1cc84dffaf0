"""What Python and the tokenizer add to a model from `build`: exit 0, and one text a call.

Run it on a quiet machine. It needs the `peers` extra, and the model that
`python benchmarks/build.py train:banking77` leaves in the cache. Everything runs on one thread.
"""

import os
from typing import Any

import peers
import rivals
import tokenizers
from common import CACHE, run_parts
from public_data import DATA_SETS, labelled

import alberti

MODEL = CACHE / "build-banking77-0"
TRAIN, TEST = DATA_SETS["banking77"].files
PARTS = 3
REPEATS = 12  # of the texts that leave at exit 0, so that a turn is long enough to time


def race(runtimes: dict[str, peers.Runtime], texts: list[str]) -> dict[str, dict[str, float]]:
    """Microseconds a text, in bulk and one at a time. Both ways get all the texts."""
    speeds, _ = peers.race(runtimes, texts, singles=len(texts) // PARTS, parts=PARTS)
    return {name: {mode: 1e6 / rate for mode, rate in own.items()} for name, own in speeds.items()}


def scored_texts() -> list[str]:
    return [text for text, _ in labelled(TEST)]


def exit_zero() -> dict[str, Any]:
    """On the test texts that leave there. All get them in the lower case that fastText needs."""
    model, texts = alberti.load(MODEL, threads=1), scored_texts()
    early = [text for text, a in zip(texts, model.predict(texts), strict=True) if a.depth == 0]
    rows = labelled(TRAIN)
    fast_text = rivals.FastText([text for text, _ in rows], [label for _, label in rows])
    fast_text(early[:1])  # which loads it
    words = tokenizers.Tokenizer.from_file(str(MODEL / "tokenizer.json"))
    runtimes = {
        "alberti": model.predict,
        "fastText": lambda some: fast_text.model.predict(some)[0],
        "tokenizers": lambda some: [words.encode(text).ids for text in some],
        "tokenizers, batch": lambda some: [found.ids for found in words.encode_batch_fast(some)],
    }
    times = race(runtimes, [" ".join(text.lower().split()) for text in early] * REPEATS)
    tokens_alone = min(times[name]["single"] for name in ("tokenizers", "tokenizers, batch"))
    return {
        "share_of_texts": len(early) / len(texts),
        "microseconds": times,
        "bulk_time_over_fasttext": times["alberti"]["bulk"] / times["fastText"]["bulk"],
        "single_time_over_tokenizers": times["alberti"]["single"] / tokens_alone,
    }


def one_at_a_time() -> dict[str, Any]:
    """On all the test texts, wherever they leave."""
    times = race({"alberti": alberti.load(MODEL, threads=1).predict}, scored_texts() * 3)["alberti"]
    return {"microseconds": times, "share_of_bulk_rate": times["bulk"] / times["single"]}


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    run_parts("runtime", exit_zero, one_at_a_time)
