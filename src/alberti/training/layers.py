"""Freezing and layer-wise learning rates, for a model whose layers may share their weights."""

from collections.abc import Sequence
from dataclasses import replace

from alberti.checkpoint import Weights
from alberti.config import Block, Config
from alberti.errors import UsageError
from alberti.nn import Model

PARTS = ("embeddings", "attention", "ffn")


def check_freezing(config: Config, depth: int | None, parts: Sequence[str]) -> None:
    if depth and depth > len(config.passes):
        raise UsageError(
            f"--freeze-layers {depth} matches nothing: the model has {len(config.passes)} passes."
        )
    for part in parts:
        if part not in PARTS:
            raise UsageError(f"--freeze {part} matches nothing. The parts are {', '.join(PARTS)}.")


def untie(config: Config, weights: Weights, depth: int) -> tuple[Config, Weights]:
    """Give the passes from `depth` on their own copy of whatever they share with those before."""
    # For attention and for FFN: the new number of each old part, before `depth` and from there on.
    numbers: dict[str, dict[tuple[bool, int], int]] = {part: {} for part in Block._fields}

    def renumber(block: Block, late: bool) -> Block:
        pairs = zip(numbers.values(), block, strict=True)
        return Block(*(seen.setdefault((late, old), len(seen)) for seen, old in pairs))

    passes = tuple(
        tuple(renumber(block, index >= depth) for block in blocks)
        for index, blocks in enumerate(config.passes)
    )
    untied = {name: array for name, array in weights.items() if not name.startswith(Block._fields)}
    for part, seen in numbers.items():
        for (_, old), new in seen.items():
            source = f"{part}.{old}."
            untied |= {
                f"{part}.{new}.{name.removeprefix(source)}": array
                for name, array in weights.items()
                if name.startswith(source)
            }
    return replace(config, passes=passes), untied


def freeze(model: Model, depth: int | None, parts: Sequence[str]) -> None:
    """Freeze the first `depth` passes of an untied model, and whole parts.

    With the embeddings frozen too, nothing in those passes needs a gradient, and so autograd
    keeps no graph for them.
    """
    for part in parts:
        getattr(model.encoder, part).requires_grad_(False)
    if depth:
        model.encoder.embeddings.requires_grad_(False)
        for blocks in model.encoder.config.passes[:depth]:
            for block in blocks:
                model.encoder.attention[block.attention].requires_grad_(False)
                model.encoder.ffn[block.ffn].requires_grad_(False)


def decayed_rates(model: Model) -> dict[str, float]:
    """Each tensor's learning rate under layer-wise decay, as a share of the head's.

    A block gets the rate of its deepest pass, and the encoder scales the gradients of its
    other passes against that one. Scaling gradients alone would not do: Adam undoes it.
    """
    encoder = model.encoder
    top = len(encoder.config.passes) - 1

    def depth(name: str) -> int:
        part, number = name.split(".")[:2]
        if part in Block._fields:
            return encoder.last_pass(part, int(number))
        return -1 if part == "embeddings" else top

    return {name: encoder.layer_decay ** (top - depth(name)) for name in model.named_weights()}
