"""Where the rows are in a JSON file, or in a dict."""

import itertools
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from alberti.batches.json_lines import json_batches
from alberti.data.columns import names
from alberti.data.formats import jsons, objects
from alberti.data.formats.decoding import TextStream
from alberti.data.formats.streams import open_bytes
from alberti.data.options import Request
from alberti.data.table import Question, Table, peek
from alberti.data.values import at_path
from alberti.errors import DataError

Parser = Callable[[TextStream], objects.Records]

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*(\{\s*"|\[\s*"|"[^\n]*"\s*[,\]]))')
_ROW_KEYS = names.PLAIN_TEXT | {"question", "context", "review", "utterance"}
_SPLITS = {"train", "test", "dev", "val", "valid", "validation"}


def json_format(text: TextStream, key: str | None, is_table: bool) -> str | None:
    """One of "json" and "jsonl", or None. `is_table` says that the file is named like a CSV."""
    start = text.head.lstrip()
    is_named = text.suffix in (".json", *_JSON_LINES_SUFFIXES) and start[:1] in '[{"`/#'
    if not (is_named or _JSON_START.match(start[:1000])):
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
    suits_arrow = request.use == "batches" and text.path and text.encoding == "utf-8"
    arrow = request.once(json_batches, text.path) if suits_arrow else None
    table = _record_table(text, request, jsons.json_lines(text), jsons.json_lines, arrow)
    return replace(table, format="jsonl", arrow=arrow)


def json_table(text: TextStream, request: Request) -> Table:
    first, records = peek(jsons.json_values(text), 2)
    if len(first) == 1 and text.head.lstrip().startswith("{"):
        name, key, [(_, value)] = text.name, request.options.key, first
        table = dict_table(name, value, key) if key else _document_table(name, value)
    else:
        table = _record_table(text, request, records, jsons.json_values)
    return replace(table, format="json")


def _record_table(
    text: TextStream, request: Request, records: objects.Records, parse: Parser, arrow: Any = None
) -> Table:
    def find_keys() -> dict[str, None]:
        if arrow:  # It has been through the file already.
            return dict.fromkeys(name for schema in arrow.schemas for name in schema.names)
        return request.once(_file_keys, text.path, text.name, text.encoding, parse)

    size = sys.maxsize if request.labelled else text.sample_size  # Labelled rows are all held.
    finder = find_keys if text.path else None
    return objects.record_table(text.name, records, size, finder, live=request.is_live)


def _file_keys(path: Path, name: str, encoding: str, parse: Parser) -> dict[str, None]:
    with open_bytes(path, name) as stream:
        return objects.keys_of(parse(TextStream(stream, encoding)))


def dict_table(name: str, columns: Mapping[Any, Any], key: str | None) -> Table:
    """A dict of columns, unless it holds several sets of rows."""
    if key is not None:
        rows = columns[key] if key in columns else at_path(columns, key)
        if rows is None or isinstance(rows, str | int | float):
            raise _which_key(f"{name} has no rows under {key!r}. Its keys", columns)
        is_dict = isinstance(rows, dict)
        table = _document_table(name, rows) if is_dict else objects.object_table(rows, name)
        return replace(table, details=(f"key {key!r}",))
    lists = {key: value for key, value in columns.items() if isinstance(value, list)}
    nested = {k: v for k, v in _lists(columns).items() if isinstance(v[0], list | tuple | dict)}
    if (nested and len(set(map(len, lists.values()))) > 1) or (lists and lists.keys() <= _SPLITS):
        raise _which_key(f"Which key of {name} holds the rows", nested or lists)
    return objects.column_table(name, columns)


def _which_key(message: str, parts: Mapping[Any, Any]) -> Question:
    keys = list(parts)[:30]
    first_rows = {repr(key): parts[key][:3] for key in keys if isinstance(parts[key], list)}
    return Question(f"{message}: {', '.join(map(repr, keys))}. Name one with --key.", first_rows)


def _document_table(name: str, document: dict[str, Any]) -> Table:
    """One JSON object: the layouts that pandas writes, a wrapper around the rows, or one row."""
    values, titles, data = [*document.values()], document.get("columns"), document.get("data")
    intents, records = document.get("intents"), [document]
    if isinstance(intents, dict) and _are_all(dict, intents.values()):  # as Snips groups its rows
        records = [{"intent": intent} | group for intent, group in intents.items()]
    elif not _is_one_row(document) and (lists := _lists_of_rows(document)):
        if len(lists) > 1:
            raise _which_key(f"Which key of {name} holds the rows", lists)
        (records,) = lists.values()
    elif isinstance(titles, list) and isinstance(data, list):
        table = objects.object_table(data, name)
        if len(titles) == len(table.header):
            return replace(table, header=tuple(map(str, titles)))
    elif not _is_one_row(document) and (wrapped := _wrapped(document)):
        return _document_table(name, wrapped)
    elif _are_all(list, values):
        return dict_table(name, document, None)
    elif _are_all(dict, values):
        index, records = dict.fromkeys(itertools.chain.from_iterable(values)), values
        if all(map(str.isdigit, index)):  # columns of numbered rows, rather than rows by their ids
            records = [{key: column.get(row) for key, column in document.items()} for row in index]
    return objects.object_table(records, name)


def _are_all(kind: Any, values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _is_one_row(document: dict[str, Any]) -> bool:
    is_task = isinstance(document.get("data", document.get("fields")), dict)
    is_chat = isinstance(at_path(document, "messages.0.role"), str) and len(document) == 1
    if (is_task and {"annotations", "responses"} & document.keys()) or is_chat:
        return True
    keys = _keys_of_texts(document) | ({"tokens", "words"} & document.keys())
    holds_rows = _lists_of_rows(document) or _wrapped(document)
    return bool(keys & _ROW_KEYS or (keys and not holds_rows))


def _wrapped(document: dict[str, Any]) -> dict[str, Any]:
    """Columns, or rows by their ids, in an object that has only single values beside it."""
    inner = [value for value in document.values() if isinstance(value, list | dict)]
    if len(inner) != 1 or not isinstance(table := inner[0], dict):
        return {}
    is_table = names.has_field(table, _ROW_KEYS) and _are_all(list | dict, table.values())
    return table if is_table else {}


def _keys_of_texts(record: Mapping[Any, Any]) -> set[str]:
    return {names.key(str(key)) for key, value in record.items() if isinstance(value, str)}


def _lists(document: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Those at any depth outside a row, by their dotted paths."""
    found = {}
    for key, value in document.items():
        if isinstance(value, list) and value:
            found[key] = value
        elif isinstance(value, dict) and not _ROW_KEYS & _keys_of_texts(value):
            found |= {f"{key}.{path}": items for path, items in _lists(value).items()}
    return found


def _lists_of_rows(document: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Rows are objects, or else arrays in the one list that is not named like a column."""
    lists = _lists(document)
    if len(lists) == 1 and not names.count_known([*lists], ()):
        return {key: rows for key, rows in lists.items() if isinstance(rows[0], list | dict)}
    lists = {key: rows for key, rows in lists.items() if isinstance(rows[0], dict)}
    # Beside the rows, an export has lists of its labels, users or settings.
    for usual in (names.TEXT | names.GROUPS, names.PLAIN_TEXT | names.GROUPS):
        lists = {k: v for k, v in lists.items() if names.has_field(v[0], usual)} or lists
    return lists
