"""Results on stdout: tables for a terminal, JSON for a pipe."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

from alberti.data import Example
from alberti.tasks import Answer


def result(
    value: Any,
    as_json: bool,
    counts: Mapping[str, str] | None = None,
    *,
    sideways: bool = False,
    only: Sequence[str] = (),
) -> None:
    """A command's one result, which is a mapping or a dataclass.

    `counts` gives titles to the fields that are shown as bars. `sideways` suits few, wide rows.
    A terminal shows `only` the named fields, if any are.
    """
    fields = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    if _wants_json(as_json):
        print_json(fields)
        return
    from alberti.cli.render.results import print_result

    shown = {name: item for name, item in fields.items() if not only or name in only}
    print_result(shown, counts or {}, sideways=sideways)


def answers(answered: Iterable[tuple[Example, Answer]], as_json: bool, *, live: bool) -> None:
    """Print predictions. If `live`, each is printed before the next input is read."""
    if _wants_json(as_json):
        for _, answer in answered:
            print_json(answer.to_dict())
        return
    from alberti.cli.render.predictions import print_predictions

    print_predictions(answered, live=live)


def evaluation(found: Mapping[str, Any], as_json: bool) -> None:
    if _wants_json(as_json):
        print_json(found)
        return
    from alberti.cli.render.analysis import print_evaluation

    print_evaluation(found)


def inspection(report: Mapping[str, Any], as_json: bool) -> None:
    counts = {"labels": "Labels", "lengths": "Length in tokens"}
    if _wants_json(as_json) or "suspects" not in report:
        result(report, as_json, counts)
        return
    from alberti.cli.render.analysis import print_suspects

    result(report, as_json, counts, only=[name for name in report if name != "suspects"])
    print_suspects(report["suspects"])


def print_json(value: Any) -> None:
    utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    print(json.dumps(value, ensure_ascii=not utf8, default=_plain), flush=True)


def _wants_json(as_json: bool) -> bool:
    return as_json or not sys.stdout.isatty()


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.item()
