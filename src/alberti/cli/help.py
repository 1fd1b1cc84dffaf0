"""The pages of `--help`: Typer's plain ones, in sections.

Typer has sections only in its Rich pages, which show Python's types, such as `<list[str]>`.
"""

import inspect
from collections import defaultdict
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


Row = tuple[str, str]  # what to type, and what that does


class CommandWithHelp(TyperCommand):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for param in self.params:
            param.metavar = param.metavar or _metavar(param.opts[0])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer's line leaves out the required options, such as `-o DIR`."""
        params: list[Any] = self.params
        pieces = []
        for param in params:
            if param.param_type_name == "argument" and not param.hidden:
                pieces.append(param.metavar if param.required else f"[{param.metavar}]")
            elif param.required:
                pieces.append(f"{min(param.opts, key=len)} {param.metavar}")
        return [*pieces, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = defaultdict(list)
        for param in self.get_params(ctx):
            row = param.get_help_record(ctx)
            if row and param.param_type_name == "argument":  # Typer's row would name its type.
                sections["Arguments"].append((param.metavar or "", row[1]))
            elif row:
                sections[_section(param)].append(row)
        if self.name in ("fit", "inspect"):
            sections["Tasks"] = [(name, _about_task(name)) for name in TASKS]
        _write_sections(formatter, sections)


class GroupWithHelp(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = defaultdict(list)
        for name, command in self.commands.items():
            sections[_section(command)].append((name, command.help or ""))
        _write_sections(formatter, sections)


def _section(item: Any) -> str:
    return getattr(item, "rich_help_panel", None) or "Options"


def _write_sections(formatter: Any, sections: dict[str, list[Row]]) -> None:
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)


def _metavar(flag: str) -> str:
    listed = (word for word, flags in METAVARS.items() if flag in flags)
    return next(listed, flag.split("-")[-1].upper())


def _about_task(name: str) -> str:
    """The first line of the docstring of the task's module."""
    return (inspect.getdoc(inspect.getmodule(TASKS[name])) or "").split("\n")[0]
