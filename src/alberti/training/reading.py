"""From a user's files to encoded training and validation sets, with every check that is cheap."""

import hashlib
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from alberti import checkpoint, data
from alberti.checkpoint import Checkpoint, Description
from alberti.checkpoint.lengths import for_length
from alberti.checkpoint.speed_settings import first_passes
from alberti.data import Dataset, Example, ReadOptions, Source
from alberti.data.holdout import fingerprint, split
from alberti.errors import DataError, ModelError, UsageError
from alberti.tasks import Item, Target, Task, stretched, task_named
from alberti.tasks.coverage import mismatch
from alberti.tasks.findings import examine
from alberti.tasks.lengths import LengthReport
from alberti.tasks.parts.answering import batches_by_output
from alberti.training.bases import BaseChoice, is_auto
from alberti.training.heads.averaging import averaging_parts
from alberti.training.settings import FitSettings, LoopSettings

log = logging.getLogger("alberti")

FEWEST_UNSEEN = 20  # Validating on this many unseen rows beats validating on more that leak.
LEAKED_ROWS = "validation_rows_that_trained_the_base"  # a key of the facts


@dataclass(frozen=True)
class EncodedRows:
    """One side of the split."""

    examples: list[Example]
    items: list[Item]

    @property
    def tokens(self) -> int:
        return sum(item.size for item in self.items)

    def first(self, count: int) -> "EncodedRows":
        return EncodedRows(self.examples[:count], self.items[:count])

    def rows(self, rows: Sequence[int]) -> "EncodedRows":
        return EncodedRows([self.examples[row] for row in rows], [self.items[row] for row in rows])

    @staticmethod
    def joined(parts: Sequence["EncodedRows"]) -> "EncodedRows":
        examples = [example for part in parts for example in part.examples]
        return EncodedRows(examples, [item for part in parts for item in part.items])

    def targets(self, task: Task, *, balanced: bool) -> list[Target]:
        targets = task.targets(self.examples, self.items)
        return task.balanced(targets) if balanced else targets


def digest(examples: Sequence[Example]) -> str:
    return hashlib.sha256(ascii([example.content() for example in examples]).encode()).hexdigest()


@dataclass(frozen=True)
class TrainingData:
    base: Checkpoint  # with the tokenizer that the new model will have
    task: Task
    train: EncodedRows
    valid: EncodedRows  # shuffled, so that any first rows are a fair sample
    facts: dict[str, Any]  # for the model card
    base_name: str = ""  # a folder or a hub id
    # The fingerprints of the rows that trained and validated the base, if it is a tuned model.
    base_split: dict[str, set[str]] = field(default_factory=dict)
    choice: BaseChoice | None = None

    def with_all_rows(self) -> "TrainingData":
        """With nothing held out."""
        train = EncodedRows.joined([self.train, self.valid])
        facts = self.facts | {"training_rows": len(train.items), "validation_rows": 0}
        return replace(self, train=train, valid=train.first(0), facts=facts)

    def fold(self, held: Sequence[int]) -> "TrainingData":
        """With these training rows as the validation rows."""
        others = sorted(set(range(len(self.train.items))) - set(held))
        return replace(self, train=self.train.rows(others), valid=self.train.rows(held))


def load_base(name: str, settings: LoopSettings) -> Checkpoint:
    if is_auto(name):
        raise UsageError("Only fit can choose a base. Give --base a folder or a hub id.")
    base = checkpoint.read(name)
    if base.int8:
        raise ModelError(f"{name} is int8 and cannot be trained. Give its fp32 original.")
    words = base.tokenizer.with_plain_typography()
    return lengthened(replace(base, config=base.config.plain(), tokenizer=words), settings)


def lengthened(model: Checkpoint, settings: LoopSettings) -> Checkpoint:
    return for_length(model, settings.max_length, settings.attention, settings.attention_span)


def read_training_set(
    source: Source, settings: FitSettings, reading: ReadOptions
) -> tuple[Task, Dataset]:
    """Read the data and find its task."""
    if settings.task:
        kind = task_named(settings.task)
        dataset = kind().read(source, reading)
    else:
        dataset = data.read_labelled(source, reading)
        kind = task_named(dataset.kind)
    task = kind(metric=settings.metric or kind.metrics[0], truncate=settings.truncate)
    task = task.for_data(dataset)
    task.check(dataset)
    return task, dataset


def with_base(task: Task, base: Description, settings: FitSettings) -> Task:
    options = task.applicable({"pooling": settings.pooling})
    if base.task.get("name") == task.name:
        task = task.for_base(base.task | options)
    task, limit = replace(task, **options), base.config.max_positions
    length = stretched(base.task).get("max_length", task.max_length)
    return replace(task, max_length=settings.max_length or min(limit, length))


def prepare(
    source: Source,
    valid: Source | None,
    settings: FitSettings,
    reading: ReadOptions,
    choose_base: Callable[[Task, Sequence[Example]], BaseChoice] | None = None,
    resumed_train: str | None = None,
) -> TrainingData:
    """`choose_base` settles `--base auto`, given the training rows.

    `resumed_train` is the `digest` of the training rows of a run that is being resumed.
    """
    task, dataset = read_training_set(source, settings, reading)
    _check_settings_apply(task, settings, has_valid=valid is not None)
    facts: dict[str, Any] = {
        "file": dataset.name,
        "text_columns": dataset.columns.text,
        "label_column": dataset.columns.label,
        "rows_skipped": {reason: len(rows) for reason, rows in dataset.skipped.items()},
    }
    given = None if valid is None else task.read(valid, replace(reading, group_column=None))
    findings = examine(task, dataset, given)
    facts |= findings.facts
    for warning in findings.warnings:
        log.warning(warning)
    if given is None:
        train, held = hold_out(task, dataset.examples, settings.seed)
    else:
        task.check(given)
        train, held = dataset.examples, list(given.examples)
        facts["validation_file"] = given.name
    choice = choose_base(task, train) if choose_base and is_auto(settings.base) else None
    base_name = choice.name if choice else settings.base
    base = _base_for(task, base_name, settings, choice)
    base_split = checkpoint.read_split(base.folder)
    # The first release ignored the base's split, and a run that it began keeps its own rows.
    if given is None and any(base_split.values()) and digest(train) != resumed_train:
        carried = hold_out_unseen(task, dataset.examples, settings.seed, base_split)
        train, held = carried or (train, held)
    random.Random(settings.seed).shuffle(held)
    if not settings.allow_unknown and (problem := mismatch(dataset.examples, base.tokenizer)):
        raise DataError(f"In {dataset.name}, {problem} To train anyway, give --allow-unknown.")
    task = with_base(task, base, settings)
    parts = [EncodedRows(side, task.encode(side, base.tokenizer)) for side in (train, held)]
    scored = next(batches_by_output(parts[1].items, task.head(base.config).outputs)).stop
    if scored < len(held):
        log.info(f"To save memory, {scored:,} of the {len(held):,} validation rows are scored.")
        parts[1], held = parts[1].first(scored), held[:scored]
    lengths = LengthReport(task.max_length)
    lengths.add(item for part in parts for item in part.items)
    lengths.warn()
    facts |= {"training_rows": len(train), "validation_rows": len(held), **lengths.counts()}
    return TrainingData(base, task, parts[0], parts[1], facts, base_name, base_split, choice)


def _check_settings_apply(task: Task, settings: FitSettings, *, has_valid: bool) -> None:
    if settings.folds and has_valid:
        raise UsageError("--folds and --valid are two ways to get a score. Give one of them.")
    if settings.folds and task.head_kind != "sequence":
        raise UsageError(f"--folds does not apply to the task {task.name}.")
    if settings.exit_share and task.loss_kind != "softmax":
        raise UsageError(f"--exit-share does not apply to the task {task.name}.")
    if settings.keep_shape and is_auto(settings.base):
        raise UsageError("--base auto chooses the shape, so --keep-shape needs a named --base.")


def _base_for(
    task: Task, name: str, settings: FitSettings, choice: BaseChoice | None
) -> Checkpoint:
    """Load the base, cut to the chosen depth and with the pooling that its head will have."""
    base = load_base(name, settings)
    if task.head_kind == "span" and base.config.pattern != "full":
        _check_question_is_marked(base, name)
    if task.head_kind in ("token", "span", "mask") and averaging_parts(base.config, base.weights):
        # That pass gives every token the same state, and this task answers token by token.
        base = first_passes(base, len(base.config.passes) - 1)
    if choice:
        base = first_passes(base, choice.layers)
        reads_mean = choice.is_small and task.head_kind == "sequence" and task.texts == 1
    else:
        stored = checkpoint.read_description(base.folder or name)
        reads_mean = stored.config.pooling == "mean" and stored.task.get("name") == task.name
    return replace(base, config=replace(base.config, pooling="mean")) if reads_mean else base


def _check_question_is_marked(base: Checkpoint, name: str) -> None:
    if not base.tokenizer.template.has_segments:
        raise UsageError(
            f"--attention {base.config.pattern} finds the question by its segment, and {name} has "
            "no segments. Give --attention full, or an ALBERT, BERT or ELECTRA as the base."
        )


def validation_size(rows: int) -> int:
    """A tenth of the rows, up to 1,000. A small file gives 15%, up to 100."""
    return max(1, min(1000, max(rows // 10, min(rows * 3 // 20, 100))))


def hold_out(
    task: Task, examples: Sequence[Example], seed: int, size: int | None = None
) -> tuple[list[Example], list[Example]]:
    sides = split(
        [task.leak_key(example) for example in examples],
        task.strata(examples),
        size=size or validation_size(len(examples)),
        seed=seed,
    )
    return [examples[i] for i in sides[0]], [examples[i] for i in sides[1]]


def hold_out_unseen(
    task: Task, examples: Sequence[Example], seed: int, base_split: dict[str, set[str]]
) -> tuple[list[Example], list[Example]] | None:
    """Hold out rows that did not train the base, and first those that validated it.

    Returns None if they are too few to validate on.
    """
    validated = base_split["valid"]
    size = validation_size(len(examples))
    try:
        train, held = split(
            [task.leak_key(example) for example in examples],
            task.strata(examples),
            size=size,
            seed=seed,
            train_only=rows_kept_in_training(task, examples, base_split),
            preferred={row for row, each in enumerate(examples) if fingerprint(each) in validated},
        )
    except DataError:
        return None
    if len(held) < min(size / 2, FEWEST_UNSEEN):
        return None
    return [examples[row] for row in train], [examples[row] for row in held]


def rows_kept_in_training(
    task: Task, examples: Sequence[Example], base_split: dict[str, set[str]]
) -> set[int]:
    """Those that trained the base, except for a label that has no other rows.

    Such a label would get no score, and tuning could forget it unnoticed.
    """
    known, strata = base_split.get("train", ()), task.strata(examples)
    seen = {row for row, example in enumerate(examples) if fingerprint(example) in known}
    have_unseen = {stratum for row, stratum in enumerate(strata) if row not in seen}
    return {row for row in seen if strata[row] in have_unseen}


def split_record(prepared: TrainingData) -> dict[str, Any]:
    """Which rows went to which side, as hashes: a model folder holds none of the user's text.

    The base's rows count too, because the new model has inherited what they taught.
    """
    train = {*map(fingerprint, prepared.train.examples), *prepared.base_split.get("train", ())}
    valid = set(map(fingerprint, prepared.valid.examples))
    valid |= prepared.base_split.get("valid", set()) - train
    return {"train": sorted(train), "valid": sorted(valid)}
