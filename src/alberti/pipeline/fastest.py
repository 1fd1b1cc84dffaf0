"""The end of `build` and `compress`: the fastest setting that passed, or the reason for none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from alberti.analysis.timing import slower_warning
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import compacted
from alberti.checkpoint.sizes import megabytes
from alberti.compression import verdict
from alberti.compression.report import Sweep, summarise
from alberti.compression.settings import Goal
from alberti.compression.speeds import SpeedBaseline
from alberti.errors import CheckFailed
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run, Unfinished
from alberti.training.teacher.reading import MAY_BE_SEEN


class Unconfirmed(CheckFailed, Unfinished):
    """--strict refused the result, which `--resume` can still save."""


def fastest(run: Run, sweeps: Sequence[Sweep], baseline: SpeedBaseline, goal: Goal) -> Checkpoint:
    """The fastest model that passed, with its report as its history. Raises if none passed."""
    sweep_of = {each: sweep for sweep in sweeps for each in sweep.verdicts}
    if (chosen := verdict.choose(list(sweep_of), goal)) is None:
        sizes = [megabytes(each.candidate.model) for each in sweep_of if each.passed]
        raise _nothing_passed(sweeps, sizes, goal)
    stages.info("Timing.")
    report = summarise(sweeps, chosen, baseline, goal)
    if goal.strict and report["verdict"] != "confirmed":
        raise Unconfirmed(
            f"{report['summary']} It is unconfirmed, so with --strict no model was written. To "
            "save it anyway, repeat the command with --resume and without --strict."
        )

    sweep, model = sweep_of[chosen], chosen.candidate.model
    task, split = sweep.reference.task, sweep.split
    if not task.classifies:  # A classifier keeps the calibration that it was judged with.
        task = chosen.candidate.scored.calibrate(task)
    if slower := slower_warning(report["speedup"]):
        split = split.with_warning(slower)
    rows = {
        "training_rows": len(sweep.reference.train),
        "validation_rows": len(sweep.reference.labelled.rows),
    }
    history = {
        "data": split.facts | rows,
        "warnings": split.warnings,
        "compression": report | sweep.facts | {"seconds": round(run.budget.spent)},
    }
    history |= {"validation": sweep.card_scores(chosen)} if split.gives_score else {"scores": {}}
    return replace(model, task=task.settings(), weights=compacted(model.weights), history=history)


def confirmed_if_strict(history: dict[str, Any], goal: Goal) -> dict[str, Any]:
    """The history of a run that `--resume` found finished, unless `--strict` refuses its drop."""
    if goal.strict and history["compression"].get("verdict") != "confirmed":
        raise CheckFailed("The drop of the model that this run has saved is unconfirmed.")
    return history


def _nothing_passed(sweeps: Sequence[Sweep], sizes: Sequence[float], goal: Goal) -> CheckFailed:
    """The error, with its remedy. `sizes` are those of the settings that failed by size alone."""
    if sizes:
        remedy = (
            f"The smallest that does takes {min(sizes):.1f} MB: allow that, or a larger --max-drop."
        )
    else:
        safest = [sweep.plain for sweep in sweeps]  # Until one passes, no bolder one can.
        least = min(each.drop.value for each in safest)
        cause = ", but a label lost too much recall" if least <= goal.allowed else ""
        remedy = (
            f"The least drop was {100 * least:.1f} points{cause}. Allow a --max-drop of about "
            f"{verdict.points_to_allow(safest):g}."
        )
    split = sweeps[0].split
    size = f" in {goal.max_megabytes:g} MB" if goal.max_megabytes else ""
    doubt = f" {MAY_BE_SEEN}" if MAY_BE_SEEN in split.warnings else ""
    return CheckFailed(
        f"No faster model keeps {split.task.metric} within {goal.max_drop:g}{size}, so nothing "
        f"was written. {remedy}{doubt}"
    )
