"""Telling a collapsed run from a slow one."""

from collections.abc import Sequence
from statistics import fmean

from alberti.training.loop.objective import ValidationResult
from alberti.training.loop.schedule import Plan
from alberti.training.loop.state import State

SAMPLE_ROWS = 32  # enough to see whether outputs depend on the input at all
MAX_BAD_STEPS = 5  # non-finite, in a row
MAX_RETRIES = 2
MIN_STEPS_TO_JUDGE = 30
LEARNED_LOSS_RATIO = 0.95  # a model has learned if its loss is under this share of a constant's


def check_interval(steps: int) -> int:
    """How often to look for a collapse between validations."""
    return max(10, min(100, steps // 20))


def is_flat(losses: Sequence[float]) -> bool:
    """Whether the last third of these losses is no real gain on the third before it."""
    third = len(losses) // 3
    return third > 0 and fmean(losses[-third:]) > 0.97 * fmean(losses[-2 * third : -third])


def ignores_input(result: ValidationResult, plan: Plan) -> bool:
    """Whether the outputs hardly vary by row. A collapsed ALBERT does this, and never recovers."""
    return result.spread < 0.02 * plan.first_spread


def is_learning(result: ValidationResult) -> bool:
    """Whether the text lowers the loss, even if it does not yet change the answers."""
    return result.loss < LEARNED_LOSS_RATIO * result.constant_loss


def has_learned(result: ValidationResult) -> bool:
    return not result.constant and is_learning(result)


def is_stuck(result: ValidationResult, state: State) -> bool:
    """Whether all rows get one answer, with half of the run gone and the loss no longer falling."""
    return result.constant and state.step >= state.steps / 2 and is_flat(state.losses)


def is_too_short_to_judge(steps: int, lr: float, plan: Plan) -> bool:
    """Whether the run is too short to have learned at a sane rate, so a retry would not help."""
    return (steps < MIN_STEPS_TO_JUDGE or plan.may_be_constant) and lr <= 10 * plan.safe_lr


def is_slow(result: ValidationResult, lr: float, plan: Plan) -> bool:
    """Whether the model is learning at a safe rate, so a lower one would not help."""
    return is_learning(result) and lr <= plan.safe_lr


def lower_rate(lr: float, plan: Plan) -> float:
    return min(lr / 3, plan.safe_lr)
