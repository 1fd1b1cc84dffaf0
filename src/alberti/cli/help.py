"""The pages of `--help`. Typer's own show Python's types, and leave little room for the words."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from typer.core import TyperCommand, TyperGroup

from alberti.tasks import TASKS

INDENT = "  "
FLAGS_WIDTH = 27  # Longer flags get a line of their own.
PLACEHOLDERS = {
    "FILE": ("--data", "--valid", "--unlabelled", "--settings", "--output"),
    "DIR": ("--cache",),
    "MODEL": ("--base", "--student", "--tokenizer"),
    "TIME": ("--time-budget", "--save-every"),
    "SHARE": ("--warmup", "--keep-tokens", "--alpha", "--dropout"),
    "RATE": ("--lr",),
    "PART": ("--freeze", "--share"),
    "N": ("--patience", "--augment", "--inner", "--max-queue"),
    "TEXT": ("--pair", "--option"),
}

Section = list[tuple[str, str]]  # what to type, and what it does


class CommandWithHelp(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """What must be typed, so that the line shows a whole command."""
        pieces = [_placeholder(param) for param in self.params if _is_argument(param)]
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
    for param in params:
        title = "Arguments" if _is_argument(param) else "Options"
        title = getattr(param, "rich_help_panel", None) or title
        sections.setdefault(title, []).append((_spelling(param), _about(param)))
    return sections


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
    from rich.text import Text

    from alberti.cli.render.table import GAP, Columns, print_lines, print_prose
    from alberti.terminal import PROSE_WIDTH

    console = Console()
    print_prose(console, Text(" ".join(usage.split()), "bold"))
    for paragraph in about.split("\n\n"):
        console.line()
        print_prose(console, Text(" ".join(paragraph.split())))
    left = len(INDENT) + _flags_width(sections.values())
    columns = Columns([left, max(20, min(PROSE_WIDTH, console.width) - left - GAP)])
    for title, entries in sections.items():
        lines = [Text(), Text(title, "bold")]
        for spelling, text in entries:
            flags = Text(INDENT + spelling, "cyan")
            if len(flags) > left:
                lines.append(flags)
                flags = Text()
            lines += columns.lines([flags, Text(" ".join(text.split()))])
        print_lines(console, lines)


def _flags_width(sections: Iterable[Sequence[tuple[str, str]]]) -> int:
    widths = (len(spelling) for entries in sections for spelling, _ in entries)
    return max(width for width in widths if width <= FLAGS_WIDTH)
