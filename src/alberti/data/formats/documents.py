"""Where the rows are in a JSON file, or in a dict."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from alberti.data.columns import names
from alberti.data.formats import jsons, objects
from alberti.data.formats.decoding import TextStream
from alberti.data.options import Request
from alberti.data.table import Question, Table, peek
from alberti.data.values import at_path
from alberti.errors import DataError

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*(\{\s*"|\[\s*"|"[^\n]*"\s*[,\]]))')
_SPLITS = {"train", "test", "dev", "val", "valid", "validation"}


def json_format(text: TextStream, key: str | None, is_table: bool) -> str | None:
    """One of "json" and "jsonl", or None. `is_table` says that the file is named like a CSV."""
    start = text.head.lstrip()
    if text.suffix not in (".json", *_JSON_LINES_SUFFIXES) and not _JSON_START.match(start[:1000]):
        return None
    first, *rest = re.split(r"[\r\n]+", start.rstrip(), maxsplit=1)
    try:
        value = jsons.parse_json(first.strip().removesuffix(","), text.name)
    except DataError:
        if is_table and not re.fullmatch(r"[\[{\s]+", first):
            return None
        broken_line = text.suffix in _JSON_LINES_SUFFIXES and start[:1] != "[" and len(first) > 1
        return "jsonl" if broken_line else "json"
    if rest or not isinstance(value, list | dict):
        return "jsonl"
    return "jsonl" if isinstance(value, dict) and key is None and _is_one_row(value) else "json"


def json_lines_table(text: TextStream, request: Request) -> Table:
    table = objects.record_table(text.name, jsons.json_lines(text), text.sample_size)
    return replace(table, format="jsonl")


def json_table(text: TextStream, request: Request) -> Table:
    first, values = peek(jsons.json_values(text), 2)
    if len(first) == 1 and isinstance(first[0], dict) and text.head.lstrip().startswith("{"):
        table = _document_table(text.name, first[0], request.options.key)
    else:
        table = objects.record_table(text.name, enumerate(values, 1))
    return replace(table, format="json")


def dict_table(name: str, columns: Mapping[Any, Any], key: str | None) -> Table:
    """A dict of columns, unless it holds several sets of rows."""
    if key is not None:
        rows = columns[key] if key in columns else at_path(columns, key)
        if rows is None or isinstance(rows, str | int | float):
            raise _which_key(f"{name} has no rows under {key!r}. Its keys", columns)
        is_dict = isinstance(rows, dict)
        table = _document_table(name, rows, None) if is_dict else objects.object_table(rows, name)
        return replace(table, details=(f"key {key!r}",))
    lists = {key: value for key, value in columns.items() if isinstance(value, list)}
    nested = _lists_of_rows(columns, list | tuple | dict)
    if (nested and len(set(map(len, lists.values()))) > 1) or (lists and lists.keys() <= _SPLITS):
        raise _which_key(f"Which key of {name} holds the rows", nested or lists)
    return objects.column_table(name, columns)


def _which_key(message: str, parts: Mapping[Any, Any]) -> Question:
    keys = list(parts)[:30]
    first_rows = {repr(key): parts[key][:3] for key in keys if isinstance(parts[key], list)}
    return Question(f"{message}: {', '.join(map(repr, keys))}. Name one with --key.", first_rows)


def _document_table(name: str, document: dict[str, Any], key: str | None) -> Table:
    """One JSON object: the layouts that pandas writes, a wrapper around the rows, or one row."""
    if key is not None:
        return dict_table(name, document, key)
    values = list(document.values())
    lists = {} if _is_one_row(document) else _lists_of_rows(document)
    records: list[Any] = [document]
    titles, data = document.get("columns"), document.get("data")
    if len(lists) > 1:
        raise _which_key(f"Which key of {name} holds the rows", lists)
    if lists:
        (records,) = lists.values()
    elif isinstance(titles, list) and isinstance(data, list):
        table = objects.record_table(name, enumerate(data, 1))
        if len(titles) == len(table.header):
            return replace(table, header=tuple(map(str, titles)))
    elif values and all(isinstance(value, list) for value in values):
        return dict_table(name, document, None)
    elif values and all(isinstance(value, dict) for value in values):
        if len(values) == 1 and _lists_of_rows(values[0]):  # a wrapper around a wrapper
            return _document_table(name, values[0], None)
        index = dict.fromkeys(itertools.chain.from_iterable(values))
        if all(map(str.isdigit, index)):  # columns of numbered rows, rather than rows by their ids
            records = [{key: column.get(row) for key, column in document.items()} for row in index]
        else:
            records = values
    return objects.record_table(name, enumerate(records, 1))


def _is_one_row(document: dict[str, Any]) -> bool:
    keys = {names.key(key) for key, value in document.items() if isinstance(value, str)}
    is_task = isinstance(document.get("data"), dict) and "annotations" in document  # Label Studio's
    if is_task or keys & (names.PLAIN_TEXT | {"question", "context"}):
        return True
    return bool(keys or {"tokens", "words"} & document.keys()) and not _lists_of_rows(document)


def _lists_of_rows(document: Mapping[Any, Any], kind: Any = dict) -> dict[Any, list[Any]]:
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    return {key: rows for key, rows in lists.items() if isinstance(rows[0], kind)}
