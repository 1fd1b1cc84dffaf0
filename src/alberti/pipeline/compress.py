"""`compress`, the second half of `build`: from a tuned model to the fastest that keeps its score.

    int8 -> teach the exits -> thresholds -> save

A wide teacher also gets a student, which then goes the same way. If only transformers can run the
teacher, that student is all that there is to save.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from alberti.analysis.timing import slower_warning
from alberti.checkpoint import Checkpoint
from alberti.checkpoint.int8 import compacted
from alberti.checkpoint.sizes import megabytes
from alberti.compression import verdict
from alberti.compression.report import Sweep, Yardstick, summarise
from alberti.compression.settings import Goal, SearchGoal, SearchSettings
from alberti.errors import CheckFailed, DataError, UsageError
from alberti.pipeline import student
from alberti.pipeline.budget import Budget
from alberti.pipeline.migration import is_older_run
from alberti.pipeline.progress import progress_line, stages
from alberti.pipeline.run import Run, Unfinished, carry_out
from alberti.pipeline.sweep import sweep
from alberti.pipeline.teacher import check_label_order, held_out_answers, scoring_in_time
from alberti.tasks.parts.answering import batches_by_output
from alberti.training import bases
from alberti.training.job import Job, layers_within
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.session import session
from alberti.training.reading import Sources
from alberti.training.settings import AUTO
from alberti.training.split import FEWEST_ROWS, Split
from alberti.training.teacher.checks import refuse_if_memorised
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.native import NativeTeacher
from alberti.training.teacher.reading import MAY_BE_SEEN, read_teacher, teacher_identity

log = logging.getLogger("alberti")

COPIES_WITH_EXITS = 4  # about this many sets of outputs are in memory while exits are compared
# If there is a student: the shares of the time by which the teacher's sweep and its tuning end.
TEACHER_SHARE, STUDENT_SHARE = 0.5, 0.85


class Unconfirmed(CheckFailed, Unfinished):
    """--strict refused the result, which `--resume` can still save."""


def compress(
    name: str,
    sources: Sources,
    folder: RunFolder,
    settings: SearchSettings,
    goal: SearchGoal,
    started: float,
) -> dict[str, Any]:
    """Compress the tuned model `name`, save the result in `folder`, and return its history."""
    budget = Budget.of(settings, started)
    with session(settings, folder) as cluster, progress_line(budget):
        if cluster.size > 1:
            raise UsageError("compress times models on one machine. Run it without torchrun.")
        earlier = cluster.from_main(folder.earlier_identity)
        teacher, split = read_teacher(
            name,
            sources,
            settings,
            settings.seed,
            prefer_ranking=True,
            near=not is_older_run(earlier),
        )
        split = split.resuming(earlier)
        if len(split.held_out) < FEWEST_ROWS:
            raise DataError(
                f"compress needs at least {FEWEST_ROWS} rows to judge by. Give more, or --valid."
            )
        named = student.named_student(teacher, split, goal, settings.seed)
        may_shrink = named or student.wants_small_encoder(teacher, split, goal)
        most = goal.max_megabytes
        if teacher.model and not (may_shrink or layers_within(teacher.model, split, most)):
            raise UsageError(
                f"No model fits in {most:g} MB: even one pass of the teacher takes more in int8. "
                "Allow a larger --max-megabytes, or name a smaller --student."
            )
        identity = teacher_identity(teacher, split) | goal.identity()
        identity |= {"seed": settings.seed, "metric": split.task.metric}
        identity["student"] = None if goal.student == AUTO else goal.student

        def search(run: Run) -> Checkpoint:
            return _search(run, teacher, split, named, settings, goal)

        return checked(carry_out(Run(folder, cluster, budget), identity, None, search), goal)


def _search(
    run: Run,
    teacher: Teacher,
    split: Split,
    named: Job | None,
    settings: SearchSettings,
    goal: SearchGoal,
) -> Checkpoint:
    """Sweep the teacher's settings and those of any student, and return the fastest that passes."""
    split = scoring_in_time(run, teacher, _within_memory(teacher, split))
    check_label_order(run, teacher, split)
    tuning = student.student_settings(settings, goal)
    if named:
        job: Job | None = replace(named, split=named.split.scoring_only(len(split.held_out)))
    else:
        job = student.chosen_student(run.until(STUDENT_SHARE), teacher, split, tuning, goal)
    if job and job.name != student.CUT_TEACHER and MAY_BE_SEEN in split.warnings:
        remedy = ", or keep to its own weights with --student none" if teacher.model else ""
        refuse_if_memorised(job, held_out_answers(run, teacher, split), remedy)
    sweeps, labeller = [], teacher
    if teacher.model:
        own_run = run.until(TEACHER_SHARE) if job else run
        sweeps = [sweep(own_run, "the teacher", teacher.model, split, goal)]
        if run.cluster.device.type == "cpu":  # There it labels faster in int8.
            labeller = NativeTeacher.of(sweeps[0].verdicts[0].candidate.model, teacher.task)
    lessons = run.until(STUDENT_SHARE), job, labeller, split, tuning, goal
    if job and (taught := run.shared_step("taught", student.taught_student, *lessons)):
        credit, answered = bases.credit(job.name, job.base), held_out_answers(run, teacher, split)
        can_keep_teacher = any(verdict.choose(each.verdicts, goal) for each in sweeps)
        own = sweep(
            run, credit["name"], taught, job.split, goal, answered, has_fallback=can_keep_teacher
        )
        sweeps.append(replace(own, facts={"teacher": teacher.name, "student": credit}))
    if not sweeps:
        raise CheckFailed("There is no student, so nothing was written. Allow more --time-budget.")
    return fastest(run, sweeps, Yardstick("the fp32 teacher", teacher), goal)


def fastest(run: Run, sweeps: Sequence[Sweep], yardstick: Yardstick, goal: Goal) -> Checkpoint:
    """The fastest model that passed, with its report as its history. Raises if none passed."""
    verdicts = [each for own in sweeps for each in own.verdicts]
    if (chosen := verdict.choose(verdicts, goal)) is None:
        raise _nothing_passed(sweeps, goal)
    stages.info("Timing.")
    found = summarise(sweeps, chosen, yardstick, goal)
    if goal.strict and found["verdict"] != "confirmed":
        raise Unconfirmed(
            f"{found['summary']} It is unconfirmed, so with --strict no model was written. To "
            "save it anyway, repeat the command with --resume and without --strict."
        )
    [own] = (each for each in sweeps if chosen in each.verdicts)
    model, task, split = chosen.candidate.model, own.reference.task, own.split
    if not task.classifies:  # A classifier keeps the calibration that it was judged with.
        task = chosen.candidate.scored.calibrate(task)
    warnings = list(split.warnings)
    if slower := slower_warning(found["speedup"]):
        log.warning(slower)
        warnings.append(slower)
    rows = {
        "training_rows": len(own.reference.train),
        "validation_rows": len(own.reference.labelled.rows),
    }
    history = {
        "data": split.facts | rows,
        "warnings": warnings,
        "compression": found | own.facts | {"seconds": round(run.budget.spent)},
    }
    history |= {"validation": own.card_scores(chosen)} if split.gives_score else {"scores": {}}
    return replace(model, task=task.settings(), weights=compacted(model.weights), history=history)


def checked(history: dict[str, Any], goal: Goal) -> dict[str, Any]:
    """Return the history, or raise if --strict is given and the drop is unconfirmed.

    This catches `--resume` on a finished run, which skips the check in `fastest`.
    """
    if goal.strict and history["compression"].get("verdict") != "confirmed":
        raise CheckFailed("The drop of the model that this run has saved is unconfirmed.")
    return history


def _within_memory(teacher: Teacher, split: Split) -> Split:
    """The split with only as many held-out rows as have outputs that fit in memory.

    A mask head has an output for every word of the vocabulary.
    """
    head, items = teacher.head, teacher.encode(split.held_out).items
    copies = COPIES_WITH_EXITS if head.can_exit else 1
    return split.scoring_only(next(batches_by_output(items, copies * head.outputs)).stop)


def _nothing_passed(sweeps: Sequence[Sweep], goal: Goal) -> CheckFailed:
    verdicts, split = [each for own in sweeps for each in own.verdicts], sweeps[0].split
    if sizes := [megabytes(each.candidate.model) for each in verdicts if each.passed]:
        remedy = f"The smallest that does takes {min(sizes):.1f} MB: allow that, or a larger"
        remedy += " --max-drop."
    else:
        safest = [own.verdicts[0] for own in sweeps]  # Until one passes, no bolder one can.
        least = min(each.drop.value for each in safest)
        cause = ", but a label lost too much recall" if least <= goal.allowed else ""
        remedy = (
            f"The least drop was {100 * least:.1f} points{cause}. Allow a --max-drop of about "
            f"{verdict.points_to_allow(safest):g}."
        )
    size = f" in {goal.max_megabytes:g} MB" if goal.max_megabytes else ""
    doubt = f" {MAY_BE_SEEN}" if MAY_BE_SEEN in split.warnings else ""
    return CheckFailed(
        f"No faster model keeps {split.task.metric} within {goal.max_drop:g}{size}, so nothing "
        f"was written. {remedy}{doubt}"
    )
