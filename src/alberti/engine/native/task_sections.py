"""A task and its tokenizer as the arrays that `runtime/task.c` reads."""

import re
import sys
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from alberti.data.examples.tags import split_tag
from alberti.engine.interface import Unsupported
from alberti.engine.native.sections import Sections, numbers
from alberti.tasks import Task, tag, units
from alberti.tasks.classify import Classification, Classify
from alberti.tasks.embed import SIMILARITIES, Embed, Embedding
from alberti.tasks.labels import LabelScore
from alberti.tasks.multilabel import Labels, MultiLabel
from alberti.tasks.regress import Regress, Regression
from alberti.text import Tokenizer

# The tasks that C answers, in the order of `alberti_task`. A subclass may answer in another way.
ANSWERS: dict[type[Task], type] = {
    Classify: Classification,
    MultiLabel: Labels,
    Regress: Regression,
    Embed: Embedding,
    tag.Tag: tag.Entities,
}
# In the order of the bits in runtime/units.c.
CHARACTER_CLASSES = (
    units.LETTER,
    units.MARK,
    r"\s",
    units.SYMBOL,
    "\u200d",
    units.EMOJI_PART,
    units.EMOJI_MARK,
    units.LINE_BREAK,
    "\n",
)


class Records(NamedTuple):
    """The dataclasses, with their field names, from which the C binding builds answers."""

    answer: tuple[type, tuple[str, ...]]
    item: tuple[type, tuple[str, ...]]
    names: tuple[str, ...]  # for each output, its label or its type of entity


def records_of(task: Task) -> Records:
    def record(kind: Any) -> tuple[type, tuple[str, ...]]:
        return kind, tuple(field.name for field in fields(kind))

    if isinstance(task, tag.Tag):
        types = tuple(split_tag(name)[1] for name in task.prefixed_labels)
        return Records(record(tag.Entities), record(tag.Entity), types)
    return Records(record(ANSWERS[type(task)]), record(LabelScore), task.labels)


def task_sections(task: Task, tokenizer: Tokenizer, *, complete: bool = False) -> Sections:
    """The arrays of a task and its tokenizer. Raises `Unsupported` if C cannot run either.

    `complete` makes the tokenizer's tables cover every character, as an export needs.
    """
    if type(task) not in ANSWERS:
        raise Unsupported(f"the task {task.name}")
    if (sections := tokenizer.sections(complete=complete)) is None:
        raise Unsupported("this model's tokenizer, only the usual WordPiece and Unigram")
    sections = sections | numbers(task=[*ANSWERS].index(type(task)))
    sections |= numbers(
        "task.",
        cls=tokenizer.cls,
        sep=tokenizer.sep,
        unknown=tokenizer.unknown,
        separators=tokenizer.template.separators,
        has_segments=tokenizer.template.has_segments,
        max_length=task.max_length,
        truncate=task.truncate,
        texts=1 if isinstance(task, tag.Tag) else task.texts or 0,
        temperature=getattr(task, "temperature", 1),
    )
    sections["task.labels"] = _names(task.labels)
    sections["task.thresholds"] = task.limits()
    match task:
        case MultiLabel():
            sections |= numbers("task.", joins_by_maximum=not task.averages_windows)
        case Regress():
            sections |= numbers("task.", gives_sigmoid=task.sigmoid)
        case Embed():
            sections["task.prompt"] = np.frombuffer(task.prompt.encode(errors="replace"), np.uint8)
            sections |= numbers("task.", averages=task.pooling == "mean", normalizes=task.normalize)
            sections |= numbers("task.", similarity=[*SIMILARITIES].index(task.similarity))
        case tag.Tag():
            sections |= _tags(task) | _character_ranges()
    return sections


def _names(names: Iterable[str]) -> np.ndarray:
    """The names as null-terminated UTF-8 strings, end to end."""
    joined = "".join(name.replace("\0", "\ufffd") + "\0" for name in names)
    return np.frombuffer(joined.encode(errors="replace"), np.uint8)


def _tags(task: tag.Tag) -> Sections:
    def flags(name: str) -> list[bool]:
        """In the order of the bits of `TagFlag`."""
        place, kind = split_tag(name)
        allows_emoji = "O" not in task.labels or kind in task.emoji_types
        ends = name == "O" or place in "ESLU"
        return [name == "O", place in "BSU", ends, kind in task.multiline_types, allows_emoji]

    bits = np.packbits([*map(flags, task.prefixed_labels)], axis=1, bitorder="little")
    return {"task.types": _names(records_of(task).names), "task.tag_flags": bits}


@cache
def _character_ranges() -> Sections:
    """The runs of code points that are in the same classes, as Python's patterns see them."""
    points = np.arange(sys.maxunicode + 1, dtype="<u4")
    everything = points.tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.zeros(len(points), np.uint16)
    for bit, pattern in enumerate(CHARACTER_CLASSES):
        for run in re.finditer(f"{pattern}{pattern}*", everything):
            classes[run.start() : run.end()] |= 1 << bit
    is_start = np.append(True, classes[1:] != classes[:-1])
    return {"task.range_starts": points[is_start], "task.range_classes": classes[is_start]}
