"""The one training loop."""

import logging
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from alberti.errors import CheckFailed
from alberti.training import health
from alberti.training.interrupts import Interrupted, StopRequest
from alberti.training.objective import Verdict
from alberti.training.planning import spendable
from alberti.training.progress import Progress, duration
from alberti.training.run import Run, Saved
from alberti.training.schedule import Plan, batch_at, rate_factor
from alberti.training.stepper import Stepper

log = logging.getLogger("alberti")

KEPT_LOSSES = 600


@dataclass
class Best:
    step: int
    score: float
    constant: bool
    learned: bool


@dataclass
class State:
    """With the weights and the optimiser's moments, all that a resumed run needs."""

    steps: int  # the plan's, or fewer under a time budget
    lr: float
    step_seconds: float
    step: int = 0  # steps done; also the position in the data and the random state
    start: int = 0  # where the present attempt began, and its warm-up with it
    reviewed: int = 0
    validated: int = 0
    losses: list[float] = field(default_factory=list)  # the latest of this attempt
    best: Best | None = None
    worse: int = 0  # validations since the best
    bad_steps: int = 0  # in a row
    skipped: int = 0
    collapses: list[str] = field(default_factory=list)
    stopped_early: bool = False
    seconds: float = 0.0


class Loop:
    """Train, validate, keep the best, recover from a collapse, and save as it goes.

    Every rank runs this and takes the same decisions; the main rank's clock is the only clock.
    """

    def __init__(self, stepper: Stepper, plan: Plan, run: Run, started: float) -> None:
        self.stepper, self.plan, self.run = stepper, plan, run
        self.settings, self.cluster = stepper.settings, stepper.cluster
        self.state = State(steps=plan.steps, lr=plan.lr, step_seconds=plan.step_seconds)
        self.best_weights: dict[str, Tensor] = {}
        self.best_outputs: list[np.ndarray] = []  # on the validation rows
        self._started, self._saved_at = started, time.monotonic()

    def train(self, progress: Progress) -> None:
        """Leave the best weights in the model."""
        state = self.state
        with StopRequest() as stop:
            self._keep_time(stop)
            self._announce()
            while True:
                if state.reviewed < state.step:
                    self._review(stop)
                if state.step >= state.steps or state.stopped_early:
                    break
                self._step()
                progress.show(state.step, state.steps, state.losses, self._seconds_left())
                self._keep_time(stop)
        self.stepper.restore(self.best_weights)
        self.best_weights.clear()  # saving the model needs their memory, and that of the moments
        self.stepper.restart()

    def _step(self) -> None:
        state, settings = self.state, self.settings
        factor = rate_factor(
            state.step - state.start, state.steps - state.start, settings.warmup, settings.schedule
        )
        sizes = self.stepper.objective.sizes
        rows = batch_at(state.step, len(sizes), settings.batch_size, settings.seed)
        forgiven, clock = self.stepper.seeking_scale, time.monotonic()
        result = self.stepper.step(rows, state.step, state.lr * factor)
        state.step += 1
        weight = max(0.02, 1 / (state.step + 1))  # a mean at first, then a moving one
        state.step_seconds += weight * (time.monotonic() - clock - state.step_seconds)
        if result.applied:
            state.losses = [*state.losses[1 - KEPT_LOSSES :], result.loss]
            state.bad_steps = 0
            self.run.record("train", state.step, lr=state.lr * factor, **result._asdict())
        else:
            state.skipped += 1
            state.bad_steps += not forgiven
            self.run.record("skipped", state.step)

    def _review(self, stop: StopRequest) -> None:
        """After each step: validate if it is time, or glance at a few rows if the loss is flat."""
        state, plan = self.state, self.plan
        due = state.step * plan.validations // state.steps > (
            state.validated * plan.validations // state.steps
        )
        # Under a time budget the end moves, and could make the same validation due twice.
        due = due and 2 * (state.step - state.validated) * plan.validations >= state.steps
        glance = max(10, min(100, state.steps // 20))
        if state.bad_steps >= health.MAX_BAD_STEPS:
            self._recover(f"{state.bad_steps} steps in a row were not finite")
        elif due or state.step >= state.steps:
            self._validate(stop)
        elif state.step % glance == 0 and health.is_flat(state.losses[-glance:]):
            verdict, _ = self._judge(min(health.SAMPLE_ROWS, plan.valid_rows), stop)
            if health.ignores_input(verdict, plan):
                self._recover("its loss is flat and its outputs ignore the text")
        state.reviewed = state.step

    def _validate(self, stop: StopRequest) -> None:
        state, plan = self.state, self.plan
        verdict, outputs = self._judge(plan.valid_rows, stop)
        state.validated = state.step
        if not verdict.metrics:
            return self._recover("its outputs are not finite")
        self.run.record("valid", state.step, loss=verdict.loss, **verdict.metrics)
        scores = ", ".join(f"{name} {value:.3f}" for name, value in verdict.metrics.items())
        if health.ignores_input(verdict, plan):
            return self._recover("its outputs ignore the text")
        # A constant answer's accuracy is only the size of the largest class: it is not shown.
        scores = "one answer for every row" if verdict.constant else scores
        log.info(f"Step {state.step:,}: validation loss {verdict.loss:.3f}, {scores}")

        best = state.best
        if best is None or (not verdict.constant, verdict.score) >= (not best.constant, best.score):
            best = Best(state.step, verdict.score, verdict.constant, health.has_learned(verdict))
            state.best, state.worse = best, 0
            self.best_weights.clear()  # first, so that there are never two copies
            self.best_weights, self.best_outputs = self.stepper.snapshot(), outputs
        else:
            state.worse += 1

        finished = state.step >= state.steps
        stuck = verdict.constant and state.step >= state.steps / 2 and health.is_flat(state.losses)
        slow = health.is_learning(verdict) and state.lr <= plan.safe_lr  # a lower rate is no cure
        failed = best.constant if finished else stuck and not slow
        if failed and not health.is_trial(state.steps, state.lr, plan):
            if not slow:
                return self._recover("it gives one answer for every row")
            self.cluster.from_main(self.run.discard_checkpoint)
            raise CheckFailed(
                f"After {state.step:,} steps the model is learning, but still gives one answer for "
                "every row. No model was saved. Give it more rows, --epochs or time."
            )
        if not finished and not best.constant and 0 < self.settings.patience <= state.worse:
            log.info(f"Stopping early: no gain since step {best.step:,}.")
            state.stopped_early = True
        return None

    def _judge(self, rows: int, stop: StopRequest) -> tuple[Verdict, list[np.ndarray]]:
        outputs = self.stepper.outputs(rows, stop)
        if outputs is None:  # the review is still owed, and the resumed run makes it
            self._save()
            raise self._interrupted()
        return self.stepper.objective.judge(outputs), outputs

    def _recover(self, cause: str) -> None:
        """Go back to the last weights worth having, and on from there at a lower rate."""
        state = self.state
        collapse = f"Training collapsed at step {state.step:,} with rate {state.lr:.2g}: {cause}."
        state.collapses.append(collapse)
        self.run.record("collapse", state.step, lr=state.lr)
        anchor = state.best if state.best and state.best.learned else None
        out_of_time = self._affordable() < health.MIN_STEPS_TO_JUDGE
        if len(state.collapses) > health.MAX_RETRIES or out_of_time:
            if anchor is None:
                self.cluster.from_main(self.run.discard_checkpoint)
                remedy = "Allow more time" if out_of_time else "Try more --epochs, --class-weights"
                raise CheckFailed(
                    f"{collapse} No model was saved, after {len(state.collapses)} attempt(s). "
                    f"{remedy} or another --lr, and check that the labels follow from the text."
                )
            log.warning(f"{collapse} Keeping the model from step {anchor.step:,}.")
            state.stopped_early = True
            return
        if anchor:
            self.stepper.restore(self.best_weights)
        else:
            self.stepper.reset()
        self.stepper.restart()
        state.step = state.start = state.validated = anchor.step if anchor else 0
        state.best, state.losses, state.bad_steps, state.worse = anchor, [], 0, 0
        state.lr = health.lower_rate(state.lr, self.plan)
        log.warning(f"{collapse} Going back to step {state.step:,} to retry at {state.lr:.2g}.")

    def _keep_time(self, stop: StopRequest) -> None:
        """Fit the remaining steps to the time budget, save when it is due, and stop if asked."""
        state = self.state
        since_save = time.monotonic() - self._saved_at
        save = since_save >= (self.settings.seconds("save_every") or 0)
        votes = self.cluster.gather((stop(), save, self._steps_in_time()))
        _, save, affordable = votes[0]
        if state.step < state.steps:
            state.steps = max(state.step + (state.reviewed == state.step), state.step + affordable)
            state.steps = min(self.plan.steps, state.steps)
        stopping = any(vote[0] for vote in votes)
        if save or stopping:
            self._save()
        if stopping:
            raise self._interrupted()

    def _affordable(self) -> int:
        return self.cluster.from_main(self._steps_in_time)

    def _steps_in_time(self) -> int:
        if self.plan.time_budget is None:
            return 2**62
        left = spendable(self.plan.time_budget) - self.seconds - self._validation_seconds_left()
        return max(0, int(left / self.state.step_seconds))

    def _validation_seconds_left(self) -> float:
        state, plan = self.state, self.plan
        count = max(1, plan.validations - state.validated * plan.validations // state.steps)
        return count * plan.validation_seconds * state.step_seconds / plan.step_seconds

    def _seconds_left(self) -> float:
        state = self.state
        return (state.steps - state.step) * state.step_seconds + self._validation_seconds_left()

    @property
    def seconds(self) -> float:
        """Time spent on the run, before any interruption too."""
        return time.monotonic() - self._started

    def _announce(self) -> None:
        state, plan = self.state, self.plan
        epochs = state.steps / -(-len(self.stepper.objective.sizes) // self.settings.batch_size)
        cut = f", cut from {plan.steps:,} to fit the time" if state.steps < plan.steps else ""
        log.info(
            f"{state.steps:,} steps ({epochs:.2g} epochs{cut}) at rate {state.lr:.2g}, in "
            f"{plan.precision} on {self.cluster.size} x {self.cluster.device.type}: "
            f"about {duration(self._seconds_left())}."
        )

    def _save(self) -> None:
        self.state.seconds = self.seconds
        tensors = self.stepper.tensors() | {f"best/{k}": v for k, v in self.best_weights.items()}
        notes: dict[str, Any] = {"plan": asdict(self.plan), "state": asdict(self.state)}
        notes["scaler"] = self.stepper.scaler.state_dict()
        self.cluster.from_main(lambda: self.run.save(Saved(tensors, notes)))
        self._saved_at = time.monotonic()

    def resume(self, saved: Saved) -> None:
        values = saved.notes["state"]
        self.state = State(**values | {"best": values["best"] and Best(**values["best"])})
        self.stepper.load(saved.tensors, saved.notes["scaler"])
        self.best_weights = {
            name.removeprefix("best/"): tensor.clone()
            for name, tensor in saved.tensors.items()
            if name.startswith("best/")
        }
        self._started -= self.state.seconds
        log.info(f"Resuming at step {self.state.step:,} of {self.state.steps:,}.")

    def _interrupted(self) -> Interrupted:
        return Interrupted(
            f"Stopped and saved at step {self.state.step:,}. Repeat the command with --resume."
        )
