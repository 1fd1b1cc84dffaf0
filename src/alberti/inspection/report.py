"""The report of `inspect`."""

from dataclasses import replace
from typing import Any

import numpy as np

from alberti import checkpoint
from alberti.checkpoint.lengths import config_for_length
from alberti.data import ReadOptions, Source
from alberti.errors import DataError
from alberti.inspection.audit import audit_labels
from alberti.inspection.estimate import estimate_training
from alberti.inspection.lengths import count_tokens
from alberti.inspection.reading import showing_first_rows
from alberti.tasks.coverage import language_note, mismatch, unknown_share
from alberti.tasks.findings import examine, label_counts
from alberti.text import Tokenizer
from alberti.text.symbols import missing_symbols, with_tokens
from alberti.training.bases import candidate_bases, with_base
from alberti.training.default_base import with_base_for_language
from alberti.training.reading import read_training_set
from alberti.training.settings import FitSettings


def inspect_data(
    data: Source,
    valid: Source | None,
    settings: FitSettings,
    reading: ReadOptions,
    *,
    audit: bool,
    audit_encoder: str | None,
) -> dict[str, Any]:
    """The report on a file. Without an `audit_encoder`, an audit picks one for the language."""
    with showing_first_rows():
        task, dataset = read_training_set(data, settings, reading)
        held = None if valid is None else task.read(valid, replace(reading, group_column=None))
    facts, warnings = examine(task, dataset, held)
    try:
        task.check(held or dataset)
    except DataError as error:
        warnings.append(str(error))
    audited: dict[str, Any] = {}
    if audit:
        audited, doubts = audit_labels(task, dataset, audit_encoder, settings.threads)
        warnings += doubts
    if audit_encoder is None:  # The user named no base.
        settings = with_base_for_language(settings, dataset.examples)
    settings = replace(settings, base=candidate_bases(settings.base, dataset.examples, task)[0])
    base = checkpoint.read_description(settings.base)
    config = config_for_length(
        base.config, settings.max_length, settings.attention, settings.attention_span
    )
    tokenizer = Tokenizer.from_folder(checkpoint.locate(settings.base)).with_plain_typography()
    task = with_base(task, base, settings)
    if task.head_kind != "mask":  # as `fit` will
        texts = [text for e in dataset.examples for text in (e.text, e.pair, *e.options) if text]
        tokenizer = with_tokens(tokenizer, missing_symbols(tokenizer, texts))
    examples = dataset.examples
    if problem := mismatch(examples, tokenizer) or language_note(examples, tokenizer):
        warnings.append(problem)
    tokens = count_tokens(task, dataset, tokenizer)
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
        "median_tokens": int(np.median(tokens.lengths)),
        "most_tokens": int(tokens.lengths.max()),
        "lengths": tokens.histogram(),
        "unknown_token_share": tokens.unknown / max(1, int(tokens.lengths.sum())),
        "unknown_character_share": unknown_share(dataset.examples, tokenizer),
        "max_length": task.max_length,
        "over_long_share": tokens.over_long / rows,
        **facts,
        **estimate_training(task, config, settings, rows, held, tokens.epoch / rows),
        **audited,
        "warnings": warnings,
    }
