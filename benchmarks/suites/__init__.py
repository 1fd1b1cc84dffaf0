"""The suites. Each module lists its `PARTS`, from `VERB:NAME` to a function that gives figures."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

Parts = dict[str, Callable[[], Any]]

MODULES = {
    "headline": ("headline",),
    "tasks": ("tasks", "teachers"),
    "labelling": ("labelling", "router", "analysis"),
    "runtime": ("albert", "kernels", "exports", "serving", "large_tables", "families"),
    "training": ("fitting", "training_cost"),
    "research": ("pretraining", "attention", "studies"),
}


def parts(suite: str) -> Parts:
    modules = [import_module(f"suites.{name}") for name in MODULES[suite]]
    return {name: part for module in modules for name, part in module.PARTS.items()}


def for_each(names: Iterable[str], **verbs: Callable[[str], Any]) -> Parts:
    """A part for each verb and name."""
    return {f"{verb}:{name}": partial(job, name) for name in names for verb, job in verbs.items()}
