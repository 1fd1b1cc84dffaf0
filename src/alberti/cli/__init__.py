"""The command line: options in, rendering out."""

from alberti.cli.commands import app


def main() -> None:
    app(prog_name="alberti")
