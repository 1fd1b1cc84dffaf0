"""Trying a model's dials on the tuning rows, timing the best settings, and giving the verdict."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from alberti.checkpoint import Checkpoint
from alberti.checkpoint.dials import dialled
from alberti.compression.estimates import Comparison
from alberti.config import Config
from alberti.data import Example
from alberti.distillation.data import TeacherData, first_sequences
from alberti.engine.exits import ExitRule, confidence
from alberti.engine.network import Network
from alberti.tasks import Item, Task, task_of

TEACHER = "teacher"
THRESHOLDS = (
    *(0.3, 0.4, 0.5, 0.6, 0.65, 0.7, 0.74, 0.78, 0.81),
    *(0.84, 0.87, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.985, 0.99, 0.995),
)
EASINGS = (1.1, 1.25)
# Of texts, that a limit on depth may stop while unsure. It saves little, and is paid for dearly
# once texts are harder than the tuning rows.
MOST_CUT_SHORT = 0.02
TIMING_TOKENS, TIMING_SECONDS = 4096, 0.2


@dataclass(frozen=True)
class Candidate:
    """A stored model with a setting of its dials. The figures are from the tuning rows."""

    model: str
    depth: int
    exit_threshold: float | None
    keep_tokens: float
    score: float
    drop: float
    work: float  # passes a token; it only shortlists, and the clock decides
    texts_per_second: float = 0.0
    megabytes: float = 0.0
    exit_easing: float = 1.0

    def applied(self, model: Checkpoint) -> Checkpoint:
        threshold, keep = self.exit_threshold, self.keep_tokens
        model = replace(model, config=replace(model.config, exit_easing=self.exit_easing))
        return dialled(model, depth=self.depth, exit_threshold=threshold, keep_tokens=keep)


class Rule(NamedTuple):
    threshold: float | None
    easing: float


class Rows(NamedTuple):
    labelled: list[Example]
    everything: list[Example]  # the labelled ones, then some without labels
    teacher: list[Any]  # its answers to them


class Judge:
    def __init__(
        self,
        data: TeacherData,
        sides: Sequence[tuple[list[Example], list[Example]]],
        threads: int,
        timed: float,
    ) -> None:
        """`sides` are the labelled and unlabelled rows for tuning, then those for the verdict.

        Models are timed on about `timed` tokens.
        """
        self.task, self.threads, self._config = data.task, threads, data.teacher.config
        self.tuning, self._verdict = (
            Rows(rows, [*rows, *texts], self.answers(data.teacher, self.task, [*rows, *texts]))
            for rows, texts in sides
        )
        sizes = np.cumsum([item.size for item in self.encode(data.teacher, self.tuning.everything)])
        self._timed = self.tuning.everything[
            : int(np.searchsorted(sizes, min(timed, TIMING_TOKENS))) + 1
        ]

    def answers(self, model: Checkpoint, task: Task, examples: Sequence[Example]) -> list[Any]:
        items = self.encode(model, examples)
        return task.answers(examples, items, self._network(model).outputs(items))

    def speed(self, model: Checkpoint) -> float:
        """Texts a second, tokenising included."""
        network, task = self._network(model), task_of(model, "the model")
        network.outputs(first_sequences(task.encode(self._timed[:1], model.tokenizer), 1))
        count, clock = 0, time.perf_counter()
        while not count or time.perf_counter() - clock < TIMING_SECONDS:
            items = task.encode(self._timed, model.tokenizer)
            count += len(task.answers(self._timed, items, network.outputs(items)))
        return count / (time.perf_counter() - clock)

    def shortlist(self, name: str, model: Checkpoint, allowed: float) -> list[Candidate]:
        """The model's cheapest setting within the budget, and a few others along its frontier."""
        settings = sorted(self._settings(name, model), key=lambda c: (c.work, c.drop))
        front = [c for i, c in enumerate(settings) if all(c.drop < b.drop for b in settings[:i])]
        chosen = {
            next((c for c in front if c.drop <= allowed * factor + extra), front[-1])
            for factor, extra in ((1, 0), (0.6, 0), (0.3, 0), (1, 0.01))
        }
        chosen.add(settings[-1])  # with no shortcut, to fall back on
        timed = []
        for candidate in sorted(chosen, key=lambda c: c.work):
            applied = candidate.applied(model)
            speed, size = self.speed(applied), megabytes(applied)
            timed.append(replace(candidate, texts_per_second=speed, megabytes=size))
        return timed

    def verdict(self, candidate: Candidate, model: Checkpoint) -> Comparison:
        """Compare on rows that have chosen nothing."""
        task = self._calibrated(model) if self.task.fits_decisions else self._task(model)
        labelled, everything, teacher = self._verdict
        rounded = self._is_only_rounded(candidate.model, model.config)
        return Comparison(task, labelled, teacher, self.answers(model, task, everything), rounded)

    def finished(self, model: Checkpoint, verdict: Comparison) -> Checkpoint:
        """The model, calibrated. Where that moves its decisions, the verdict has done it."""
        task = verdict.task if self.task.fits_decisions else self._calibrated(model)
        return replace(model, task=task.settings())

    def _calibrated(self, model: Checkpoint) -> Task:
        """On the tuning rows."""
        rows, items = self.tuning.labelled, self.encode(model, self.tuning.labelled)
        return self._task(model).calibrated(rows, items, self._network(model).outputs(items))

    def _is_only_rounded(self, name: str, config: Config) -> bool:
        whole = replace(self._config, exits=config.exits, ranked=config.ranked, exit_threshold=None)
        return name == TEACHER and config == whole

    def _settings(self, name: str, model: Checkpoint) -> Iterator[Candidate]:
        """One run gives every exit's outputs, from which each setting's answers follow."""
        config, task, (labelled, everything, teacher) = model.config, self._task(model), self.tuning
        network, items = self._network(model), self.encode(model, everything)
        last = len(config.passes)
        depths = range(1 if config.exits else last, last + 1)
        exits = np.concatenate(
            [
                np.stack(
                    [network.engine.head(np.ascontiguousarray(rows[:, d - 1]), d) for d in depths]
                )
                for rows in network.trace(items)
            ],
            axis=1,
        )  # [depths, R, C]
        ends = np.cumsum([item.reads for item in items])[:-1]
        costs = np.cumsum(config.keep ** np.arange(last))[depths.start - 1 :]
        reads, seen = np.arange(exits.shape[1]), set()
        leaves = task.loss_kind == "softmax"
        mixed = leaves and len(reads) == len(items)  # no text has windows, which could leave apart
        fixed = [self._tuning_answers(task, items, np.split(rows, ends)) for rows in exits if mixed]
        for depth, rule, taken in _exit_rules(exits, depths, leaves=leaves):
            if (key := taken.tobytes()) in seen:
                continue
            seen.add(key)
            if mixed:
                answers = [fixed[index][row] for row, index in enumerate(taken.tolist())]
            else:
                answers = self._tuning_answers(task, items, np.split(exits[taken, reads], ends))
            whole = depth == last and not rule.threshold
            rounded = whole and self._is_only_rounded(name, replace(config, exit_threshold=None))
            both = Comparison(task, labelled, teacher, answers, rounded)
            figures = both.score(answers), both.steadied(choosing=True), float(costs[taken].mean())
            yield Candidate(
                name, depth, rule.threshold, config.keep, *figures, exit_easing=rule.easing
            )

    def _tuning_answers(
        self, task: Task, items: list[Item], outputs: list[np.ndarray]
    ) -> list[Any]:
        count, examples = len(self.tuning.labelled), self.tuning.everything
        own = examples[:count], items[:count], outputs[:count]
        fitted = task.calibrated(*own) if task.fits_decisions else task
        rest = fitted.answers(examples[count:], items[count:], outputs[count:])
        return [*task.fair_answers(*own), *rest]

    def _task(self, model: Checkpoint) -> Task:
        return replace(self.task, max_length=min(self.task.max_length, model.config.max_positions))

    def encode(self, model: Checkpoint, examples: Sequence[Example]) -> list[Item]:
        return self._task(model).encode(examples, model.tokenizer)

    def _network(self, model: Checkpoint) -> Network:
        head = self.task.head(model.config)
        return Network(model.config, head, model.weights, threads=self.threads)


def _exit_rules(
    exits: np.ndarray, depths: range, *, leaves: bool
) -> Iterator[tuple[int, Rule, np.ndarray]]:
    """Each depth and rule, with the exit that every read takes. `exits` is `[depths, R, C]`."""
    for index, depth in enumerate(depths):
        yield depth, Rule(None, 1.0), np.full(exits.shape[1], index)
    for easing in EASINGS if leaves else ():
        sure = np.stack(
            [
                confidence(rows * ExitRule((), easing).sharpness(d), multilabel=False)
                for rows, d in zip(exits, depths, strict=True)
            ]
        )
        for threshold in THRESHOLDS:
            enough = sure >= threshold
            first = np.where(enough.any(0), enough.argmax(0), len(depths))
            # Deepest first: of limits that no tuning row meets, that one is the safest.
            for index in range(len(depths) - 1, 0, -1):
                if index < len(depths) - 1 and np.mean(first > index) > MOST_CUT_SHORT:
                    break
                yield depths[index], Rule(threshold, easing), np.minimum(first, index)


def megabytes(model: Checkpoint) -> float:
    """The size of its folder. In int8, the other matrices are stored as float16."""
    halved = model.int8
    sizes = (
        a.nbytes // (1 + (halved and a.ndim == 2 and a.itemsize == 4))
        for a in model.weights.values()
    )
    return (sum(sizes) + len(model.tokenizer.serialised().encode())) / 1e6
