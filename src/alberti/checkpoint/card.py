"""The model card: a folder's README, written from its description."""

import re
from collections.abc import Mapping
from typing import Any

from alberti.checkpoint.description import Description
from alberti.checkpoint.families import family_named

SECTIONS = {
    "data": "Data",
    "settings": "Training settings",
    "training": "Training",
    "quantization": "int8 against fp32, on rows not used for calibration",
}
COMPRESSION_TABLES = {
    "exits": "Where texts leave",
    "lost_recall": "Labels that lost most recall",
    "frontier": "The frontier",
}
PAIR = '("a text", "another")'
INPUTS = {
    "qa": '{"question": "Who?", "context": "A passage."}',
    "choice": '{"question": "Which?", "options": ["this", "that"]}',
    "mask": '"Some [MASK]."',
}


def render_card(model: Description) -> str:
    config, history, task = model.config, model.history, model.task
    summary = {
        "task": task.get("name"),
        "labels": task.get("labels"),
        "architecture": f"{family_named(config.family).title}, {len(config.passes)} passes, "
        f"width {config.hidden_size}",
        "made from": ", by way of ".join(model.sources) or None,
        "parameters": config.parameters,
        "weights": "int8" if model.int8 else "float32",
    }
    lines = ["---", "library_name: alberti", "---", "", "# A model made with Alberti", ""]
    lines += _fields(summary)
    lines += ["```python", "import alberti", "", 'model = alberti.load("path/to/this/folder")']
    sample = INPUTS.get(task.get("name", ""), PAIR if task.get("texts") == 2 else '"some text"')
    lines += [f"print(model.predict([{sample}]))", "```", ""]
    opens = "also opens" if model.interchangeable else "does not open"
    lines += [f"This folder {opens} in transformers.", ""]
    if warnings := history.get("warnings"):
        lines += ["## Warnings", "", *(f"- {_text(warning)}" for warning in warnings), ""]
    if scores := history.get("scores"):
        lines += ["## Scores on the validation rows", ""]
        lines += ["These rows also chose the model, so expect a little less on new data."]
        lines += ["They were scored before quantization."] if model.int8 else []
        names = [name for name, value in scores["model"].items() if isinstance(value, int | float)]
        lines += ["", _row(["", *names]), "|---" * (len(names) + 1) + "|"]
        lines += [_row([who, *(row.get(name) for name in names)]) for who, row in scores.items()]
        lines.append("")
    if found := history.get("compression"):
        lines += _compression(found)
    for key, title in SECTIONS.items():
        if key in history:
            lines += [f"## {title}", "", *_fields(history[key])]
    return "\n".join(lines)


def _compression(found: Mapping[str, Any]) -> list[str]:
    lines = ["## Against the teacher", "", _text(found["summary"]), "", "Drops are in points.", ""]
    apart = {"summary", "student", "failed_the_verdict", *COMPRESSION_TABLES}
    lines += _fields({name: value for name, value in found.items() if name not in apart})
    if "student" in found:
        lines += ["## The student", "", "These weights derive from this encoder.", ""]
        lines += _fields(found["student"])
    for key, title in COMPRESSION_TABLES.items():
        if rows := found[key]:
            lines += [f"## {title}", "", _row([*rows[0]]), "|---" * len(rows[0]) + "|"]
            lines += [*(_row([*row.values()]) for row in rows), ""]
    return [*lines, "![The frontier](frontier.png)", ""]


def _fields(values: Mapping[str, Any]) -> list[str]:
    rows = [
        _row([name.replace("_", " "), value])
        for name, value in values.items()
        if value not in (None, (), [], {})
    ]
    return ["| | |", "|---|---|", *rows, ""]


def _row(cells: list[Any]) -> str:
    return "| " + " | ".join(map(_text, cells)) + " |"


def _text(value: Any) -> str:
    """A value as Markdown that shows it literally: labels and file names are users' text."""
    if isinstance(value, Mapping):
        return ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        has_commas = any(isinstance(item, str) and "," in item for item in value)
        return ("; " if has_commas else ", ").join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = " ".join(str("" if value is None else value).split())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no emphasis, and names are easier to read without a backslash.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", text)
