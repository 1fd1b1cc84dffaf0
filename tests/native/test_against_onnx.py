"""The native engine gives what ONNX Runtime gives."""

import random
from dataclasses import replace

import numpy as np
import pytest
import tiny
from native.models import assert_close, in_int8, items, odd_model

from alberti.config import Head
from alberti.engine.choice import KERNEL_VARIABLE, supported_kernels
from alberti.text import pack


@pytest.mark.parametrize("seed", range(24))
def test_every_step_of_every_kernel_on_odd_shapes(seed, monkeypatch):
    model, chance = odd_model(seed), random.Random(seed)
    longest = 512 if seed % 8 == 4 else chance.randint(20, 70)
    lengths = [1, longest, *(chance.randint(1, 34) for _ in range(6))]
    chance.shuffle(lengths)
    batch = pack([item.sequences[0] for item in items(lengths, seed)])
    rows = np.union1d(batch.reads, chance.sample(range(sum(lengths)), sum(lengths) // 3))
    oracle = model.network("onnx").engine
    x = oracle.embed(batch)

    def steps(engine):
        layout = engine.layout(batch.lengths, None)
        paused = engine.begin_pass(1, x, layout)
        assert paused.finish(rows[:0]).shape == (0, x.shape[1])
        return [
            engine.embed(batch),
            engine.run_pass(1, x, layout),
            engine.run_pass(2, x, layout, rows),
            paused.received,
            paused.finish(rows),
            engine.mean(x, batch.lengths),
            engine.head(x, 2),
        ]

    expected = steps(oracle)
    for kernel in supported_kernels():
        monkeypatch.setenv(KERNEL_VARIABLE, kernel)
        engine = model.network("native", threads=1 + seed % 3).engine
        assert (engine.name, engine.kernel) == ("native", kernel)
        for found, wanted in zip(steps(engine), expected, strict=True):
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
