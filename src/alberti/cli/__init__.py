"""The command line: options in, rendering out."""

import sys

from alberti.cli.commands import app


def main() -> None:
    # Tables show users' texts, of which a terminal in an older encoding may lack characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="alberti")
