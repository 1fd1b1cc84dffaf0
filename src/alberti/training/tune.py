"""Building the fine-tuning of a base: its first weights, what trains, and how fast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from alberti.checkpoint import Weights
from alberti.data import Example
from alberti.nn import Model
from alberti.nn.model import OUTPUTS
from alberti.tasks import Task
from alberti.tasks.parts.supervision import OutputScale
from alberti.training import defaults, layers
from alberti.training.heads.carried import OUTPUT, carried_output, kept_weights
from alberti.training.heads.scaling import InputScale
from alberti.training.heads.sink import Sink
from alberti.training.model import TunedModel
from alberti.training.objective import FineTuning, fresh_weights
from alberti.training.reading import TrainingData
from alberti.training.settings import FitSettings

# With few rows a fitted head gets every one right. These leave the encoder a loss to learn from.
LABEL_SMOOTHING, WORD_DROPOUT = 0.1, 0.1


@dataclass(frozen=True)
class FittedHead:
    """Tensors of the head that were fitted to the frozen encoder. Any others start at random."""

    weights: Weights = field(default_factory=dict)
    input_scales: Sequence[InputScale] = ()
    sink: Sink | None = None  # what the encoder must keep, for this head to go on working


def build_fine_tuning(
    prepared: TrainingData,
    settings: FitSettings,
    device: torch.device,
    head: FittedHead = FittedHead(),
    *,
    few_rows: bool = False,
) -> FineTuning:
    base, task, train = prepared.base, prepared.task, prepared.train
    config, weights = base.config, kept_weights(base, task)
    if settings.freeze_layers:
        config, weights = layers.untie(config, weights, settings.freeze_layers)
    exit_share = defaults.exit_share(config, task, settings)
    config = replace(config, exits=exit_share > 0)
    model = TunedModel(
        config,
        task.head(config),
        weights,
        head.input_scales,
        dropout=settings.dropout,
        layer_decay=settings.layer_decay,
    ).to(device)
    layers.freeze(model, settings.freeze_layers, settings.freeze)
    if prepared.choice and prepared.choice.is_small:
        # Word vectors are half or more of a small encoder, and the optimiser would visit all of
        # them in every step. Left as they are, they also stay aligned across languages.
        model.encoder.embeddings.word.requires_grad_(False)
    new = [name for name in model.named_weights() if name not in weights]
    carried = carried_output(base, task, settings.seed)
    first_weights = weights | (carried.tensors(OUTPUT) if carried else {}) | head.weights
    random = fresh_weights(model, new, settings.seed)
    regularised = few_rows and task.loss_kind == "softmax" and bool(head.weights)
    objective = FineTuning(
        prepared=prepared,
        model=model,
        device=device,
        seed=settings.seed,
        given_weights=first_weights,
        random_weights={name: array for name, array in random.items() if name not in first_weights},
        input_scales=head.input_scales,
        output_scale=output_scale(task, train.examples, new),
        targets=train.targets(task, balanced=settings.class_weights),
        valid_targets=prepared.valid.targets(task, balanced=settings.class_weights),
        rates=rate_shares(model, prepared, new),
        safe_lr=defaults.tuning_rate(config, task, few_rows=few_rows),
        epochs=defaults.epochs(len(train.items), len(task.labels), settings.batch_size),
        exit_share=exit_share,
        label_smoothing=LABEL_SMOOTHING if regularised else 0.0,
        word_dropout=WORD_DROPOUT if regularised else 0.0,
        sink=head.sink,
    )
    objective.reset()
    return objective


def output_scale(task: Task, examples: Sequence[Example], new: Sequence[str]) -> OutputScale:
    """`new` names the tensors that the base lacks."""
    found = task.output_scale(examples)
    if f"{OUTPUT}.weight" not in new and found.scale == 1:
        return OutputScale()  # the base's output layer has the shift in its bias already
    return found


def rate_shares(model: Model, prepared: TrainingData, new: Sequence[str]) -> dict[str, float]:
    """Each tensor's share of the learning rate."""
    rates = layers.decayed_rates(model)
    rates |= {name: defaults.NEW_LAYER_RATE for name in new if name.startswith(OUTPUTS)}
    if prepared.base.history.get("primed"):
        rates["embeddings.word.weight"] *= defaults.PRIMED_WORD_RATE
    return rates
