"""A student's first weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from alberti.checkpoint import Checkpoint, Weights
from alberti.checkpoint.speed_settings import SpeedSettings, first_passes
from alberti.config import Head
from alberti.errors import UsageError
from alberti.nn import Model
from alberti.nn.model import INITIAL_STD, without_output, without_pooler
from alberti.presets import PRESETS, preset
from alberti.training.bases import load_base
from alberti.training.settings import LoopSettings
from alberti.training.teacher.interface import Teacher
from alberti.training.teacher.settings import StudentOptions

RANDOM_START_RATE = 5e-4  # for a preset


def is_preset(name: str | None) -> bool:
    return name in PRESETS and not Path(str(name), "config.json").is_file()


def make_student(
    teacher: Teacher, options: StudentOptions, seed: int, texts: Sequence[str] = ()
) -> Checkpoint:
    """The student before any pruning: a pretrained model, a preset or the teacher's first passes.

    A pretrained one loses its head, and learns the symbols of the `texts`.
    """
    layers = options.layers
    if options.student and not is_preset(options.student):
        student = _pretrained(options.student, texts, single_texts=teacher.task.texts == 1)
    elif teacher.model is None:
        raise UsageError(
            "A preset starts from its teacher's word vectors, and only this teacher's outputs can "
            "be used. Name a pretrained model with --student, or leave that out."
        )
    elif options.student:
        student = _from_preset(teacher.model, options, seed)
    else:
        student = teacher.model
        if not (layers or options.ffn_size or options.heads or options.keep_tokens < 1):
            layers = max(1, len(student.config.passes) // 2)
    config = student.config
    for name, wanted, most in (
        ("--layers", layers, len(config.passes)),
        ("--ffn-size", options.ffn_size, config.ffn_size),
        ("--heads", options.heads, config.heads),
    ):
        if wanted and wanted > most:
            raise UsageError(f"{name} is at most {most} for this student, not {wanted}.")
    # This refuses a task that needs every token.
    SpeedSettings(keep_tokens=options.keep_tokens).applied_to(replace(student, head=teacher.head))
    student = first_passes(student, layers or len(config.passes))
    config = replace(
        student.config.without_early_exits(), exits=options.exits, keep=options.keep_tokens
    )
    return replace(student, config=config)


def _pretrained(name: str, texts: Sequence[str], *, single_texts: bool) -> Checkpoint:
    model = load_base(name, LoopSettings(), texts)
    weights = without_output(without_pooler(model.weights) if single_texts else model.weights)
    return replace(model, weights=weights, task={})


def _from_preset(teacher: Checkpoint, options: StudentOptions, seed: int) -> Checkpoint:
    """Random blocks, with the teacher's vocabulary and the main directions of its embeddings."""
    kept = ("vocab_size", "max_positions", "pattern", "span")
    shared = {name: getattr(teacher.config, name) for name in kept}
    config = replace(preset(str(options.student), layers=options.layers), **shared)
    torch.manual_seed(seed)
    weights: Weights = Model(config, Head("pool", config.hidden_size)).weights()
    words = teacher.weights["embeddings.word.weight"]
    words = words - words.mean(0)
    directions = np.linalg.eigh(words.T @ words)[1][:, ::-1][:, : config.embedding_size]
    main = words @ directions
    # The words are made larger than the position vectors, which are still random.
    weights["embeddings.word.weight"][:, : main.shape[1]] = main * 3 * INITIAL_STD / main.std()
    return Checkpoint(config=config, weights=weights, tokenizer=teacher.tokenizer)
