"""Accuracy for speed: how deep a model runs, when a text may leave, and which tokens stay."""

import re
from dataclasses import dataclass, replace

from alberti.checkpoint.folder import Checkpoint
from alberti.config import GATE, RANKING
from alberti.errors import ModelError, UsageError
from alberti.options import Checked, setting

_NUMBERED = re.compile(r"(attention|ffn|head\.exit|head\.gate)\.(\d+)\.")


@dataclass(frozen=True, kw_only=True)
class SpeedSettings(Checked):
    depth: int | None = setting(None, "Speed", "Answer after this many passes.")
    exit_threshold: float | None = setting(
        None, "Speed", "Let a text leave once it is this sure; 1 never."
    )
    keep_tokens: float | None = setting(
        None, "Speed", "The share of tokens that each pass hands on."
    )

    def applied_to(self, model: Checkpoint) -> Checkpoint:
        """What is not given stays as it was saved, except that a depth turns early exits off."""
        depth, exit_threshold, keep_tokens = self.depth, self.exit_threshold, self.keep_tokens
        config, kind = model.config, model.head and model.head.kind
        shorter = depth not in (None, len(config.passes))
        if depth is not None and not 1 <= depth <= len(config.passes):
            raise UsageError(f"--depth must be from 1 to {len(config.passes)}, not {depth}.")
        if not config.exits and (exit_threshold is not None or (shorter and kind != "pool")):
            raise ModelError(
                "This model answers only after its last pass. `alberti distill` and "
                "`alberti compress` give a model an exit after every pass."
            )
        if keep_tokens not in (None, 1) and not (model.head and model.head.pooled):
            raise UsageError("--keep-tokens is for tasks with one answer for a whole text.")
        if depth is not None or exit_threshold is not None:
            config = config.without_early_exits()
        if exit_threshold not in (None, 1):
            config = replace(config, exit_threshold=exit_threshold)
        if keep_tokens is not None:
            config = replace(config, keep=keep_tokens)
        model = replace(model, config=config)
        return first_passes(model, depth) if depth and shorter else model


def first_passes(model: Checkpoint, depth: int) -> Checkpoint:
    """The model cut to `depth` passes. The exit at that depth becomes its head."""
    passes, thresholds = model.config.passes[:depth], model.config.exit_thresholds[:depth]
    config = replace(model.config, passes=passes, exit_thresholds=thresholds)
    counts = {"attention": config.attention_count, "ffn": config.ffn_count}
    counts |= {"head.exit": depth - 1, GATE: depth - 1}
    weights = {
        name: array
        for name, array in model.weights.items()
        if not (part := _NUMBERED.match(name)) or int(part[2]) < counts[part[1]]
    }
    for leaf in ("weight", "bias"):
        if (own := model.weights.get(f"head.exit.{depth - 1}.{leaf}")) is not None:
            weights[f"head.output.{leaf}"] = own
    if config.ranked:
        ranking = weights.pop(RANKING)
        config = replace(config, ranked=depth > 1)
        if config.ranked:
            weights[RANKING] = ranking[: depth - 1]
    return replace(model, config=config, weights=weights)
