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
    values, titles, data = [*document.values()], document.get("columns"), document.get("data")
    records: list[Any] = [document]
    if key is None and (intents := _snips_intents(document)):
        records = intents
    elif key is None and (lists := {} if _is_one_row(document) else _lists_of_rows(document)):
        # Beside the rows, an export has lists of its labels, users or settings.
        for usual in (names.TEXT, names.PLAIN_TEXT):
            lists = {k: v for k, v in lists.items() if usual & {*map(names.key, v[0])}} or lists
        if len(lists) > 1:
            raise _which_key(f"Which key of {name} holds the rows", lists)
        (records,) = lists.values()
    elif key is None and isinstance(titles, list) and isinstance(data, list):
        table = objects.record_table(name, enumerate(data, 1))
        if len(titles) == len(table.header):
            return replace(table, header=tuple(map(str, titles)))
    elif key is not None or (values and all(isinstance(value, list) for value in values)):
        return dict_table(name, document, key)
    elif values and all(isinstance(value, dict) for value in values):
        index, records = dict.fromkeys(itertools.chain.from_iterable(values)), values
        if all(map(str.isdigit, index)):  # columns of numbered rows, rather than rows by their ids
            records = [{key: column.get(row) for key, column in document.items()} for row in index]
    return objects.record_table(name, enumerate(records, 1))


def _snips_intents(document: dict[str, Any]) -> list[dict[str, Any]]:
    intents = found.items() if isinstance(found := document.get("intents"), dict) else ()
    return [{"intent": name} | group for name, group in intents if isinstance(group, dict)]


def _is_one_row(document: dict[str, Any]) -> bool:
    keys = {names.key(key) for key, value in document.items() if isinstance(value, str)}
    is_task = isinstance(document.get("data", document.get("fields")), dict)
    is_chat = isinstance(at_path(document, "messages.0.role"), str) and len(document) == 1
    if (is_task and {"annotations", "responses"} & document.keys()) or is_chat or keys & _ROW_KEYS:
        return True
    return bool(keys or {"tokens", "words"} & document.keys()) and not _lists_of_rows(document)


def _lists_of_rows(document: Mapping[Any, Any], kind: Any = dict) -> dict[Any, list[Any]]:
    """Those at any depth, by their dotted paths."""
    found = {}
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], kind):
            found[key] = value
        elif isinstance(value, dict) and not _ROW_KEYS & {
            names.key(str(k)) for k in value if isinstance(value[k], str)
        }:
            found |= {f"{key}.{path}": rows for path, rows in _lists_of_rows(value).items()}
    return found
