"""Telling a collapsed run from a slow one."""

from collections.abc import Sequence
from statistics import fmean

from alberti.training.loop.objective import Verdict
from alberti.training.loop.schedule import Plan
from alberti.training.loop.state import State

SAMPLE_ROWS = 32  # enough to see whether outputs depend on the input at all
MAX_BAD_STEPS = 5  # non-finite, in a row
MAX_RETRIES = 2
MIN_STEPS_TO_JUDGE = 30
LEAST_GAIN = 0.95  # of the loss of one answer for all


def check_interval(steps: int) -> int:
    """How often to look for a collapse between validations."""
    return max(10, min(100, steps // 20))


def is_flat(losses: Sequence[float]) -> bool:
    """Whether the last third of these losses is no real gain on the third before it."""
    third = len(losses) // 3
    return third > 0 and fmean(losses[-third:]) > 0.97 * fmean(losses[-2 * third : -third])


def ignores_input(verdict: Verdict, plan: Plan) -> bool:
    """A collapsed ALBERT maps every token to one vector, and does not recover by itself."""
    return verdict.spread < 0.02 * plan.first_spread


def is_learning(verdict: Verdict) -> bool:
    """Whether the text lowers the loss, even if it does not yet change the answers."""
    return verdict.loss < LEAST_GAIN * verdict.blind_loss


def has_learned(verdict: Verdict) -> bool:
    return not verdict.constant and is_learning(verdict)


def is_stuck(verdict: Verdict, state: State) -> bool:
    """One answer for every row, with half of the run gone and the loss no longer falling."""
    return verdict.constant and state.step >= state.steps / 2 and is_flat(state.losses)


def is_trial(steps: int, lr: float, plan: Plan) -> bool:
    """A few steps at a sane rate: too short to have learned, so a retry would not help."""
    return steps < MIN_STEPS_TO_JUDGE and lr <= 10 * plan.safe_lr


def lower_rate(lr: float, plan: Plan) -> float:
    return min(lr / 3, plan.safe_lr)
