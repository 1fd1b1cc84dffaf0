"""The named sizes of the ALBERT paper and of BERT, and a tiny one that a CPU can pretrain."""

from dataclasses import replace

from alberti.config import Config, Sharing, plan_passes
from alberti.errors import UsageError


def _albert(layers: int, width: int, heads: int) -> Config:
    return Config(hidden_size=width, heads=heads, ffn_size=4 * width, passes=plan_passes(layers))


def _bert(layers: int, width: int, heads: int) -> Config:
    return replace(
        _albert(layers, width, heads),
        family="bert",
        passes=plan_passes(layers, share="none"),
        vocab_size=30_522,
        embedding_size=width,
        projection=False,
        activation="gelu",
        dropout=0.1,
        attention_dropout=0.1,
    )


PRESETS = {
    "tiny": replace(_albert(4, 256, 4), embedding_size=64, vocab_size=8000),
    "base": _albert(12, 768, 12),
    "large": _albert(24, 1024, 16),
    "xlarge": _albert(24, 2048, 16),
    "xxlarge": _albert(12, 4096, 64),
    "bert-base": _bert(12, 768, 12),
    "bert-large": _bert(24, 1024, 16),
}


def preset(
    name: str,
    *,
    layers: int | None = None,
    share: Sharing | None = None,
    groups: int = 1,
    inner: int = 1,
    embedding_size: int | None = None,
) -> Config:
    """A named size, or a variant of it. Embeddings as wide as the blocks get no projection."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name!r}. The presets are {', '.join(PRESETS)}.")
    config = PRESETS[name]
    share = share or ("none" if config.family == "bert" else "all")
    layers = len(config.passes) if layers is None else layers
    narrow = config.embedding_size if embedding_size is None else embedding_size
    return replace(
        config,
        passes=plan_passes(layers, share=share, groups=groups, inner=inner),
        embedding_size=narrow,
        projection=narrow != config.hidden_size,
    )
