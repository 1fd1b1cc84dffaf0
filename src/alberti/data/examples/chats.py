"""Chats as people keep them for tuning a language model: what the user said, and the answer."""

import re
from collections.abc import Mapping
from typing import Any

from alberti.data.columns import names
from alberti.data.columns.finder import Finder
from alberti.data.table import Record, Table, warn
from alberti.data.values import at_path, cell_text, item_text, label_key, listed, structure

KEYS = ("messages", "conversations", "conversation", "contents", "prompt", "completion")
_AROUND_ANSWER = re.compile(r"^\s*<think>.*?</think>|```\w*", re.DOTALL)


def last_exchanges(finder: Finder) -> Table | None:
    """Earlier exchanges are mostly examples in the prompt. A row's own label wins."""
    table = finder.table
    if not (chats := {r.number: c for r in finder.sample if (c := _exchanges(table.record(r)))}):
        return None
    if "text" not in table.header and (longer := [row for row in chats if len(chats[row]) > 1]):
        warn(table.name, "of several exchanges in a chat, only the last was read.", longer)
    has_labels = finder.request.labelled or any(chat[-1]["label"] for chat in chats.values())
    made = ["label"] if has_labels and "label" not in table.header else []
    # A `text` that holds the user's turn is the whole chat in a template, with the answer in it.
    own = {row.number: table.record(row).get("text") for row in finder.sample}
    if all(own[row] is None or chats[row][-1]["text"] in cell_text(own[row]) for row in chats):
        made.insert(0, "text")
    return table.with_columns(made, lambda record: (_exchanges(record) or [{}])[-1])


def _exchanges(record: Record) -> list[dict[str, Any]]:
    """What the user said up to each answer is a text, and the assistant's answer its label."""
    found: list[dict[str, Any]] = []
    turns = [turn for key in KEYS for turn in listed(record.get(key))]
    for turn in filter(lambda turn: isinstance(turn, Mapping), turns):
        role = label_key(cell_text(turn.get("role") or turn.get("from") or turn.get("author")))
        parts = turn.get("content") or turn.get("value") or turn.get("parts")
        parts = parts or [*map(_called, listed(at_path(turn, "tool_calls.function")))]
        text = parts if isinstance(parts, str) else "\n".join(map(item_text, listed(parts)))
        if role in ("user", "human"):
            before = [found.pop()["text"]] if found and found[-1]["label"] is None else []
            found.append({"text": "\n".join([*before, text]), "label": None})
        elif role in ("assistant", "gpt", "model", "chatbot") and found:
            found[-1]["label"] = _bare_answer(text)
    return found


def _called(function: Any) -> Any:
    """A tool's name is the label, unless an argument such as `category` is."""
    arguments = at_path(function, "arguments")
    has_label = names.has_field(arguments, names.PLAIN_LABEL | names.CLASS | {"sentiment"})
    return cell_text(arguments) if has_label else at_path(function, "name")


def _bare_answer(text: str) -> Any:
    """Of an object such as `{"intent": "refund", "reason": ...}`, the field with the label."""
    fields = structure(answer := _AROUND_ANSWER.sub("", text).strip())
    keys = [*fields] if isinstance(fields, dict) else []
    keys = [key for key in keys if names.key(str(key)) in names.LABEL - names.SCORE] or keys
    return fields[keys[0]] if len(keys) == 1 else answer
