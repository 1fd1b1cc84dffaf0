"""Options that several commands share, and a way to add a whole group of them."""

import copy
import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import Field, fields
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer

from alberti.data import ReadOptions
from alberti.engine.options import LoadOptions
from alberti.options import flag

Command = Callable[..., None]

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder or a hub id.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A labelled file, or - for stdin.")]
Texts = Annotated[
    str, typer.Option("--data", help="Texts like those it will get; no labels needed.")
]
Folder = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The new model folder.")]
Labelled = Annotated[str, typer.Option("--data", help="Labelled data, such as it was tuned on.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the model in that folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON on a terminal too.")]


def flags(
    kind: type,
    *only: str,
    without: Container[str] = (),
    defaults: Mapping[str, Any] | None = None,
) -> list[inspect.Parameter]:
    """The fields of a dataclass as options. Each is None unless given, so that a file can set it.

    `defaults` are a command's own, for its help to show.
    """
    hints, defaults = get_type_hints(kind), defaults or {}
    return [
        _flag(entry, hints[entry.name], defaults.get(entry.name, entry.default))
        for entry in fields(kind)
        if (entry.name in only or not only) and entry.name not in without
    ]


def _flag(entry: Field[Any], hint: Any, default: Any) -> inspect.Parameter:
    about, text = entry.metadata, entry.metadata["help"]
    spelling = about["flag"] or flag(entry.name)
    if default is True:
        spelling, default = f"{spelling}/{flag(f'no_{entry.name}')}", "on"
    if default or type(default) is int:  # Typer cannot show it, since the option's own is None.
        text += f"  [default: {default}]"
    kind = hint
    if get_origin(hint) is tuple:
        kind = list[str]
    elif str in get_args(hint):  # Typer takes no unions, so a column's number comes as text.
        kind = str
    option = typer.Option(spelling, help=text, rich_help_panel=about["group"])
    return _keyword(entry.name, Annotated[kind | None, option])


def _keyword(name: str, kind: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _text_option(name: str, text: str, *spellings: str) -> inspect.Parameter:
    return _keyword(name, Annotated[str | None, typer.Option(*spellings, help=text)])


# The commands that train hand these to their functions unchanged.
VALID = _text_option("valid", "Validation data. Held out of DATA by default.")
UNLABELLED = _text_option("unlabelled", "More text of the same kind, with no labels.")
SETTINGS = _text_option("settings", "A TOML file of these options.", "--settings", "--config")
_Resume = Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")]
RUN = [_keyword("resume", _Resume, False), _keyword("overwrite", Overwrite, False)]

LOADING = flags(LoadOptions, without=["label_names", "min_score"])
# For commands that split rows; for those that do not; and for those that read no labels.
SPLIT_READING = flags(ReadOptions)
READING = flags(ReadOptions, without=["group_column"])
RAW_READING = flags(
    ReadOptions, without=["group_column", "label_column", "label_names", "exact_labels", "complete"]
)


def from_environment(*groups: Iterable[inspect.Parameter]) -> list[inspect.Parameter]:
    """The same options, each of which a variable such as `ALBERTI_PORT` can set too."""
    options = []
    for option in (option for group in groups for option in group):
        kind, about = get_args(option.annotation)
        if list[str] in get_args(kind):  # Typer would split the variable at its spaces.
            kind = str | None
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
    """The options that the user has set."""
    return {name: value for name, value in options.items() if value not in (None, [])}
