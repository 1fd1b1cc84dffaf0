"""What each study varies, beside the paper's figure for that variant (Lan et al. 2020)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from alberti.errors import UsageError
from alberti.presets import PRESETS

STUDIES = (
    "sharing",
    "groups",
    "embedding",
    "sentence-loss",
    "depth",
    "width",
    "equal-time",
    "sizes",
)
AVERAGE = "average downstream score"


class Variant(NamedTuple):
    name: str
    settings: dict[str, Any]
    paper: float | None = None
    more: tuple[tuple[str, float], ...] = ()  # other columns from the paper


class Study(NamedTuple):
    variants: list[Variant]
    paper: str = AVERAGE  # what the paper's figures measure
    grows: bool = False  # each variant starts from the one before
    by_time: bool = False  # all get the same time, not the same steps


def study(name: str, preset: str) -> Study:
    """The study of this name. Its sizes keep the paper's proportions, scaled to the preset."""
    presets = [key for key, config in PRESETS.items() if config.family == "albert"]
    if name not in STUDIES or preset not in presets:
        raise UsageError(
            f"The studies are {', '.join(STUDIES)}; the presets, {', '.join(presets)}."
        )
    config = PRESETS[preset]
    layers, wide, narrow = len(config.passes), config.hidden_size, config.embedding_size

    def grid(setting: str, figures: Mapping[Any, float | None], **fixed: Any) -> list[Variant]:
        return [
            Variant(str(value), {setting: value, **fixed}, paper)
            for value, paper in figures.items()
        ]

    def beside(column: str, values: Sequence[float], variants: list[Variant]) -> list[Variant]:
        pairs = zip(variants, values, strict=True)
        return [variant._replace(more=((column, value),)) for variant, value in pairs]

    embeddings = {narrow // 2: 79.0, narrow: 80.1, 2 * narrow: 79.6, wide: 79.8}
    widths = {wide // 2: 71.2, wide: 74.6, 2 * wide: 76.3, 3 * wide: 74.0}
    losses = grid("sentence_loss", {"none": 53.3, "nsp": 52.0, "sop": 86.5})
    sizes = [size for size in range(layers, 0, -1) if layers % size == 0]
    depths = {1: 52.9, 3: 71.2, 6: 77.2, 12: 81.5, 24: 82.1, 48: 81.8}
    unshared = {"share": "none", "embedding_size": wide}
    speeds = {
        "base": 5.6,
        "large": 1.7,
        "xlarge": 0.6,
        "xxlarge": 0.3,
        "bert-base": 4.7,
        "bert-large": 1.0,
    }
    return {
        "sharing": Study(
            grid("share", {"all": 80.1, "attention": 81.7, "ffn": 80.2, "none": 81.6})
        ),
        "groups": Study([Variant(f"{size} a group", {"groups": layers // size}) for size in sizes]),
        "embedding": Study(
            beside("paper_size", (64, 128, 256, 768), grid("embedding_size", embeddings))
        ),
        "sentence-loss": Study(beside("paper_nsp", (52.4, 90.5, 78.9), losses), "accuracy on SOP"),
        "depth": Study(
            grid("layers", {n: paper for n, paper in depths.items() if n <= 4 * layers}), grows=True
        ),
        "width": Study(
            beside("paper_size", (1024, 2048, 4096, 6144), grid("hidden_size", widths, layers=3))
        ),
        "equal-time": Study(
            [
                Variant(
                    "ALBERT, twice as wide",
                    {"hidden_size": 2 * wide, "layers": max(1, layers // 2)},
                    88.7,
                ),
                Variant("BERT", unshared, 87.2),
            ],
            by_time=True,
        ),
        "sizes": Study(grid("preset", {"tiny": None, **speeds}), "training speed, BERT-large = 1"),
    }[name]
