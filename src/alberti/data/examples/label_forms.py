"""The forms in which a cell holds labels. A structure is understood here, or it is refused."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from alberti.data import values
from alberti.data.columns.column import Column
from alberti.data.example import Example
from alberti.data.options import LabelKind, Request
from alberti.data.table import warn
from alberti.data.values import cell_text, label_key, listed, listed_labels, split_labels, structure
from alberti.errors import DataError

Sets = dict[str, list[str]]  # the labels in each distinct cell

_HASH = re.compile(r"(?<=.)#(?=[^#])")  # The hash that ends `C#` is a part of the label.
_NUMBERS = re.compile(r"[01]([,;| ] ?[01]){2,}")
_BARE_LIST = re.compile(r"\[[^\[\]'\"{}]*\]")
_CONTROLS = ("choices", "taxonomy", "rating", "number")  # Label Studio's kinds of answer


@dataclass(frozen=True)
class LabelCells:
    """The cells of a column of labels, as text. Each distinct one is looked at once."""

    file: str
    column: Column
    rows: Mapping[str, int]  # the first row of each distinct cell
    request: Request

    def refusal(self, cell: str, problem: str) -> DataError:
        return DataError(f"{self.file}, row {self.rows[cell]}: the label {cell:.80} {problem}")

    def name(self, cell: str, number: str, names: Sequence[str]) -> str:
        if (name := name_of(number, names)) is None:
            raise self.refusal(cell, unnamed(len(names)))
        return name


def number_names(column: Column, request: Request, labels: Collection[str]) -> tuple[str, ...]:
    """What a column's numbers stand for: by the option, by the file, or as the model was told."""
    expected, own = request.expected, column.class_names
    known, saved = set(expected.labels), expected.numbered_labels
    if request.options.label_names:
        return request.options.label_names
    if own and saved and not {*map(label_key, own)} <= {*map(label_key, saved)}:
        warn(column.table.name, f"read {own[0]!r} as {saved[0]!r}, and so on, by --label-names.")
    elif own and expected.kind == LabelKind.NUMBER:
        return () if None in map(values.parse_number, own) else own
    elif own:  # A model that was trained on the numbers knows none of the names.
        by_number = known and None not in map(values.label_number, known)
        return () if by_number and known.isdisjoint(own) else own
    numbers = {label: values.whole_number(label) for label in labels}
    named = (n is None or (n >= len(saved) and label in known) for label, n in numbers.items())
    return () if any(named) else saved


def name_of(label: str, names: Sequence[str]) -> str | None:
    number = values.whole_number(label)
    return names[number] if number is not None and 0 <= number < len(names) else None


def unnamed(count: int) -> str:
    return (
        f"does not fit --label-names, which names the numbers from 0 to {count - 1}. "
        "Give a name for each number, or leave the option out if the labels are names already."
    )


def _chosen(cells: LabelCells) -> Sets | None:
    """Label Studio's `{"choices": [...]}`, among which a lone choice is written bare."""
    found = {cell: _choices(structure(cell)) for cell in cells.rows}
    if all(choices is None for choices in found.values()):
        return None
    sets = {cell: _items(cells, cell) if got is None else got for cell, got in found.items()}
    # Where only one can be chosen, a row with none was left open.
    return sets if max(map(len, sets.values())) > 1 else {c: s or [""] for c, s in sets.items()}


def _choices(value: Any) -> list[str] | None:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not isinstance(value, dict) or len(value) != 1 or next(iter(value)) not in _CONTROLS:
        return None
    return [" > ".join(map(cell_text, listed(path))) for path in listed(*value.values())]


def _categories(cells: LabelCells) -> Sets | None:
    """spaCy's `cats`: an object with 0 or 1 for each label."""
    sets = {}
    for cell in cells.rows:
        value = structure(cell)
        value = structure(value.get("cats", value)) if isinstance(value, dict) else None
        if not isinstance(value, dict):
            return None
        flags = {str(label): values.as_flag(cell_text(flag)) for label, flag in value.items()}
        if None in flags.values():
            return None
        sets[cell] = [label for label, flag in flags.items() if flag]
    return sets


def _vectors(cells: LabelCells) -> Sets | None:
    """Multi-hot vectors, whose labels are positions."""
    vectors = {}
    for cell in cells.rows:
        items = re.findall("[01]", cell) if _NUMBERS.fullmatch(cell) else listed_labels(cell)
        numbers = [
            {"true": 1, "false": 0}.get(item, values.parse_number(item)) for item in items or ()
        ]
        if not numbers or not all(number is not None and 0 <= number <= 1 for number in numbers):
            return None
        vectors[cell] = numbers
    if len(set(map(len, vectors.values()))) > 1 or max(map(len, vectors.values())) < 2:
        return None
    known, given = cells.request.expected.labels, number_names(cells.column, cells.request, ())
    for cell, numbers in vectors.items():
        if not {0, 1}.issuperset(numbers):
            raise cells.refusal(cell, "holds scores. Round them to 0 and 1, or give one label.")
        if len(given) != len(numbers) and (given or not all(map(str.isdecimal, known))):
            raise cells.refusal(cell, f"has {len(numbers)} positions. Name each in --label-names.")
    if not given and not known:
        taken = "took lists of 0 and 1 for labels by position, called 0, 1 and so on"
        warn(cells.file, f"{taken}. To name them, give --label-names.")
    return {cell: [str(at) for at, on in enumerate(v) if on] for cell, v in vectors.items()}


def _joined(cells: LabelCells) -> Sets | None:
    """doccano's `a#b`. Its parts also come alone, unlike those of a class such as `FOOD#PRICE`."""
    sets = {cell: _HASH.split(cell) for cell in cells.rows}
    parts = {part for found in sets.values() if len(found) > 1 for part in found}
    expected = cells.request.expected
    if not parts or expected.kind not in (None, LabelKind.SET):
        return None
    if any(listed_labels(cell) is not None or cell[0] == "{" for cell in cells.rows):
        return None
    alone = parts & {*cells.rows, *expected.labels}
    asked = expected.kind and not any(map(_HASH.search, expected.labels))
    if asked or len(alone) * 2 > len(parts):
        return sets
    if alone and not expected.kind:
        warn(cells.file, "kept # inside labels. If it joins them, give --task multilabel.")
    return None


def _prefixed(cells: LabelCells) -> Sets | None:
    """fastText's `__label__a __label__b`, in a column of a table."""
    if not all(cell.startswith("__label__") for cell in cells.rows):
        return None
    return {cell: [part.strip(" ,") for part in cell.split("__label__")[1:]] for cell in cells.rows}


def _listed(cells: LabelCells) -> Sets | None:
    """Lists in brackets. This form comes last, and refuses any structure that is left."""
    if all(map(_BARE_LIST.fullmatch, cells.rows)) and any("," in cell for cell in cells.rows):
        sets = {c: listed_labels(c) or split_labels(c[1:-1]) for c in cells.rows}
    elif any(isinstance(structure(cell), list | dict) for cell in cells.rows):
        sets = {cell: _items(cells, cell, split_labels) for cell in cells.rows}
    else:
        return None
    repeated = [cell for cell, labels in sets.items() if len(set(labels)) < len(labels)]
    if len(repeated) * 3 > len(sets) and len(repeated) > 1:
        raise cells.refusal(
            repeated[0],
            "repeats an item, as votes or a vector do. List each label once, give 0/1 vectors "
            f"one length, or take one item, as with --label-column {cells.column.option}.0.",
        )
    return sets


def _items(
    cells: LabelCells, cell: str, split: Callable[[str], list[str]] = lambda cell: [cell]
) -> list[str]:
    value = structure(cell)
    if any(isinstance(item, dict | list | tuple) for item in listed(value)):
        paths = ", ".join([*dict.fromkeys(values.inner_paths(value, cells.column.option))][:20])
        remedy = f"Give --label-column one of {paths}." if paths else "Give a name, or a flat list."
        raise cells.refusal(cell, f"is not a name or a list of names. {remedy}")
    return [*map(cell_text, value)] if isinstance(value, list) else split(cell)


_FORMS = (_chosen, _categories, _vectors, _prefixed, _joined, _listed)


def read_labels(
    examples: list[Example], column: Column, request: Request
) -> tuple[list[Example], bool | None]:
    """The examples that have a label, and whether the labels are sets, if their form says."""
    table, expected = column.table, request.expected
    cells = [(example.label or "").strip() for example in examples]
    counts = Counter(filter(None, cells))
    read: dict[str, str] = {}  # what stands for a cell that is not taken as it is
    are_sets = None
    if expected.kind != LabelKind.TEXT:  # Its labels are texts.
        if _is_dash_missing(counts, expected.labels):
            read["-"] = ""
        if expected.kind != LabelKind.NUMBER and _is_minus_one_doubtful(counts):
            remedy = "If it means none, as in data sets from Hugging Face, empty those cells."
            warn(table.name, f"read -1 as a label in {counts['-1']:,} row(s). {remedy}")
        rows = {cell: e.row for e, cell in reversed([*zip(examples, cells, strict=True)])}
        rows = {cell: rows[cell] for cell in counts if cell not in read}
        found, are_sets = _by_form(LabelCells(table.name, column, rows, request))
        read |= found
    kept = []
    for example, cell in zip(examples, cells, strict=True):
        if read.get(cell, cell):
            kept.append(replace(example, label=read[cell]) if cell in read else example)
        else:
            table.skipped["'-' for a label" if cell == "-" else "no label"].append(example.row)
    return kept, are_sets


def _by_form(cells: LabelCells) -> tuple[dict[str, str], bool | None]:
    expected = cells.request.expected
    forms = () if set(cells.rows) <= set(expected.labels) else _FORMS
    form, sets = next(((form, sets) for form in forms if (sets := form(cells))), (None, {}))
    parts = sets or {cell: split_labels(cell) for cell in cells.rows}
    if names := number_names(cells.column, cells.request, {*chain(*parts.values())}):
        sets = {cell: [cells.name(cell, part, names) for part in parts[cell]] for cell in parts}
    if not sets:
        return {}, None

    single = all(len(labels) == 1 for labels in sets.values())
    if single and form is _listed and not expected.kind:
        warn(cells.file, "each list holds one label, so --task classify suits it.")
    if expected.kind == LabelKind.SET or (not expected.kind and (form is _listed or not single)):
        if form is _listed and not names:  # Stored runs hash a list as the file spelled it.
            sets = {c: sets[c] for c in sets if c[0] == "[" and listed_labels(c) is None}
        return {c: json.dumps([*filter(None, sets[c])], ensure_ascii=False) for c in sets}, True
    if several := [cell for cell, labels in sets.items() if len(labels) > 1]:
        problem = f"is a set, which {expected.kind} cannot learn. Give --task multilabel."
        raise cells.refusal(several[0], problem)
    return {cell: "".join(labels) for cell, labels in sets.items()}, False


def _is_dash_missing(counts: Counter[str], known: tuple[str, ...]) -> bool:
    """SNLI writes `-` for no label. Beside `+`, or as the usual value, it is a class."""
    signs = any(set(label) == {"+"} for label in counts)
    return len(counts) > 2 and not signs and "-" not in known and counts["-"] * 3 < counts.total()


def _is_minus_one_doubtful(counts: Counter[str]) -> bool:
    """Hugging Face writes -1 for no label, but -1, 0 and 1 are also a usual scale."""
    others = [values.whole_number(label) for label in counts if label != "-1"]
    if not counts["-1"] or len(others) < 2 or not all(n is not None and n >= 0 for n in others):
        return False
    return len(others) > 2 or counts["-1"] * 10 < counts.total()
