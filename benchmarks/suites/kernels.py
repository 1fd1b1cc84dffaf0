"""Where the native engine's time goes: exit 0, one text a call, a second thread, and the int8 peak.

`time:exit-0` needs the `peers` extra.
"""

import os
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import tokenizers
from sklearn.metrics import accuracy_score

import alberti
from alberti.config import Config
from alberti.engine.choice import choose_kernel
from alberti.engine.native import _core

import rivals
from harness import data
from harness.cache import quantized
from harness.paths import MINILM
from harness.timing import SLICES, by_turns, race
from suites.headline import built

REPEATS = 12  # of the texts that leave at exit 0, so that a turn is long enough to time
SHORT_TOKENS, SHORT_TURNS, SHORT_CALLS = 30, 7, 50
PASS_TEXTS, PASS_TURNS, PEAK_ROUNDS = 128, 7, 20_000


def exit_zero() -> dict[str, Any]:
    """Texts a second on one thread. The early texts are in the lower case that fastText needs."""
    folder, (texts, labels) = built("banking77"), data.columns(data.BANKING77.scored)
    model = alberti.load(folder, threads=1)
    answers = model.predict(texts)
    rows = [row for row, answer in enumerate(answers) if answer.depth == 0]
    early = [" ".join(texts[row].lower().split()) for row in rows]
    truth = [labels[row] for row in rows]
    fast_text = rivals.FastText(*data.columns(data.BANKING77.train))
    accuracy = {
        "exit 0": accuracy_score(truth, [answers[row].label for row in rows]),
        "fastText": accuracy_score(truth, fast_text(early)),  # The first call loads its model.
        "any exit": accuracy_score(labels, [answer.label for answer in answers]),
    }
    words = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    runtimes = {
        "exit 0": model.predict,
        "fastText": lambda some: fast_text.model.predict(some)[0],
        "tokenizers": lambda some: [found.ids for found in words.encode_batch_fast(some)],
    }
    with mock.patch.dict(os.environ, TOKENIZERS_PARALLELISM="false"):
        found = race(runtimes, early * REPEATS, singles=REPEATS * len(early) // SLICES)
    found |= race({"any exit": model.predict}, texts, singles=len(texts) // SLICES)
    return {"share_at_exit_0": len(early) / len(texts), "speeds": found, "accuracy": accuracy}


def whole_encoders(threads: int) -> dict[str, alberti.Predictor]:
    """Two of width 384, with no exits: MiniLM-L6 as it comes, and one that `build` has cut."""
    load = partial(alberti.load, threads=threads, engine="native")
    return {"minilm": load(uncut_minilm()), "build": load(built("sst2"), exit_threshold=1)}


def uncut_minilm() -> Path:
    return quantized("minilm-embed-int8", MINILM, data.texts(data.SST2.train)[:256], task="embed")


def token_count(model: alberti.Predictor, text: str) -> int:
    return model.encode([model.task.example(text, 1)])[0].size


def milliseconds(models: dict[int, alberti.Predictor]) -> dict[int, float]:
    """For one short text, by the number of threads."""
    texts = data.texts(data.SST2.scored)
    text = min(texts, key=lambda text: abs(token_count(models[1], text) - SHORT_TOKENS))
    jobs = {n: lambda calls, own=own: [*map(own.logits, calls)] for n, own in models.items()}
    turns = by_turns(jobs, [[[text]] * SHORT_CALLS] * SHORT_TURNS)
    return {threads: 1e3 * own.median / SHORT_CALLS for threads, own in turns.items()}


def products_per_token(config: Config) -> int:
    """In int8, for a head that reads the mean state, so that the last block runs whole."""
    block = config.hidden_size * (4 * config.attention_width + 2 * config.ffn_size)
    return len(config.blocks) * block


def share_of_peak(model: alberti.Predictor) -> dict[str, float]:
    """The rate of int8 products in whole passes on one thread, as a share of each of two peaks."""
    texts, kernel = data.texts(data.SST2.scored)[:PASS_TEXTS], choose_kernel()
    products = products_per_token(model.config) * sum(token_count(model, t) for t in texts)

    def passes(_: int) -> int:
        model.logits(texts)
        return products

    jobs = {
        "model": passes,
        "32-bit sums": lambda rounds: _core.run_at_peak(kernel, rounds, True),
        "narrowest sums": lambda rounds: _core.run_at_peak(kernel, rounds, False),
    }
    turns = by_turns(jobs, [PEAK_ROUNDS] * PASS_TURNS)
    rates = {name: own.returned[0] / min(own.seconds) for name, own in turns.items()}
    reached = rates.pop("model")
    return {name: reached / peak for name, peak in rates.items()}


def whole_pass() -> dict[str, Any]:
    one, two = whole_encoders(1), whole_encoders(2)
    return {
        name: {
            "milliseconds": milliseconds({1: model, 2: two[name]}),
            "share_of_peak": share_of_peak(model),
        }
        for name, model in one.items()
    }


PARTS = {"time:exit-0": exit_zero, "time:whole-pass": whole_pass}
