"""Where a run's settings come from: those given win over a TOML file, and both over defaults."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from alberti import checkpoint
from alberti.data.label_names import DescribedReading, described_labels
from alberti.errors import UsageError
from alberti.files import File
from alberti.options import build, checked, flag, option_names
from alberti.training.bases import is_auto
from alberti.training.recipes import recipe_name, recipe_settings
from alberti.training.settings import ALBERT, AUTO, FitSettings

AUTO_BUDGET = "10m"
BUILD_DEFAULTS = {"base": AUTO, "time_budget": AUTO_BUDGET}


def resolve(
    kinds: Sequence[type],
    file: File | None,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> list[Any]:
    """An instance of each dataclass in `kinds`, from the given values, the file and defaults."""
    return _over_defaults(kinds, _user_values(kinds, file, given), defaults or {})


def resolve_fit(
    file: File | None,
    given: Mapping[str, Any],
    *others: type,
    defaults: Mapping[str, Any] | None = None,
) -> list[Any]:
    """Resolve `FitSettings`, `DescribedReading` and any `others`.

    The defaults depend on `--recipe` and `--base`.
    """
    kinds = FitSettings, DescribedReading, *others
    values = _with_descriptions(_user_values(kinds, file, _with_descriptions(given)))
    defaults = defaults or {}
    base = values.get("base", defaults.get("base", ALBERT))
    if is_auto(base):
        defaults = {"time_budget": AUTO_BUDGET, **defaults}
    if "recipe" in values:
        if is_auto(base):
            raise UsageError("A --recipe is for one size of model. Name that with --base.")
        values["recipe"] = recipe_name(values["recipe"])
        config = checkpoint.read_description(base).config
        defaults = {**defaults, **recipe_settings(values["recipe"], config)}
    return _over_defaults(kinds, values, defaults)


def to_toml(*groups: Any) -> str:
    """A file for `--settings` that repeats the run."""
    values = {name: value for group in groups for name, value in asdict(group).items()}
    if not values.get("label_descriptions"):  # Commands that cannot use it would refuse the file.
        values.pop("label_descriptions", None)
    return tomli_w.dumps({name: value for name, value in values.items() if value is not None})


def _with_descriptions(values: Mapping[str, Any]) -> dict[str, Any]:
    """`label_names` may be a file or a mapping. It becomes names, with any descriptions apart."""
    if not isinstance(given := values.get("label_names"), str | PathLike | Sequence | Mapping):
        return dict(values)
    described = described_labels(given)
    found = {**values, "label_names": tuple(described)}
    if any(described.values()):
        found["label_descriptions"] = tuple(described.values())
    return found


def _user_values(
    kinds: Sequence[type], file: File | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    known = [FitSettings, *kinds]
    saved = checked(known, _read_toml(Path(file)), f" in {file}") if file else {}
    values = saved | checked(known, given)
    if others := values.keys() - option_names(*kinds):
        raise UsageError(f"{flag(min(others))} is a setting of fit, and has no meaning here.")
    return values


def _over_defaults(
    kinds: Sequence[type], values: Mapping[str, Any], defaults: Mapping[str, Any]
) -> list[Any]:
    if "epochs" in values:  # a default number of steps must not cut them short
        defaults = {**defaults, "max_steps": None}
    return build(kinds, {**defaults, **values})


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the settings in {path}: {error}.") from error
