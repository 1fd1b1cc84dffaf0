"""The forms in which a cell holds labels. A structure is understood here, or it is refused."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from alberti.data import values
from alberti.data.columns.column import Column
from alberti.data.example import Example
from alberti.data.options import LabelKind, Request
from alberti.data.table import IF_UNSEEN, NO_LABEL, count_rows, warn
from alberti.data.values import cell_text, label_key, listed, listed_labels, split_labels, structure
from alberti.errors import DataError

Sets = dict[str, list[str]]  # the labels in each distinct cell; a cell that is left out has none
Scores = dict[str, dict[str, float]]  # in each distinct cell, a number for each label

# The hash that ends `C#` is a part of the label.
_JOINERS = {"#": r"(?<=.)#(?=[^#])"} | {mark: rf" ?[{mark}] ?" for mark in "_+/& "}
_NUMBERS = re.compile(r"[01]([,;| ] ?[01]){2,}")
_BOOLEANS = {"true": 1, "false": 0}
_BARE_LIST = re.compile(r"[\[{(]([^\[\]'\"{}]*)[\]})]")  # as Java and PostgreSQL print one
_CONTROLS = ("choices", "taxonomy", "rating", "number")  # Label Studio's kinds of answer


@dataclass(frozen=True)
class LabelCells:
    """The cells of a column of labels, as text. Each distinct one is looked at once."""

    file: str
    column: Column
    rows: Mapping[str, list[int]]  # of each distinct cell
    request: Request
    shares: Scores = field(default_factory=dict)  # filled if the labels are soft

    def refusal(self, cell: str, problem: str) -> DataError:
        return DataError(f"{self.file}, row {self.rows[cell][0]}: the label {cell:.80} {problem}")


def number_names(column: Column, request: Request, labels: Collection[str]) -> tuple[str, ...]:
    """What a column's numbers stand for: by the option, by the file, or as the model was told."""
    expected, own = request.expected, column.class_names
    known, saved = set(expected.labels), expected.numbered_labels
    if given := request.options.label_names:
        return () if labels and {*map(label_key, labels)} <= {*map(label_key, given)} else given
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
    if number is not None and 0 <= number < len(names):
        return names[number]
    return next((name for name in names if label_key(name) == label_key(label)), None)


def unnamed(count: int) -> str:
    names = f"--label-names, which names the numbers from 0 to {count - 1}"
    return f"does not fit {names}. Correct it, or add a name for it."


def _chosen(cells: LabelCells) -> Sets | None:
    """Label Studio's `{"choices": [...]}`, among which a lone choice is written bare."""
    found = {cell: _choices(structure(cell)) for cell in cells.rows}
    if all(choices is None for choices in found.values()):
        return None
    sets = {c: _items(cells, c, [c]) if got is None else got for c, got in found.items()}
    # Where only one can be chosen, a row with none was left open.
    several = max(map(len, sets.values())) > 1 or cells.request.expected.kind == LabelKind.SET
    return {cell: labels for cell, labels in sets.items() if labels or several}


def _choices(value: Any) -> list[str] | None:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not isinstance(value, dict) or len(value) != 1 or next(iter(value)) not in _CONTROLS:
        return None
    return [" > ".join(map(cell_text, listed(path))) for path in listed(*value.values())]


def _scored(cells: LabelCells) -> Sets | None:
    """A number for each label: 0 or 1, a share of the raters, a count of votes or a probability."""
    scores = {cell: found for cell in cells.rows if (found := _scores_in(cell)) is not None}
    if len(scores) < len(cells.rows) and not (scores := _vectors(cells)):
        return None
    numbers = {number for found in scores.values() for number in found.values()}
    if numbers <= {0, 1}:
        return _flagged(cells, scores)
    kind, most = cells.request.expected.kind, max(numbers)
    if kind == LabelKind.NUMBER or len({*chain(*scores.values())}) < 2:
        return None
    # Of shares that exclude each other, only one can be over a half.
    overlap = any(sum(n > 0.5 for n in found.values()) > 1 for found in scores.values())
    several = kind == LabelKind.SET or (not kind and most <= 1 and (overlap or "[]" in scores))
    sets = {}
    for cell, found in scores.items():
        if total := 1 if most <= 1 else most if several else sum(found.values()):
            shares = cells.shares[cell] = {label: found[label] / total for label in found}
            if several and cell != "{}":
                sets[cell] = [label for label in shares if shares[label] >= 0.5]
            elif any(shares.values()):
                sets[cell] = [max(sorted(shares), key=shares.__getitem__)]
    return sets


def _scores_in(cell: str) -> dict[str, float] | None:
    """From an object such as spaCy's `cats`, or from a list of labels with their scores."""
    value = structure(cell)
    try:
        is_list = isinstance(value, list)
        value = {i["label"]: i["score"] for i in value} if is_list else value.get("cats", value)
        texts = {str(label): cell_text(score) for label, score in structure(value).items()}
    except (AttributeError, KeyError, TypeError):
        return None
    scores: dict[str, Any] = {label: values.as_score(text) for label, text in texts.items() if text}
    return None if None in scores.values() else scores


def _vectors(cells: LabelCells) -> Scores:
    """Lists of numbers from 0 to 1, whose labels are positions."""
    vectors: dict[str, Any] = {}
    for cell in cells.rows:
        items = re.findall("[01]", cell) if _NUMBERS.fullmatch(cell) else listed_labels(cell)
        vectors[cell] = [_BOOLEANS.get(item, values.parse_number(item)) for item in items or ()]
        if not all(number is not None and 0 <= number <= 1 for number in vectors[cell] or [None]):
            return {}
    size, *other_sizes = set(map(len, vectors.values()))
    if other_sizes or size < 2:
        return {}
    known, given = cells.request.expected.labels, number_names(cells.column, cells.request, ())
    if len(given) != size and (given or not all(map(str.isdecimal, known))):
        raise cells.refusal(cell, f"has {size} positions. Name each in --label-names.")
    if not given and not known:
        taken = "took lists of numbers for labels by position, called 0, 1 and so on"
        warn(cells.file, f"{taken}. To name them, give --label-names.")
    return {cell: {str(at): n for at, n in enumerate(vector)} for cell, vector in vectors.items()}


def _flagged(cells: LabelCells, scores: Scores) -> Sets:
    """A missing flag means no only for a label that the file never gives a 0."""
    denied = {label for found in scores.values() for label, flag in found.items() if not flag}
    # A row of blank columns has no labels, but nobody has judged an empty object.
    given = [cell for cell in scores if cell != "{}" or not cells.column.is_structured]
    known = [cell for cell in given if denied <= scores[cell].keys()]
    known = [*scores] if cells.request.options.complete else known
    sets = {cell: [label for label, flag in scores[cell].items() if flag] for cell in known}
    if rows := sorted(chain(*(cells.rows[cell] for cell in scores if cell not in sets))):
        doubt = f"{count_rows(len(rows))} lack the 0 or 1 of some labels, which are then unknown"
        remedy = "If what is missing means 0, give --complete."
        if len({*map(frozenset, sets.values())}) < 2:
            raise DataError(f"In {cells.file}, {doubt}, and too few rows have them all. {remedy}")
        warn(cells.file, f"{doubt}, so those rows count as unlabelled. {remedy}", rows)
    return sets


def _joined(cells: LabelCells) -> Sets | None:
    """`a#b` as doccano writes it, or `a_b`. The parts also come alone, unlike `FOOD#PRICE`'s."""
    kind, known = cells.request.expected.kind, cells.request.expected.labels
    if kind not in (None, LabelKind.SET) or any(structure(c) is not c for c in cells.rows):
        return None
    alone, are_split = {*cells.rows, *known}, any(split_labels(cell)[1:] for cell in cells.rows)
    for mark, joiner in _JOINERS.items():
        sets = {c: re.split(joiner, c) for c in cells.rows if mark in c and c not in known}
        sets = {c: s for c, s in sets.items() if mark == "#" or (alone >= {*s} and not are_split)}
        parts = {part for found in sets.values() if len(found) > 1 for part in found}
        if parts and (kind or (mark == "#" and len(parts & alone) * 2 > len(parts))):
            return {cell: sets.get(cell, [cell]) for cell in cells.rows}
        if parts & alone:
            warn(cells.file, f"kept {min(sets)!r} whole. If it is a set, give --task multilabel.")
    return None


def _prefixed(cells: LabelCells) -> Sets | None:
    """fastText's `__label__a __label__b`, in a column of a table."""
    if not all(cell.startswith("__label__") for cell in cells.rows):
        return None
    return {cell: [part.strip(" ,") for part in cell.split("__label__")[1:]] for cell in cells.rows}


def _listed(cells: LabelCells) -> Sets | None:
    """Lists in brackets. This form comes last, and refuses any structure that is left."""
    bare = {cell: found[1] for cell in cells.rows if (found := _BARE_LIST.fullmatch(cell))}
    # Round brackets alone may hold a range, and others without any comma a class such as [Bug].
    all_bare = all(cell in bare and cell[0] != "(" for cell in cells.rows) and "," in "".join(bare)
    if not (all_bare or any(isinstance(structure(cell), list | dict) for cell in cells.rows)):
        return None
    sets = {cell: _items(cells, cell, split_labels(bare.get(cell, cell))) for cell in cells.rows}
    repeated = [cell for cell, labels in sets.items() if len(set(labels)) < len(labels)]
    if len(repeated) * 3 > len(sets) and len(repeated) > 1:
        raise cells.refusal(
            repeated[0],
            "repeats an item, as votes or a vector do. List each label once, give 0/1 vectors "
            f"one length, or take one item, as with --label-column {cells.column.option}.0.",
        )
    return sets


def _items(cells: LabelCells, cell: str, unless_listed: list[str]) -> list[str]:
    value = structure(cell)
    if any(isinstance(item, dict | list | tuple) for item in listed(value)):
        paths = ", ".join([*dict.fromkeys(values.inner_paths(value, cells.column.option))][:20])
        remedy = f"Give --label-column one of {paths}." if paths else "Give a name, or a flat list."
        raise cells.refusal(cell, f"is not a name or a list of names. {remedy}")
    return [*map(cell_text, value)] if isinstance(value, list) else unless_listed


_FORMS = (_chosen, _scored, _prefixed, _joined, _listed)


def read_labels(
    examples: list[Example], column: Column, request: Request
) -> tuple[list[Example], bool | None]:
    """The examples that have a label, and whether the labels are sets, if their form says."""
    table, expected = column.table, request.expected
    rows = defaultdict(list)
    for example in examples:
        rows[(example.label or "").strip()].append(example.row)
    counts = {cell: len(numbers) for cell, numbers in rows.items() if cell}
    read = {"-": ""} if _is_dash_missing(counts, expected.labels) else {}
    if expected.kind != LabelKind.NUMBER and _is_minus_one_doubtful(counts):
        remedy = "If it means none, as in data sets from Hugging Face, empty those cells."
        warn(table.name, f"read -1 as a label in {count_rows(counts['-1'])}. {remedy}")
    cells = LabelCells(table.name, column, {c: rows[c] for c in counts if c not in read}, request)
    found, are_sets = _by_form(cells)
    read |= found
    if table.format == "fasttext" and (are_sets or expected.kind == LabelKind.SET):
        read[""] = "[]"  # It has no other way to write an empty set.
        if rows[""] and request.options.complete is None:
            warn(table.name, f"took lines with no label for empty sets. {IF_UNSEEN}", rows[""])
    kept = []
    for example in examples:
        label = read.get(cell := (example.label or "").strip(), cell)
        if not label or (label == "[]" and request.options.complete is False):
            table.skipped["'-' for a label" if cell == "-" else NO_LABEL].append(example.row)
        else:
            shares = tuple(cells.shares.get(cell, {}).items())
            kept.append(replace(example, label=label, shares=shares) if cell in read else example)
    return kept, are_sets


def _by_form(cells: LabelCells) -> tuple[dict[str, str], bool | None]:
    """What stands for each cell that is not taken as it is, and whether the labels are sets."""
    expected, given = cells.request.expected, cells.request.options.label_names
    forms = () if set(cells.rows) <= {*expected.labels, *given} else _FORMS
    form, sets = next(((f, sets) for f in forms if (sets := f(cells)) is not None), (None, {}))
    parts = sets if form else {c: [c] if c in given else split_labels(c) for c in cells.rows}
    labels = {*chain(*parts.values(), *cells.shares.values())}
    if names := number_names(cells.column, cells.request, labels):
        named = {label: name for label in labels if (name := name_of(label, names))}
        for cell, found in parts.items():
            if not named.keys() >= {*found, *cells.shares.get(cell, ())}:
                raise cells.refusal(cell, unnamed(len(names)))
            cells.shares[cell] = {named[k]: n for k, n in cells.shares.get(cell, {}).items()}
        sets = {cell: [named[label] for label in found] for cell, found in parts.items()}
    elif not form:
        return {}, None

    unlabelled = {cell: "" for cell in cells.rows if cell not in sets}
    single = all(len(labels) == 1 for labels in sets.values())
    # doccano writes a list even where only one label can be chosen.
    as_lists = form is _listed and cells.column.table.layout != "doccano"
    if single and as_lists and not expected.kind:
        warn(cells.file, "each list holds one label, so --task classify suits it.")
    if expected.kind == LabelKind.SET or (not expected.kind and (as_lists or not single)):
        if form is _listed:  # Stored runs hash a list as the file spelled it.
            sets = {c: found for c, found in sets.items() if {*found} - {""} != {*split_labels(c)}}
        lists = {c: json.dumps([*filter(None, sets[c])], ensure_ascii=False) for c in sets}
        return unlabelled | lists, True
    if several := [cell for cell, labels in sets.items() if len(labels) > 1]:
        problem = f"is a set, which {expected.kind} cannot learn. Give --task multilabel."
        raise cells.refusal(several[0], problem)
    return unlabelled | {cell: "".join(labels) for cell, labels in sets.items()}, False


def _is_dash_missing(counts: Mapping[str, int], known: tuple[str, ...]) -> bool:
    """SNLI writes `-` for no label. Beside `+`, or as the usual value, it is a class."""
    is_class = "-" in known or any(set(label) == {"+"} for label in counts)
    return len(counts) > 2 and not is_class and counts.get("-", 0) * 3 < sum(counts.values())


def _is_minus_one_doubtful(counts: Mapping[str, int]) -> bool:
    """Hugging Face writes -1 for no label, but -1, 0 and 1 are also a usual scale."""
    others = [label for label in counts if label != "-1"]
    if "-1" not in counts or len(others) < 2 or not all(map(str.isdecimal, others)):
        return False
    return len(others) > 2 or counts["-1"] * 10 < sum(counts.values())
