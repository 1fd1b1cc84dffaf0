"""Python objects as tables: lists, dicts of columns, data frames and Hugging Face data sets.

The libraries are recognised by their methods, so none of them is imported.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from alberti.batches.spool import Spool
from alberti.data.columns.names import pairs
from alberti.data.example import Example
from alberti.data.limits import SAMPLE
from alberti.data.table import Row, Table, check_width, numbered, warn
from alberti.data.values import at_path, cell_text, plain
from alberti.errors import DataError

Records = Iterable[tuple[int, Any]]  # each with its number

_FRAME = "a data frame"
_EXAMPLE_FIELDS = ("text", "pair", "label", "group")
_TO_PYTHON = ("as_py", "to_pylist", "to_list", "tolist")


def column_values(source: Any) -> Any:
    """A column of pandas, polars, Arrow or NumPy as Python values. Anything else is unchanged."""
    # The type is asked, because a pandas column has an attribute for each label of its index.
    kind = type(source)
    is_table = hasattr(kind, "columns") or hasattr(kind, "column_names")
    is_column = isinstance(source, Iterable) and any(hasattr(kind, name) for name in _TO_PYTHON)
    return map(_python_value, source) if is_column and not is_table else source


def object_table(source: Any, list_name: str = "a list", *, live: bool = False) -> Table:
    source = column_values(source)
    if hasattr(source, "itertuples"):  # pandas
        return _table(_FRAME, source.columns, source.itertuples(index=False, name=None), source)
    if hasattr(source, "iter_rows"):  # polars
        return _table(_FRAME, source.columns, source.iter_rows(), source)
    if hasattr(source, "num_columns") and hasattr(source, "columns"):  # Arrow's table or batch
        batches = (source.slice(start, 1024) for start in range(0, len(source), 1024))
        return _table(_FRAME, source.column_names, arrow_rows(batches), source)
    if hasattr(source, "features") and hasattr(source, "column_names"):  # Hugging Face
        table = record_table("a data set", enumerate(source, 1), live=True)
        features = source.features.to_dict() if source.features else {}
        return replace(table, class_names=class_names(features))
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray):
        find_keys = partial(keys_of, enumerate(source)) if isinstance(source, Sequence) else None
        return record_table(list_name, enumerate(source, 1), SAMPLE, find_keys, live=live)
    problem = f"Cannot read examples from a value of type {type(source).__name__}"
    raise DataError(f"{problem}. Give the path of a file, a list or a data frame.")


def arrow_rows(batches: Iterable[Any]) -> Iterator[Sequence[Any]]:
    for batch in batches:
        try:
            columns = [column.to_pylist() for column in batch.columns]
        except (ValueError, OverflowError):
            columns = [*map(column_values, batch.columns)]
        yield from zip(*columns, strict=True)


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """Hugging Face keeps a `ClassLabel`, or a list of them, as numbers with the names aside."""
    paths = ("names", "feature.names", "0.names")
    found = ((column, at_path(kind, path)) for column, kind in features.items() for path in paths)
    return {c: [*map(cell_text, names)] for c, names in found if names and isinstance(names, list)}


def column_table(name: str, columns: Mapping[Any, Any]) -> Table:
    for key, column in columns.items():
        if hasattr(type(column), "features"):
            raise DataError(f"This is a set of splits. Choose one of them, as in data[{key!r}].")
        if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__"):
            raise DataError(
                f"In {name}, {key!r} is not a list of values. "
                "Give a list for each column, or a list of rows."
            )
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(column):,}" for key, column in columns.items())
        raise DataError(
            f"The columns of {name} must be of one length, but {lengths}. "
            "If each key is a label, give a list of [text, label] rows instead."
        )
    return _table(name, columns, zip(*map(column_values, columns.values()), strict=True))


def keys_of(records: Records) -> dict[Any, None]:
    return dict.fromkeys(key for _, item in records if isinstance(item, Mapping) for key in item)


def record_table(
    name: str,
    records: Records,
    sample_size: int = SAMPLE,
    find_keys: Callable[[], dict[Any, None]] | None = None,
    *,
    live: bool = False,
) -> Table:
    """Of dicts, tuples, Examples or texts. Unless it is `live`, a key in any row is a column.

    `find_keys` reads the source once more. Without it, the rows wait on disk until all have come.
    """
    sample = [*islice(records := iter(records), sample_size)]
    first, keys = next((item for _, item in sample if plain(item) is not None), ""), keys_of(sample)
    if isinstance(first, Mapping) and len(sample) == sample_size and not live:
        keys |= find_keys() if find_keys else keys_of(records := Spool(records))
    header = getattr(first, "_fields", ("",) * len(_as_cells(first)))  # A named tuple has fields.
    roles: tuple[str, ...] = ("text",) if header == ("",) else ()
    if is_keyed := isinstance(first, Mapping):
        header, roles = tuple(cell_text(key).strip() for key in keys), ()
    elif isinstance(first, Example):
        paired = any(getattr(item, "pair", None) is not None for _, item in sample)
        header, roles = _EXAMPLE_FIELDS, ("text", "pair" if paired else "", "label", "group")
    check_width(name, len(header))

    def rows() -> Iterator[Row]:
        known = {*keys}
        for number, item in chain(sample, records):
            cells = (None,) * len(header) if item is None else _as_cells(item)
            if is_keyed and isinstance(item, Mapping):
                cells = [item.get(key) for key in keys]
                if not known.issuperset(item) and pairs(map(str, item)) and not pairs(header):
                    warn(name, "its second text is not read. Give pairs from row 1.", [number])
                known.update(item)
            elif is_keyed or isinstance(item, Mapping) or len(cells) != len(header):
                raise DataError(f"{name}, row {number} is unlike row 1. Give every row one form.")
            yield Row((isinstance(item, Example) and item.row) or number, cells)

    return Table(name, "python", rows(), header, sample_size=sample_size, roles=roles)


def _python_value(value: Any) -> Any:
    """A time that Python cannot hold, with nanoseconds or past the year 9999, is given as text."""
    method = next((name for name in _TO_PYTHON if hasattr(value, name)), None)
    try:
        return getattr(value, method)() if method else value
    except (ValueError, OverflowError):
        if hasattr(value, "keys") and not hasattr(value.type, "key_type"):
            return {key: _python_value(part) for key, part in value.items()}
        if hasattr(value, "values"):
            return [*map(_python_value, value.values)]
        return value.cast("string").as_py()


def _table(name: str, header: Iterable[Any], rows: Iterable[Any], frame: Any = None) -> Table:
    # pandas numbers the columns that have no names.
    titles = tuple("" if isinstance(title, int) else cell_text(title).strip() for title in header)
    return Table(name, "python", numbered(rows), titles, arrow=frame)


def _as_cells(item: Any) -> Sequence[Any]:
    if isinstance(item, Example):
        return [getattr(item, field) for field in _EXAMPLE_FIELDS]
    item = item if isinstance(item, str) else plain(item)
    return item if isinstance(item, list | tuple) else (item,)
