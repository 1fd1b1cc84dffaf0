"""The pretrained encoders that `--base auto` and `--student auto` choose from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from alberti.data import Example
from alberti.tasks.coverage import MULTILINGUAL, is_beyond_english

DEFAULT_BASE = "albert/albert-base-v2"
AUTO = "auto"

# Hub ids with their licences, the most capable first.
SMALL_ENCODERS = {
    "intfloat/e5-small-v2": "MIT",
    "sentence-transformers/all-MiniLM-L6-v2": "Apache-2.0",
}
MULTILINGUAL_ENCODERS = {MULTILINGUAL: "Apache-2.0"}
SMALL_WIDTH = 384  # of them all


@dataclass(frozen=True)
class BaseChoice:
    """What `--base auto` stands for."""

    name: str
    layers: int
    reason: str

    @property
    def is_small(self) -> bool:
        return self.name != DEFAULT_BASE


def is_auto(base: str) -> bool:
    """A model in a folder of that name wins, as it does over a hub id."""
    return base == AUTO and not Path(AUTO, "config.json").is_file()


def small_encoders(examples: Sequence[Example]) -> list[str]:
    """Those for the language of this text."""
    return list(MULTILINGUAL_ENCODERS if is_beyond_english(examples) else SMALL_ENCODERS)


def candidate_bases(base: str, examples: Sequence[Example]) -> list[str]:
    """The models that `--base` may stand for, the most capable first. It needs no download."""
    if not is_auto(base):
        return [base]
    small = small_encoders(examples)
    return small if is_beyond_english(examples) else [DEFAULT_BASE, *small]


def licence(name: str) -> str | None:
    return (SMALL_ENCODERS | MULTILINGUAL_ENCODERS).get(name)
