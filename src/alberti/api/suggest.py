"""`alberti.suggest`. It needs no torch."""

import logging
import os
from dataclasses import dataclass
from typing import Any

from alberti.analysis.suggest import choose, read_sources
from alberti.analysis.worksheet import check_worksheet, write_worksheet
from alberti.api.options import ModelOrPredictor, output_file
from alberti.data import ReadOptions, Source
from alberti.data.columns.names import AT_RANDOM
from alberti.data.label_names import LabelNames, described_labels
from alberti.data.limits import MAX_SUGGESTED
from alberti.data.table import count_rows
from alberti.engine import Predictor
from alberti.engine.embedding import sentence_encoder
from alberti.engine.options import THREADS
from alberti.errors import UsageError
from alberti.files import File
from alberti.options import NATURAL, Checked, Rule, build, changed, setting, warn_of_unused

log = logging.getLogger("alberti")

COUNT: Rule = (lambda count: 1 <= count <= MAX_SUGGESTED, f"from 1 to {MAX_SUGGESTED:,}")


@dataclass(frozen=True, kw_only=True)
class SuggestOptions(Checked):
    count: int = setting(100, "Options", "How many rows to choose.", COUNT)
    random: bool = setting(False, "Options", "Choose at random, for rows to measure a model on.")
    base: str | None = setting(
        None, "Options", "The encoder that compares texts; one for their language by default."
    )
    seed: int = setting(0, "Options", "Decides the sample of a large pool, and --random.", NATURAL)
    threads: int | None = setting(
        None, "Options", "CPU threads; the container's quota by default.", THREADS
    )


def suggest(
    pool: Source,
    output: File,
    *,
    model: ModelOrPredictor | None = None,
    labelled: Source | None = None,
    label_names: LabelNames | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the rows of `pool` that are most worth labelling to the new file `output`.

    They are spread out. Given a `model`, `labelled` data or a list of its files, or `label_names`,
    the unsure ones are preferred. `options` are `count=`, `random=`, `base=`, `seed=`, `threads=`,
    and those that say how to read the pool.
    """
    chosen, reading = build([SuggestOptions, ReadOptions], options)
    warn_of_unused(changed(reading, ["group_column"]), "suggest")
    files = _as_list(labelled)
    check_worksheet(path := output_file(output, pool, *files))
    names = described_labels(label_names) if label_names else {}
    classifier = None if model is None else _classifier(model, chosen.threads)
    found, known = read_sources(pool, files, reading, (*names,), classifier, chosen.seed)
    if chosen.random:
        warn_of_unused(changed(chosen, ["base"]) + ["label_names"] * bool(names), "--random")
        rows = found.candidates[: chosen.count]
        guesses = [AT_RANDOM] * len(rows)  # This mark lets the rows score a model later.
    else:
        examples = [row.example for row in found.candidates]
        encoder = sentence_encoder(examples, chosen.base, chosen.threads, [*names, *names.values()])
        rows, guesses = choose(found, chosen.count, known, names, encoder, classifier)
    write_worksheet(path, found, rows, guesses)
    if len(rows) < chosen.count:
        log.warning(f"{found.name} has only {count_rows(len(rows))} left to label, without copies.")
    order, use = (
        ("at random", "`alberti evaluate` or `alberti calibrate`")
        if chosen.random
        else ("the most useful first", "`alberti build`, or to `alberti suggest --labelled`")
    )
    return {
        "summary": (
            f"Wrote {count_rows(len(rows))} of {found.rows:,} to {output}, {order}.\n"
            f"Fill in {' and '.join(map(repr, found.columns_to_fill))}, and give the file to {use}."
        ),
        "output": str(output),
        "examples": len(rows),
        "pool": found.rows,
        "candidates": len(found.candidates),
    }


def _as_list(labelled: Source | None) -> list[Source]:
    """A list of strings names several files, since a labelled row is never a plain string."""
    if isinstance(labelled, list) and all(isinstance(each, str | os.PathLike) for each in labelled):
        return labelled
    return [] if labelled is None else [labelled]


def _classifier(model: ModelOrPredictor, threads: int | None) -> Predictor:
    predictor = model if isinstance(model, Predictor) else Predictor(model, threads=threads)
    if not predictor.task.classifies:
        raise UsageError(
            f"--model is for a classifier, and {predictor.name} is for the task "
            f"{predictor.task.name}. Give its data with --labelled, or an encoder with --base."
        )
    return predictor
