"""The model card: a folder's README, written from its description."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from alberti.checkpoint.description import Description
from alberti.checkpoint.families import family_named
from alberti.checkpoint.threshold import calibration_of
from alberti.publishing import rival
from alberti.publishing.licences import licence_of
from alberti.tasks import TASKS, Task
from alberti.terminal import printable

NO_SCORE = (
    "No score was measured. That takes a fair sample of labelled rows, and those that `suggest` "
    "picks are mostly hard ones. For a score, label rows from `alberti suggest POOL --random`, and "
    "give them to `alberti evaluate`."
)
SECTIONS = {
    "label_descriptions": "What the labels mean",
    "encoder": "The encoder that these weights derive from",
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


def render_card(model: Description) -> str:
    config, history, task = model.config, model.history, _task(model)
    summary = {
        "task": model.task.get("name"),
        "labels": model.task.get("labels"),
        "architecture": f"{family_named(config.family).title}, {len(config.passes)} passes, "
        f"width {config.hidden_size}",
        "made from": ", by way of ".join(model.sources) or None,
        "parameters": config.parameters,
        "weights": "int8" if model.int8 else "float32",
    }
    lines = ["---", "library_name: alberti", "---", "", f"# {_title(model, task)}", ""]
    lines += _fields(summary)
    lines += ["```python", "import alberti", "", 'model = alberti.load("path/to/this/folder")']
    sample = task.sample_input() if task else '"some text"'
    lines += [f"print(model.predict([{sample}]))", "```", ""]
    opens = "also opens" if model.interchangeable else "does not open"
    lines += [f"This folder {opens} in transformers.", ""]
    if task and (shortcut := task.shortcut()):
        lines += [shortcut, ""]
    lines += _credit(model.sources)
    if warnings := all_warnings(history):
        lines += ["## Warnings", "", *(f"- {_text(warning)}" for warning in warnings), ""]
    if calibration := calibration_of(model):
        lines += _calibration(calibration)
    if history.get("scores") or history.get("validation"):
        lines += _scores(history)
    elif "scores" in history:
        lines += ["## Scores", "", NO_SCORE, ""]
    if advice := history.get("more_labels"):
        lines += ["## Would more labels help?", "", _text(advice["summary"]), ""]
    if found := history.get("compression"):
        lines += _compression(found)
    for key, title in SECTIONS.items():
        if key in history:
            lines += [f"## {title}", "", *_fields(history[key])]
    return "\n".join(lines)


def all_warnings(history: Mapping[str, Any]) -> list[str]:
    """The stored warnings, and that of a defeat, which follows from the latest score."""
    return [*history.get("warnings", ()), *filter(None, [rival.defeat(history)])]


def _task(model: Description) -> Task | None:
    settings = dict(model.task)
    kind = TASKS.get(settings.pop("name", None))
    return kind.from_settings(settings) if kind else None


def _title(model: Description, task: Task | None) -> str:
    """As in "Text classifier for neg and pos, from 340 rows of reviews.csv (ALBERT, int8)"."""
    history, data = model.history, model.history.get("data", {})
    title, subject = (task.title, task.subject()) if task else ("Encoder", None)
    if subject:
        title += f" for {subject}"
    source = model.sources[0] if model.sources else None
    if "file" in data and "training_rows" in data:
        rows = f"{data['training_rows']:,} rows" if data["training_rows"] else "names and the texts"
        source = f"{rows} of {data['file']}"
    elif "training_tokens" in data:
        source = f"{data['training_tokens']:,} tokens of text"
    if source:
        title += f"{',' if subject else ''} from {source}"
    traits = [family_named(model.config.family).title]
    if "compression" in history:
        traits.append("compressed")
    elif "teacher" in history.get("scores", ()):
        traits.append("distilled")
    if model.int8:
        traits.append("int8")
    return _text(f"{title} ({', '.join(traits)})")


def _credit(sources: Sequence[str]) -> list[str]:
    """A line of credit for each source of the weights whose licence is known."""
    return [
        f"These weights are changed from those of {_text(source.partition('@')[0])}, whose licence "
        f"is {licence}. Keep this credit with any copy.\n"
        for source in sources
        if (licence := licence_of(source))
    ]


def _calibration(found: Mapping[str, Any]) -> list[str]:
    lines = ["## When it abstains", "", _text(found["summary"]), ""]
    lines += ["The other figures on this card are from before that, and count every answer.", ""]
    return lines + (_table(found["labels"]) if found["labels"] else [])


def _scores(history: Mapping[str, Any]) -> list[str]:
    """The card's scores. A model from an earlier release or `pretrain` has no intervals."""
    baselines, validation = dict(history.get("scores", {})), history.get("validation", {})
    own = baselines.pop("model", {})
    rows = [
        {
            "": name,
            "model": entry["score"],
            "95% interval": "{:.3f} to {:.3f}".format(*entry["interval"]),
        }
        for name, entry in validation.get("metrics", {}).items()
    ] or [{"": name, "model": score} for name, score in own.items() if name != "examples"]
    count = (validation or own)["examples"]
    for who, theirs in baselines.items():
        scored = theirs.get("examples", count)
        title = who if scored >= count else f"{who}, on {scored:,} of the rows"
        rows = [row | {title: theirs.get(row[""])} for row in rows]
    lines = ["## Scores on the validation rows", ""]
    if "folds" in history.get("training", {}):
        lines.append(f"These {count:,} rows were cross-validated. The saved model trained on all.")
    else:
        lines.append(
            f"These {count:,} rows also chose the model, so expect a little less on new data."
        )
    if tie := rival.tie(history):
        lines.append(_text(tie))
    if "quantization" in history:
        lines.append("They were scored before quantization.")
    if "unseen_share" in validation.get("metrics", {}):
        lines.append(
            "`unseen_f1` counts only the entities whose text no training row marks, and "
            "`unseen_share` is their share. Expect that score for new names."
        )
    lines += ["", *_table(rows)]
    if labels := validation.get("labels"):
        about = "The weakest come first. Support is how often a label occurs in those rows."
        if left_out := validation["labels_left_out"]:
            about += f" Another {left_out:,} are left out here; `alberti evaluate` lists all."
        lines += ["## Scores by label", "", about, "", *_table(labels)]
    return lines


def _compression(found: Mapping[str, Any]) -> list[str]:
    lines = ["## Speed, and what it cost", "", _text(found["summary"]), ""]
    lines += ["Drops are in points.", ""]
    apart = {"summary", "interval", "student", *COMPRESSION_TABLES}
    figures = {name: value for name, value in found.items() if name not in apart}
    figures["95% interval of the drop"] = " to ".join(map(_text, found["interval"]))
    lines += _fields(figures)
    if "student" in found:
        lines += ["## The student", "", "These weights derive from this encoder.", ""]
        lines += _fields(found["student"])
    for key, title in COMPRESSION_TABLES.items():
        if rows := found[key]:
            lines += [f"## {title}", "", *_table(rows)]
    return [*lines, "![The frontier](frontier.png)", ""]


def _table(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    heading = [_row([*rows[0]]), "|---" * len(rows[0]) + "|"]
    return [*heading, *(_row([*row.values()]) for row in rows), ""]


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
    text = " ".join(printable(str("" if value is None else value)).split())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no emphasis, and names are easier to read without a backslash.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", text)
