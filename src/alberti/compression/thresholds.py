"""Settings of a model's exits, in a fixed order from safe to bold.

An exit's answer for a text has an expected cost, against the last exit's. It grows with the exit's
doubt, which is 1 less its confidence. Each exit's slope is fitted:

    cost = slope x doubt^1.5

A text should leave if that is under the price of the passes that it would save. So one price gives
every exit's threshold, and none is fitted to the labels. With a slope of 1, 8 passes to save and a
price of 0.001, a text may have a doubt of (0.001 x 8 / 1)^(1 / 1.5) = 0.04: the threshold is 0.96.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from alberti.compression.evidence import ExitOutputs
from alberti.training.drop import PRIOR_COST
from alberti.training.linear import LinearTargets

PRICES = np.geomspace(1e-5, 1, 61)
POWER = 1.5
FEW_TEXTS = 0.015  # passes that at most this share of the texts reach are not saved
IDLE_EXIT = 0.003  # an exit that fewer take is closed, since asking it has a cost too


def exits_taken(confidences: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The depth at which each sequence exits, in a model with one pass for each threshold."""
    leaves = (confidences[: len(thresholds)] >= thresholds[:, None]) & (thresholds[:, None] < 1)
    return np.where(leaves.any(0), leaves.argmax(0), len(thresholds))


def threshold_sweep(
    outputs: ExitOutputs, costs: np.ndarray, *, shared: bool = False
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield sets of thresholds from safe to bold, each with its mean fitted cost.

    A set has a threshold for exit 0 and for every pass that it keeps but the last. A few lucky rows
    can hide an observed cost, but not a fitted one. `costs` `[1 + passes, sequences]` are those of
    each exit's answers. If the passes have `shared` weights, dropping one saves no space, so all
    are kept for the rare text that needs them.
    """
    confidences = outputs.confidences()
    can_answer, saved = confidences >= 0, np.arange(len(confidences) - 1, 0, -1)
    doubts = (1 - confidences).clip(0) ** POWER * can_answer
    slopes = ((costs * can_answer).sum(1).clip(0) + PRIOR_COST) / (doubts.sum(1) + PRIOR_COST)
    fitted, rows = slopes[:, None] * doubts, np.arange(doubts.shape[1])
    fitted[-1] = 0
    taken = None
    for price in PRICES:
        thresholds = (1 - (price * saved / slopes[:-1]) ** (1 / POWER)).clip(0).round(4)
        # Of the prices at which these rows take the same passes, the lowest is the safest.
        if (depths := exits_taken(confidences, thresholds)).sum() != taken:
            taken = depths.sum()
            yield _trimmed(thresholds, depths, shared=shared), float(fitted[depths, rows].mean())


def exit_temperatures(
    outputs: ExitOutputs, wanted: LinearTargets, thresholds: np.ndarray
) -> tuple[list[float], ExitOutputs]:
    """A temperature for each exit, and the outputs divided by them.

    A score then means the same at every exit. `wanted` are the last exit's probabilities. Each exit
    is calibrated on the rows that reach it, which are the harder ones: calibrated on all rows, it
    would be overconfident on those.
    """
    outputs = replace(outputs, logits=outputs.logits[: len(thresholds) + 1].copy())
    reaching, temperatures = np.ones(outputs.logits.shape[1], bool), []
    for depth, logits in enumerate(outputs.logits):
        temperatures.append(wanted[reaching].temperature(logits[reaching]))
        logits /= temperatures[-1]
        if depth < len(thresholds) and thresholds[depth] < 1:
            reaching &= (outputs.confidence(depth) < thresholds[depth]).repeat(outputs.reads)
    return temperatures, outputs


def cautious_temperature(logits: np.ndarray, wanted: LinearTargets) -> float:
    """The temperature at which these early answers would be calibrated for out-of-scope texts.

    An early exit cannot tell such a text from one in scope as well as the last exit can, so it is
    the surer of the two. The rows at hand are in scope, but those that the last exit doubts behave
    as out-of-scope ones do. So each row is weighted by that doubt.
    """
    doubts = 1 - wanted.values.max(1, keepdims=True)
    return max(1.0, replace(wanted, weights=doubts).temperature(logits))


def _trimmed(thresholds: np.ndarray, depths: np.ndarray, *, shared: bool) -> np.ndarray:
    """The thresholds, less the passes and exits that hardly any text uses.

    One is added to each count, so that on a small sample no pass is dropped by chance.
    """
    counts, total = np.bincount(depths, minlength=len(thresholds) + 1), len(depths) + 1
    going_on = (len(depths) - counts.cumsum() + 1) / total
    ending = np.append(thresholds == 0, True)
    if not shared:
        ending |= going_on <= FEW_TEXTS
    kept = 1 + int(ending[1:].argmax())
    return np.where((counts[:kept] + 1) / total < IDLE_EXIT, 1.0, thresholds[:kept])
