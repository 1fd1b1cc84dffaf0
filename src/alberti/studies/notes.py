"""A study's finished runs, kept in its folder so that it can go on."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alberti.data import Example
from alberti.errors import UsageError
from alberti.files import atomic_file, check_empty, check_folder
from alberti.machine import is_main_rank

FORMAT = 1
HASHED_FIELDS = ("text", "pair", "label", "row", "group", "options", "spans", "words")


def rows_digest(rows: Sequence[Example]) -> str:
    """A hash of the rows, which `study.json` stores.

    It must not change when `Example` gains a field, so a new one counts only where it is set.
    """

    def written(row: Example) -> str:
        values = {name: getattr(row, name) for name in HASHED_FIELDS} | row.content()
        return f"Example({', '.join(f'{name}={value!r}' for name, value in values.items())})"

    return hashlib.sha256(f"[{', '.join(map(written, rows))}]".encode()).hexdigest()


class Notes:
    def __init__(self, folder: Path, plan: dict[str, Any]) -> None:
        """`plan` is all that decides the results. Work done under another one is refused."""
        self._path = folder / "study.json"
        self._plan = json.loads(json.dumps(plan, default=os.fspath))
        self.runs: dict[str, dict[str, Any]] = {}
        if self._path.is_file():
            self._read(folder)
        elif is_main_rank():
            check_folder(folder)
            check_empty(folder)
        self._save()

    def add(self, name: str, figures: dict[str, Any]) -> None:
        self.runs[name] = figures
        self._save()

    def _read(self, folder: Path) -> None:
        try:
            notes, plan = json.loads(self._path.read_bytes()), self._plan
            changed = [k for k in {*plan, *notes["plan"]} if plan.get(k) != notes["plan"].get(k)]
            newer, self.runs = notes["format"] > FORMAT, notes["runs"]
        except (ValueError, LookupError, TypeError) as error:
            raise UsageError(f"{self._path} is damaged. Give a new folder.") from error
        begun = self.runs or any(p.is_file() and p.stat().st_size for p in folder.glob("*/**/*"))
        if newer or (changed and begun):
            cause = "a newer Alberti" if newer else f"another {' and '.join(sorted(changed))}"
            raise UsageError(f"{folder} holds a study made with {cause}. Give a new folder.")

    def _save(self) -> None:
        if is_main_rank():
            notes = {"format": FORMAT, "plan": self._plan, "runs": self.runs}
            with atomic_file(self._path) as partial:
                partial.write_text(json.dumps(notes, indent=1))
