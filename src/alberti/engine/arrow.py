"""Arrow batches in, and the same rows with their answers out."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass
from itertools import islice, tee, zip_longest
from types import UnionType
from typing import TYPE_CHECKING, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from alberti.batches.stream import batch_reader, gathered
from alberti.data import Example, Inputs, LabelKind, ReadOptions
from alberti.data.limits import MAX_TEXT
from alberti.data.table import SHOWN_ROWS
from alberti.data.write import distinct
from alberti.engine.native.columns import AnswerColumns
from alberti.errors import DataError, require
from alberti.tasks import Answer, AnswerOptions
from alberti.tasks.lengths import LengthReport

if TYPE_CHECKING:
    from alberti.engine.predictor import Predictor

PYTHON_ROWS = 1024  # answers that are held as Python values at once
CALL_ROWS, CALL_OUTPUTS = 32_768, 2 << 20  # the limits of one call into C
JOINED_BYTES = 1 << 20
# Spark and Avro trust their own note of a file's columns, and would not see the added ones.
STALE_NOTES = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")


class Stretch(NamedTuple):
    """Consecutive rows of the input."""

    table: Any
    texts: list[Any]  # one array of large strings, or two for pairs
    first_row: int

    def examples(self, places: np.ndarray) -> list[Example]:
        texts, *pairs = (column.take(places).to_pylist() for column in self.texts)
        rows = zip_longest(texts, pairs[0] if pairs else (), (self.first_row + places).tolist())
        return [Example(text, pair, row=row) for text, pair, row in rows]


class ArrowAnswers:
    """The answers to `inputs`, which hold the same rows as the Arrow `reader`.

    Where each text is a cell as it stands, it `reads_columns` and leaves the rows of `inputs`
    unread. The native engine then reads Arrow's buffers in place, and fills the answer columns.
    """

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
        added = answer_names(self._fields.names, [*own.names, *inputs.header])
        titles = distinct([*own.names, *added])
        notes = {key: note for key, note in (own.metadata or {}).items() if key not in STALE_NOTES}
        self.schema = arrow.schema(map(arrow.Field.with_name, [*own, *self._fields], titles), notes)
        # A text at a path into a cell has no column in Arrow, and options are more than texts.
        self.reads_columns = (
            inputs.is_verbatim
            and predictor.task.expected().kind != LabelKind.OPTION
            and all(_has_strings(own, at, inputs.header[at]) for at in inputs.text_positions)
        )

    def tables(self) -> Iterator[Any]:
        """Yield the input rows a table at a time, with the answer columns added."""
        for own, answers in self._answered():
            yield self._arrow.table([*own.columns, *answers.columns], schema=self.schema)

    def beside(self, whole: Any) -> Any:
        """Add the answer columns to `whole`, the reader's batch or table, without copying it."""
        parts = [answers for _, answers in self._answered()]
        added = self._arrow.Table.from_batches(parts, self._fields).columns
        if isinstance(whole, self._arrow.RecordBatch):
            added = [column.combine_chunks() for column in added]
        return type(whole).from_arrays([*whole.columns, *added], schema=self.schema)

    def _answered(self) -> Iterator[tuple[Any, Any]]:
        """Tables of input rows, each with a batch of its answers."""
        if not self.reads_columns:
            return self._in_python(self._pieces(PYTHON_ROWS), (e for e, _ in self._inputs))
        if self._predictor.answers_in_c and not self._explain:
            rows = min(CALL_ROWS, CALL_OUTPUTS // self._predictor.width + 1)
            # Joining pieces copies their texts, so only small ones are joined.
            return self._in_c(
                self._stretches(gathered(self._pieces(rows), JOINED_BYTES, rows // 2))
            )
        ahead, behind = tee(self._stretches(self._pieces(PYTHON_ROWS)))
        examples = (e for each in ahead for e in each.examples(np.arange(len(each.table))))
        return self._in_python((each.table for each in behind), examples)

    def _pieces(self, rows: int) -> Iterator[Any]:
        for batch in self._reader:
            table = self._arrow.Table.from_batches([batch])
            yield from (table.slice(at, rows) for at in range(0, len(table), rows))

    def _stretches(self, tables: Iterator[Any]) -> Iterator[Stretch]:
        """Take out the texts, with the limit and the warning that the reader of rows has."""
        compute = require("pyarrow.compute", "tables")
        row, empty, first_empty = 1, 0, list[int]()
        for table in tables:
            texts = [_texts(table[at]) for at in self._inputs.text_positions]
            sizes = np.array([*map(compute.binary_length, texts)])  # [texts, rows]
            if sizes.max() > MAX_TEXT:  # Only then is it worth counting characters.
                sizes = np.array([*map(compute.utf8_length, texts)])
            if sizes.max() > MAX_TEXT:
                raise DataError(
                    f"{self._inputs.name}, row {row + sizes.max(0).argmax()} has a text over the "
                    f"limit of {MAX_TEXT:,} characters. Shorten or split it."
                )
            numbers = row + np.flatnonzero(sizes.min(0) == 0)
            first_empty += numbers[: SHOWN_ROWS + 1 - len(first_empty)].tolist()
            yield Stretch(table, texts, row)
            row, empty = row + len(table), empty + len(numbers)
        self._inputs.warn_of_empty(empty, first_empty)

    def _in_python(
        self, tables: Iterator[Any], examples: Iterator[Example]
    ) -> Iterator[tuple[Any, Any]]:
        found = self._predictor.answers(examples, self._options, explain=self._explain)
        for table in tables:
            yield table, self._as_batch(answer for _, answer in islice(found, len(table)))
        next(found, None)  # The last warnings come as the stream ends.

    def _in_c(self, stretches: Iterator[Stretch]) -> Iterator[tuple[Any, Any]]:
        """Another thread reads ahead. The engine stays on this one, so that Ctrl-C stops it."""
        lengths = LengthReport(self._predictor.task.max_length)
        coming = next(stretches := _read_ahead(stretches), None)
        while stretch := coming:
            found = self._predictor.answer_columns(stretch.texts, self._options)
            # This starts the next read now, while the engine's other cores have nothing to do.
            coming = next(stretches, None)
            yield stretch.table, self._completed(stretch, found, lengths)
        lengths.warn()

    def _completed(self, stretch: Stretch, found: AnswerColumns, lengths: LengthReport) -> Any:
        """A batch of C's answers, with Python's for the few texts that C cannot tokenize."""
        count, skipped, answers = len(stretch.table), found.skipped(), found.batch(self._fields)
        if not lengths.total and found.total("unknown", skipped):
            self._predictor.check_vocabulary(stretch.examples(np.arange(min(count, PYTHON_ROWS))))
        lengths.total += count
        lengths.count((), found.total("truncated", skipped), found.total("windowed", skipped))
        if not len(skipped):
            return answers
        rest = self._predictor.answer_batch(stretch.examples(skipped), self._options)
        lengths.count((), rest.truncated, rest.windowed)
        order = np.arange(count)
        order[skipped] = count + np.arange(len(skipped))
        both = self._arrow.Table.from_batches([answers, self._as_batch(rest.answers)])
        return both.take(order).combine_chunks().to_batches()[0]

    def _as_batch(self, answers: Iterable[Any]) -> Any:
        records = [answer.to_dict() for answer in answers]
        return self._arrow.RecordBatch.from_pylist(records, self._fields)


def with_answers(
    predictor: "Predictor",
    batch: Any,
    reading: ReadOptions,
    options: AnswerOptions,
    *,
    explain: bool,
) -> Any:
    """A user's batch or table, with the answer columns added."""
    arrow = require("pyarrow", "tables")
    if not isinstance(batch, arrow.RecordBatch | arrow.Table):
        raise DataError(
            f"Give an Arrow RecordBatch or Table, not a {type(batch).__name__}. For pandas or "
            "polars, use alberti.predict_frame."
        )
    try:
        batch.validate(full=True)
    except arrow.ArrowInvalid as error:
        raise DataError(f"The batch is damaged: {error}. Mend or drop that value.") from error
    with predictor.task.open(batch, reading) as inputs:
        if not (reader := batch_reader(inputs.arrow)):
            raise DataError("The batch does not have one input a row. Use alberti.predict.")
        found = ArrowAnswers(predictor, inputs, reader, reading, options, explain=explain)
        return found.beside(batch)


def answer_names(fields: Sequence[str], header: Sequence[str]) -> list[str]:
    """The names of the answer columns. If one clashes with the `header`, all get a prefix."""
    taken = {name.strip().casefold() for name in header}
    prefix = "predicted_" if taken.intersection(fields) else ""
    return [prefix + name for name in fields]


def answer_schema(answer: Answer) -> Any:
    """The Arrow schema of an answer, from its type hints, so that empty columns have types too."""
    arrow = require("pyarrow", "tables")
    scalars = {str: arrow.string(), int: arrow.int64(), float: arrow.float64()}

    def arrow_type(hint: Any) -> Any:
        if get_origin(hint) is UnionType:  # with None
            return arrow_type(get_args(hint)[0])
        if get_origin(hint) in (list, tuple):
            return arrow.list_(arrow_type(get_args(hint)[0]))
        if is_dataclass(hint):
            return arrow.struct({name: arrow_type(h) for name, h in get_type_hints(hint).items()})
        return arrow.bool_() if hint is bool else scalars[hint]

    hints = get_type_hints(type(answer))
    return arrow.schema({name: arrow_type(hints[name]) for name in answer.to_dict()})


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Taking an item makes another thread get the next."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _has_strings(schema: Any, position: int, name: str) -> bool:
    """Whether the only column of that name is at that position, and holds strings."""
    if [at for at, own in enumerate(schema.names) if own.strip() == name] != [position]:
        return False
    types, kind = require("pyarrow.types", "tables"), schema.types[position]
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def _texts(column: Any) -> Any:
    """One array of large strings. As in the reader, a null or a blank cell is an empty text."""
    arrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    if arrow.types.is_dictionary(column.type):  # Arrow cannot decode a dictionary of views.
        column = column.cast(arrow.dictionary(column.type.index_type, arrow.large_string()))
    texts = column.cast("large_string")
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()  # which copies
    is_blank = compute.utf8_is_space(texts).fill_null(True)
    return compute.if_else(is_blank, "", texts) if is_blank.true_count else texts
