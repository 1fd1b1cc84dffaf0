"""Whole encoders on SST-2's dev file: Alberti's two engines against the stock ways to run them.

`minilm` needs the `peers` extra.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import alberti

import peers
from harness import data
from harness.cache import albert_int8, quantized, trained
from harness.data import SST2
from harness.memory import program_peak
from harness.paths import MINILM, SST2_ALBERT
from harness.scoring import accuracy
from harness.timing import SLICES, THREADS, Runtime, by_length, by_turns, evenly, race
from suites import for_each

TIMED_TEXTS = {"albert": 150, "minilm": 900}
SINGLE_SHARE = 6  # One timed text in this many also runs alone.
STARTS = 3

TRANSFORMERS = """
import sys, torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
model = AutoModelForSequenceClassification.from_pretrained(sys.argv[1])
with torch.inference_mode():
    model(**AutoTokenizer.from_pretrained(sys.argv[1])("a fine film", return_tensors="pt"))
"""
ALBERTI = "import sys, alberti; alberti.load(sys.argv[1]).predict(['a fine film'])"


def minilm() -> tuple[Path, Path]:
    """A small encoder that a user might tune instead, in fp32 and in int8."""
    settings = {"epochs": 1, "batch_size": 32, "dropout": 0.0, "freeze": ("embeddings",)}
    tuned = trained("sst2-minilm", alberti.fit, SST2.train, base=MINILM, **settings)
    return tuned, quantized("sst2-minilm-int8", tuned, SST2.train)


def our_engines(int8: Path) -> dict[str, Runtime]:
    load = partial(alberti.load, int8, threads=THREADS)
    return {
        "Alberti in int8, on ONNX Runtime": load(engine="onnx").logits,
        "Alberti in int8": load(engine="native").logits,
    }


def albert_runtimes(texts: Sequence[str]) -> dict[str, Runtime]:
    def fastest(forward: peers.Forward) -> Runtime:
        return peers.fastest(SST2_ALBERT, [forward], texts)

    stock_int8 = peers.in_stock_int8(peers.export(SST2_ALBERT, "eager"))
    return {
        "transformers": fastest(peers.transformers_forward(SST2_ALBERT)),
        peers.STOCK_ALBERT: peers.stock_albert(texts),
        "stock ALBERT in stock int8": fastest(peers.onnx_forward(stock_int8)),
        "Alberti in fp32": alberti.load(SST2_ALBERT, threads=THREADS).logits,
        **our_engines(albert_int8()),
    }


def minilm_runtimes(texts: Sequence[str]) -> dict[str, Runtime]:
    import fused_peers

    tuned, int8 = minilm()
    return {
        "ONNX Runtime's own fused graph": fused_peers.onnx_runtime(tuned, texts),
        "OpenVINO": fused_peers.openvino(tuned, texts),
        **our_engines(int8),
    }


def runtimes(name: str) -> dict[str, Runtime]:
    """The peers calibrate, and find their batch size, on training texts."""
    return {"albert": albert_runtimes, "minilm": minilm_runtimes}[name](data.texts(SST2.train))


def score(name: str) -> dict[str, float]:
    texts, labels = data.columns(SST2.scored)
    return {key: accuracy(logits(texts), labels) for key, logits in runtimes(name).items()}


def speeds(name: str) -> dict[str, Any]:
    timed = evenly(by_length(data.texts(SST2.scored)), TIMED_TEXTS[name])
    return race(runtimes(name), timed, singles=len(timed) // (SLICES * SINGLE_SHARE))


def python_start() -> dict[str, Any]:
    """A Python process that loads ALBERT, answers one text and ends: the medians of the turns."""
    programs = {
        "transformers": (TRANSFORMERS, SST2_ALBERT),
        "Alberti in fp32": (ALBERTI, SST2_ALBERT),
        "Alberti in int8": (ALBERTI, albert_int8()),
    }
    jobs = {name: lambda _, own=own: program_peak(*own) for name, own in programs.items()}
    return {
        name: {"seconds": own.median, "megabytes": float(np.median(own.returned))}
        for name, own in by_turns(jobs, range(STARTS)).items()
    }


PARTS = {
    "train:albert": albert_int8,
    "train:minilm": minilm,
    **for_each(TIMED_TEXTS, score=score, time=speeds),
    "time:python-start": python_start,
}
