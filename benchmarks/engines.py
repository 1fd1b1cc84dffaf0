"""The native engine against ONNX Runtime's, and against other int8 runtimes, on SST-2 dev.

Run it on a quiet machine. Name parts to run only those: base, minilm, long_texts, first_answer,
two_threads, share_of_peak. The last two also take the model that build.py trains on SST-2.
The first run tunes MiniLM and quantizes both models. `minilm` needs the `peers` extra.
"""

import time
import timeit
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import fused_peers
import numpy as np
import peers
from common import CACHE, DATA, RIVALS, THREADS, run_parts, sst2, teacher_int8, tuned_rival
from inference import cold_start

import alberti
from alberti.config import Config
from alberti.engine.choice import choose_kernel
from alberti.engine.native import _core

ENGINES = ("onnx", "native")
MODES = ("bulk", "single")
LONG_TOKENS, LONG_TEXTS, LONG_TURNS = 512, 4, 3
PEAK_ROUNDS, PEAK_TRIES = 20_000, 10
SHORT_TOKENS, SHORT_TURNS, SHORT_CALLS = 30, 15, 20
PASS_TEXTS, PASS_TURNS = 128, 9


def minilm_int8() -> Path:
    if not (folder := CACHE / "sst2-minilm-int8").exists():
        alberti.quantize(tuned_rival("minilm"), DATA / "sst2/train.tsv", folder)
    return folder


def engines(folder: Path, **options: Any) -> dict[str, alberti.Predictor]:
    return {name: alberti.load(folder, threads=THREADS, engine=name, **options) for name in ENGINES}


def token_count(model: alberti.Predictor, text: str) -> int:
    return model.encode([model.task.example(text, 1)])[0].size


def race(
    models: Mapping[str, alberti.Predictor], others: dict[str, peers.Runtime]
) -> dict[str, Any]:
    """Texts a second for each runtime, with its accuracy and its agreement with our ONNX engine."""
    model = models["onnx"]
    dev = sorted(sst2("dev.tsv"), key=lambda row: token_count(model, row[0]))
    texts, labels = zip(*dev, strict=True)
    rows, logits = peers.race({name: m.logits for name, m in models.items()} | others, texts)
    answers = {name: np.array(model.labels)[np.argmax(found, 1)] for name, found in logits.items()}
    for name, row in rows.items():
        row["accuracy"] = float((answers[name] == labels).mean())
        row["agreement"] = float((answers[name] == answers["onnx"]).mean())
    return {"kernel": choose_kernel(), "texts_per_second": rows, "over_onnx": gain(rows, "onnx")}


def gain(rows: dict[str, dict[str, float]], *others: str) -> dict[str, float]:
    """The native engine's speed over that of the fastest of the `others`."""
    return {mode: rows["native"][mode] / max(rows[name][mode] for name in others) for mode in MODES}


def peak(*, widened: bool, threads: int = THREADS, tries: int = PEAK_TRIES) -> float:
    """Operations a second with every thread at once. A product and its addition are two."""
    run, best = partial(_core.run_at_peak, choose_kernel()), 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(tries):
            clock = time.perf_counter()
            products = sum(pool.map(run, [PEAK_ROUNDS] * threads, [widened] * threads))
            best = max(best, 2 * products / (time.perf_counter() - clock))
    return best


def int8_operations(config: Config, tokens: float, *, reads_all: bool = False) -> float:
    """For one text. Unless its head `reads_all` tokens, the last block finishes only [CLS]."""
    hidden, width, blocks = config.hidden_size, config.attention_width, len(config.blocks)
    qkv, rest = 3 * hidden * width, hidden * (width + 2 * config.ffn_size)
    return 2 * (
        tokens * blocks * qkv + (tokens * (blocks - 1) + (tokens if reads_all else 1)) * rest
    )


def base() -> dict[str, Any]:
    models = engines(teacher_int8())
    results, model = race(models, {}), models["native"]
    tokens = np.mean([token_count(model, text) for text, _ in sst2("dev.tsv")])
    reached = int8_operations(model.config, tokens) * results["texts_per_second"]["native"]["bulk"]
    peaks = {"32-bit sums": peak(widened=True), "narrowest sums": peak(widened=False)}
    return results | {
        "gigaoperations_per_second": reached / 1e9,
        "peaks": {
            name: {"gigaoperations_per_second": limit / 1e9, "share_reached": reached / limit}
            for name, limit in peaks.items()
        },
    }


def minilm() -> dict[str, Any]:
    practice = peers.practice([text for text, _ in sst2("train.tsv")], len(sst2("dev.tsv")))
    others = {
        "onnx runtime, fused": fused_peers.onnx_runtime(tuned_rival("minilm"), practice),
        "openvino": fused_peers.openvino(tuned_rival("minilm"), practice),
    }
    results = race(engines(minilm_int8()), others)
    return results | {"over_fastest_peer": gain(results["texts_per_second"], *others)}


def long_texts() -> dict[str, Any]:
    """Texts that are cut to 512 tokens, one at a time."""
    sentences = [text for text, _ in sst2("dev.tsv")]
    texts = [" ".join(sentences[40 * start : 40 * start + 40]) for start in range(LONG_TEXTS)]
    results = {}
    for label, folder in {"base": teacher_int8(), "minilm": minilm_int8()}.items():
        models = engines(folder, truncate=True)
        assert all(token_count(models["native"], text) == LONG_TOKENS for text in texts)
        seconds, logits = dict.fromkeys(ENGINES, 0.0), {}
        for _ in range(LONG_TURNS):
            for name, model in models.items():
                spent, logits[name] = peers.timed(lambda m=model: [m.logits([t]) for t in texts])
                seconds[name] += spent
        results[label] = {
            "texts_per_second": {name: LONG_TURNS * LONG_TEXTS / s for name, s in seconds.items()},
            "over_onnx": seconds["onnx"] / seconds["native"],
            "agreement": np.mean(np.argmax(logits["native"], -1) == np.argmax(logits["onnx"], -1)),
        }
    return results


def first_answer() -> dict[str, Any]:
    """From the start of a process, for base."""
    code = "import alberti; alberti.load({!r}, engine={!r}).predict(['a fine film'])"
    return {name: cold_start(code.format(str(teacher_int8()), name)) for name in ENGINES}


def whole_encoders(threads: int) -> dict[str, alberti.Predictor]:
    """Two of width 384, with no exits: MiniLM-L6 as it comes, and one that `build` has cut."""
    if not (uncut := CACHE / "minilm-embed-int8").exists():
        texts = [text for text, _ in sst2("train.tsv")[:256]]
        alberti.quantize(RIVALS["minilm"], texts, uncut, task="embed")
    options = {"threads": threads, "engine": "native"}
    return {
        "minilm": alberti.load(uncut, **options),
        "build": alberti.load(CACHE / "build-sst2-0", exit_threshold=1, **options),
    }


def two_threads() -> dict[str, Any]:
    """One text of 30 tokens, on one thread and on two by turns: the median of all calls."""
    models, results = {threads: whole_encoders(threads) for threads in (1, 2)}, {}
    for name, model in models[1].items():
        text = next(t for t, _ in sst2("dev.tsv") if token_count(model, t) == SHORT_TOKENS)
        seconds: dict[int, list[float]] = {1: [], 2: []}
        for _ in range(SHORT_TURNS):
            for threads, spent in seconds.items():
                call = partial(models[threads][name].logits, [text])
                spent += timeit.repeat(call, number=1, repeat=SHORT_CALLS)
        one, two = map(median, seconds.values())
        results[name] = {"milliseconds": {"one": 1e3 * one, "two": 1e3 * two}, "ratio": one / two}
    return results


def share_of_peak() -> dict[str, Any]:
    """The int8 products of whole passes on one thread, by turns with the two peaks."""
    texts, results = [text for text, _ in sst2("dev.tsv")[:PASS_TEXTS]], {}
    for name, model in whole_encoders(1).items():
        assert model.config.keep == 1 and "mean" in (
            model.config.pooling,
            model.task.settings().get("pooling"),
        )
        tokens = sum(token_count(model, text) for text in texts)
        operations = int8_operations(model.config, tokens, reads_all=True)
        turns = [
            [
                operations / timeit.timeit(partial(model.logits, texts), number=1),
                *(peak(widened=widened, threads=1, tries=1) for widened in (True, False)),
            ]
            for _ in range(PASS_TURNS)
        ]
        reached, wide, narrow = np.max(turns, 0)
        results[name] = {
            "gigaoperations_per_second": reached / 1e9,
            "share": {"32-bit sums": reached / wide, "narrowest sums": reached / narrow},
        }
    return {"kernel": choose_kernel(), **results}


if __name__ == "__main__":
    run_parts("engines", base, minilm, long_texts, first_answer, two_threads, share_of_peak)
