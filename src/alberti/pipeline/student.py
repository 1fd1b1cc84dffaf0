"""A student for a wide teacher: the first half once more, with the teacher's outputs as targets."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.sizes import fitting_layers, megabytes_in_int8
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.settings import NONE, SearchGoal, SearchSettings
from alberti.data.copies import fingerprint
from alberti.errors import CheckFailed, ModelError, UsageError
from alberti.pipeline.progress import stages
from alberti.pipeline.run import Run
from alberti.pipeline.selection import tune_and_select
from alberti.pipeline.teacher import held_out_answers, label_texts, projected
from alberti.tasks import Task
from alberti.tasks.coverage import unknown_share
from alberti.training import bases, cut
from alberti.training.augment import altered_copies
from alberti.training.bases import BaseChoice
from alberti.training.encoders import choose_encoder, fetched_encoders
from alberti.training.job import (
    WORD_BITS,
    Job,
    layers_within,
    symbol_texts,
    too_large,
    with_small_words,
)
from alberti.training.loop.planning import OutOfTime
from alberti.training.settings import AUTO, FitSettings
from alberti.training.split import Split
from alberti.training.teacher.interface import Teacher, TeacherOutput, pooled_outputs
from alberti.training.teacher.projection import fit_projection
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import RANDOM_START_RATE, is_preset, make_student
from alberti.training.teacher.transfer_set import TransferSet
from alberti.training.teacher.units import Units

log = logging.getLogger("alberti")

LEAST_WIDENING = 1.5  # A teacher must be this many times as wide as a small encoder to get one.
MORE_UNKNOWN = 0.03  # the share of characters that a student may lack, beyond the teacher's
TEXTS = 3000  # Altered copies make the real ones up to this many, with at most `MOST_COPIES` each.
MOST_COPIES = 4
PROBED_ROWS = 400
OPTIONS = StudentOptions(alpha=0.5, hidden_weight=0)
CUT_TEACHER = "the teacher's first layers"


def student_settings(settings: SearchSettings, goal: SearchGoal) -> FitSettings:
    rate = RANDOM_START_RATE if is_preset(goal.student) else None
    return FitSettings(**asdict(settings), base=AUTO, folds=0, dropout=0.0, lr=rate)


def named_student(teacher: Teacher, split: Split, goal: SearchGoal, seed: int) -> Job | None:
    """The job for the student that `--student` names, if any. An unusable one is refused."""
    if goal.student == NONE and teacher.model is None:
        raise UsageError(
            "Alberti cannot run this teacher, so the result must be a student. Leave out "
            "--student none."
        )
    if goal.student in (AUTO, NONE):
        return None
    encoder = make_student(teacher, StudentOptions(student=goal.student), seed, symbol_texts(split))
    if split.task.head_kind == "mask" and encoder.tokenizer != teacher.tokenizer:
        raise UsageError(
            "A student that fills masks needs its teacher's words. Leave out --student."
        )
    if problem := _vocabulary_problem(goal.student, encoder, teacher, split):
        raise UsageError(f"{problem} Name another --student, or none.")
    # A preset is random, so its words must train, and cannot be rounded first.
    layers = len(encoder.config.passes)
    choice = None if is_preset(goal.student) else BaseChoice(goal.student, layers, "It was named.")
    job = _job(goal.student, encoder, teacher, split, choice)
    if not (layers := fitting_layers(job.base, goal.max_megabytes)):
        raise UsageError(
            f"Even one layer of {goal.student} takes "
            f"{megabytes_in_int8(first_passes(job.base, 1)):.1f} MB. Allow that with "
            "--max-megabytes, or name a smaller --student."
        )
    return replace(job, base=first_passes(job.base, layers))


def wants_small_encoder(teacher: Teacher, split: Split, goal: SearchGoal) -> bool:
    """Whether `auto` should look for a small student: for a foreign teacher or a wide one.

    A wide teacher that `--base auto` already preferred to the small encoders gets none.
    """
    if (model := teacher.model) is None:
        return goal.student == AUTO
    is_wide = model.config.hidden_size >= LEAST_WIDENING * bases.SMALL_WIDTH
    was_chosen = "why_this_base" in model.history.get("training", {})
    return goal.student == AUTO and is_wide and not was_chosen and split.task.head_kind != "mask"


def chosen_student(
    run: Run, teacher: Teacher, split: Split, settings: FitSettings, goal: SearchGoal
) -> Job | None:
    """The job for the student that `auto` chooses, if any.

    That is a small encoder, or else the teacher's first half if the task cannot exit early.
    """
    if wants_small_encoder(teacher, split, goal):
        stages.info("Choosing a student.")
        if choice := run.step("student", _choice, run, teacher, split, settings, goal):
            options = StudentOptions(student=choice.name)
            encoder = make_student(teacher, options, settings.seed, symbol_texts(split))
            return _job(choice.name, first_passes(encoder, choice.layers), teacher, split, choice)
    if (model := teacher.model) is None or goal.student != AUTO or split.task.leaves_when_sure:
        return None
    layers = min(len(model.config.passes) // 2, fitting_layers(model, goal.max_megabytes))
    return Job.of(CUT_TEACHER, first_passes(model, layers), split) if layers else None


def taught_student(
    run: Run, job: Job, teacher: Teacher, split: Split, settings: FitSettings, goal: SearchGoal
) -> Checkpoint | None:
    """Train the student on the teacher's outputs. None if it collapses or runs out of time.

    `teacher` may be in int8, to label faster.
    """
    stages.info("The teacher is labelling texts.")
    transfer_set = _transfer_set(run, teacher, job.task, split, settings.seed)
    is_projected = teacher.head.kind == "pool" and job.name != CUT_TEACHER
    if is_projected:
        job = replace(job, base=projected(run, job.base, job.task, transfer_set))
    model, most = job.base, goal.max_megabytes
    try:
        model = tune_and_select(run, job, settings, transfer_set=transfer_set, megabytes=most).model
    except (CheckFailed, OutOfTime) as error:
        if isinstance(error.__cause__, OSError):  # A full disk is no fault of the student.
            raise
        log.warning(f"The student's training gave nothing. {str(error).split('. ')[0]}.")
        if not is_projected:  # With its projection, an untuned embedder is still a student.
            return None
    model, record = transfer_set.units.inverse().applied_to(model), job.split.record()
    # It has trained on the unlabelled texts too, so they must not judge its exits.
    record = replace(record, train=record.train.union(map(fingerprint, split.unlabelled)))
    return replace(model, task=job.task.settings(), split=record, history={})


def _transfer_set(run: Run, teacher: Teacher, task: Task, split: Split, seed: int) -> TransferSet:
    """Have the teacher label the unlabelled texts, the training rows and altered copies of both.

    It takes them in that order, since an unlabelled text is of no use without its answer. In the
    result the training rows come first, and those that it had no time for have empty outputs.
    """
    train, real = split.train, [*split.unlabelled, *split.train]
    count = min(TEXTS - len(real), MOST_COPIES * len(real))
    copies = altered_copies(split.task, real, count, seed)
    texts, outputs = label_texts(run, teacher, chain(real, copies))
    train_rows = slice(len(split.unlabelled), len(real))
    for_train = outputs[train_rows]
    for_train += [TeacherOutput()] * (len(train) - len(for_train))
    del texts[train_rows], outputs[train_rows]
    units = Units.of_labels(task, train, for_train)
    return TransferSet(teacher, train + texts, for_train + outputs, len(train), OPTIONS, units)


def _choice(
    run: Run, teacher: Teacher, split: Split, settings: FitSettings, goal: SearchGoal
) -> BaseChoice | None:
    """The best small encoder, or None if none suits. A foreign teacher needs one, so it raises."""
    names, most = bases.small_encoders(split.train, split.task), goal.max_megabytes
    try:
        if teacher.head.kind == "pool":
            choice = _nearest_embedder(run, names, teacher, split, settings, most)
        else:
            choice = choose_encoder(names, split, settings, run.cluster.device, run.left, most)
        encoder = bases.load_base(choice.name, settings, symbol_texts(split))
        if problem := _vocabulary_problem(choice.name, encoder, teacher, split):
            raise UsageError(f"{problem} Name a small encoder for this language with --student.")
    except (ModelError, UsageError) as error:
        if teacher.model is None:
            raise
        log.warning(f"{error} Going on without a small student.")
        return None
    # Pruning could use up the whole allowed drop, and exits buy more speed for each point lost.
    is_worth_cutting = goal.allowed > cut.MOST_DROP or most is not None
    return replace(choice, cuts=choice.cuts and is_worth_cutting)


def _nearest_embedder(
    run: Run,
    names: Sequence[str],
    teacher: Teacher,
    split: Split,
    settings: FitSettings,
    megabytes: float | None,
) -> BaseChoice:
    """The encoder whose states best predict the teacher's vectors, with all layers that fit."""
    known, task = held_out_answers(run, teacher, split).first(PROBED_ROWS), split.task
    vectors = [*map(partial(pooled_outputs, task), known.rows.items, known.outputs)]
    found: dict[BaseChoice, float] = {}
    for name, encoder in fetched_encoders(names, settings, symbol_texts(split)).items():
        shape = replace(encoder.config, vector_size=teacher.head.outputs, word_bits=WORD_BITS)
        if layers := layers_within(replace(encoder, config=shape), split, megabytes):
            student, device = first_passes(encoder, layers), run.cluster.device
            share = fit_projection(student, task, known.rows.examples, vectors, device).explained
            reason = f"It explains {share:.0%} of the variance in the teacher's vectors."
            found[BaseChoice(name, layers, reason)] = share
    if not found:
        raise too_large("The smallest encoder", megabytes)
    return max(found, key=found.__getitem__)


def _job(
    name: str, encoder: Checkpoint, teacher: Teacher, split: Split, choice: BaseChoice | None
) -> Job:
    """A student's job, with an exit after every layer if the teacher's head allows exits.

    An embedder gets a projection into the teacher's space.
    """
    theirs = teacher.head
    config = replace(
        encoder.config.plain(),
        exits=theirs.can_exit,
        pooling="mean" if theirs.pooled else "first",
        vector_size=theirs.outputs if theirs.kind == "pool" else None,
    )
    task = replace(split.task, max_length=min(split.task.max_length, config.max_positions))
    if theirs.kind == "pool":  # The projection reads the mean state, however the teacher pools.
        task = replace(task, **task.applicable({"pooling": "mean"}))
    base = replace(encoder, config=config, head=task.head(config))
    split = replace(split, task=task)
    if choice:
        base, split = with_small_words(base, split)
    return Job.of(name, base, split, choice)


def _vocabulary_problem(
    name: str, student: Checkpoint, teacher: Teacher, split: Split
) -> str | None:
    """An error message, if the student's vocabulary covers much less text than the teacher's."""
    unknown = unknown_share(split.train, student.tokenizer)
    if unknown <= unknown_share(split.train, teacher.tokenizer) + MORE_UNKNOWN:
        return None
    return f"{name} cannot be the student: its vocabulary lacks {unknown:.0%} of the text."
