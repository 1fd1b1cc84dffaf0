"""A model's shape and costs, as `info` shows them."""

from itertools import groupby
from typing import Any

from alberti.checkpoint.description import Description
from alberti.checkpoint.threshold import calibration_of
from alberti.config import Block, Config
from alberti.presets import PRESETS

CALIBRATION_FACTS = ("target_precision", "min_score", "precision", "coverage", "examples")


def summarise(config: Config, length: int, stored: Description | None = None) -> dict[str, Any]:
    """Costs are for texts of `length` tokens. A preset has no `stored` description."""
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
        **(_stored_facts(stored) if stored else {}),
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


def _stored_facts(model: Description) -> dict[str, Any]:
    config = model.config
    facts = {
        "task": model.task.get("name"),
        "labels": list(model.task.get("labels", ())),
        "int8": model.int8,
        "opens_in_transformers": model.interchangeable,
    }
    if found := calibration_of(model):
        facts["calibration"] = {k: v for k, v in found.items() if k in CALIBRATION_FACTS}
    if not config.exits and config.keep == 1:
        return facts
    return facts | {
        "exits": config.exits,
        "exit_threshold": config.exit_threshold,
        "exit_thresholds": list(config.thresholds),
        "ngrams": config.ngrams,
        "keep_tokens": config.keep,
    }
