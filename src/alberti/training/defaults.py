"""What `fit` chooses when it is not told."""

import math

from alberti.config import Config
from alberti.tasks import Task
from alberti.training.loop.schedule import planned_examples
from alberti.training.settings import FitSettings

# Factors on the learning rate.
NEW_LAYER_RATE = 10  # a random output layer has much further to go than pretrained weights
PRIMED_WORD_RATE = 10  # priming makes word vectors that much larger, but not Adam's steps

MIN_STEPS = 80
MAX_EPOCHS, MAX_EPOCHS_BY_SIZE = 20, 8
TRAINING_COST = 3.2  # a row's training step against its forward pass, with the optimiser
SMALL_RATE = 1e-4  # for narrow encoders
RATES_BY_WIDTH = ((768, 2e-5), (1024, 1e-5), (math.inf, 5e-6))  # for the others
FEW_PASSES = 3
EXIT_SHARE = 0.5  # of the loss


def learning_rate(config: Config) -> float:
    """The default rate: lower for wide models, and higher for those pretrained with dropout.

    Wide models collapse more easily. ALBERT v1 and BERT were pretrained with dropout.
    """
    if config.hidden_size <= 384:
        return SMALL_RATE
    rate = next(rate for width, rate in RATES_BY_WIDTH if config.hidden_size <= width)
    return rate * 1.5 if config.dropout else rate


def tuning_rate(config: Config, task: Task, *, few_rows: bool) -> float:
    """The model's rate, raised up to twofold for many classes, since each is seldom in a batch."""
    rate = learning_rate(config)
    if few_rows and len(config.passes) <= FEW_PASSES:  # shallow models bear a high rate
        return max(rate, SMALL_RATE)
    if task.loss_kind != "softmax" or (few_rows and rate >= SMALL_RATE):
        return rate
    return rate * min(2, 1 + math.log(len(task.labels) / 2) / 4)


def exit_share(config: Config, task: Task, settings: FitSettings) -> float:
    """The share of the loss that trains the early exits, or 0 for a model without any.

    Exits that read the mean state cost no accuracy. On `[CLS]` they may cost some.
    """
    if len(config.passes) == 1:
        return 0.0
    if settings.exit_share is not None:
        return settings.exit_share
    is_free = config.pooling == "mean" and task.loss_kind == "softmax"
    return EXIT_SHARE if config.exits or is_free else 0.0


def epochs(rows: int, labels: int, batch_size: int, *, cuts: bool = False) -> int:
    """The default number of epochs: 6 for 300 rows, 2 for 7,000 and 1 for 70,000.

    Many labels get more. A pruned model gets fewer: it has had an epoch already, and overfits a
    small file sooner.
    """
    for_two_labels = min(3 if cuts else 6, math.sqrt(30_000 / rows))
    by_size = min(MAX_EPOCHS_BY_SIZE, for_two_labels * (1 + math.log(max(labels, 2) / 2) / 2))
    for_steps = math.ceil(MIN_STEPS / math.ceil(rows / batch_size))
    return min(MAX_EPOCHS, max(1, round(by_size), for_steps))


def examples_seen(rows: int, task: Task, settings: FitSettings) -> float:
    """How many rows a whole run trains on, repeats included."""
    return planned_examples(rows, settings, epochs(rows, len(task.labels), settings.batch_size))
