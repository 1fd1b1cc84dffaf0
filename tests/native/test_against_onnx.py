"""The native engine gives what ONNX Runtime gives."""

import random
from dataclasses import replace

import numpy as np
import pytest
import tiny
from native.models import assert_close, in_int8, items, odd_model

from alberti.config import Head
from alberti.engine.choice import KERNEL_VARIABLE, supported_kernels
from alberti.tasks import Item


@pytest.mark.parametrize("seed", range(24))
def test_every_step_of_every_kernel_on_odd_shapes(seed, monkeypatch):
    model, chance = odd_model(seed), random.Random(seed)
    longest = 512 if seed % 8 == 4 else chance.randint(20, 70)
    lengths = [1, longest, *(chance.randint(1, 34) for _ in range(6))]
    chance.shuffle(lengths)
    whole, dropping = items(lengths, seed, read_all=True), items(lengths, seed)
    some = [Item([t._replace(reads=t.reads[::3])]) for item in whole for t in item.sequences]

    def steps(engine, threads=1):
        """States after each pass: of all tokens, of some, and of [CLS] as others are dropped."""
        plain, shrinking = (model.network(engine, threads, keep=keep) for keep in (1.0, 0.7))
        states = [np.concatenate([*plain.trace(given)]) for given in (whole, some)]
        x = np.random.default_rng(seed).normal(size=states[0][:, 0].shape).astype(np.float32)
        found = [states[0][:, 0], states[0][:, 1], states[1][:, 1], plain.engine.head(x, 2)]
        return plain.engine, [*found, np.concatenate([*shrinking.trace(dropping)])[:, 0]]

    expected = steps("onnx")[1]
    for kernel in supported_kernels():
        monkeypatch.setenv(KERNEL_VARIABLE, kernel)
        engine, results = steps("native", threads=1 + seed % 3)
        assert (engine.name, engine.kernel) == ("native", kernel)
        for found, wanted in zip(results, expected, strict=True):
            assert_close(found, wanted)


@pytest.mark.parametrize(
    ("head", "changes"),
    [
        (Head("sequence", 77), {}),
        (Head("sequence", 2), {"pooling": "mean"}),
        (Head("choice", 1), {}),
        (Head("token", 9), {}),
        (Head("span", 2), {}),
        (Head("mask", tiny.CONFIG.vocab_size), {}),
        (Head("pool", tiny.CONFIG.hidden_size), {}),
        (Head("pool", 21), {"vector_size": 21}),
    ],
    ids=str,
)
def test_every_head(head, changes):
    model = in_int8(replace(tiny.CONFIG, **changes), head)
    given = items(range(1, 20), read_all=not head.pooled)
    native, onnx = (model.network(engine).outputs(given) for engine in ("native", "onnx"))
    assert_close(np.concatenate(native), np.concatenate(onnx))


@pytest.mark.parametrize(
    "changes",
    [{}, {"pooling": "mean"}, {"keep": 0.6}, {"keep": 0.6, "ranked": True, "pooling": "mean"}],
    ids=str,
)
def test_texts_leave_at_the_same_exits(changes):
    model, given = in_int8(replace(tiny.CONFIG, exits=True, **changes)), items(range(1, 61))
    first = np.concatenate(model.network("onnx", exit_threshold=0.01).outputs(given))
    typical = float(np.median(np.exp(first).max(1) / np.exp(first).sum(1)))
    (found, depths), (expected, expected_depths) = (
        map(np.array, zip(*model.network(engine, exit_threshold=typical).run(given), strict=True))
        for engine in ("native", "onnx")
    )
    same = depths == expected_depths
    assert len(set(depths)) > 1
    assert same.mean() > 0.95
    assert_close(found[same], expected[same])
    traces = (model.network(engine).trace(given) for engine in ("native", "onnx"))
    assert_close(*(np.concatenate([*states]) for states in traces))
