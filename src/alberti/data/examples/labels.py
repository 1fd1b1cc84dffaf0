"""Labels as a whole: which task they ask for, and which spellings are one label."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from alberti.data.columns import names
from alberti.data.columns.profile import is_most
from alberti.data.options import LabelKind
from alberti.data.table import Question, warn
from alberti.data.values import label_key, parse_number, split_labels

_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_MOST_GRADES = 11  # a scale from 0 to 10 is still a set of classes
_SHOWN = 5


def without_thousands(labels: list[str], name: str) -> list[str]:
    """`1,011` is a thousand beside `937` or `1,011.50`, and a decimal beside `0,5`."""
    distinct = set(map(str.strip, labels))
    grouped = {label for label in distinct if "," in label}
    if not grouped or not all(map(_GROUPED.fullmatch, grouped)):
        return labels
    sample = min(grouped)
    large = any(abs(parse_number(label) or 0) >= 100 for label in distinct - grouped)
    if not large and all(parse_number(label) is not None for label in grouped):
        remedy = "If it marks thousands, save the numbers without it."
        warn(name, f"took the comma in labels such as {sample!r} for a decimal point. {remedy}")
        return labels
    warn(name, f"took the comma in labels such as {sample!r} to mark thousands.")
    return [label.replace(",", "") for label in labels]


def guess_kind(labels: Iterable[str], name: str, column: str, are_sets: bool | None) -> LabelKind:
    """A class, a number or a set."""
    counts = Counter(map(str.strip, labels))
    numbers = {label: number for label in counts if (number := parse_number(label)) is not None}
    # A few words among scores are mistakes to be reported, not a reason to make classes of all.
    numeric = is_most(sum(counts[label] for label in numbers), counts.total())
    if _holds_sets(counts, numeric, name) if are_sets is None else are_sets:
        return LabelKind.SET
    if not numeric:
        return LabelKind.CLASS
    values = set(numbers.values())
    if not all(value.is_integer() for value in values):
        return LabelKind.CLASS if _are_codes(counts, column) else LabelKind.NUMBER
    if len(values) <= _MOST_GRADES or any(re.match(r"0\d", label) for label in numbers):
        return LabelKind.CLASS
    scattered = max(values) - min(values) > 3 * len(values) and len(values) * 3 > counts.total()
    measured = names.ends_in(column, names.SCORE) or (scattered and len(values) > 30)
    return LabelKind.NUMBER if measured else LabelKind.CLASS


def _are_codes(counts: Counter[str], column: str) -> bool:
    """Whether numbers such as 1.1 and 1.10 name sections, rather than measure something."""
    if names.ends_in(column, names.CLASS | {"code"}):
        return len(counts) * 3 <= counts.total() * 2
    fractions = [label for label in counts if re.fullmatch(r"[1-9]\d*\.\d+", label)]
    twins = len(set(map(float, fractions))) < len(fractions) == len(counts)
    return twins and len(counts) * 3 <= counts.total() and not names.ends_in(column, names.SCORE)


def _holds_sets(counts: Counter[str], numeric: bool, name: str) -> bool:
    parts = {label: split_labels(label) for label in counts}
    several = {label: found for label, found in parts.items() if len(found) > 1}
    if not several:
        return False
    if numeric and all(len(found) == 2 and "," in label for label, found in several.items()):
        # "4,27" is two labels or a decimal. Scores seldom are mostly whole, and labels are
        # not all halves, nor negative, nor written "05".
        decimal = any(re.search(r"^-|,0\d|^(\d+),\1$", label) for label in counts)
        halves = all(found[1] in ("0", "5") for found in several.values())
        mostly_whole = sum(counts[label] for label in several) * 2 < counts.total()
        alone = all(part in counts for found in several.values() for part in found)
        return not decimal and not halves and (mostly_whole or alone)
    if all(part.isdecimal() for found in several.values() for part in found):
        return True
    # A label of a set comes at any place in it. A part of a path such as `Billing|Other`, or of a
    # name such as `Arts, Culture`, keeps to one.
    places = defaultdict(list)
    for place, part in chain.from_iterable(map(enumerate, parts.values())):
        places[label_key(part)].append(place)
    later = [label_key(part) for found in several.values() for part in found[1:]]
    moved = [part for part in later if len(set(places[part])) > 1]
    if len(moved) * 2 >= len(later) and len(set(moved)) >= min(2, len(set(later))):
        return True
    shared = [k for k in several if any(len(places[label_key(part)]) > 1 for part in several[k])]
    if moved and len(shared) * 2 > len(several):
        remedy = "Give --task classify or --task multilabel."
        raise Question(f"Is {shared[0]!r} in {name} one class, or a set of labels? {remedy}")
    if shared:
        warn(name, f"kept {shared[0]!r} whole. If it is a set, give --task multilabel.")
    return False


def unify(
    labels: Sequence[str], kind: LabelKind, known: Sequence[str], name: str
) -> dict[str, str]:
    """Map each label to the model's spelling of it, or else to its commonest, and say so."""
    counts = Counter(labels)
    if kind in (LabelKind.NUMBER, LabelKind.TEXT):
        return {label: label.strip() for label in counts}
    if kind != LabelKind.SET:
        return _spellings(counts, known, name)
    parts = {label: split_labels(label) for label in counts}
    spelling = _spellings(Counter(part for label in labels for part in parts[label]), known, name)
    mended = {label: [spelling[part] for part in found] for label, found in parts.items()}
    return {
        label: label.strip() if found == parts[label] else json.dumps(found, ensure_ascii=False)
        for label, found in mended.items()
    }


def _spellings(counts: Counter[str], known: Sequence[str], name: str) -> dict[str, str]:
    variants = defaultdict(list)
    for label, _ in counts.most_common():
        variants[label_key(label)].append(label)
    exact = set(known)  # a model that was fitted with --exact-labels may know several spellings
    preferred = {label_key(label): label for label in reversed(known)}
    spelling: dict[str, str] = {}
    notes = []
    for key, labels in variants.items():
        stripped = [label.strip() for label in labels]
        # "1" goes before "1.0", however rare it is.
        chosen = preferred.get(key, key if key in stripped and key[-1:].isdigit() else stripped[0])
        spelling |= {label: label if label in exact else chosen for label in labels}
        changed = [label for label in labels if spelling[label] != label]
        if changed and (len(labels) > 1 or labels[0].strip() != chosen):
            notes.append(f"{', '.join(map(repr, changed[:_SHOWN]))} as {chosen!r}")
    if notes:
        more = f"; and {len(notes) - _SHOWN} more" if len(notes) > _SHOWN else ""
        merged = f"merged spellings of a label, reading {'; '.join(notes[:_SHOWN])}{more}"
        warn(name, f"{merged}. To keep them apart, give --exact-labels.")
    return spelling
