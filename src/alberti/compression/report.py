"""The figures of a search: the chosen setting, and the frontier around it. Drops are in points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from alberti.analysis.card_scores import card_scores
from alberti.checkpoint.sizes import megabytes
from alberti.compression import verdict
from alberti.compression.candidates import Candidate
from alberti.compression.reference import Reference
from alberti.compression.settings import Goal
from alberti.compression.speeds import SpeedBaseline, candidate_speeds
from alberti.compression.verdict import Verdict
from alberti.publishing.summary import compression_summary
from alberti.tasks import Task
from alberti.training.data import Scored
from alberti.training.split import Split
from alberti.training.teacher.interface import TIMING_SECONDS

SHOWN_LABELS = 5
MUCH_FASTER = 1.5


@dataclass(frozen=True)
class Sweep:
    """The verdicts on one network's settings, from safe to bold."""

    name: str
    split: Split
    reference: Reference
    verdicts: list[Verdict]
    rows_per_second: float  # of the network in fp32
    facts: dict[str, Any] = field(default_factory=dict)  # for the report, if one is saved

    @property
    def plain(self) -> Verdict:
        """The verdict on the network in int8 at full depth."""
        return self.verdicts[0]

    def score(self, each: Verdict) -> float:
        scored, drop = self._measured(each)
        return scored.score(self.reference.task) - drop

    def card_scores(self, each: Verdict) -> dict[str, Any]:
        """A setting's scores with their intervals, for the model card."""
        task = self.reference.task
        scored, drop = self._measured(each)
        found = card_scores(task, scored.rows.examples, scored.answers(task))
        for name, entry in found["metrics"].items():
            if name in task.metrics:
                entry["score"] -= drop
                entry["interval"] = [end - drop for end in entry["interval"]]
        return found

    def _measured(self, each: Verdict) -> tuple[Scored, float]:
        """The labelled outputs that give a setting's score, and the drop to subtract from it.

        A setting that was judged on other rows gets the fp32 model's score, less its expected drop.
        """
        reference = self.reference
        if reference.judged is reference.labelled:
            return each.candidate.scored, 0.0
        return reference.labelled, max(0.0, reference.own_drop(each.candidate).value)


def summarise(
    sweeps: Sequence[Sweep], chosen: Verdict, baseline: SpeedBaseline, goal: Goal
) -> dict[str, Any]:
    """The report that `compress` returns and the card shows. A teacher's sweep must be first."""
    baseline_speed, timed = time_settings(sweeps, chosen, baseline)
    reference, task = sweeps[0].reference, sweeps[0].reference.task
    gives_score = sweeps[0].split.gives_score
    figures = {
        each: {
            "model": _describe(sweep.name, each.candidate),
            **({"score": sweep.score(each)} if gives_score else {}),
            "drop": 100 * each.drop.value,
            "margin": 100 * each.margin,
            "texts_per_second": timed[each],
            "speedup": timed[each] / baseline_speed,
            "megabytes": megabytes(each.candidate.model),
        }
        for sweep in sweeps
        for each in sweep.verdicts
        if each in timed
    }
    rows, (low, high) = chosen.drop.rows, verdict.interval(chosen.drop)
    is_confirmed = high <= goal.allowed
    needed = None if is_confirmed else verdict.rows_to_confirm(rows, (low, high), goal.allowed)
    report = figures[chosen] | {
        "metric": task.metric,
        "timed_against": baseline.name,
        "examples": rows,
        "max_drop": goal.max_drop,
        "interval": [100 * low, 100 * high],
        "verdict": "confirmed" if is_confirmed else "unconfirmed",
        "rows_to_confirm": needed,
        "exits": _exit_shares(chosen.candidate),
        "lost_recall": _lost_recall(task, chosen),
        "frontier": [
            own | {"outcome": _outcome(each, chosen, goal)} for each, own in figures.items()
        ],
    }
    if gives_score:
        report["teacher_score"] = (reference.teacher or reference.labelled).score(task)
    sentences = [compression_summary(report), *_near_miss(figures, chosen, goal)]
    return {"summary": " ".join(sentences)} | report


def time_settings(
    sweeps: Sequence[Sweep], chosen: Verdict, baseline: SpeedBaseline
) -> tuple[float, dict[Verdict, float]]:
    """Texts a second for the baseline, and for a few settings that include the chosen one."""
    first = sweeps[0]
    flops = TIMING_SECONDS * first.rows_per_second * first.plain.candidate.flops
    found: dict[Verdict, float] = {}
    for sweep in sweeps:
        count = len(sweep.verdicts)
        places = {0, count // 2, count - 2, count - 1}  # the safest, the middle and the boldest two
        shown = [each for n, each in enumerate(sweep.verdicts) if n in places or each is chosen]
        timed = candidate_speeds([each.candidate for each in shown], sweep.reference.task, flops)
        found.update(zip(shown, timed, strict=True))
    return baseline.model.bulk_speed(first.reference.judged.rows.examples), found


def _describe(name: str, candidate: Candidate) -> str:
    config = candidate.model.config
    layers = f"{len(config.passes)} {'layer' if len(config.passes) == 1 else 'layers'}"
    if config.thresholds:
        layers = f"{candidate.depths.mean():.1f} of {layers} on average"
    return f"{name} in int8, {layers}"


def _outcome(each: Verdict, chosen: Verdict, goal: Goal) -> str:
    if not each.passed:
        return "failed"
    if each is chosen:
        return "saved"
    return "passed" if verdict.fits(each.candidate, goal) else "too large"


def _near_miss(figures: Mapping[Verdict, dict[str, Any]], chosen: Verdict, goal: Goal) -> list[str]:
    """A sentence on a much faster setting, if one failed though its drop was within the limit."""
    near = [each for each in figures if not each.passed and each.drop.value <= goal.allowed]
    best = max([chosen, *near], key=lambda each: figures[each]["speedup"])
    if (gain := figures[best]["speedup"] / figures[chosen]["speedup"]) <= MUCH_FASTER:
        return []
    allowed = verdict.points_to_allow([best])
    remedy = f", or allow a --max-drop of about {allowed:g}" if allowed > goal.max_drop else ""
    return [
        f"A model {gain:.1f} times as fast ({figures[best]['model']}) failed only by its margin or "
        f"by a label's recall. For that one, give more rows in --valid{remedy}."
    ]


def _exit_shares(candidate: Candidate) -> list[dict[str, Any]]:
    shares = np.bincount(candidate.depths) / len(candidate.depths)
    return [
        {"exit": f"after pass {depth}" if depth else "n-grams", "depth": depth, "share": share}
        for depth, share in enumerate(shares.tolist())
        if share
    ]


def _lost_recall(task: Task, judged: Verdict) -> list[dict[str, Any]]:
    """The labels that lost most, in points, if the task has labels."""
    lost = judged.drop.recall
    worst = np.argsort(-lost, kind="stable")[:SHOWN_LABELS]
    return [{"label": task.labels[n], "lost": 100 * float(lost[n])} for n in worst if lost[n] > 0]
