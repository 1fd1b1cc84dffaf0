"""The result of a search, as figures and in words. Drops are in points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from alberti.analysis.card_scores import card_scores
from alberti.analysis.timing import texts_per_second
from alberti.checkpoint.sizes import megabytes
from alberti.compression import verdict
from alberti.compression.candidates import Candidate
from alberti.compression.reference import Reference
from alberti.compression.settings import Goal
from alberti.compression.verdict import Verdict
from alberti.data import Example
from alberti.engine.network import Network
from alberti.tasks import Task
from alberti.training.data import EncodedRows, Scored
from alberti.training.split import Split
from alberti.training.teacher.interface import FEWEST_TIMED, MOST_TIMED, TIMING_SECONDS, Teacher

SHOWN_LABELS = 5
MUCH_FASTER = 1.5


@dataclass(frozen=True)
class Sweep:
    """The verdicts on one network's settings, from safe to bold, beginning with plain int8."""

    name: str
    split: Split
    reference: Reference
    verdicts: list[Verdict]
    rows_per_second: float  # of the network in fp32
    facts: dict[str, Any] = field(default_factory=dict)  # for the report, if one is saved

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


@dataclass(frozen=True)
class Yardstick:
    """The fp32 model that speeds are multiples of."""

    name: str
    model: Teacher


def speeds(
    sweeps: Sequence[Sweep], chosen: Verdict, yardstick: Yardstick
) -> tuple[float, dict[Verdict, float]]:
    """Texts a second for the yardstick, and for a few settings that include the chosen one."""
    flops = TIMING_SECONDS * sweeps[0].rows_per_second * sweeps[0].verdicts[0].candidate.flops
    threads, found = torch.get_num_threads(), {}
    for sweep in sweeps:
        task, plain, count = sweep.reference.task, sweep.verdicts[0].candidate, len(sweep.verdicts)
        places = {0, count // 2, count - 2, count - 1}
        shown = [each for n, each in enumerate(sweep.verdicts) if n in places or each is chosen]
        rows = _timed_rows(plain.scored.rows, flops / plain.flops)
        timed = texts_per_second([each.candidate.model for each in shown], rows, threads)
        for each, speed in zip(shown, timed, strict=True):
            found[each] = _on_unseen_texts(each.candidate, task, rows, speed, timed[0])
    return yardstick.model.bulk_speed(sweeps[0].reference.judged.rows.examples), found


def _timed_rows(rows: EncodedRows, count: float) -> list[Example]:
    return list(islice(cycle(rows.examples), int(np.clip(count, FEWEST_TIMED, MOST_TIMED))))


def _on_unseen_texts(
    candidate: Candidate, task: Task, rows: list[Example], speed: float, at_full_depth: float
) -> float:
    """Correct a speed for unseen texts, which take more passes than training rows do."""
    model = candidate.model
    if not model.config.thresholds:
        return speed
    items = task.encode(rows, model.tokenizer)
    taken = [depth for _, depth in Network.of(model, threads=torch.get_num_threads()).run(items)]
    timed = np.average(taken, weights=[item.size for item in items])
    usual = np.average(candidate.depths, weights=candidate.lengths)
    skipped = max(0, usual - timed) / max(1, len(model.config.passes) - timed)
    return float(1 / (1 / speed + skipped * max(0, 1 / at_full_depth - 1 / speed)))


def summarise(
    sweeps: Sequence[Sweep], chosen: Verdict, yardstick: Yardstick, goal: Goal
) -> dict[str, Any]:
    """The report that `compress` returns and the card shows. A teacher's sweep must be first."""
    unit, timed = speeds(sweeps, chosen, yardstick)
    reference, task = sweeps[0].reference, sweeps[0].reference.task
    gives_score = sweeps[0].split.gives_score

    def outcome(each: Verdict) -> str:
        if not each.passed:
            return "failed"
        if each is chosen:
            return "saved"
        return "passed" if verdict.fits(each.candidate, goal) else "too large"

    points = {
        each: {
            "model": describe(sweep.name, each.candidate),
            **({"score": sweep.score(each)} if gives_score else {}),
            "drop": 100 * each.drop.value,
            "margin": 100 * each.margin,
            "texts_per_second": timed[each],
            "speedup": timed[each] / unit,
            "megabytes": megabytes(each.candidate.model),
            "outcome": outcome(each),
        }
        for sweep in sweeps
        for each in sweep.verdicts
        if each in timed
    }
    low, high = verdict.interval(drop := chosen.drop)
    is_confirmed = high <= goal.allowed
    needed = None if is_confirmed else verdict.rows_to_confirm(drop.rows, (low, high), goal.allowed)
    found = {name: value for name, value in points[chosen].items() if name != "outcome"} | {
        "metric": task.metric,
        "timed_against": yardstick.name,
        "examples": drop.rows,
        "max_drop": goal.max_drop,
        "interval": [100 * low, 100 * high],
        "verdict": "confirmed" if is_confirmed else "unconfirmed",
        "rows_to_confirm": needed,
        "exits": _exit_shares(chosen.candidate),
        "lost_recall": _lost_recall(task, chosen),
        "frontier": list(points.values()),
    }
    if gives_score:
        found["teacher_score"] = (reference.teacher or reference.labelled).score(task)
    sentences = [what_it_is(found), speed_and_size(found), _cost(found)]
    return {"summary": " ".join([*sentences, *_missed(points, chosen, goal)])} | found


def describe(name: str, candidate: Candidate) -> str:
    config = candidate.model.config
    layers = f"{len(config.passes)} {'layer' if len(config.passes) == 1 else 'layers'}"
    if config.thresholds:
        layers = f"{candidate.depths.mean():.1f} of {layers} on average"
    return f"{name} in int8, {layers}"


def what_it_is(found: Mapping[str, Any]) -> str:
    sentence = f"The result is {found['model']}."
    if (first := found["exits"][0])["depth"] == 0:
        sentence += f" {first['share']:.0%} of texts are answered before the first layer."
    return sentence


def speed_and_size(found: Mapping[str, Any]) -> str:
    return (
        f"It takes {found['megabytes']:.1f} MB and answers {found['texts_per_second']:,.0f} texts "
        f"a second here: {found['speedup']:.1f} times as many as {found['timed_against']}."
    )


def _cost(found: Mapping[str, Any]) -> str:
    rows, (low, high) = f"{found['examples']:,}", found["interval"]
    limit = f"a drop of at most {found['max_drop']:g}"
    if found["verdict"] == "confirmed":
        known = f"That confirms {limit}."
    elif needed := found["rows_to_confirm"]:
        known = f"These {rows} rows cannot confirm {limit}; about {needed:,} could."
    else:
        known = f"These {rows} rows cannot confirm {limit}, and more are unlikely to."
    before = found.get("teacher_score")
    origin = "" if before is None else f" from the fp32 model's {100 * before:.1f}"
    return (
        f"That costs {found['drop']:.1f} points of {found['metric']} (95%: {low:.1f} to "
        f"{high:.1f}){origin}. {known}"
    )


def _missed(points: Mapping[Verdict, dict[str, Any]], chosen: Verdict, goal: Goal) -> list[str]:
    """A sentence on a much faster setting, if one failed though its drop was within the limit."""
    near = [each for each in points if not each.passed and each.drop.value <= goal.allowed]
    best = max([chosen, *near], key=lambda each: points[each]["speedup"])
    if (gain := points[best]["speedup"] / points[chosen]["speedup"]) <= MUCH_FASTER:
        return []
    allowed = verdict.points_to_allow([best])
    remedy = f", or allow a --max-drop of about {allowed:g}" if allowed > goal.max_drop else ""
    return [
        f"A model {gain:.1f} times as fast ({points[best]['model']}) failed only by its margin or "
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
