"""Arrow's strings as the buffers that C reads, and C's answers as Arrow's columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from alberti.errors import require


def _row_type(floats: str, integers: str) -> np.dtype:
    fields = [(name, "f8") for name in floats.split()]
    return np.dtype(fields + [(name, "i8") for name in integers.split()])


# As in binding/columns.c. An answer's index is -1 if it has no class, or withholds it.
ANSWER = _row_type(
    "score value", "index depth count top_count tokens unknown truncated windowed uncertain"
)
LABEL = _row_type("score", "index start end start_byte end_byte")


def text_buffers(texts: Any) -> tuple[np.ndarray, Any]:
    """The offsets `[texts + 1]` and the bytes of an array of large strings without nulls."""
    _, offsets, data = texts.buffers()
    return np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), data or b""


class AnswerColumns(NamedTuple):
    """What C gave for an array of texts. The rows of the texts that it skipped are invalid.

    `found` holds an ANSWER for each text; a LABEL for each of their labels or entities, and for
    each of their `top` ones; and the float32 embeddings of the texts, and of their pairs.
    """

    found: Sequence[bytes]
    names: Sequence[str]  # each output's label
    texts: Any

    def skipped(self) -> np.ndarray:
        """The indices of the texts that only Python can tokenize."""
        return np.flatnonzero(np.frombuffer(self.found[0], ANSWER)["uncertain"])

    def total(self, field: str, skipped: np.ndarray) -> int:
        """The sum of a field of ANSWER over the other texts."""
        values = np.frombuffer(self.found[0], ANSWER)[field]
        return int(values.sum() - values[skipped].sum())

    def batch(self, schema: Any) -> Any:
        """An Arrow batch with those fields of the answers that `schema` has."""
        return _batch(self.found, self.names, self.texts, schema)


def _batch(found: Sequence[bytes], names: Sequence[str], texts: Any, schema: Any) -> Any:
    arrow = require("pyarrow", "tables")
    answers, labels, top = map(np.frombuffer, found, (ANSWER, LABEL, LABEL))
    known = arrow.array(names, arrow.string())

    def named(rows: np.ndarray) -> Any:
        indices = rows["index"].astype(np.int32)
        return known.take(arrow.array(indices, mask=indices < 0))

    def lists(counts: np.ndarray, values: Any) -> Any:
        return arrow.ListArray.from_arrays(np.append(0, counts.cumsum()), values)

    def records(**fields: Any) -> Any:
        return arrow.StructArray.from_arrays([*map(arrow.array, fields.values())], [*fields])

    def scored(rows: np.ndarray) -> Any:
        return records(label=named(rows), score=rows["score"])

    def entities() -> Any:
        # Entities come in order, so with the gaps between them they are strings in the same bytes.
        offsets, data = text_buffers(texts)
        starts = np.repeat(offsets[:-1], answers["count"])
        bounds = np.column_stack([starts + labels["start_byte"], starts + labels["end_byte"]])
        buffers = map(arrow.py_buffer, (np.append(bounds, offsets[-1]), data))
        pieces = arrow.LargeStringArray.from_buffers(bounds.size, *buffers)
        places = {name: labels[name] for name in ("start", "end", "score")}
        return records(text=pieces[::2], label=named(labels), **places)

    def vectors(data: bytes) -> Any:
        values = np.frombuffer(data, np.float32)
        return lists(np.full(len(answers), len(values) // len(answers)), values)

    makers: dict[str, Callable[[], Any]] = {
        "label": lambda: named(answers),
        "score": lambda: answers["score"],
        "similarity": lambda: answers["score"],
        "value": lambda: answers["value"],
        "depth": lambda: answers["depth"],
        "labels": lambda: lists(answers["count"], scored(labels)),
        "top": lambda: lists(answers["top_count"], scored(top)),
        "entities": lambda: lists(answers["count"], entities()),
        "embedding": lambda: vectors(found[3]),
        "pair_embedding": lambda: vectors(found[4]),
    }
    return arrow.record_batch([makers[name]() for name in schema.names], schema.names).cast(schema)
