"""The training loop. Read `Loop.train` first: the other methods follow in the order of use."""

import logging
import time
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor

from alberti.errors import CheckFailed
from alberti.training.loop import health
from alberti.training.loop.clock import Clock
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.interrupts import Interrupted, StopRequest
from alberti.training.loop.objective import ValidationResult
from alberti.training.loop.progress import Progress, duration
from alberti.training.loop.saved import Saved
from alberti.training.loop.schedule import batch_at, is_validation_due, rate_factor, steps_per_epoch
from alberti.training.loop.state import Best, State
from alberti.training.loop.stepper import Stepper

log = logging.getLogger("alberti")

KEPT_LOSSES = 600
BEST = "best/"  # the prefix of the best weights in a checkpoint


class TrainingFailed(CheckFailed):
    """The run has no model worth keeping."""

    def __init__(self, message: str, collapses: list[str]) -> None:
        super().__init__(message)
        self.collapses = collapses


class Loop:
    """Train, validate, keep the best, recover from a collapse, and save as it goes.

    Every rank runs this and takes the same decisions; the main rank's clock is the only clock.
    """

    def __init__(
        self,
        stepper: Stepper,
        folder: RunFolder,
        clock: Clock,
        state: State,
        best_weights: dict[str, Tensor],
    ) -> None:
        self.stepper, self.folder, self.clock, self.state = stepper, folder, clock, state
        self.plan, self.settings, self.cluster = clock.plan, stepper.settings, stepper.cluster
        self._best_weights = best_weights
        self._best_outputs: list[np.ndarray] = []  # on the validation rows
        self._stop, self._saved_at = StopRequest(), time.monotonic()

    def train(self) -> list[np.ndarray]:
        """Leave the best weights in the model, and return their outputs on the validation rows."""
        state = self.state
        with self._stop, Progress() as progress:
            self._between_steps()
            self._announce()
            while True:
                # This comes first: a run that was stopped before it checked a step resumes here.
                if state.reviewed < state.step:
                    if collapse := self._check_health():
                        self._recover(collapse)
                    state.reviewed = state.step
                if state.is_at_end or state.stopped_early:
                    break
                self._step()
                progress.show(state.step, state.steps, state.losses, self.clock.seconds_left(state))
                self._between_steps()
        if any(self.cluster.gather(self._stop())):  # asked during the last batch of a validation
            raise self._save_and_stop()
        self.stepper.restore(self._best_weights)
        self._best_weights.clear()  # saving the model needs their memory, and that of the moments
        self.stepper.restart()
        # A checkpoint holds the best weights, but not their outputs.
        outputs = self._best_outputs or self.stepper.outputs(self.plan.valid_rows)
        assert outputs
        return outputs

    def _between_steps(self) -> None:
        """Fit the remaining steps to the time budget, save when it is due, and stop if asked."""
        state = self.state
        is_due = time.monotonic() - self._saved_at >= self.settings.seconds_between_saves
        ranks = self.cluster.gather((self._stop(), is_due, self.clock.affordable_steps(state)))
        _, is_due, affordable = ranks[0]  # The main rank's clock decides, but any rank may stop.
        if not state.is_at_end:
            fewest = 1 if state.reviewed == state.step else 0  # the last step must be checked
            state.steps = min(self.plan.steps, state.step + max(fewest, affordable))
        if any(is_stopping for is_stopping, _, _ in ranks):
            raise self._save_and_stop()
        if is_due:
            self._save()

    def _announce(self) -> None:
        state, plan = self.state, self.plan
        per_epoch = steps_per_epoch(len(self.stepper.objective.sizes), self.settings.batch_size)
        cut = f", cut from {plan.steps:,} to fit the time" if state.steps < plan.steps else ""
        log.info(
            f"{state.steps:,} steps ({state.steps / per_epoch:.2g} epochs{cut}) at rate "
            f"{state.lr:.2g}, in {plan.precision} on {self.cluster.size} x "
            f"{self.cluster.device.type}: about {duration(self.clock.seconds_left(state))}."
        )

    def _step(self) -> None:
        state, settings, sizes = self.state, self.settings, self.stepper.objective.sizes
        done, total = state.step - state.attempt_start, state.steps - state.attempt_start
        lr = state.lr * rate_factor(done, total, settings.warmup, settings.schedule)
        rows = batch_at(state.step, len(sizes), settings.batch_size, settings.seed)
        may_overflow, started = self.stepper.seeking_scale, time.monotonic()
        result = self.stepper.step(rows, state.step, lr)
        state.step += 1
        weight = max(0.02, 1 / (state.step + 1))  # The plain mean turns into a moving average.
        state.step_seconds += weight * (time.monotonic() - started - state.step_seconds)
        if result.applied:
            state.losses = [*state.losses[1 - KEPT_LOSSES :], result.loss]
            state.bad_steps = 0
            self.folder.record("train", state.step, lr=lr, **result._asdict())
        else:
            state.skipped += 1
            state.bad_steps += not may_overflow
            self.folder.record("skipped", state.step)

    def _check_health(self) -> str | None:
        """Validate if it is time, or look at a few rows if the loss is flat.

        Returns the sign of a collapse, if there is one.
        """
        state, plan = self.state, self.plan
        if state.bad_steps >= health.MAX_BAD_STEPS:
            return f"{state.bad_steps} steps in a row were not finite"
        if is_validation_due(state.step, state.validated, state.steps, plan.validations):
            return self._validate()
        interval = health.check_interval(state.steps)
        if state.step % interval == 0 and health.is_flat(state.losses[-interval:]):
            result, _ = self._evaluate(min(health.SAMPLE_ROWS, plan.valid_rows))
            if health.ignores_input(result, plan):
                return "its loss is flat and its outputs ignore the text"
        return None

    def _validate(self) -> str | None:
        """Score the model, keep it if it is the best, and stop if it no longer gains."""
        state, plan = self.state, self.plan
        result, outputs = self._evaluate(plan.valid_rows)
        state.validated = state.step
        if not result.metrics:
            return "its outputs are not finite"
        if plan.has_held_out_rows:
            self.folder.record("valid", state.step, loss=result.loss, **result.metrics)
        if health.ignores_input(result, plan):
            return "its outputs ignore the text"
        if plan.has_held_out_rows:
            log.info(f"Step {state.step:,}: validation loss {result.loss:.3f}, {_shown(result)}")

        best = state.best
        # A model whose answers vary beats a constant one, whatever their scores.
        if best is None or (not result.constant, result.score) >= (not best.constant, best.score):
            best = Best(state.step, result.score, result.constant, health.has_learned(result))
            state.best, state.validations_since_best = best, 0
            self._best_weights.clear()  # first, so that there are never two copies
            self._best_weights, self._best_outputs = self.stepper.snapshot(), outputs
        else:
            state.validations_since_best += 1

        is_slow = health.is_slow(result, state.lr, plan)
        is_stuck = health.is_stuck(result, state) and not is_slow
        has_failed = best.constant if state.is_at_end else is_stuck
        if has_failed and not health.is_too_short_to_judge(state.steps, state.lr, plan):
            if not is_slow:
                return "it gives one answer for every row"
            raise self._failure(
                f"After {state.step:,} steps the model is learning, but still gives one answer for "
                "every row. No model was saved. Give it more rows, --epochs or time."
            )
        is_stale = 0 < self.settings.patience <= state.validations_since_best
        if is_stale and not (state.is_at_end or best.constant):
            log.info(f"Stopping early: no gain since step {best.step:,}.")
            state.stopped_early = True
        return None

    def _evaluate(self, rows: int) -> tuple[ValidationResult, list[np.ndarray]]:
        outputs = self.stepper.outputs(rows, self._stop)
        if outputs is None:  # a stop was requested; the resumed run validates again
            raise self._save_and_stop()
        return self.stepper.objective.evaluate(outputs), outputs

    def _recover(self, cause: str) -> None:
        """Go back to the last weights worth having, and on from there at a lower rate."""
        state = self.state
        collapse = f"Training collapsed at step {state.step:,} with rate {state.lr:.2g}: {cause}."
        state.collapses.append(collapse)
        self.folder.record("collapse", state.step, lr=state.lr)
        good = state.best if state.best and state.best.learned else None
        affordable = self.cluster.from_main(lambda: self.clock.affordable_steps(state))
        out_of_time = affordable < health.MIN_STEPS_TO_JUDGE
        if len(state.collapses) > health.MAX_RETRIES or out_of_time:
            if good is None:
                remedy = "Allow more time" if out_of_time else "Try more --epochs, --class-weights"
                raise self._failure(
                    f"{collapse} No model was saved, after {len(state.collapses)} attempt(s). "
                    f"{remedy} or another --lr, and check that the labels follow from the text."
                )
            log.warning(f"{collapse} Keeping the model from step {good.step:,}.")
            state.stopped_early = True
            return
        if good:
            self.stepper.restore(self._best_weights)
        else:
            self.stepper.reset()
        self.stepper.restart()
        state.step = state.attempt_start = state.validated = good.step if good else 0
        state.best, state.losses = good, []
        state.bad_steps = state.validations_since_best = 0
        state.lr = health.lower_rate(state.lr, self.plan)
        log.warning(f"{collapse} Going back to step {state.step:,} to retry at {state.lr:.2g}.")

    def _failure(self, message: str) -> TrainingFailed:
        self.cluster.from_main(self.folder.discard_checkpoint)
        return TrainingFailed(message, self.state.collapses)

    def _save_and_stop(self) -> Interrupted:
        self._save()
        return Interrupted(
            f"Stopped and saved at step {self.state.step:,}. Repeat the command with --resume."
        )

    def _save(self) -> None:
        self.state.seconds = self.clock.seconds
        tensors = self.stepper.tensors() | {BEST + k: v for k, v in self._best_weights.items()}
        notes: dict[str, Any] = {"plan": asdict(self.plan), "state": asdict(self.state)}
        notes["scaler"] = self.stepper.scaler.state_dict()
        self.cluster.from_main(lambda: self.folder.save(Saved(tensors, notes)))
        self._saved_at = time.monotonic()


def _shown(result: ValidationResult) -> str:
    if result.constant:  # its accuracy would be only the size of the largest class
        return "one answer for every row"
    return ", ".join(f"{name} {value:.3f}" for name, value in result.metrics.items())
