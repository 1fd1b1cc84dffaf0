"""Which rows train a model and which score it. A split is a list of folds; a hold-out has one."""

import logging
import math
import random
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

from alberti.analysis.label_vectors import label_text
from alberti.checkpoint import Description, SplitRecord
from alberti.data import Example, Origin
from alberti.data.copies import fingerprint, sketch
from alberti.data.holdout import linked_rows, split
from alberti.errors import DataError
from alberti.tasks import Task
from alberti.training.inheritance import Inheritance
from alberti.training.settings import FitSettings

log = logging.getLogger("alberti")

FOLDS = 5
FEW_ROWS, FEW_ROWS_PER_LABEL, MANY_ROWS = 1000, 20, 4000
FEWEST_ROWS = 4  # to judge a faster model by
FEWEST_ORDINARY_ROWS = 50  # to choose, calibrate and score a model without the picked rows
# Pairs get no folds in fewer seconds: if time ran out, they may have no frozen model to save.
SHORTEST_BUDGET_FOR_PAIRS = 60


@dataclass(frozen=True, kw_only=True)
class Split:
    """A task's labelled rows, with the folds that are held out from training to score it."""

    task: Task
    examples: list[Example]
    folds: list[list[int]]  # the examples that each holds out, in random order
    cross_validates: bool = False  # If so, the model that is saved trains on every row.
    is_older_run: bool = False  # If so, it resumes format 1 or 2, and must read text as that did.
    is_few_shot: bool = False  # If so, the encoder is not tuned, and there may be no examples.
    descriptions: Mapping[str, str] = field(default_factory=dict)  # of labels
    unlabelled: list[Example] = field(default_factory=list)
    inherited: Inheritance = field(default_factory=Inheritance)
    facts: dict[str, Any] = field(default_factory=dict)  # for the card
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def holding_out(
        cls, train: Sequence[Example], held: Sequence[Example], task: Task, **others: Any
    ) -> Self:
        fold = list(range(len(train), len(train) + len(held)))
        task = replace(task, seen=task.seen | task.memorable(train))
        return cls(task=task, examples=[*train, *held], folds=[fold], **others)

    @property
    def has_valid(self) -> bool:
        """Whether the held-out rows are those of `--valid`."""
        return "validation_file" in self.facts

    def with_folds(self, folds: list[list[int]]) -> Self:
        """The split that cross-validates on these folds, or the same hold-out if there are none."""
        return replace(self, folds=folds, cross_validates=True) if folds else self

    def with_rows(self, train: Sequence[Example], held: Sequence[Example]) -> Self:
        """This split as a hold-out of other rows, with the same task."""
        own = self.holding_out(train, held, self.task)
        return replace(self, examples=own.examples, folds=own.folds)

    def as_picked(self) -> Self:
        """This split with all its rows counted as picked, so that they give no score."""
        return replace(self, examples=[replace(row, origin=Origin.PICKED) for row in self.examples])

    def scoring_only(self, count: int) -> Self:
        """This hold-out with only its first `count` held-out rows."""
        held = self.folds[0][:count]
        return replace(self, examples=self.examples[: held[-1] + 1], folds=[held])

    def scoring_in_time(self, count: int) -> Self:
        """This hold-out with at most `count` held-out rows. It warns if time has cost it any."""
        if count >= len(self.held_out):
            return self
        log.warning(
            f"There is time to score only {count:,} of the {len(self.held_out):,} validation rows. "
            "A larger --time-budget would use more."
        )
        return self.scoring_only(count)

    def with_warning(self, text: str) -> Self:
        """Log a warning, and return the split with that warning recorded for the card."""
        log.warning(text)
        return replace(self, warnings=[*self.warnings, text])

    def noting_lost_words(self, whole: Description, kept: Description) -> Self:
        """The split with a warning for the card, if `kept` has fewer words than `whole`."""
        before, after = whole.config.vocab_size, kept.config.vocab_size
        warning = (
            f"This model keeps {after:,} of {before:,} word vectors. It cannot read scripts that "
            "its data did not use. To keep one, add text in it to the data or to --unlabelled."
        )
        return replace(self, warnings=[*self.warnings, warning]) if after < before else self

    def training_rows(self, fold: int | None = None) -> list[int]:
        """The indices of the rows that train a fold's model, or with None the saved model."""
        held = set() if fold is None and self.cross_validates else set(self.folds[fold or 0])
        return [row for row in range(len(self.examples)) if row not in held]

    @property
    def train(self) -> list[Example]:
        return [self.examples[row] for row in self.training_rows()]

    @property
    def held_out(self) -> list[Example]:
        """The rows that the saved model does not train on."""
        return [] if self.cross_validates else [self.examples[row] for row in self.folds[0]]

    @property
    def labelled_train(self) -> list[Example]:
        """The training rows that the user gave, without those whose label is a guess."""
        return [row for row in self.train if row.origin is not Origin.GUESSED]

    @property
    def gives_score(self) -> bool:
        """Whether the folds hold only ordinary rows. A score from any others would mislead."""
        held = (self.examples[row] for fold in self.folds for row in fold)
        return all(row.origin is Origin.ORDINARY for row in held)

    def name_texts(self) -> list[str]:
        """The text that an encoder reads for each label: its name and any description."""
        return [label_text(name, self.descriptions.get(name, "")) for name in self.task.labels]

    def training_texts(self) -> list[str]:
        rows = [*self.train, *self.unlabelled]
        texts = [text for row in rows for text in (row.text, row.pair, *row.options) if text]
        return texts + (self.name_texts() if self.is_few_shot else [])

    def record(self) -> SplitRecord:
        """The fingerprints of the rows that trained and validated the model, to save with it.

        The base's rows count too, because the new model keeps what they taught. Guessed rows do
        not, since a person may yet label those texts.
        """
        earlier, labelled = self.inherited.record, self.labelled_train
        train = {*map(fingerprint, labelled), *earlier.train}
        valid = {*map(fingerprint, self.held_out), *(earlier.valid - train)}
        return SplitRecord(
            train,
            valid,
            sketches={*map(sketch, labelled), *earlier.sketches},
            entities=set(self.task.seen),
        )


def are_few(rows: int, task: Task) -> bool:
    """Whether holding rows out would cost accuracy, and still give too noisy a score."""
    return rows < min(MANY_ROWS, max(FEW_ROWS, FEW_ROWS_PER_LABEL * len(task.labels)))


def wants_folds(rows: int, task: Task, settings: FitSettings, *, has_valid: bool) -> bool:
    if settings.folds is not None:
        return settings.folds > 0
    if settings.max_steps or has_valid:  # the user asks for one run, or names the rows to score
        return False
    if task.texts != 1 and (settings.budget_seconds or math.inf) < SHORTEST_BUDGET_FOR_PAIRS:
        return False
    return task.head_kind == "sequence" and are_few(rows, task)


def validation_size(rows: int) -> int:
    """How many rows to hold out: a tenth up to 1,000, or of a small file 15% up to 100."""
    return max(1, min(1000, max(rows // 10, min(rows * 3 // 20, 100))))


def training_only(examples: Sequence[Example], unscored: Set[int] = frozenset()) -> set[int]:
    """The rows that no fold may hold: the `unscored`, the guessed and the picked ones.

    With too few other rows, picked ones must choose and calibrate the model. They give no score.
    """
    unusual = {n for n, row in enumerate(examples) if row.origin is not Origin.ORDINARY}
    if len(examples) - len(unusual | unscored) < FEWEST_ORDINARY_ROWS:
        unusual = {row for row in unusual if examples[row].origin is Origin.GUESSED}
    return {*unusual, *unscored}


def hold_out(
    task: Task,
    examples: Sequence[Example],
    seed: int,
    size: int | None = None,
    *,
    train_only: Set[int] = frozenset(),
    **rules: Any,
) -> tuple[list[Example], list[Example]]:
    """The training rows and the held-out rows. `rules` are those of `holdout.split`."""
    keys, size = [*map(task.leak_key, examples)], size or validation_size(len(examples))
    rules["train_only"] = training_only(examples, train_only)
    train, held = split(keys, task.strata(examples), size=size, seed=seed, **rules)
    return [examples[row] for row in train], [examples[row] for row in held]


def make_folds(
    task: Task, examples: Sequence[Example], count: int, seed: int, unscored: Set[int] = frozenset()
) -> list[list[int]]:
    """The rows that each fold holds out, by the rules of `holdout.split`.

    So a label's only row is in no fold, and tiny data may have fewer folds than `count`.
    """
    keys, strata = [*map(task.leak_key, examples)], task.strata(examples)
    folds, used = [], training_only(examples, unscored)
    for remaining in range(count, 0, -1):
        size = max(1, (len(examples) - len(used)) // remaining)
        try:
            held = split(keys, strata, size=size, seed=seed, train_only=used)[1]
        except DataError:
            break
        folds.append(random.Random(seed).sample(held, len(held)))
        used.update(held)
    return folds


def dealt_folds(task: Task, examples: Sequence[Example], count: int, seed: int) -> list[list[int]]:
    """Stratified folds for few-shot data. A label's only row is held out too, as it has a name."""
    unscored, strata = training_only(examples), task.strata(examples)
    clusters = [*filter(unscored.isdisjoint, linked_rows([*map(task.leak_key, examples)]))]
    chance = random.Random(seed)
    chance.shuffle(clusters)
    clusters.sort(key=lambda rows: str(strata[rows[0]]))
    # The clusters are in order of label, so dealing them out in turn spreads each over the folds.
    folds = ([row for rows in clusters[start::count] for row in rows] for start in range(count))
    return [chance.sample(fold, len(fold)) for fold in folds if fold]
