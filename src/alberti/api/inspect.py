"""`alberti.inspect` and `alberti.inspect_rows`. Neither needs torch."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from alberti import checkpoint
from alberti.api.audit import audit_labels
from alberti.checkpoint.lengths import config_for_length
from alberti.config import Config
from alberti.data import Dataset, ReadOptions, Source, open_inputs, read_labelled
from alberti.data.columns.finder import NoLabels
from alberti.data.table import Question
from alberti.errors import DataError
from alberti.tasks import Item, Task, task_named
from alberti.tasks.coverage import mismatch, unknown_share
from alberti.tasks.findings import examine, label_counts
from alberti.tasks.lengths import LengthReport
from alberti.text import Tokenizer
from alberti.training import defaults
from alberti.training.bases import DEFAULT_BASE, candidate_bases, is_auto
from alberti.training.finetune.folds import FOLDS, wants_folds
from alberti.training.loop.schedule import planned_steps, steps_per_epoch
from alberti.training.preparation import read_training_set, validation_size, with_base
from alberti.training.settings import Settings, resolve

CHUNK = 2000
SHOWN = 40  # characters of a cell
BINS = (0, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)
EFFICIENCY = 0.7  # the share of a bare matrix product's speed that a whole training step reaches


def inspect(
    data: Source,
    *,
    valid: Source | None = None,
    audit: bool = False,
    settings: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """How `fit` would read this data, what is wrong with it, and how long it would train.

    It takes the options of `fit`. The time is a rough figure for this machine's CPU.
    `audit` adds `suspects`: the rows whose label is most likely wrong, the likeliest first.
    """
    chosen, reading = resolve(settings, options)
    with _showing_first_rows():
        task, dataset = read_training_set(data, chosen, reading)
        held = None if valid is None else task.read(valid, replace(reading, group_column=None))
    facts, warnings = examine(task, dataset, held)
    try:
        task.check(held or dataset)
    except DataError as error:
        warnings.append(str(error))
    audited: dict[str, Any] = {}
    if audit:
        is_named = (options.get("base") or chosen.base != DEFAULT_BASE) and not is_auto(chosen.base)
        audited, doubts = audit_labels(
            task, dataset, chosen.base if is_named else None, chosen.threads
        )
        warnings += doubts
    chosen = replace(chosen, base=candidate_bases(chosen.base, dataset.examples)[0])
    base = checkpoint.read_description(chosen.base)
    config = config_for_length(
        base.config, chosen.max_length, chosen.attention, chosen.attention_span
    )
    tokenizer = Tokenizer.from_folder(checkpoint.locate(chosen.base)).with_plain_typography()
    task = with_base(task, base, chosen)
    if problem := mismatch(dataset.examples, tokenizer):
        warnings.append(problem)
    lengths, unknown, report, cost = _measure(task, dataset, tokenizer)
    rows = len(dataset.examples)
    return {
        "file": dataset.name,
        "format": dataset.format,
        "encoding": dataset.encoding,
        "text_columns": list(dataset.columns.text),
        "label_column": dataset.columns.label,
        "task": task.name,
        "examples": rows,
        "skipped": dataset.skipped,
        "labels": label_counts(task, dataset.examples),
        "median_tokens": int(np.median(lengths)),
        "most_tokens": int(lengths.max()),
        "lengths": _histogram(lengths),
        "unknown_token_share": unknown / max(1, int(lengths.sum())),
        "unknown_character_share": unknown_share(dataset.examples, tokenizer),
        "max_length": task.max_length,
        "over_long_share": (report.truncated + report.windowed) / rows,
        **facts,
        **_estimate(task, config, chosen, rows, held, cost / rows),
        **audited,
        "warnings": warnings,
    }


def inspect_rows(
    data: Source, *, settings: str | os.PathLike[str] | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """Each example as it was read: `text`, `label`, and whatever else it has."""
    chosen, reading = resolve(settings, options)
    with _showing_first_rows():
        examples = _examples(data, chosen, reading)
    for example in examples:
        found = {"text": example.text, "label": None} | example.content()
        found.pop("words", None)
        yield found | ({"spans": [s._asdict() for s in example.spans]} if example.spans else {})


@contextmanager
def _showing_first_rows() -> Iterator[None]:
    """Add to the reader's question what is needed to answer it."""
    try:
        yield
    except Question as question:
        if not question.first_rows:
            raise
        width = max(map(len, question.first_rows))
        lines = [
            f"  {name:<{width}}  {' | '.join(map(_shortened, values))}"
            for name, values in question.first_rows.items()
        ]
        raise type(question)("\n".join([str(question), "", "The first rows:", *lines])) from None


def _shortened(value: Any) -> str:
    shown = repr(value)  # It escapes control characters, which could drive the terminal.
    return shown if len(shown) <= SHOWN else f"{shown[: SHOWN - 1]}…"


def _examples(data: Source, settings: Settings, reading: ReadOptions) -> Sequence[Any]:
    if settings.task:
        return task_named(settings.task)().read(data, reading).examples
    try:
        return read_labelled(data, reading).examples
    except NoLabels:
        if not isinstance(data, str | os.PathLike) or not os.path.isfile(data):  # noqa: PTH113
            raise  # it cannot be read a second time
    with open_inputs(data, reading) as inputs:
        return [example for example, _ in inputs]


def _measure(
    task: Task, dataset: Dataset, tokenizer: Tokenizer
) -> tuple[np.ndarray, int, LengthReport, int]:
    """Each row's tokens; the unknown ones; the over-long rows; and the tokens of one epoch."""
    lengths: list[int] = []
    unknown, report, cost = 0, LengthReport(task.max_length), 0
    for start in range(0, len(dataset.examples), CHUNK):
        examples = dataset.examples[start : start + CHUNK]
        items: list[Item] = task.encode(examples, tokenizer)
        report.add(items)
        cost += sum(item.size for item in items)
        for ids in tokenizer.encode([f"{e.text} {e.pair or ''}" for e in examples]):
            lengths.append(len(ids))
            unknown += ids.count(tokenizer.unknown)
    return np.array(lengths), unknown, report, cost


def _histogram(lengths: np.ndarray) -> dict[str, int]:
    names = [f"{low + (low > 0)}-{high}" for low, high in pairwise(BINS)] + [f"over {BINS[-1]}"]
    counts = np.bincount(np.searchsorted(BINS[1:], lengths)).tolist()
    first = next(index for index, count in enumerate(counts) if count)
    return dict(zip(names[first:], counts[first:], strict=False))


def _estimate(
    task: Task, config: Config, settings: Settings, rows: int, valid: Dataset | None, size: float
) -> dict[str, Any]:
    """`size` is the mean number of tokens in an example."""
    scored = len(valid.examples) if valid else validation_size(rows)
    has_folds = wants_folds(rows, task, settings, has_valid=valid is not None)
    rows = max(1, rows if valid or has_folds else rows - scored)
    epochs = defaults.epochs(rows, len(task.labels), settings.batch_size)
    steps, validations = planned_steps(rows, settings, epochs)
    trained = steps * rows / steps_per_epoch(rows, settings.batch_size)
    if has_folds:  # without --folds, one is sure to be run
        trained *= settings.folds or 2 - 1 / FOLDS
    frozen = min(1, (settings.freeze_layers or 0) / len(config.passes))
    passes = trained * (3 - 2 * frozen) + validations * scored  # backward costs twice forward
    flops = passes * size * config.flops_per_token(min(round(size), task.max_length))
    seconds = flops / (EFFICIENCY * _flops_per_second())
    seconds = min(seconds, settings.seconds("time_budget") or seconds)
    return {"training_steps": steps, "estimated_training_minutes": float(f"{seconds / 60:.2g}")}


def _flops_per_second() -> float:
    left, right = np.ones((512, 768), np.float32), np.ones((768, 3072), np.float32)
    times = []
    for _ in range(5):
        clock = time.perf_counter()
        left @ right
        times.append(time.perf_counter() - clock)
    return 2 * len(left) * right.size / min(times)
