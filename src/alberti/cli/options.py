"""Options that several commands share, and a way to add a whole group of them."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer

from alberti.data import FORMATS
from alberti.options import flag
from alberti.training.settings import Settings

Command = Callable[..., None]

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder or a hub id.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A labelled file, or - for stdin.")]
Texts = Annotated[
    str, typer.Option("--data", help="Texts like those it will get; no labels needed.")
]
Valid = Annotated[str | None, typer.Option(help="Validation data. Held out of DATA by default.")]
Folder = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The new model folder.")]
Labelled = Annotated[str, typer.Option("--data", help="Labelled data, such as it was tuned on.")]
Unlabelled = Annotated[str | None, typer.Option(help="More text, for the teacher to label.")]
File = Annotated[
    str | None, typer.Option("--settings", "--config", help="A TOML file of these options.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the model in that folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON on a terminal too.")]


def _option(name: str, kind: Any, group: str, text: str, spelling: str = "") -> inspect.Parameter:
    option = typer.Option(spelling or flag(name), help=text, rich_help_panel=group)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


def _reading(name: str, kind: Any, text: str, spelling: str = "") -> inspect.Parameter:
    return _option(name, kind, "Reading (found from the file by default)", text, spelling)


READING = [
    _reading("text_column", list[str], "A name, a dotted path or a number. Twice for a pair."),
    _reading("label_column", list[str], "Likewise. Repeat it for a 0/1 column for each label."),
    _reading("label_names", str, "Names for labels given as numbers from 0: O,B-PER,I-PER."),
    _reading("format", str, f"One of {', '.join(FORMATS)}."),
    _reading("encoding", str, "Such as utf-8, cp1252, gb18030 or big5."),
    _reading("delimiter", str, "The character between cells."),
    _reading("header", bool, "Whether the first row names the columns.", "--header/--no-header"),
    _reading("sheet", str, "The sheet of an xlsx file."),
    _reading("key", str, "The key of a JSON object that holds the rows."),
    _reading("exact_labels", bool, "Keep labels such as Yes and yes apart."),
]
RAW_READING = [o for o in READING if o.name not in ("label_column", "label_names", "exact_labels")]
GROUPING = [_reading("group_column", str, "Rows that share a value stay on one side of the split.")]
ENGINE = [
    _option("threads", int, "Engine", "CPU threads; the container's quota by default."),
    _option("task", str, "Engine", "The task; the model's own by default."),
    _option("pooling", str, "Engine", "For the task embed: mean or first."),
]
LOADING = [
    *ENGINE,
    _option("device", str, "Engine", "cpu (the default), cuda or auto."),
    _option("engine", str, "Engine", "auto (the default), native or onnx."),
    _option("truncate", bool, "Engine", "Cut long texts instead of reading them in windows."),
    _option("no_answer_threshold", float, "Engine", "For the task qa: lower abstains more often."),
    _option("depth", int, "Speed", "Answer after this many passes."),
    _option("exit_threshold", float, "Speed", "Let a text leave once it is this sure; 1 never."),
    _option("keep_tokens", float, "Speed", "The share of tokens that each pass hands on."),
]
TUNED_TASK = [_option("task", str, "Model", "The tuned model's own by default.")]
PLANNING = (
    *("base", "task", "recipe", "max_length", "truncate"),
    *("epochs", "max_steps", "batch_size", "freeze_layers"),
)


def settings(
    *names: str, of: type = Settings, defaults: Mapping[str, Any] | None = None
) -> list[inspect.Parameter]:
    """The settings of `fit`, or some of them. Each is None unless given, so a file can set it."""
    hints, options = get_type_hints(of), []
    for entry in fields(of):
        name, about = entry.name, entry.metadata
        kind = list[str] if get_origin(hints[name]) is tuple else hints[name]
        default = (defaults or {}).get(name, entry.default)
        default = "on" if default is True else default
        shown = f" Default: {default}." if default or type(default) is int else ""
        spelling = f"{flag(name)}/{flag(f'no_{name}')}" if entry.default is True else ""
        if not names or name in names:
            options.append(_option(name, kind, about["group"], about["help"] + shown, spelling))
    return options


def from_environment(*groups: Iterable[inspect.Parameter]) -> list[inspect.Parameter]:
    """The same options, each of which a variable such as `ALBERTI_PORT` can set too."""
    options = []
    for option in (option for group in groups for option in group):
        kind, about = get_args(option.annotation)
        about = copy.copy(about)
        about.envvar = f"ALBERTI_{option.name.upper()}"
        options.append(option.replace(annotation=Annotated[kind, about]))
    return options


def with_options(*groups: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Show typer these options in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        parameters = [*own, *(option for group in groups for option in group)]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}
