"""Arrow batches in, and the same batches with their answers out."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from alberti.data import Example, Inputs, ReadOptions
from alberti.data.limits import MAX_TEXT
from alberti.data.table import SHOWN_ROWS
from alberti.data.write import distinct
from alberti.engine.columns import answer_names, answer_schema
from alberti.errors import DataError, require
from alberti.tasks import AnswerOptions
from alberti.tasks.lengths import LengthReport

if TYPE_CHECKING:
    from alberti.engine.predictor import Predictor

PYTHON_ROWS = 1024  # answers that are held as Python values at once
# One call into C ends at this many rows, bytes of the table, or outputs of the model.
CALL_ROWS, CALL_BYTES, CALL_OUTPUTS = 32_768, 8 << 20, 2 << 20
# Spark and Avro trust their own note of a file's columns, and would not see the added ones.
STALE_NOTES = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")


class ArrowAnswers:
    """The answers to `inputs`, which hold the same rows as the Arrow `reader`."""

    def __init__(
        self,
        predictor: "Predictor",
        inputs: Inputs,
        reader: Any,
        reading: ReadOptions,
        options: AnswerOptions,
        *,
        explain: bool,
    ) -> None:
        self._arrow = arrow = require("pyarrow", "tables")
        self._predictor, self._inputs, self._reader = predictor, inputs, reader
        self._options, self._explain = options, explain
        is_pair = len(inputs.text_positions or reading.text_columns) == 2
        self._fields = answer_schema(predictor.blank_answer(options, is_pair, explain=explain))
        own = reader.schema
        titles = distinct([*own.names, *answer_names(self._fields.names, inputs.header)])
        notes = {key: note for key, note in (own.metadata or {}).items() if key not in STALE_NOTES}
        self.schema = arrow.schema(map(arrow.Field.with_name, [*own, *self._fields], titles), notes)

    def batches(self) -> Iterator[Any]:
        """Yield batches of the input rows, with the answer columns added."""
        for own, answers in self._answered():
            table = self._arrow.table([*own.columns, *answers.columns], schema=self.schema)
            yield from table.to_batches()

    def beside(self, whole: Any) -> Any:
        """Add the answer columns to `whole`, the reader's batch or table, without copying it."""
        parts = [answers for _, answers in self._answered()]
        added = self._arrow.Table.from_batches(parts, self._fields).columns
        if isinstance(whole, self._arrow.RecordBatch):
            added = [column.combine_chunks() for column in added]
        return type(whole).from_arrays([*whole.columns, *added], schema=self.schema)

    def _answered(self) -> Iterator[tuple[Any, Any]]:
        """Stretches of the input, each with a batch of its answers."""
        types, positions = self._reader.schema.types, self._inputs.text_positions
        # A position past the last column is that of a path into a cell.
        are_strings = all(at < len(types) and _is_string(types[at]) for at in positions)
        in_c = self._predictor.answers_in_c and not self._explain
        if in_c and self._inputs.is_verbatim and are_strings:
            rows = min(CALL_ROWS, CALL_OUTPUTS // self._predictor.width + 1)
            return self._from_buffers(gathered(self._pieces(rows), CALL_BYTES, rows))
        return self._from_rows(self._pieces(PYTHON_ROWS))

    def _pieces(self, rows: int) -> Iterator[Any]:
        return (b.slice(at, rows) for b in self._reader for at in range(0, len(b), rows))

    def _from_rows(self, pieces: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        examples = (example for example, _ in self._inputs)
        found = self._predictor.answers(examples, self._options, explain=self._explain)
        for piece in pieces:
            yield piece, self._as_batch(answer for _, answer in islice(found, len(piece)))
        next(found, None)  # The reader gives its last warnings as it ends.

    def _from_buffers(self, tables: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        """Answer from Arrow's buffers, which C reads in place, with no Python object for a row."""
        compute = require("pyarrow.compute", "tables")
        lengths = LengthReport(self._predictor.task.max_length)
        empty, first_empty = 0, list[int]()

        def with_texts(table: Any) -> tuple[Any, list[Any], np.ndarray]:
            texts = [_texts(table[at]) for at in self._inputs.text_positions]
            return table, texts, np.array([*map(compute.utf8_length, texts)])  # [texts, rows]

        for table, texts, sizes in _read_ahead(map(with_texts, tables)):
            if sizes.max() > MAX_TEXT:
                raise DataError(
                    f"{self._inputs.name}, row {lengths.total + sizes.max(0).argmax() + 1} has a "
                    f"text over the limit of {MAX_TEXT:,} characters. Shorten or split it."
                )
            shown = SHOWN_ROWS + 1 - len(first_empty)
            numbers = lengths.total + 1 + np.flatnonzero(sizes.min(0) == 0)
            empty, first_empty = empty + len(numbers), first_empty + numbers[:shown].tolist()
            yield table, self._answer_texts(texts, lengths)
        self._inputs.warn_of_empty(empty, first_empty)
        lengths.warn()

    def _answer_texts(self, texts: Sequence[Any], lengths: LengthReport) -> Any:
        def examples(places: np.ndarray) -> list[Example]:
            return [*map(Example, *(column.take(places).to_pylist() for column in texts))]

        predictor, count = self._predictor, len(texts[0])
        found, skipped = predictor.answer_columns(texts, self._options, self._fields)
        if found.unknown and not lengths.total:
            predictor.check_vocabulary(examples(np.arange(min(count, PYTHON_ROWS))))
        lengths.count(found.sizes, found.truncated, found.windowed)
        if not len(skipped):
            return found.answers
        # Python tokenises the few texts that C's tables do not settle.
        rest = predictor.answer_batch(examples(skipped), self._options)
        lengths.count((), rest.truncated, rest.windowed)
        order = np.arange(count)
        order[skipped] = count + np.arange(len(skipped))
        both = self._arrow.Table.from_batches([found.answers, self._as_batch(rest.answers)])
        [merged] = both.take(order).combine_chunks().to_batches()
        return merged

    def _as_batch(self, answers: Iterable[Any]) -> Any:
        records = [answer.to_dict() for answer in answers]
        return self._arrow.RecordBatch.from_pylist(records, self._fields)


def batch_reader(source: Any) -> Any:
    """A table's `arrow` as a reader of batches, or None if Arrow cannot hold it."""
    arrow = require("pyarrow", "tables")
    if source is None or isinstance(source, arrow.RecordBatchReader):
        return source
    # A column of pandas may hold any mixture of objects, and two may share a name.
    with suppress(arrow.ArrowException, OverflowError, TypeError, ValueError):
        return arrow.table(
            source.to_arrow() if hasattr(type(source), "to_arrow") else source
        ).to_reader()
    return None


def gathered(batches: Iterable[Any], most_bytes: int, most_rows: float = np.inf) -> Iterator[Any]:
    """Tables of consecutive batches. Each ends as it reaches either limit."""
    arrow = require("pyarrow", "tables")
    group, size, rows = [], 0, 0
    for batch in batches:
        group.append(batch)
        size, rows = size + batch.nbytes, rows + len(batch)
        if size >= most_bytes or rows >= most_rows:
            yield arrow.Table.from_batches(group)
            group, size, rows = [], 0, 0
    if group:
        yield arrow.Table.from_batches(group)


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Another thread gets the next item while the engine works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _is_string(kind: Any) -> bool:
    types = require("pyarrow.types", "tables")
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def _texts(column: Any) -> Any:
    """One array of large strings. As in the reader, a null or a blank cell is an empty text."""
    arrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if arrow.types.is_dictionary(column.type):  # Arrow cannot decode a dictionary of views.
        column = column.cast(arrow.dictionary(column.type.index_type, arrow.large_string()))
    texts = column.cast("large_string").combine_chunks()
    is_blank = compute.utf8_is_space(texts).fill_null(True)
    return compute.if_else(is_blank, "", texts) if is_blank.true_count else texts
