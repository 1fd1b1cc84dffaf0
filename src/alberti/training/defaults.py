"""What `fit` chooses when it is not told."""

import math

from alberti.config import Config

NEW_LAYER_RATE = 10  # a random output layer has much further to go than pretrained weights
PRIMED_WORD_RATE = 10  # a primed model's words are that much larger, and Adam's steps are not
MIN_STEPS = 80
MAX_EPOCHS = 20


def learning_rate(config: Config) -> float:
    """Wider models collapse at lower rates. Those pretrained with dropout (v1, BERT) bear more."""
    if config.hidden_size <= 384:
        return 1e-4
    rate = 2e-5 if config.hidden_size <= 768 else 1e-5 if config.hidden_size <= 1024 else 5e-6
    return rate * 1.5 if config.dropout else rate


def epochs(rows: int, labels: int, batch_size: int) -> int:
    """Fewer as the data grows (6 for 300 rows, 2 for 7,000, 1 for 70,000); more for many labels."""
    by_size = min(6, math.sqrt(30_000 / rows)) * (1 + math.log(max(labels, 2) / 2) / 4)
    for_steps = math.ceil(MIN_STEPS / math.ceil(rows / batch_size))
    return min(MAX_EPOCHS, max(1, round(by_size), for_steps))
