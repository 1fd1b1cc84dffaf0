"""`calibrate`: choose thresholds on rows that are new to a model, and save it with them.

Early exits were judged on texts in scope, and they recognise an out-of-scope text less well than
the last one does. So they are made stricter, as far as it takes to keep the full depth's coverage.
"""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from alberti import checkpoint
from alberti.analysis import abstaining
from alberti.analysis.accuracy import warn_of_picked_rows, warn_of_seen_rows
from alberti.analysis.thresholds import Thresholds, ThresholdSearch, why_withheld
from alberti.checkpoint import Checkpoint, SplitRecord
from alberti.checkpoint.contents import FRONTIER, MODEL
from alberti.checkpoint.output import output_folder
from alberti.checkpoint.threshold import CALIBRATION
from alberti.data import Dataset, Example, ReadOptions, Source
from alberti.data.copies import fingerprint, trained_on
from alberti.engine import Predictor
from alberti.engine.answerer import Answerer
from alberti.engine.choice import choose_device
from alberti.engine.chunks import chunks
from alberti.errors import CheckFailed, DataError
from alberti.publishing.save import fill_folder
from alberti.tasks import AnswerOptions
from alberti.tasks.labels import label_table

log = logging.getLogger("alberti")

MOST_REPEATS = 0.02  # New traffic repeats a few of the training texts, but not more than this.
# To leave early, an answer needs this chance of being right. Each is tried in turn.
EXIT_CHANCES = (0.5, 0.8, 0.9, 0.94, 0.96, 0.977, 0.986, 0.993, 0.998)
LOWEST_FLOOR = 0.9  # A label that no out-of-scope row resembled may still draw other kinds.
COVERAGE_FOR_SPEED = 0.02  # the coverage that early exits may cost


def calibrate_model(
    predictor: Predictor,
    data: Source,
    reading: ReadOptions,
    target: float,
    folder: Path,
    *,
    overwrite: bool,
) -> dict[str, Any]:
    task, record = predictor.task, checkpoint.read_split(predictor.folder)
    dataset = task.read(data, reading)
    facts = checkpoint.read_description(predictor.folder).history.get("data", {})
    if not record.train and facts.get("training_rows") != 0:  # A model from names has none.
        log.warning(
            f"{predictor.name} does not record its training rows. Be sure that none is among these."
        )
    warn_of_picked_rows(dataset)
    examples = _new_rows(predictor.name, record, dataset)
    if not any(known := abstaining.in_scope(task, examples)) or not task.classifies:
        task.check(dataset)
    if len(examples) < (needed := abstaining.answers_needed(target)):
        raise DataError(
            f"A precision of {target:g} takes at least {needed:,.0f} rows, even with no mistake, "
            f"and {dataset.name} has {len(examples):,}. Give more, or a lower --target-precision."
        )
    predictor.check_vocabulary(next(chunks(iter(examples))))
    search = ThresholdSearch.of(task, examples, target)
    model, found, speed = _fastest(predictor, search)
    if found.withheld:
        log.warning(f"{why_withheld(found.withheld, target)} These labels will not be given.")

    report = {
        "target_precision": target,
        "min_score": min(found.min_scores, default=found.min_score),
        "examples": len(examples),
        **abstaining.measured(search.task, examples, found.given, known, search.draws),
        **speed,
        "labels": _label_table(search, found) if found.min_scores else [],
    }
    report = {"summary": _summary(report, len(model.config.passes)), **report}
    task = replace(task, min_score=found.min_score, min_scores=found.min_scores)
    history = {name: part for name, part in model.history.items() if name != "identity"}
    record = replace(record, valid=record.valid.union(map(fingerprint, examples)))
    model = replace(
        model, task=task.settings(), history=history | {CALIBRATION: report}, split=record
    )
    _save(model, predictor.folder, folder, overwrite=overwrite)
    return {"output": folder, **report}


def _new_rows(name: str, record: SplitRecord, dataset: Dataset) -> list[Example]:
    """The rows that did not train the model. Those that did would give too low a threshold."""
    rows = dataset.examples
    trained = trained_on(record, rows)
    if repeats := list(compress(rows, trained)):
        problem = (
            f"{len(repeats):,} of the {len(rows):,} rows of {dataset.name} trained the model "
            f"{name}, or are near copies of rows that did; the first is row {repeats[0].row}."
        )
        if len(repeats) > MOST_REPEATS * len(rows):
            raise DataError(f"{problem} Give labelled rows that it has never seen.")
        log.warning(f"{problem} They were left out.")
        rows = [row for row, is_repeat in zip(rows, trained, strict=True) if not is_repeat]
    warn_of_seen_rows(name, record, replace(dataset, examples=rows))
    return list(rows)


def _fastest(
    predictor: Predictor, search: ThresholdSearch
) -> tuple[Checkpoint, Thresholds, dict[str, float]]:
    """The boldest exits that keep the coverage, their thresholds, and what that costs in depth."""
    model, rows = predictor.stored(), len(search.examples)
    whole = replace(model, config=model.config.without_early_exits())
    at_full_depth = search(_answers(predictor, whole, search.examples))
    passes, depths = len(model.config.passes), []
    for candidate, answers in _with_stricter_exits(predictor, search):
        depths.append(sum(answer.depth for answer in answers) / rows)
        found = search(answers)
        lost = (at_full_depth.answered - found.answered) / rows
        if not found.problem and lost <= COVERAGE_FOR_SPEED:
            return candidate, found, {"mean_depth": depths[-1], "mean_depth_before": depths[0]}
    if at_full_depth.problem:
        raise CheckFailed(f"{at_full_depth.problem} Nothing was written.")
    speed = {"mean_depth": passes, "mean_depth_before": depths[0]} if depths else {}
    return whole, at_full_depth, speed


def _with_stricter_exits(
    predictor: Predictor, search: ThresholdSearch
) -> Iterator[tuple[Checkpoint, list[Any]]]:
    """Yield the model as it is and then with ever stricter exits, each with its answers.

    Each label gets a floor of its own, so those that out-of-scope texts resemble need a surer exit.
    The floors replace the `exit_temperature`, which would lower even the surest early scores.
    """
    model = predictor.stored()
    if not model.config.thresholds:
        return
    yield model, (as_it_is := _answers(predictor, model, search.examples))
    for chance in EXIT_CHANCES:
        least = min(chance, LOWEST_FLOOR)
        floors = tuple(max(least, own) for own in search.scores_for(chance, as_it_is))
        config = replace(model.config, exit_floors=floors, exit_temperature=1.0)
        stricter = replace(model, config=config)
        yield stricter, _answers(predictor, stricter, search.examples)


def _answers(predictor: Predictor, model: Checkpoint, examples: Sequence[Example]) -> list[Any]:
    """The model's answer to every example, however low its score."""
    device = choose_device(predictor.options.device, int8=model.int8)
    engine = {"threads": predictor.threads, "device": device, "engine": predictor.options.engine}
    answerer, options = Answerer(model, predictor.task, **engine), AnswerOptions(min_score=0)
    return [each for chunk in chunks(iter(examples)) for each in answerer(chunk, options).answers]


def _label_table(search: ThresholdSearch, found: Thresholds) -> list[dict[str, Any]]:
    """Each label's scores and threshold, the highest threshold first."""
    truths = abstaining.truths(search.task, search.examples)
    hits = map(frozenset.intersection, truths, found.given)
    counters = (Counter(chain.from_iterable(sets)) for sets in (hits, found.given, truths))
    counts = (np.array([each[label] for label in search.labels]) for each in counters)
    table = zip(label_table(search.labels, *counts), found.min_scores, strict=True)
    return sorted((row | {"min_score": own} for row, own in table), key=lambda r: -r["min_score"])


def _summary(report: dict[str, Any], passes: int) -> str:
    threshold = f"a threshold of {report['min_score']}"
    if report["labels"]:
        threshold = "a threshold for each label"
    words = (
        f"Calibrated to a precision of {report['target_precision']:g} on {report['examples']:,} "
        f"rows. With {threshold}, {abstaining.describe_coverage(report)}"
    )
    if report.get("mean_depth") != report.get("mean_depth_before"):
        words += (
            f" To keep that coverage its exits were made stricter: these rows take "
            f"{report['mean_depth']:.1f} of {passes} layers on average, and took "
            f"{report['mean_depth_before']:.1f}."
        )
    return words


def _save(model: Checkpoint, source: Path, folder: Path, *, overwrite: bool) -> None:
    # Reading widens the half-precision tensors of an int8 model, so its own file is the smaller.
    unchanged = [FRONTIER, MODEL.weights] if model.int8 else [FRONTIER]
    with output_folder(folder, overwrite=overwrite) as staging:
        fill_folder(model, staging)
        for name in unchanged:
            if (source / name).is_file():
                shutil.copyfile(source / name, staging / name)
