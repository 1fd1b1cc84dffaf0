"""The pages of `--help`. Typer's own show Python's types, and leave little room for the words."""

import inspect
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from alberti.tasks import TASKS
from alberti.terminal import PROSE_WIDTH

PLACEHOLDERS = {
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

Section = list[tuple[str, str]]  # what to type, and what it does


class CommandWithHelp(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """What must be typed, so that the line shows a whole command."""
        pieces = [_placeholder(param) for param in _visible(self.params) if _is_argument(param)]
        for param in self.params:
            if param.required and not _is_argument(param):
                pieces.append(f"{min(param.opts, key=len)} {_placeholder(param)}")
        return [*pieces, "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections = _option_sections(self.get_params(ctx))
        if self.name in ("fit", "inspect"):
            sections["Tasks"] = [(name, _about_task(name)) for name in TASKS]
        _print_page(self.get_usage(ctx), self.help or "", sections)


class GroupWithHelp(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, Section] = {}
        commands: dict[str, Any] = dict(self.commands)
        for name, command in commands.items():
            summary = command.help.split("\n\n")[0]
            sections.setdefault(command.rich_help_panel, []).append((name, summary))
        sections |= _option_sections(self.get_params(ctx))
        _print_page(self.get_usage(ctx), self.help or "", sections)


def _option_sections(params: Iterable[Any]) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    for param in _visible(params):
        title = "Arguments" if _is_argument(param) else "Options"
        title = getattr(param, "rich_help_panel", None) or title
        sections.setdefault(title, []).append((_spelling(param), _about(param)))
    return sections


def _visible(params: Iterable[Any]) -> list[Any]:
    return [param for param in params if not param.hidden]


def _is_argument(param: Any) -> bool:
    return param.param_type_name == "argument"


def _spelling(param: Any) -> str:
    if _is_argument(param):
        return param.metavar
    flags = ", ".join([*sorted(param.opts, key=lambda opt: opt[1] == "-"), *param.secondary_opts])
    return flags if param.is_flag else f"{flags} {_placeholder(param)}"


def _placeholder(param: Any) -> str:
    """An option's own, or else the last word of its flag, as in `--text-column COLUMN`."""
    flag = next((opt for opt in param.opts if opt.startswith("--")), "")
    named = (word for word, flags in PLACEHOLDERS.items() if flag in flags)
    word = param.metavar or next(named, flag.split("-")[-1].upper())
    if _is_argument(param) and param.nargs != 1:
        word += "..."
    return f"[{word}]" if _is_argument(param) and not param.required else word


def _about(param: Any) -> str:
    sentences = [param.help]
    if param.default and not param.required:
        sentences.append(f"Default: {param.default}.")
    if param.envvar:
        sentences.append(f"(${param.envvar})")
    return " ".join(sentences)


def _about_task(name: str) -> str:
    """The first line of its module."""
    return (inspect.getdoc(inspect.getmodule(TASKS[name])) or "").split("\n")[0]


def _print_page(usage: str, about: str, sections: dict[str, Section]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(PROSE_WIDTH, console.width)
    console.print(" ".join(usage.split()), style="bold")
    for paragraph in about.split("\n\n"):
        console.print("\n" + " ".join(paragraph.split()))
    width = max(len(spelling) for entries in sections.values() for spelling, _ in entries)
    for title, entries in sections.items():
        table = Table.grid(Column(style="cyan"), Column(overflow="fold"), padding=(0, 2))
        for spelling, text in entries:
            table.add_row(f"  {spelling:{width}}", " ".join(text.split()))
        console.print(f"\n{title}", style="bold")
        console.print(table)
