"""Setting up a training run: its initial weights, what is trained, and at what rates."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from alberti.checkpoint import Checkpoint
from alberti.nn.model import OUTPUTS
from alberti.tasks import Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.training import defaults, layers
from alberti.training.balance import wants_balance, weighed_by_rarity
from alberti.training.bases import BaseChoice
from alberti.training.data import TrainingData
from alberti.training.heads.carried import OUTPUT, carried_output, kept_weights
from alberti.training.heads.start import InitialHead
from alberti.training.model import TunedModel
from alberti.training.objective import FineTuning, fresh_weights
from alberti.training.settings import FitSettings
from alberti.training.teacher.transfer_set import Distillation

# With few rows a model soon gets every one right. These leave the encoder a loss to learn from.
LABEL_SMOOTHING, WORD_DROPOUT = 0.1, 0.1


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The defaults of a run, for whatever the user's settings leave open."""

    rate: float
    epochs: int
    exit_share: float | None  # of the loss, before the last exit; None shares all of it by depth
    is_regularised: bool = False
    freezes_words: bool = False
    weighs_rare_classes: bool = False


def for_tuning(
    data: TrainingData,
    settings: FitSettings,
    head: InitialHead,
    choice: BaseChoice | None = None,
    *,
    few_rows: bool = False,
) -> tuple[TrainingData, InitialHead, Hyperparameters]:
    """Prepare a base for tuning. Returns the data, the initial head and the default settings.

    The base loses the head tensors that do not suit the task. Output rows for labels that it knows
    move into the initial head.
    """
    base, task = data.base, data.task
    config, weights = base.config, kept_weights(base, task)
    if settings.freeze_layers:
        config, weights = layers.untie(config, weights, settings.freeze_layers)
    exit_share = defaults.exit_share(config, task, settings)
    config = replace(config, exits=exit_share > 0)
    is_regularised = few_rows and task.loss_kind == "softmax" and bool(head.weights)
    if carried := carried_output(base, task, settings.seed):
        head = replace(head, weights=carried.tensors(OUTPUT) | head.weights)
    cuts = bool(choice and choice.cuts)
    hyper = Hyperparameters(
        rate=defaults.tuning_rate(config, task, few_rows=few_rows),
        epochs=defaults.epochs(len(data.train), len(task.labels), settings.batch_size, cuts=cuts),
        exit_share=exit_share,
        is_regularised=is_regularised,
        weighs_rare_classes=cuts and wants_balance(task) and not settings.class_weights,
        # Word vectors are half or more of a small encoder, and the optimiser would visit all of
        # them in every step. Left as they are, they also stay aligned across languages.
        freezes_words=bool(choice and choice.is_tuned_lightly),
    )
    return replace(data, base=replace(base, config=config, weights=weights)), head, hyper


def make_objective(
    data: TrainingData,
    head: InitialHead,
    hyper: Hyperparameters,
    settings: FitSettings,
    device: torch.device,
    distillation: Distillation | None = None,
) -> FineTuning:
    """Build the model and its objective for the training loop.

    Tensors that the base lacks start from `head`, or at random. New output layers learn faster.
    """
    task, base = data.task, data.base
    base = replace(base, head=task.head(base.config), task=task.settings())
    assert base.head
    model = TunedModel(
        # A student's fitted exits read small differences, which the head's dropout would drown.
        replace(base.config, head_dropout=0.0) if distillation else base.config,
        base.head,
        base.weights,
        head.input_scales,
        dropout=settings.dropout,
        layer_decay=settings.layer_decay,
        teachers_width=distillation.width if distillation and distillation.hidden_weight else None,
    ).to(device)
    layers.freeze(model, settings.freeze_layers, settings.freeze)
    if hyper.freezes_words:
        model.encoder.embeddings.word.requires_grad_(False)
    new = [name for name in model.named_weights() if name not in base.weights]
    given, random = base.weights | head.weights, fresh_weights(model, new, settings.seed)
    if distillation:
        targets = distillation.targets
    elif hyper.weighs_rare_classes:
        targets = weighed_by_rarity(task, data.train)
    else:
        targets = data.train.targets(task, balanced=settings.class_weights)
    objective = FineTuning(
        data=replace(data, base=base),
        model=model,
        device=device,
        seed=settings.seed,
        given_weights=given,
        random_weights={name: array for name, array in random.items() if name not in given},
        input_scales=head.input_scales,
        output_scale=_output_scale(task, data, distillation, is_new=f"{OUTPUT}.weight" in new),
        targets=targets,
        valid_targets=data.valid.targets(task, balanced=settings.class_weights),
        rates=_rate_shares(model, base, new),
        safe_lr=hyper.rate,
        epochs=hyper.epochs,
        exit_shares=_exit_shares(len(base.config.passes) if base.config.exits else 1, hyper),
        label_smoothing=LABEL_SMOOTHING if hyper.is_regularised else 0.0,
        word_dropout=WORD_DROPOUT if hyper.is_regularised and task.texts == 1 else 0.0,
        sink=head.sink,
        distillation=distillation,
    )
    objective.reset()
    return objective


def _output_scale(
    task: Task, data: TrainingData, distillation: Distillation | None, *, is_new: bool
) -> OutputScale:
    found = task.output_scale(
        data.train.examples[: distillation.labelled if distillation else None]
    )
    # An output layer that the base brings has the shift in its bias already.
    return found if is_new or found.scale != 1 else OutputScale()


def _rate_shares(model: TunedModel, base: Checkpoint, new: list[str]) -> dict[str, float]:
    """Each tensor's share of the learning rate."""
    rates = layers.decayed_rates(model)
    rates |= {name: defaults.NEW_LAYER_RATE for name in new if name.startswith(OUTPUTS)}
    if base.history.get("primed"):
        rates["embeddings.word.weight"] *= defaults.PRIMED_WORD_RATE
    return rates


def _exit_shares(exits: int, hyper: Hyperparameters) -> np.ndarray:
    """Each exit's share of the loss. It grows with depth, or early exits' errors would dominate."""
    shares = np.arange(1, exits + 1, dtype=np.float32)
    if hyper.exit_share and exits > 1:
        shares[-1] = shares[:-1].sum() * (1 - hyper.exit_share) / hyper.exit_share
    return shares / shares.sum()
