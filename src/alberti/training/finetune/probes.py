"""How much a frozen encoder knows of the labels after each layer, as told by a linear probe.

`fit --base auto` and `compress --student auto` both choose an encoder and a depth by these.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from alberti.data import Example
from alberti.tasks import Item, Task
from alberti.training.linear import LinearTargets

FEWEST_ROWS, ROWS_PER_LABEL, MOST_ROWS = 64, 12, 1200
PENALTIES = np.logspace(1, 4, 7)
# A probe's score is the share of the labels' variance that it explains.
NEARLY_BEST, INFORMATIVE = 0.96, 0.15


def can_probe(task: Task, example: Example) -> bool:
    """Frozen states say little about pairs of texts, or about single tokens."""
    return task.head_kind == "sequence" and example.pair is None


def probe_rows(task: Task, affordable: float) -> int:
    """How many rows to read, if there is time for `affordable`."""
    return int(min(max(affordable, FEWEST_ROWS, ROWS_PER_LABEL * len(task.labels)), MOST_ROWS))


def probe_targets(task: Task, examples: Sequence[Example], items: Sequence[Item]) -> np.ndarray:
    targets = task.targets(examples, items)
    return LinearTargets.of(task.loss_kind, targets, len(task.labels)).values


def probe_scores(layers: Iterable[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """A ridge regression's score on each layer's `[rows, H]`, with each row left out in turn."""
    targets = targets[:, targets.std(0) > 0].astype(np.float64)
    if not targets.size:
        return np.zeros(len(list(layers)))
    probes = (RidgeCV(PENALTIES).fit(scale(layer.astype(np.float64)), targets) for layer in layers)
    errors = np.array([-probe.best_score_ for probe in probes])
    return 1 - errors / targets.var(0).mean()


def cheapest_good(
    scores: Sequence[float], costs: Sequence[float], share: float = NEARLY_BEST
) -> int | None:
    """The cheapest option with that `share` of the best score; None if no probe tells much."""
    if (best := max(scores)) < INFORMATIVE:
        return None
    good = [index for index, score in enumerate(scores) if score >= share * best]
    return min(good, key=lambda index: (costs[index], -scores[index]))
