"""Building the distillation of a student: its rows and targets, its model and its rates."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.data import Example
from alberti.distillation.data import TeacherData
from alberti.distillation.objective import Distillation, StudentModel
from alberti.errors import UsageError
from alberti.nn.model import OUTPUTS
from alberti.tasks import Item, Target, Task
from alberti.training import defaults, layers
from alberti.training.heads.scaling import InputScale
from alberti.training.objective import fresh_weights
from alberti.training.reading import EncodedRows, TrainingData
from alberti.training.settings import TuningSettings
from alberti.training.teacher.outputs import TeacherOutput, with_teachers_labels
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import is_preset
from alberti.training.tune import output_scale, rate_shares

log = logging.getLogger("alberti")

RATE_FACTOR = 2  # soft targets bear a higher rate than labels do
RANDOM_START_RATE = 5e-4
NEW_EXIT_RATE = 15  # times the encoder's


def build_distillation(
    student: Checkpoint,
    data: TeacherData,
    teacher_outputs: Sequence[TeacherOutput],
    settings: TuningSettings,
    options: StudentOptions,
    device: torch.device,
    *,
    input_scales: Sequence[InputScale] | None = None,
    freeze: Sequence[str] = (),
) -> Distillation:
    """`input_scales` are given for a student with the new exits of `mean_exits.py`.

    `freeze` names parts of the encoder, as `fit --freeze` does.
    """
    task = data.task_for(student.config)
    task = replace(task, max_length=settings.max_length or task.max_length)
    examples, labelled, alphas = _rows(student, task, data, teacher_outputs, options.alpha)
    train, valid = (EncodedRows(r, task.encode(r, student.tokenizer)) for r in (examples, data.held_out))
    prepared = TrainingData(student, task, train, valid, data.facts, base_name=data.name)
    matched_width = data.teacher.config.hidden_size if options.hidden_weight else None
    model = StudentModel(student, task, input_scales or (), settings.dropout, matched_width)
    model.to(device)
    layers.freeze(model, None, freeze)
    new = [name for name in model.named_weights() if name not in student.weights]
    rates, rate = rate_shares(model, prepared, new), defaults.learning_rate(student.config)
    if input_scales is None:
        rate *= RATE_FACTOR
    else:
        rates |= {name: NEW_EXIT_RATE for name in rates if name.startswith(OUTPUTS)}
    objective = Distillation(
        prepared=prepared,
        model=model,
        device=device,
        seed=settings.seed,
        given_weights=student.weights,
        random_weights=fresh_weights(model, new, settings.seed),
        input_scales=input_scales or (),
        output_scale=output_scale(task, examples[:labelled], new),
        targets=_targets(task, train, labelled),
        valid_targets=valid.targets(task, balanced=False),
        rates=rates,
        safe_lr=RANDOM_START_RATE if is_preset(options.student) else rate,
        epochs=defaults.epochs(len(examples), len(task.labels), settings.batch_size),
        teacher_outputs=teacher_outputs,
        options=options,
        alphas=alphas,
        matches_norm=input_scales is not None and task.head_kind == "pool",
    )
    objective.reset()
    return objective


def _rows(
    student: Checkpoint,
    task: Task,
    data: TeacherData,
    teacher_outputs: Sequence[TeacherOutput],
    alpha: float,
) -> tuple[list[Example], int, list[float]]:
    """The examples; how many of the first have labels; and the teacher's share in each loss."""
    examples = [output.example for output in teacher_outputs]
    labelled = min(len(data.train), len(examples))
    aligned = _outputs_align(examples, student, task, data)
    if not all(aligned):
        _note_other_tokens(task)
        examples[labelled:] = with_teachers_labels(data, teacher_outputs[labelled:])
        labelled = len(examples)

    def teachers_share(row: int) -> float:
        if not (aligned[row] and teacher_outputs[row].outputs.size):
            return 0.0
        return alpha if row < labelled else 1.0

    alphas = [teachers_share(row) for row in range(len(examples))]
    return examples, labelled, alphas


def _targets(task: Task, train: EncodedRows, labelled: int) -> list[Target]:
    """A row without a label has an empty target, and the weight of an average row."""
    targets = train.first(labelled).targets(task, balanced=False)
    per_token = sum(target.weight for target in targets) / train.first(labelled).tokens
    by_size = len({target.weight for target in targets}) > 1
    return targets + [
        Target(np.empty(0), item.size * per_token if by_size else targets[0].weight)
        for item in train.items[labelled:]
    ]


def _outputs_align(
    examples: Sequence[Example], student: Checkpoint, task: Task, data: TeacherData
) -> list[bool]:
    """For each row, whether the student's outputs line up with the teacher's."""
    words = data.teacher.tokenizer
    if task.head_kind in ("sequence", "choice", "pool"):
        return [True] * len(examples)
    same_words = student.tokenizer == words
    if (same_words and task == data.task) or (not same_words and task.head_kind != "token"):
        return [same_words] * len(examples)
    encoded = task.encode(examples, student.tokenizer), data.task.encode(examples, words)
    pairs = zip(*encoded, strict=True)
    if not same_words:  # a tagger has an output for each unit of the text, whatever its tokens
        return [_units(ours) == _units(theirs) for ours, theirs in pairs]
    return [ours.sequences == theirs.sequences for ours, theirs in pairs]


def _units(item: Item) -> list[tuple[int, int]]:
    return [(unit.start, unit.end) for unit in item.layout]


def _note_other_tokens(task: Task) -> None:
    """Outputs at other tokens mean nothing to a student, but the teacher's answers do."""
    if task.head_kind == "mask":
        raise UsageError(
            "A student that fills masks needs its teacher's tokenizer and windows. "
            "Leave out --student and --max-length."
        )
    log.info("Where the student has other tokens or windows, it learns from the teacher's answers.")
