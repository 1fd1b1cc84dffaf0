"""Random int8 models of any shape, made by the real quantizer."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tiny

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.int8 import as_loaded
from alberti.compression.quantization import scheme
from alberti.compression.quantization.calibrate import calibrate
from alberti.config import ACTIVATIONS, Config, Head, plan_passes
from alberti.engine.network import Network
from alberti.tasks import Item
from alberti.text import Tokens

CLASSES = Head("sequence", 3)
DEFAULT = scheme.Scheme()
STORED = Path(__file__).parents[1] / "formats/model-1/int8"
# Large enough that the engine divides even one short text among threads.
WIDE = replace(tiny.CONFIG, hidden_size=192, heads=6, ffn_size=200, max_positions=512)


@dataclass(frozen=True)
class Model:
    config: Config
    head: Head
    weights: Weights

    def network(self, engine, threads=1, **changes):
        config = replace(self.config, **changes)
        return Network(config, self.head, self.weights, threads=threads, engine=engine)


def items(lengths, seed=0, *, read_all=False):
    chance = random.Random(seed)

    def tokens(length):
        ids = chance.choices(range(tiny.CONFIG.vocab_size), k=length)
        return Tokens(ids, chance.randint(1, length), range(length) if read_all else (0,))

    return [Item([tokens(length)]) for length in lengths]


def in_float(config=tiny.CONFIG, head=CLASSES, seed=0):
    return Model(config, head, tiny.random_weights(config.shapes() | head.shapes(config), seed))


def in_int8(config=tiny.CONFIG, head=CLASSES, how=DEFAULT, seed=0):
    weights = in_float(config, head, seed).weights
    model = Checkpoint(config=config, head=head, task={}, weights=weights, tokenizer=None)
    seen = calibrate(model, items([30] * 4, read_all=not head.pooled), threads=1)
    stored = scheme.apply_scheme(weights, scheme.quantize_weights(model, seen), how)
    return Model(config, head, as_loaded(stored))


def odd_model(seed):
    """One whose sizes are seldom a multiple of any vector's, with any sharing and any scheme."""
    chance = random.Random(seed)
    heads, head_size = chance.randint(1, 5), chance.choice([1, 3, 8, 17, 32, 41, 64])
    hidden = max(9, heads * head_size + chance.choice([0, 0, 1, 13]))
    projection = chance.random() < 0.5
    share = chance.choice(["all", "attention", "ffn", "none"])
    config = replace(
        tiny.CONFIG,
        hidden_size=hidden,
        heads=heads,
        attention_size=heads * head_size,
        ffn_size=chance.randint(2, 200),
        embedding_size=chance.randint(5, 40) if projection else hidden,
        projection=projection,
        passes=plan_passes(2, share=share, inner=chance.choice([1, 1, 2])),
        max_positions=512,
        segments=chance.randint(1, 2),
        activation=ACTIVATIONS[seed % 3],
        keep=0.7,
    )
    floats = chance.sample(scheme.PRODUCTS, chance.choice([0, 0, 1, 3]))
    return in_int8(config, how=scheme.Scheme(chance.random() < 0.5, tuple(floats)), seed=seed)


def assert_close(found, expected):
    """The engines round floats differently, which now and then moves an int8 level by one.

    So most rows must be nearly the same, and the rest near.
    """
    assert found.shape == expected.shape
    errors = np.abs(found - expected).reshape(len(found), -1).max(1)
    assert np.median(errors) < 2e-4
    assert errors.max() < 0.06
