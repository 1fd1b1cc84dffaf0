"""Users' files, lists and data frames in; typed examples and result tables out."""

from alberti.data.example import Example, Origin, Span
from alberti.data.options import Columns, Expected, LabelKind, ReadOptions, Source
from alberti.data.read import Dataset, Inputs, open_inputs, read_labelled, read_record
from alberti.data.values import parse_number, split_labels
from alberti.data.write import write_rows

__all__ = [
    "Columns",
    "Dataset",
    "Example",
    "Expected",
    "Inputs",
    "LabelKind",
    "Origin",
    "ReadOptions",
    "Source",
    "Span",
    "open_inputs",
    "parse_number",
    "read_labelled",
    "read_record",
    "split_labels",
    "write_rows",
]
