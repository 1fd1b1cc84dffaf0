"""The program, and the order of its commands."""

from typing import Annotated

import typer
from typer import Option

import alberti
from alberti.cli import making, using
from alberti.cli.help import CommandWithHelp, GroupWithHelp
from alberti.terminal import PROSE_WIDTH

app = typer.Typer(
    cls=GroupWithHelp,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": PROSE_WIDTH},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(alberti.__version__)
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a labelled file to a small, fast, verified model that runs without PyTorch."""


GROUPS = {
    "The main job": (making.inspect, using.suggest, making.build, using.evaluate, using.predict),
    "Step by step": (making.fit, making.compress, making.quantize, making.distill),
    "Shipping": (using.calibrate, using.bench, using.serve, using.export),
    "The architecture": (using.info, making.pretrain, making.ablate),
}
for title, commands in GROUPS.items():
    for command in commands:
        app.command(cls=CommandWithHelp, rich_help_panel=title)(command)
