"""The command line: options in, rendering out."""

import os
import sys

from alberti.cli.commands import app


def main() -> None:
    # Tables show users' texts, of which a terminal in an older encoding may lack characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # For a service named alberti, Kubernetes sets ALBERTI_PORT to a URL, which is not our option.
    if "://" in os.environ.get("ALBERTI_PORT", ""):
        del os.environ["ALBERTI_PORT"]
    app(prog_name="alberti")
