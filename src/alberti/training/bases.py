"""The encoders that tuning starts from: those that `auto` chooses among, and loading any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from alberti import checkpoint
from alberti.checkpoint import Checkpoint, Description
from alberti.checkpoint.lengths import for_length
from alberti.checkpoint.symbols import with_symbols
from alberti.data import Example
from alberti.errors import ModelError, UsageError
from alberti.tasks import Task, stretched
from alberti.tasks.coverage import MULTILINGUAL, has_english_letters, is_english
from alberti.training.settings import ALBERT, AUTO, FitSettings, LoopSettings

# Hub ids with their licences, the most capable first.
SMALL_ENCODERS = {
    "intfloat/e5-small-v2": "MIT",
    "sentence-transformers/all-MiniLM-L6-v2": "Apache-2.0",
}
MULTILINGUAL_ENCODERS = {MULTILINGUAL: "Apache-2.0"}
SMALL_WIDTH = 384  # of them all


@dataclass(frozen=True)
class BaseChoice:
    """What `auto` stands for."""

    name: str
    layers: int
    reason: str
    cuts: bool = False  # whether it is cut early in tuning

    @property
    def is_small(self) -> bool:
        return self.name != ALBERT


def is_auto(base: str) -> bool:
    """A model in a folder of that name wins, as it does over a hub id."""
    return base == AUTO and not Path(AUTO, "config.json").is_file()


def small_encoders(examples: Sequence[Example]) -> list[str]:
    """Those for the language of this text.

    Plain letters without English's small words may be Indonesian, or a list of English keywords.
    Such text gets the encoders of both kinds, and their probes decide.
    """
    if is_english(examples):
        return list(SMALL_ENCODERS)
    return [*MULTILINGUAL_ENCODERS, *(SMALL_ENCODERS if has_english_letters(examples) else ())]


def candidate_bases(base: str, examples: Sequence[Example]) -> list[str]:
    """The models that `--base` may stand for, the most capable first. It needs no download."""
    if not is_auto(base):
        return [base]
    return [ALBERT, *small_encoders(examples)] if is_english(examples) else small_encoders(examples)


def credit(name: str, model: Checkpoint) -> dict[str, str]:
    """An encoder's name, revision and licence, for a card. A folder gives only its last name."""
    repository = name.partition("@")[0]
    licences = SMALL_ENCODERS | MULTILINGUAL_ENCODERS | {ALBERT: "Apache-2.0"}
    revision = model.lineage[-1].partition("@")[2] if model.lineage else ""
    return {
        "name": shown_name(repository),
        "revision": revision or "not known",
        "licence": licences.get(repository) or "not known",
    }


def shown_name(name: str) -> str:
    path = Path(name).expanduser()
    return path.resolve().name if path.exists() else name


def read_trainable(name: str) -> Checkpoint:
    model = checkpoint.read(name)
    if model.int8:
        raise ModelError(f"{name} is int8 and cannot be trained. Give its fp32 original.")
    return model


def load_base(name: str, settings: LoopSettings, texts: Sequence[str] = ()) -> Checkpoint:
    """It can read the symbols of the `texts` that it is to train on."""
    if is_auto(name):
        raise UsageError("Only build and fit can choose a base. Give --base a folder or a hub id.")
    base = read_trainable(name)
    words = base.tokenizer.with_plain_typography()
    base = replace(base, config=base.config.plain(), tokenizer=words)
    return lengthened(with_symbols(base, texts), settings)


def lengthened(model: Checkpoint, settings: LoopSettings) -> Checkpoint:
    return for_length(model, settings.max_length, settings.attention, settings.attention_span)


def with_base(task: Task, base: Description, settings: FitSettings) -> Task:
    options = task.applicable({"pooling": settings.pooling})
    if base.task.get("name") == task.name:
        task = task.for_base(base.task | options)
    task, limit = replace(task, **options), base.config.max_positions
    length = stretched(base.task).get("max_length", task.max_length)
    return replace(task, max_length=settings.max_length or min(limit, length))
