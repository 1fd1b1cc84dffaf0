"""What the user says about a table, and what a model wants of it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cache
from operator import call
from typing import Any, Literal

from alberti.options import name_list, setting

# A path; "-" for stdin; an iterable of texts, tuples, dicts or Examples; a dict of columns;
# a pandas or polars frame; an Arrow table; a Hugging Face data set.
Source = Any
# What is wanted of rows without labels: their texts, all their cells, or those as Arrow batches.
Use = Literal["texts", "cells", "batches"]

FORMATS = (
    *("csv", "tsv", "jsonl", "json", "xlsx", "parquet", "arrow"),
    *("fasttext", "label-first", "conll", "lines"),
)
READING = "Reading (found from the file by default)"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What is left out is found from the data. Columns are numbered from 1."""

    text_columns: tuple[str | int, ...] = setting(
        (),
        READING,
        "A name, a dotted path or a number. Twice for a pair.",
        spelling="--text-column",
    )
    label_column: tuple[str | int, ...] = setting(
        (), READING, "Likewise. Repeat it for a 0/1 column for each label."
    )
    group_column: str | int | None = setting(
        None, READING, "Rows that share a value stay on one side of the split."
    )
    encoding: str | None = setting(None, READING, "Such as utf-8, cp1252, gb18030 or big5.")
    delimiter: str | None = setting(None, READING, "The character between cells.")
    header: bool | None = setting(
        None, READING, "Whether the first row names the columns.", spelling="--header/--no-header"
    )
    format: str | None = setting(None, READING, f"One of {', '.join(FORMATS)}.")
    sheet: str | None = setting(None, READING, "The sheet of an xlsx file.")
    exact_labels: bool = setting(False, READING, "Keep labels such as Yes and yes apart.")
    key: str | None = setting(None, READING, "The key of a JSON object that holds the rows.")
    label_names: tuple[str, ...] = setting(
        (), READING, "The labels, a,b,c, in order from 0. build also takes a file, and new labels."
    )
    complete: bool | None = setting(
        None,
        READING,
        "Whether a label or an entity that nobody marked is absent, and not just unknown.",
        spelling="--complete/--incomplete",
    )

    def __post_init__(self) -> None:
        if isinstance(self.label_column, str | int):
            object.__setattr__(self, "label_column", (self.label_column,))
        object.__setattr__(self, "label_names", name_list(self.label_names))

    def __repr__(self) -> str:
        """Stored pretraining runs hash this, so the newer options show only when they are set."""
        newer = ("key", "label_names", "complete")
        values = {k: v for k, v in asdict(self).items() if v not in (None, ()) or k not in newer}
        if len(self.label_column) < 2:
            values["label_column"] = next(iter(self.label_column), None)
        return f"ReadOptions({', '.join(f'{name}={value!r}' for name, value in values.items())})"


@dataclass(frozen=True)
class Columns:
    """The names of the columns that were taken; empty where the source has no header."""

    text: tuple[str, ...]
    label: str | None  # several are joined by a comma and a space


class LabelKind(StrEnum):
    """What a row's label is. Each value names the task that `fit` gives such a file."""

    CLASS = "classify"
    SET = "multilabel"
    NUMBER = "regress"
    ENTITIES = "tag"
    SPAN = "qa"
    OPTION = "choice"
    TEXT = "mask"


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What a trained model wants of a table."""

    kind: LabelKind | None = None  # None lets the reader find it
    columns: Columns | None = None  # preferred, if the table has them
    texts: int | None = None  # 1, or 2 for a model of pairs
    labels: tuple[str, ...] = ()  # other spellings of these are mapped to them
    numbered_labels: tuple[str, ...] = ()  # what numbers stand for, if a file gives those


@dataclass(frozen=True)
class Request:
    """One reading of a source."""

    options: ReadOptions
    expected: Expected
    labelled: bool  # whether labels are needed, in which case all rows are held in memory
    may_be_pool: bool = False  # whether other files may have the labels, and this one only texts
    use: Use = "texts"
    # This calls a function only once for the same arguments, since a shard is opened twice.
    once: Callable[..., Any] = field(default_factory=lambda: cache(call))

    @property
    def is_live(self) -> bool:
        """Whether rows are used as they come, so that nothing should wait for later ones."""
        return self.use == "texts" and not self.labelled

    @property
    def column_names(self) -> list[str]:
        """The names that the user or the model has given."""
        given = [*self.options.text_columns, *self.options.label_column, self.options.group_column]
        if self.expected.columns:
            given += [*self.expected.columns.text, self.expected.columns.label]
        return [name for name in given if isinstance(name, str)]
