"""What the user says about a table, and what a model wants of it."""

from dataclasses import dataclass
from typing import Any

# A path; "-" for stdin; an iterable of texts, tuples, dicts or Examples; a dict of columns;
# a pandas or polars frame; an Arrow table; a Hugging Face data set.
Source = Any

FORMATS = ("csv", "tsv", "jsonl", "json", "xlsx", "parquet", "fasttext", "conll", "lines")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is a command-line option. What is left out is found from the data."""

    text_columns: tuple[str | int, ...] = ()  # names, or numbers from 1; two for a pair
    label_column: str | int | None = None
    group_column: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    format: str | None = None
    sheet: str | None = None
    exact_labels: bool = False


@dataclass(frozen=True)
class Columns:
    """The names of the columns that were taken; empty where the source has no header."""

    text: tuple[str, ...]
    label: str | None


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What a trained model wants of a table."""

    task: str | None = None  # the task whose kind of rows and labels it takes
    columns: Columns | None = None  # preferred, if the table has them
    texts: int | None = None  # 1, or 2 for a model of pairs
    labels: tuple[str, ...] = ()  # other spellings of these are mapped to them


NO_OPTIONS, ANYTHING = ReadOptions(), Expected()
