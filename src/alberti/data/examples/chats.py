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
    """Earlier exchanges are mostly examples in the prompt. A row's own text or label wins."""
    table = finder.table
    if not (chats := {r.number: c for r in finder.sample if (c := _exchanges(table.record(r)))}):
        return None
    if "text" not in table.header and (longer := [row for row in chats if len(chats[row]) > 1]):
        warn(table.name, "of several exchanges in a chat, only the last was read.", longer)
    has_labels = finder.request.labelled or any(chat[-1]["label"] for chat in chats.values())
    made = [n for n in (("text", "label") if has_labels else ("text",)) if n not in table.header]
    return table.with_columns(made, lambda record: (_exchanges(record) or [{}])[-1])


def _exchanges(record: Record) -> list[dict[str, Any]]:
    """What the user said up to each answer is a text, and the assistant's answer its label."""
    found: list[dict[str, Any]] = []
    turns = [turn for key in KEYS for turn in listed(record.get(key))]
    for turn in filter(lambda turn: isinstance(turn, Mapping), turns):
        role = label_key(cell_text(turn.get("role", turn.get("from"))))
        parts = turn.get("content") or turn.get("value") or turn.get("parts")
        parts = parts or at_path(turn, "tool_calls.function.name")
        text = parts if isinstance(parts, str) else "\n".join(map(item_text, listed(parts)))
        if role in ("user", "human"):
            before = [found.pop()["text"]] if found and found[-1]["label"] is None else []
            found.append({"text": "\n".join([*before, text]), "label": None})
        elif role in ("assistant", "gpt", "model", "chatbot") and found:
            found[-1]["label"] = _bare_answer(text)
    return found


def _bare_answer(text: str) -> Any:
    """Of an object such as `{"intent": "refund", "reason": ...}`, the field with the label."""
    fields = structure(answer := _AROUND_ANSWER.sub("", text).strip())
    keys = [*fields] if isinstance(fields, dict) else []
    keys = [key for key in keys if names.key(str(key)) in names.LABEL - names.SCORE] or keys
    return fields[keys[0]] if len(keys) == 1 else answer
