"""`alberti.info`."""

from itertools import groupby
from pathlib import Path
from typing import Any

from alberti import checkpoint
from alberti.config import PRESETS, Block, Config, preset
from alberti.errors import UsageError


def info(model: checkpoint.Model, *, length: int = 128, **variant: Any) -> dict[str, Any]:
    """The shape and the costs of a preset, a folder or a hub id. No weights are read.

    Costs are for texts of `length` tokens. `variant` alters a preset: `layers`, `share`,
    `groups`, `inner` and `embedding_size`.
    """
    if length < 1:
        raise UsageError(f"--length must be at least 1, not {length}.")
    variant = {name: value for name, value in variant.items() if value is not None}
    about: dict[str, Any] = {}
    if isinstance(model, str) and model in PRESETS and not Path(model, "config.json").is_file():
        config = preset(model, **variant)
    elif variant:
        raise UsageError(f"Only a preset's shape can be altered. They are {', '.join(PRESETS)}.")
    else:
        found = checkpoint.read_description(model)
        config = found.config
        about = {"task": found.task.get("name"), "labels": list(found.task.get("labels", ()))}
        about |= {"int8": found.int8, "opens_in_transformers": found.interchangeable}
        if config.exits or config.keep < 1:
            about |= {"exits": config.exits, "exit_threshold": config.exit_threshold}
            about |= {"exit_thresholds": list(config.thresholds), "ngrams": config.ngrams}
            about |= {"exit_easing": config.exit_easing, "keep_tokens": config.keep}
    flops = config.flops_per_token(length)
    memory = config.activation_bytes_per_token
    return {
        "architecture": config.family,
        "passes": len(config.passes),
        "blocks": _blocks(config),
        "hidden_size": config.hidden_size,
        "embedding_size": config.embedding_size,
        "heads": config.heads,
        "ffn_size": config.ffn_size,
        "vocab_size": config.vocab_size,
        "max_positions": config.max_positions,
        "activation": config.activation,
        "attention": config.pattern,
        **({} if config.pattern == "full" else {"attention_span": config.span}),
        **about,
        "parameters": config.parameters,
        "fp32_megabytes": 4 * config.parameters / 1e6,
        "length": length,
        "flops_per_token": flops,
        "flops_against_bert_base": flops / PRESETS["bert-base"].flops_per_token(length),
        "activation_megabytes_per_text": length * memory(length) / 1e6,
        "activation_megabytes_checkpointed": length * memory(length, checkpointing=True) / 1e6,
    }


def _blocks(config: Config) -> str:
    """The map from pass to block in short, as in `10 x block 0, 2 x block 1`."""

    def name(block: Block) -> str:
        if block.attention == block.ffn:
            return f"block {block.ffn}"
        return f"attention {block.attention} with FFN {block.ffn}"

    runs = [
        (len(list(run)), " + ".join(map(name, blocks))) for blocks, run in groupby(config.passes)
    ]
    if len(runs) > 6:
        return f"{config.attention_count} attention and {config.ffn_count} FFN parts"
    return ", ".join(f"{count} x {blocks}" for count, blocks in runs)
