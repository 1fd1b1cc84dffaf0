"""The result of a search, as figures and in words. Drops are in points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alberti.analysis.resampling import difference_interval
from alberti.compression import verdict
from alberti.compression.candidates import Candidate
from alberti.compression.choice import Judged, fits
from alberti.compression.settings import Goal
from alberti.compression.verdict import Evaluator, Score
from alberti.quantization.sizes import megabytes

SHOWN_LABELS = 5
MUCH_FASTER = 1.5


@dataclass(frozen=True)
class Reference:
    """The fp32 teacher, on the held-out rows."""

    answers: list[Any]
    score: Score
    megabytes: float


def describe(candidate: Candidate) -> str:
    config = candidate.model.config
    passes = f"{len(config.passes)} {'pass' if len(config.passes) == 1 else 'passes'}"
    if config.thresholds:
        passes = f"{candidate.depths.mean():.2f} of {passes}"
    return f"{candidate.source}, int8, {passes}"


def worth_timing(ladder: Sequence[Judged], chosen: Judged) -> list[Judged]:
    """The safest setting, one on the way, the last that passed, the next, and the chosen one."""
    places = {0, len(ladder) // 2, len(ladder) - 2, len(ladder) - 1}
    return [each for place, each in enumerate(ladder) if place in places or each is chosen]


def summarise(
    chosen: Judged,
    speeds: Mapping[Judged, float],
    teacher_speed: float,
    teacher: Reference,
    evaluator: Evaluator,
    goal: Goal,
) -> dict[str, Any]:
    """What `compress` returns, and what the card shows. `speeds` are in texts a second."""

    def point(name: str, score: Score, speed: float, size: float, margin: float) -> dict[str, Any]:
        return {
            "model": name,
            "score": score.value,
            "drop": 100 * (teacher.score.value - score.value),
            "margin": 100 * margin,
            "texts_per_second": speed,
            "speedup": speed / teacher_speed,
            "megabytes": size,
        }

    def outcome(each: Judged) -> str:
        if not each.passed:
            return "failed"
        if each is chosen:
            return "saved"
        return "passed" if fits(each.candidate, goal) else "too large"

    points = {
        e: point(describe(e.candidate), e.score, speed, megabytes(e.candidate.model), e.margin)
        for e, speed in speeds.items()
    }
    first = point("teacher, fp32", teacher.score, teacher_speed, teacher.megabytes, 0)
    frontier = [first | {"outcome": ""}]
    frontier += [own | {"outcome": outcome(each)} for each, own in points.items()]
    rows, interval = teacher.score.rows, difference_interval(teacher.score, chosen.score)
    confirmed = interval[1] <= goal.allowed
    needed = None if confirmed else verdict.rows_to_confirm(rows, interval, goal.allowed)
    found = points[chosen] | {
        "metric": evaluator.task.metric,
        "examples": rows,
        "teacher_score": teacher.score.value,
        "agreement": evaluator.task.agreement(teacher.answers, chosen.answers),
        "max_drop": goal.max_drop,
        "measured_drop": points[chosen]["drop"],
        "interval": [100 * end for end in interval],
        "confirmed": confirmed,
        "verdict": "confirmed" if confirmed else "unconfirmed",
        "rows_to_confirm": needed,
        "exits": _exit_shares(chosen.candidate),
        "lost_recall": _lost_recall(evaluator, teacher.answers, chosen.answers),
        "frontier": frontier,
        "failed_the_verdict": [p["model"] for p in frontier if p["outcome"] == "failed"],
    }
    return {"summary": _sentences(found)} | found


def _sentences(found: dict[str, Any]) -> str:
    rows, (low, high) = f"{found['examples']:,}", found["interval"]
    limit = (
        f"a drop of at most {found['max_drop']:g} {'point' if found['max_drop'] == 1 else 'points'}"
    )
    if found["confirmed"]:
        known = f"That confirms {limit}."
    elif needed := found["rows_to_confirm"]:
        known = f"These {rows} rows cannot confirm {limit}; about {needed:,} could."
    else:
        known = f"These {rows} rows cannot confirm {limit}, and more are unlikely to."
    doubted = [
        point["speedup"]
        for point in found["frontier"]
        if point["outcome"] == "failed" and point["drop"] <= found["max_drop"]
    ]
    if max(doubted, default=0) > MUCH_FASTER * found["speedup"]:
        known += (
            f" A model with {max(doubted):.1f} times the speed failed only by its margin, which "
            "more rows in --valid would narrow."
        )
    return (
        f"The result ({found['model']}) runs at {found['speedup']:.1f} times the teacher's speed, "
        f"in {found['megabytes']:.1f} MB. On {rows} held-out rows its {found['metric']} is "
        f"{100 * found['score']:.1f} against the teacher's {100 * found['teacher_score']:.1f}; "
        f"the drop's 95% interval is {low:.1f} to {high:.1f} points. {known}"
    )


def _exit_shares(candidate: Candidate) -> list[dict[str, Any]]:
    shares = np.bincount(candidate.depths) / len(candidate.depths)
    return [
        {"exit": f"after pass {depth}" if depth else "n-grams", "depth": depth, "share": share}
        for depth, share in enumerate(shares.tolist())
        if share
    ]


def _lost_recall(
    evaluator: Evaluator, teacher: Sequence[Any], student: Sequence[Any]
) -> list[dict[str, Any]]:
    """The labels that lost most, if the task has labels."""
    tables = (evaluator.task.score(evaluator.examples, side) for side in (teacher, student))
    before, after = ({row["label"]: row for row in table.get("labels", ())} for table in tables)
    rows = [
        {
            "label": name,
            "teacher": row["recall"],
            "now": after[name]["recall"],
            "rows": row["support"],
        }
        for name, row in before.items()
        if name in after and after[name]["recall"] < row["recall"]
    ]
    return sorted(rows, key=lambda row: row["now"] - row["teacher"])[:SHOWN_LABELS]
