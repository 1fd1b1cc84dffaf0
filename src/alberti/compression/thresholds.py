"""Settings of a model's exits, in a fixed order from safe to bold.

An exit's regret for a text is how much less likely the last exit finds its answer than its own.
It grows with the exit's doubt, which is 1 less its confidence. Each exit's slope is fitted:

    regret = slope x doubt^1.5

A text should leave if that is under the price of the passes that it would save. So one price gives
every exit's threshold, and none is fitted to the labels. With a slope of 1, 8 passes to save and a
price of 0.001, a text may have a doubt of (0.001 x 8 / 1)^(1 / 1.5) = 0.04: the threshold is 0.96.
"""

from dataclasses import dataclass

import numpy as np

from alberti.engine.exits import confidence
from alberti.tasks.calibration import log_softmax

# The mean regret that each setting aims at, in points.
REGRETS = (0.2, 0.4, 0.7, 1.1, 1.6, 2.2, 3.0, 4.0, 5.5, 7.5, 10.0, 15.0, 25.0)
PRICES = np.geomspace(1e-5, 1, 121)
POWER = 1.5
PRIOR_REGRET = 0.25  # about one more doubtful row, with a slope of 1
FEW_TEXTS = 0.015  # passes that at most this share of the texts reach are not saved
IDLE_EXIT = 0.003  # an exit that fewer take is closed, since asking it has a cost too


@dataclass(frozen=True)
class ExitOutputs:
    """Calibrated logits at exit 0 and after each pass, for R sequences."""

    logits: np.ndarray  # [1 + passes, R, C]
    familiar: np.ndarray  # [R]: whether exit 0 knows enough of each to answer at all
    multilabel: bool

    def confidence(self, depth: int) -> np.ndarray:
        """`[R]`. It is under any threshold where exit 0 cannot answer."""
        found = confidence(self.logits[depth], multilabel=self.multilabel)
        return found if depth else np.where(self.familiar, found, -1)

    def confidences(self) -> np.ndarray:
        return np.stack([*map(self.confidence, range(len(self.logits)))])

    def regrets(self) -> np.ndarray:
        """`[1 + passes, R]`."""
        last = self.logits[-1].astype(np.float64)
        if self.multilabel:
            log_chances = -np.logaddexp(0, np.where(self.logits > 0, -last, last)).sum(-1)
        else:
            log_chances = log_softmax(last)[np.arange(len(last)), self.logits.argmax(-1)]
        return np.exp(log_chances[-1]) - np.exp(log_chances)


def exits_taken(confidences: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """`[R]`: each sequence's depth, in a model with as many passes as there are thresholds."""
    leaves = (confidences[: len(thresholds)] >= thresholds[:, None]) & (thresholds[:, None] < 1)
    return np.where(leaves.any(0), leaves.argmax(0), len(thresholds))


def threshold_ladder(outputs: ExitOutputs, *, shared: bool = False) -> list[np.ndarray]:
    """Each setting has a threshold for exit 0 and for every pass that it keeps but the last.

    If the passes have `shared` weights, dropping one saves no space, so all are kept for the rare
    text that needs them.
    """
    confidences = outputs.confidences()
    passes, rows = len(confidences) - 1, np.arange(confidences.shape[1])
    can_answer = confidences >= 0
    doubts = (1 - confidences).clip(0) ** POWER * can_answer
    observed = (outputs.regrets() * can_answer).sum(1)
    slopes = (observed + PRIOR_REGRET) / (doubts.sum(1) + PRIOR_REGRET)
    # The fitted regret is smooth. The observed one would let a threshold settle just above a row
    # that an exit gets wrong, and so hide that row from the verdict.
    fitted = slopes[:, None] * doubts
    fitted[-1] = 0
    saved = np.arange(passes, 0, -1)
    settings = [
        (1 - (price * saved / slopes[:-1]) ** (1 / POWER)).clip(0).round(4) for price in PRICES
    ]
    depths = [exits_taken(confidences, thresholds) for thresholds in settings]
    regrets = np.maximum.accumulate([100 * fitted[each, rows].mean() for each in depths])
    places = (np.searchsorted(regrets, REGRETS, "right") - 1).clip(0)
    # Of the prices at which these rows take the same passes, the lowest is the safest for others.
    totals = [int(each.sum()) for each in depths]
    distinct = dict.fromkeys(totals.index(totals[place]) for place in places)
    return [_trimmed(settings[place], depths[place], shared=shared) for place in distinct]


def _trimmed(thresholds: np.ndarray, depths: np.ndarray, *, shared: bool) -> np.ndarray:
    """Without the passes and exits that hardly any text uses.

    One is added to each count, so that on a small sample no pass is dropped by chance.
    """
    counts, total = np.bincount(depths, minlength=len(thresholds) + 1), len(depths) + 1
    going_on = (len(depths) - counts.cumsum() + 1) / total
    ending = np.append(thresholds == 0, True)
    if not shared:
        ending |= going_on <= FEW_TEXTS
    kept = 1 + int(ending[1:].argmax())
    return np.where((counts[:kept] + 1) / total < IDLE_EXIT, 1.0, thresholds[:kept])
