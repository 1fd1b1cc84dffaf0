"""The commands that make models. Each is one call of a public function."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import alberti
from alberti.cli import render
from alberti.cli.failures import reported
from alberti.cli.options import (
    RAW_READING,
    READING,
    RUN,
    SETTINGS,
    SPLIT_READING,
    UNLABELLED,
    VALID,
    Data,
    Folder,
    Json,
    Labelled,
    Model,
    Overwrite,
    Texts,
    flags,
    given,
    with_options,
)
from alberti.compression.settings import DEFAULTS as SEARCH_DEFAULTS
from alberti.compression.settings import Goal, SearchGoal, SearchSettings
from alberti.engine.options import ModelOptions
from alberti.machine import is_main_rank
from alberti.options import warn_of_unused
from alberti.pretraining.settings import DEFAULTS, Pretraining
from alberti.studies.ablate import STEPS, TIME, TUNING_STEPS
from alberti.studies.grids import STUDIES
from alberti.training.settings import FitSettings, LoopSettings, TuningSettings
from alberti.training.settings_file import BUILD_DEFAULTS
from alberti.training.teacher.settings import StudentOptions


@reported
@with_options(
    [VALID, UNLABELLED, SETTINGS, *RUN],
    flags(Goal),
    flags(FitSettings, defaults=BUILD_DEFAULTS),
    SPLIT_READING,
)
def build(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA...",
            help="Files of texts, or - for stdin. With --label-names, none needs a label.",
        ),
    ],
    output: Folder,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Make a small, fast, verified model from labelled data, in 10 minutes at most by default."""
    source = data[0] if len(data) == 1 else [*map(Path, data)]
    result = alberti.build(source, output, **given(options))
    _show(result, as_json, only=("summary", "warnings"))


@reported
@with_options([VALID, SETTINGS, *RUN], flags(FitSettings), SPLIT_READING)
def fit(data: Data, output: Folder, as_json: Json = False, **options: Any) -> None:
    """Fine-tune a model on labelled data."""
    _show(alberti.fit(data, output, **given(options)), as_json)


@reported
@with_options(
    [VALID],
    flags(FitSettings, "base", "task", "recipe", "max_length", "truncate"),
    flags(FitSettings, "epochs", "max_steps", "batch_size", "freeze_layers"),
    SPLIT_READING,
)
def inspect(
    data: Data,
    rows: Annotated[bool, Option("--rows", help="Print each example as JSON Lines.")] = False,
    audit: Annotated[
        bool, Option("--audit", help="List the rows whose label is most likely wrong.")
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show how a file is read, what is wrong with it, and how long it would train."""
    if rows and audit:
        raise alberti.UsageError("Give --rows or --audit, not both.")
    if rows:
        if options.pop("valid"):
            warn_of_unused(["valid"], "--rows")
        for row in alberti.inspect_rows(data, **given(options)):
            render.print_json(row)
    else:
        report = alberti.inspect(data, audit=audit, **given(options))
        render.inspection(report, as_json)


@reported
@with_options(flags(ModelOptions), READING)
def quantize(
    model: Model,
    data: Texts,
    output: Folder,
    min_agreement: Annotated[
        float, Option(help="Write nothing if int8 and fp32 agree on fewer rows than this.")
    ] = 0.98,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Make an int8 copy of a model, and verify it against the original."""
    result = alberti.quantize(
        model, data, output, min_agreement=min_agreement, overwrite=overwrite, **given(options)
    )
    render.result(result, as_json)


@reported
@with_options(
    [VALID, UNLABELLED, *RUN],
    flags(SearchGoal),
    flags(SearchSettings, defaults=SEARCH_DEFAULTS),
    SPLIT_READING,
)
def compress(
    model: Model, data: Labelled, output: Folder, as_json: Json = False, **options: Any
) -> None:
    """Find the fastest model that loses at most --max-drop points, in 45 minutes by default."""
    found = alberti.compress(model, data, output, **given(options))
    render.result(found, as_json, only=("summary", "exits", "frontier", "warnings"))


@reported
@with_options(
    [VALID, UNLABELLED, SETTINGS, *RUN], flags(StudentOptions), flags(TuningSettings), SPLIT_READING
)
def distill(
    teacher: Annotated[str, Argument(metavar="TEACHER", help="A tuned model.")],
    data: Labelled,
    output: Folder,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train one smaller student from a tuned model."""
    _show(alberti.distill(teacher, data, output, **given(options)), as_json)


@reported
@with_options(
    [SETTINGS, *RUN], flags(Pretraining), flags(LoopSettings, defaults=DEFAULTS), RAW_READING
)
def pretrain(
    corpus: Annotated[
        list[str], Argument(metavar="CORPUS...", help="Files or folders of raw text.")
    ],
    output: Folder,
    recipe: Annotated[str | None, Option(help="paper: ALBERT's own settings.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Pretrain on raw text: a preset from nothing, or a --base further."""
    _show(alberti.pretrain(corpus, output, recipe=recipe, **given(options)), as_json)


@reported
@with_options(
    flags(Pretraining, "init", "tokenizer", "vocab_size", "keep_case", "keep_accents", "cache"),
    flags(
        LoopSettings,
        *("max_steps", "time_budget", "batch_size", "max_length", "lr", "device", "checkpointing"),
        defaults=DEFAULTS | {"max_steps": STEPS, "time_budget": f"none, but {TIME} for equal-time"},
    ),
    READING,
)
def ablate(
    study: Annotated[str, Argument(metavar="STUDY", help=f"One of {', '.join(STUDIES)}.")],
    corpus: Annotated[list[str] | None, Option(help="Raw text to pretrain on. Repeatable.")] = None,
    data: Annotated[str | None, Option(help="A labelled file to tune each model on.")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="DIR", help="ablation-STUDY by default.")
    ] = None,
    preset: Annotated[str, Option(help="The size to study.")] = "tiny",
    seeds: Annotated[int, Option(help="Runs of each variant.")] = 2,
    recipe: Annotated[
        str | None, Option(help="paper: pretrain with ALBERT's own settings.")
    ] = None,
    tuning_steps: Annotated[int, Option(help="Steps of tuning on --data.")] = TUNING_STEPS,
    resume: Annotated[bool, Option("--resume", help="A study always resumes.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Rerun one of the comparisons behind ALBERT's design. It resumes where it stopped."""
    options |= {"corpus": corpus, "data": data, "preset": preset, "seeds": seeds}
    options |= {"recipe": recipe, "tuning_steps": tuning_steps}
    found = alberti.ablate(study, output, **given(options))
    _show(found, as_json, sideways=True)


def _show(result: Any, as_json: bool, **layout: Any) -> None:
    """Under torchrun, only the first rank prints the result."""
    if is_main_rank():
        render.result(result, as_json, **layout)
