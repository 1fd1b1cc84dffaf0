"""Mean pooling for a model that must open in transformers, whose heads read only `[CLS]`.

One more pass does it. Its queries and keys are zero, so attention is uniform and gives the mean of
the tokens. Its output layer makes that mean so large that the residual is lost in the norm, and its
FFN is zero. After it, `[CLS]` holds the normalised mean. As the last pass it computes one row, so
it costs a sixth of any other.
"""

from dataclasses import replace

import numpy as np

from alberti.checkpoint import Checkpoint, Weights
from alberti.config import Block, Config

GAIN = 256  # large against the residual, and small enough for fp16


def averaged_config(config: Config) -> Config:
    added = (Block(config.attention_count, config.ffn_count),)
    return replace(config, passes=(*config.passes, added))


def with_averaging_pass(model: Checkpoint) -> Checkpoint:
    config = averaged_config(model.config)
    added = {
        name: np.full(shape, name.endswith("norm.weight"), np.float32)
        for name, shape in config.shapes().items()
        if name not in model.weights
    }
    attention, identity = _last_parts(config)[0], np.eye(config.hidden_size, dtype=np.float32)
    added[f"{attention}.value.weight"] = identity
    added[f"{attention}.output.weight"] = GAIN * identity
    return replace(model, config=config, weights=model.weights | added)


def averaged(first: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The averaging pass's output at `[CLS]`, from the states `[rows, H]` that enter it."""
    summed = first + GAIN * mean
    return (summed - summed.mean(1, keepdims=True)) / summed.std(1, keepdims=True)


def averaging_parts(config: Config, weights: Weights) -> tuple[str, ...]:
    """The names of the attention and the FFN of the model's averaging pass, if it has one."""
    parts = _last_parts(config)
    return () if weights[f"{parts[0]}.query.weight"].any() else parts


def _last_parts(config: Config) -> tuple[str, str]:
    block = config.blocks[-1]
    return f"attention.{block.attention}", f"ffn.{block.ffn}"
