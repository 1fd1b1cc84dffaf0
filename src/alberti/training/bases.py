"""The encoders that tuning starts from: those that `auto` chooses among, and loading any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from alberti import checkpoint
from alberti.checkpoint import Checkpoint, Description
from alberti.checkpoint.lengths import for_length
from alberti.checkpoint.symbols import with_symbols
from alberti.checkpoint.threshold import without_threshold
from alberti.data import Example
from alberti.errors import ModelError, UsageError
from alberti.publishing.licences import licence_of
from alberti.tasks import Task, inherited_length
from alberti.tasks.coverage import MULTILINGUAL, has_english_letters, is_english
from alberti.training.settings import ALBERT, AUTO, FitSettings, LoopSettings

SMALL_WIDTH = 384
# Each list of hub ids has the most capable first. Rerankers have learned to compare two texts.
SMALL_ENCODERS = ["intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L6-v2"]
MULTILINGUAL_ENCODERS = [MULTILINGUAL]
RERANKERS = ["cross-encoder/ms-marco-MiniLM-L12-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"]
MULTILINGUAL_RERANKERS = ["cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"]
# These are twice as wide. One has learned entailment, and the other to answer questions.
INFERENCE_MODEL, READER = "cross-encoder/nli-MiniLM2-L6-H768", "deepset/tinyroberta-squad2"
WIDE_ENCODERS = (ALBERT, INFERENCE_MODEL, READER)


@dataclass(frozen=True)
class BaseChoice:
    """What `auto` stands for, or how `build` is to treat a base that the user names."""

    name: str
    layers: int
    reason: str
    cuts: bool = False  # whether it is cut early in tuning
    scored_rows: int | None = None  # the most that there is time to score, if that is a limit

    @property
    def is_tuned_lightly(self) -> bool:
        """Whether its word vectors stay frozen, and a head for whole texts reads the mean state."""
        return self.cuts or self.name != ALBERT


def is_auto(base: str) -> bool:
    """Whether `--base` asks Alberti to choose. A model in a folder named `auto` overrides that."""
    return base == AUTO and not Path(AUTO, "config.json").is_file()


def compares_texts(task: Task) -> bool:
    """Whether the encoder reads two texts together."""
    return task.texts == 2 and task.head_kind in ("sequence", "span")


def small_encoders(examples: Sequence[Example], task: Task) -> list[str]:
    """The hub ids of the small encoders for this task and the language of this text.

    Plain letters without English's small words may be Indonesian, or a list of English keywords.
    Such text gets the encoders of both kinds, and their probes decide.
    """
    english, multilingual = SMALL_ENCODERS, MULTILINGUAL_ENCODERS
    if compares_texts(task):
        english, multilingual = RERANKERS, MULTILINGUAL_RERANKERS
    if is_english(examples):
        return list(english)
    return [*multilingual, *(english if has_english_letters(examples) else ())]


def candidate_bases(base: str, examples: Sequence[Example], task: Task) -> list[str]:
    """The models that `--base` may stand for, the most capable first. It needs no download."""
    if not is_auto(base):
        return [base]
    small, kind = small_encoders(examples, task), task.head_kind
    if not is_english(examples) or kind in ("token", "pool"):  # ALBERT is no better at these.
        return small[:1] if kind == "mask" else small
    if compares_texts(task):
        return [READER if kind == "span" else INFERENCE_MODEL, *small]
    return [ALBERT] if kind == "mask" else [ALBERT, *small]  # Only it has a head that fills masks.


def suits_attention(model: Checkpoint, task: Task) -> bool:
    """Whether the model's attention suits the task.

    Block and sparse attention need segment ids to find a question and show it to every token.
    """
    is_patterned = model.config.pattern != "full"
    return not (task.has_global_text and is_patterned) or model.tokenizer.template.has_segments


def credit(name: str, model: Checkpoint) -> dict[str, str]:
    """An encoder's name, revision and licence, for a card. A folder gives only its last name."""
    repository = name.partition("@")[0]
    revision = model.lineage[-1].partition("@")[2] if model.lineage else ""
    return {
        "name": shown_name(repository),
        "revision": revision or "not known",
        "licence": licence_of(repository) or "not known",
    }


def shown_name(name: str) -> str:
    path = Path(name).expanduser()
    return path.resolve().name if path.exists() else name


def read_trainable(name: str) -> Checkpoint:
    model = checkpoint.read(name)
    if model.int8:
        raise ModelError(f"{name} is int8 and cannot be trained. Give its fp32 original.")
    return without_threshold(model, name)


def load_base(name: str, settings: LoopSettings, texts: Sequence[str] = ()) -> Checkpoint:
    """Load a base for training, with tokens added for the unknown symbols of the `texts`."""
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
    length = inherited_length(base.task).get("max_length", task.max_length)
    return replace(task, max_length=settings.max_length or min(limit, length))
