"""`compress`: the run around a search. It reads the data, takes the folder and saves the model."""

import shutil
import signal
from dataclasses import replace
from typing import Any

from alberti.checkpoint.scripts import with_used_scripts
from alberti.checkpoint.speed_settings import first_passes
from alberti.compression.plot import PLOT, plot_frontier
from alberti.compression.search import Search
from alberti.compression.settings import AUTO, Goal, SearchSettings
from alberti.data import ReadOptions
from alberti.distillation.data import TeacherData
from alberti.errors import CheckFailed, DataError, UsageError
from alberti.machine import on_sigterm
from alberti.pipeline.progress import status_line
from alberti.pipeline.run import ResumeState
from alberti.pipeline.student import Student, available_students
from alberti.quantization.sizes import megabytes_in_int8
from alberti.tasks.parts.answering import batches_by_output
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.session import session
from alberti.training.teacher.reading import TeacherSources, load_teacher_data

FEWEST_ROWS = 4
COPIES_WITH_EXITS = 4  # about this many sets of outputs are in memory while exits are compared


def compress(
    sources: TeacherSources,
    run: RunFolder,
    settings: SearchSettings,
    goal: Goal,
    reading: ReadOptions,
    started: float,
) -> dict[str, Any]:
    """Carry out a search, and return the model's history."""
    with session(settings, run) as cluster, on_sigterm(signal.default_int_handler):
        if cluster.size > 1:
            raise UsageError("compress times models on one machine. Run it without torchrun.")
        data = load_teacher_data(sources, settings, reading, settings.seed, prefer_ranking=True)
        if len(data.held_out) < FEWEST_ROWS:
            raise DataError(
                f"compress needs at least {FEWEST_ROWS} rows to judge by. Give more, or --valid."
            )
        original, identity = data.teacher, _identity(data, settings, goal)
        data = replace(data, teacher=with_used_scripts(original, data.training_texts()))
        students = available_students(data, goal, settings.seed)
        _check_size(data, students, goal)
        run.open(identity)
        if finished := run.finished():
            found = finished.history["compression"]
            if goal.strict and not found["confirmed"]:
                raise CheckFailed(f"The drop of the model in {run.folder} is unconfirmed.")
            return finished.history
        state = ResumeState.open(run, started, oldest_format=2)
        budget = settings.budget_seconds or 0
        try:
            rate = state.get_or_compute("teacher's tokens a second", data.tokens_a_second)
            rows = state.get_or_compute("judged", lambda: data.rows_to_score(budget, rate))
            data = replace(data, held_out=data.held_out[: min(rows, _rows_in_memory(data))])
            with status_line(budget, lambda: state.seconds) as show:
                search = Search(original, data, settings, goal, state, cluster, rate, show)
                model = search.run(students)
        except KeyboardInterrupt as interrupt:
            state.save()
            raise KeyboardInterrupt(
                "Stopped and saved. Repeat the command with --resume."
            ) from interrupt
        run.publish(
            replace(model, history=model.history | {"identity": run.identity}),
            lambda folder: plot_frontier(model.history["compression"], folder / PLOT),
        )
        shutil.rmtree(state.folder)
        return model.history


def _identity(data: TeacherData, settings: SearchSettings, goal: Goal) -> dict[str, Any]:
    """What must be the same for a search to be resumed."""
    return {
        "seed": settings.seed,
        "metric": data.task.metric,
        "student": None if goal.student == AUTO else goal.student,
        "max_drop": goal.max_drop,
        "max_megabytes": goal.max_megabytes,
    } | data.identity()


def _rows_in_memory(data: TeacherData) -> int:
    """How many held-out rows' outputs can be kept. A mask has one for each word in the model."""
    head = data.task.head(data.teacher.config)
    items = data.task.encode(data.held_out, data.teacher.tokenizer)
    copies = COPIES_WITH_EXITS if head.can_exit else 1
    return next(batches_by_output(items, copies * head.outputs)).stop


def _check_size(data: TeacherData, students: list[Student], goal: Goal) -> None:
    """Refuse at once a size that nothing could meet."""
    if goal.max_megabytes is None or students:
        return
    if (least := megabytes_in_int8(first_passes(data.teacher, 1))) > goal.max_megabytes:
        raise UsageError(
            f"No model fits in {goal.max_megabytes:g} MB: even one pass of the teacher takes "
            f"{least:.1f} MB in int8. Allow a larger --max-megabytes, or name a smaller --student."
        )
