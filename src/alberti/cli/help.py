"""The pages of `--help`: Typer's plain ones, in sections, and with no names of Python types."""

import inspect
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from alberti.tasks import TASKS

# Any other option shows the last word of its flag, as in `--text-column COLUMN`.
METAVARS = {
    "FILE": ("--data", "--valid", "--unlabelled", "--settings", "--output"),
    "DIR": ("--cache",),
    "MODEL": ("--base", "--student", "--tokenizer"),
    "TIME": ("--time-budget", "--save-every"),
    "SHARE": ("--warmup", "--keep-tokens", "--alpha", "--dropout"),
    "RATE": ("--lr",),
    "PART": ("--freeze", "--share"),
    "N": ("--patience", "--augment", "--inner", "--max-queue", "--count"),
    "TEXT": ("--pair", "--option"),
}


class CommandWithHelp(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """What must be typed, so that the line shows a whole command."""
        arguments = [param for param in _visible(self.params) if _is_argument(param)]
        options = [param for param in self.params if param.required and not _is_argument(param)]
        return [
            *(_metavar(param) if param.required else f"[{_metavar(param)}]" for param in arguments),
            *(f"{min(param.opts, key=len)} {_metavar(param)}" for param in options),
            "[OPTIONS]",
        ]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [_row(param) for param in _visible(self.get_params(ctx))]
        if self.name in ("fit", "inspect"):
            rows += [("Tasks", name, _about_task(name)) for name in TASKS]
        _write_sections(formatter, rows)


class GroupWithHelp(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Iterable[Any] = self.commands.values()
        _write_sections(formatter, [(c.rich_help_panel, c.name, c.help) for c in commands])


def _write_sections(formatter: Any, rows: list[tuple[str, str, str]]) -> None:
    """Each row has the title of its section, what to type, and what that does."""
    for title in dict.fromkeys(row[0] for row in rows):
        with formatter.section(title):
            formatter.write_dl([row[1:] for row in rows if row[0] == title])


def _row(param: Any) -> tuple[str, str, str]:
    about = param.help
    if param.default and not param.required:
        about += f" Default: {param.default}."
    if param.envvar:
        about += f" (${param.envvar})"
    if _is_argument(param):
        return "Arguments", _metavar(param), about
    flags = ", ".join([*sorted(param.opts, key=lambda opt: opt[1] == "-"), *param.secondary_opts])
    spelling = flags if param.is_flag else f"{flags} {_metavar(param)}"
    return getattr(param, "rich_help_panel", None) or "Options", spelling, about


def _visible(params: Iterable[Any]) -> list[Any]:
    return [param for param in params if not param.hidden]


def _is_argument(param: Any) -> bool:
    return param.param_type_name == "argument"


def _metavar(param: Any) -> str:
    flag = next((opt for opt in param.opts if opt.startswith("--")), "")
    listed = (word for word, flags in METAVARS.items() if flag in flags)
    return param.metavar or next(listed, flag.split("-")[-1].upper())


def _about_task(name: str) -> str:
    """The first line of the docstring of the task's module."""
    return (inspect.getdoc(inspect.getmodule(TASKS[name])) or "").split("\n")[0]
