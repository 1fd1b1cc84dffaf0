"""The commands that use models. Each is one call of a public function."""

import os
import sys
from typing import Annotated, Any

from typer import Argument, Option

import alberti
from alberti.analysis.settings import EvaluateOptions
from alberti.api.predict import examples_and_answers
from alberti.api.suggest import SuggestOptions
from alberti.cli import render
from alberti.cli.failures import reported
from alberti.cli.options import (
    LOADING,
    READING,
    Data,
    Folder,
    Json,
    Model,
    Overwrite,
    Texts,
    flags,
    from_environment,
    given,
    with_options,
)
from alberti.data import Example, ReadOptions
from alberti.engine.options import LoadOptions
from alberti.options import warn_of_unused
from alberti.serving.options import ServeOptions


@reported
@with_options(LOADING, READING)
def predict(
    model: Model,
    file: Annotated[
        str | None, Argument(metavar="FILE", help="Texts; - or none for stdin.")
    ] = None,
    text: Annotated[
        list[str] | None,
        Option("--text", "-t", "--question", help="A text or a question. Repeatable."),
    ] = None,
    pair: Annotated[
        list[str] | None,
        Option("--pair", "--context", help="A second text or a passage: one, or one for each -t."),
    ] = None,
    option: Annotated[
        list[str] | None, Option(help="An option to choose from. Repeatable.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", help="Write .csv, .tsv, .xlsx, .parquet or .json(l).")
    ] = None,
    top_k: Annotated[int | None, Option(help="Add this many best answers.")] = None,
    min_score: Annotated[
        float | None,
        Option(help="Abstain under this score; the model's own by default, and 0 never."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each word's weight in the answer.")
    ] = False,
    verbatim: Annotated[
        bool, Option("--verbatim", help="Leave formulas in CSV unescaped.")
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Answer each input, in order."""
    data = _inputs(file, text or [], pair or [], option or [])
    options = given({**options, "top_k": top_k, "min_score": min_score, "explain": explain})
    if output:
        count = alberti.predict_to_file(model, data, output, verbatim=verbatim, **options)
        render.result({"output": output, "examples": count}, as_json)
    else:
        if verbatim:
            warn_of_unused(["verbatim"], "answers on stdout")
        render.answers(examples_and_answers(model, data, **options), as_json, live=data == "-")


def _inputs(file: str | None, texts: list[str], pairs: list[str], options: list[str]) -> Any:
    """The data to answer: a file, "-" for stdin, or the rows that -t and its companions give."""
    if (pairs or options) and not texts:
        raise alberti.UsageError("--pair, --context and --option go with a text, given by -t.")
    if len(pairs) not in (0, 1, len(texts)):
        raise alberti.UsageError("Give one --pair or --context, or one for each -t.")
    if file and texts:
        raise alberti.UsageError("Give a FILE or -t, not both.")
    if not (file or texts) and sys.stdin.isatty():
        raise alberti.UsageError('Give a FILE, or a text with -t "...", or - to type texts.')
    if not texts:
        return file or "-"
    if len(pairs) == 1:
        pairs = pairs * len(texts)
    if options:
        passages = {"pair": pairs} if pairs else {}
        return {"text": texts, **passages, "options": [options] * len(texts)}
    return [*map(Example, texts, pairs)] if pairs else texts


@reported
@with_options(flags(EvaluateOptions), LOADING, READING)
def evaluate(
    model: Model,
    data: Data,
    errors: Annotated[
        str | None, Option(metavar="FILE", help="Write the wrong answers to this table.")
    ] = None,
    plot: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Draw coverage against precision, as .png, .svg or .pdf.",
            rich_help_panel="Abstaining",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="MODEL", help="An older model to compare with.", rich_help_panel="Comparing"
        ),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a model on labelled data, find when it should abstain, or compare it with another."""
    options = given({**options, "errors": errors, "plot": plot, "against": against})
    try:
        render.evaluation(alberti.evaluate(model, data, **options), as_json)
    except alberti.CheckFailed as failure:
        if failure.result:
            render.evaluation(failure.result, as_json)
        raise


@reported
@with_options(flags(SuggestOptions), flags(ReadOptions, without=["group_column", "label_names"]))
def suggest(
    pool: Annotated[str, Argument(metavar="POOL", help="Texts to choose from, or - for stdin.")],
    output: Annotated[
        str, Option("--output", "-o", help="The new .csv, .xlsx, .tsv, .parquet or .json(l) file.")
    ],
    # A shell expands `--labelled *.csv`, and all but the first file then arrive here.
    more: Annotated[list[str] | None, Argument(hidden=True)] = None,
    labelled: Annotated[
        list[str] | None, Option(metavar="FILE...", help="The files that are labelled so far.")
    ] = None,
    model: Annotated[str | None, Option(help="A classifier that says what is unsure.")] = None,
    label_names: Annotated[
        list[str] | None, Option(help="The labels wanted: a,b,c, or a file with one on each line.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Choose the rows that are most worth labelling, for a person to fill in."""
    if more and not labelled:
        raise alberti.UsageError("Give one POOL. Files that have labels go after --labelled.")
    options |= {"labelled": (labelled or []) + (more or []), "label_names": label_names}
    result = alberti.suggest(pool, output, model=model, **given(options))
    render.result(result, as_json, only=["summary"])


@reported
@with_options(flags(LoadOptions, "threads", "device", "engine", "truncate"), READING)
def calibrate(
    model: Model,
    data: Data,
    output: Folder,
    target_precision: Annotated[
        float, Option(help="The share of its answers that must be right, such as 0.95.")
    ],
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Save a copy of a model that answers only when it is sure enough."""
    options = given({**options, "target_precision": target_precision, "overwrite": overwrite})
    result = alberti.calibrate(model, data, output, **options)
    render.result(result, as_json, only=["summary", "output", "labels"])


@reported
@with_options(LOADING, READING)
def bench(
    model: Model,
    data: Texts,
    rows: Annotated[int, Option(help="Time this many first rows.")] = 500,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure a model's speed, latency and memory on this machine."""
    render.result(alberti.bench(model, data, rows=rows, **given(options)), as_json)


@reported
@with_options(from_environment(flags(ServeOptions), flags(LoadOptions)))
def serve(
    model: Annotated[
        str, Argument(metavar="MODEL", envvar="ALBERTI_MODEL", help="A model folder or a hub id.")
    ],
    **options: Any,
) -> None:
    """Answer over HTTP, with a page to try the model on."""
    # Typer takes an empty variable for an unset one, which would leave the server open to all.
    if options["api_key"] is None and os.environ.get("ALBERTI_API_KEY") == "":
        raise alberti.UsageError(
            "ALBERTI_API_KEY is empty. Set it to a key, or unset it to serve without one."
        )
    alberti.serve(model, **given(options))


@reported
@with_options(
    flags(LoadOptions, without=["label_names"]),
    [option for option in READING if option.name != "format"],
)
def export(
    model: Model,
    output: Folder,
    format: Annotated[str, Option(help="onnx, c or wasm.")] = "onnx",
    data: Annotated[str | None, Option(help="Texts to check it on.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write a model as ONNX, C or WebAssembly, and check it against the engine."""
    result = alberti.export(
        model, output, format=format, data=data, overwrite=overwrite, **given(options)
    )
    render.result(result, as_json)


@reported
def info(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="A folder, a hub id, or a preset: tiny, base, large, xlarge, xxlarge, "
            "bert-base, bert-large.",
        ),
    ],
    length: Annotated[int, Option(help="Tokens in a text, for the costs.")] = 128,
    layers: Annotated[int | None, Option(help="Alter a preset's number of passes.")] = None,
    share: Annotated[str | None, Option(help="What it shares: all, attention, ffn, none.")] = None,
    groups: Annotated[int | None, Option(help="Its groups of passes that share.")] = None,
    inner: Annotated[int | None, Option(help="Its blocks in one pass.")] = None,
    embedding_size: Annotated[int | None, Option(help="Its embedding width.")] = None,
    as_json: Json = False,
) -> None:
    """Show a model's shape, its parameters, and what it costs to run and to train."""
    shape = {"layers": layers, "share": share, "groups": groups, "inner": inner}
    render.result(
        alberti.info(model, length=length, embedding_size=embedding_size, **shape), as_json
    )
