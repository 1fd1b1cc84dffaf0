"""A base and a split, brought together: the rows in that base's tokens, checked against it."""

import hashlib
import logging
from dataclasses import dataclass, replace
from typing import Any, Self

from alberti import checkpoint
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.scripts import with_used_scripts
from alberti.checkpoint.sizes import fitting_layers
from alberti.checkpoint.speed_settings import first_passes
from alberti.errors import DataError, UsageError
from alberti.tasks import Task
from alberti.tasks.coverage import language_note, mismatch
from alberti.tasks.lengths import LengthReport
from alberti.tasks.parts.answering import batches_by_output
from alberti.training.bases import BaseChoice, is_auto, load_base, suits_attention, with_base
from alberti.training.data import EncodedRows, TrainingData, digest
from alberti.training.heads.averaging import averaging_parts
from alberti.training.heads.carried import knows_labels
from alberti.training.settings import FitSettings
from alberti.training.split import Split
from alberti.training.words import with_coarse_words

log = logging.getLogger("alberti")

WORD_BITS = 5  # Word vectors are half or more of a small encoder.
MOST_WORDS = 60_000  # of a multilingual one


@dataclass(frozen=True)
class Job:
    """A base and a split, with the split's rows in that base's tokens."""

    name: str  # the base's folder or hub id
    base: Checkpoint  # with the tokenizer that the new model will have
    split: Split
    rows: EncodedRows  # all the split's examples
    choice: BaseChoice | None = None

    @classmethod
    def of(
        cls, name: str, base: Checkpoint, split: Split, choice: BaseChoice | None = None
    ) -> Self:
        """Tokenize the split's rows, less held-out rows whose outputs would not fit in memory."""
        rows, held = EncodedRows.of(split.examples, split.task, base.tokenizer), split.folds[0]
        width = split.task.head(base.config).outputs
        if (count := next(batches_by_output(rows.rows(held).items, width)).stop) < len(held):
            log.info(f"To save memory, {count:,} of the {len(held):,} validation rows are scored.")
            split, rows = split.scoring_only(count), rows.first(held[count])
        lengths = LengthReport(split.task.max_length)
        lengths.add(rows.items)
        lengths.warn()
        return cls(name, base, replace(split, facts=split.facts | lengths.counts()), rows, choice)

    @property
    def task(self) -> Task:
        return self.split.task

    @property
    def cuts(self) -> bool:
        return bool(self.choice and self.choice.cuts)

    def data(self, fold: int | None = None) -> TrainingData:
        """The training and validation rows of a fold's run, or with None of the saved model's."""
        train = self.rows.rows(self.split.training_rows(fold))
        return TrainingData(
            self.base, self.task, train, self.rows.rows(self.split.folds[fold or 0])
        )

    def scored_rows(self) -> EncodedRows:
        """The rows of each fold in turn."""
        return self.rows.rows([row for fold in self.split.folds for row in fold])

    def identity(self) -> dict[str, Any]:
        """What must be the same for its run to be resumed."""
        data, tokens = self.data(), hashlib.sha256()
        for item in data.train.items:
            tokens.update(repr([sequence.ids for sequence in item.sequences]).encode())
        return {
            "train": digest(data.train.examples),
            "valid": digest(data.valid.examples),
            "weights": self.base.digest(),
            "tokens": tokens.hexdigest(),
        }


def load_job(split: Split, settings: FitSettings, choice: BaseChoice | None = None) -> Job:
    """Load the base, cut to the chosen depth and with the pooling that its head will have."""
    name, task = choice.name if choice else settings.base, split.task
    base, texts = load_base(name, settings, symbol_texts(split)), split.examples or split.unlabelled
    if not settings.allow_unknown and (problem := mismatch(texts, base.tokenizer)):
        raise DataError(
            f"In {split.facts['file']}, {problem} To train anyway, give --allow-unknown."
        )
    if not is_auto(settings.base) and (note := language_note(texts, base.tokenizer)):
        split = split.with_warning(note)
    if not suits_attention(base, task):
        raise UsageError(
            f"--attention {base.config.pattern} finds the question by its segment, and {name} has "
            "no segments. Give --attention full, or an ALBERT, BERT or ELECTRA as the base."
        )
    if task.head_kind in ("token", "span", "mask") and averaging_parts(base.config, base.weights):
        # That pass gives every token the same state, and this task answers token by token.
        base = first_passes(base, len(base.config.passes) - 1)
    if choice:
        base = first_passes(base, choice.layers)
    if _reads_mean(name, base, split, choice):
        base = replace(base, config=replace(base.config, pooling="mean"))
    if choice and choice.cuts:
        config = replace(base.config, exits=task.trains_exits)
        base, split = with_small_words(replace(base, config=config), split)
    elif split.is_few_shot:
        base, split = with_small_words(base, split)
    task = with_base(task, base, settings)
    if not split.is_older_run:
        known = knows_labels(base, task)
        task = task.for_speed(split.train, is_asked=bool(choice), base_knows_it=known)
    if choice and choice.scored_rows:
        split = split.scoring_in_time(choice.scored_rows)
    return Job.of(name, base, replace(split, task=task), choice)


def _reads_mean(name: str, base: Checkpoint, split: Split, choice: BaseChoice | None) -> bool:
    """Whether the new head reads the mean state, and not `[CLS]`."""
    task = split.task
    if split.is_few_shot:
        return True
    if choice is None:  # A base that was tuned for this task keeps the pooling that it has.
        stored = checkpoint.read_description(base.folder or name)
        return stored.config.pooling == "mean" and stored.task.get("name") == task.name
    # A head that knows the labels reads [CLS], and would make nothing of the mean state.
    keeps_pooling = knows_labels(base, task) or (split.is_older_run and task.texts == 2)
    return choice.is_tuned_lightly and task.head_kind == "sequence" and not keeps_pooling


def symbol_texts(split: Split) -> list[str]:
    """The texts whose unknown symbols the model learns.

    A mask task has none, since its vocabulary is also its set of answers.
    """
    return [] if split.is_older_run or split.task.head_kind == "mask" else split.training_texts()


def layers_within(model: Checkpoint, split: Split, megabytes: float | None) -> int:
    """How many of the model's passes fit in `megabytes` in int8, with the vocabulary trimmed."""
    if megabytes is None:
        return len(model.config.passes)
    model = replace(model, head=split.task.head(model.config))
    most_words = MOST_WORDS if model.config.word_bits == WORD_BITS else None
    return fitting_layers(with_used_scripts(model, split.training_texts(), most_words), megabytes)


def too_large(name: str, megabytes: float | None) -> UsageError:
    return UsageError(f"{name} does not fit in {megabytes:g} MB. Allow a larger --max-megabytes.")


def with_small_words(base: Checkpoint, split: Split) -> tuple[Checkpoint, Split]:
    """The base with its vocabulary trimmed and its word vectors rounded, and the split noting that.

    This comes before tuning, so that tuning makes up for the rounding.
    """
    small = with_used_scripts(base, split.training_texts(), MOST_WORDS)
    return with_coarse_words(small, WORD_BITS), split.noting_lost_words(base, small)
