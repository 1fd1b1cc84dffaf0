"""Choosing among a search's candidates: the fastest that also passes on the verdict's rows."""

import logging
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from alberti.checkpoint import Checkpoint
from alberti.compression import report
from alberti.compression.judge import TEACHER, Candidate
from alberti.compression.settings import Goal
from alberti.errors import CheckFailed

log = logging.getLogger("alberti")

VERDICTS = 6  # of the teacher in plain int8; a faster model's counts for that much less
SAFER = 0.65  # a finalist loses at most this share of what the last of its kind does


def within(candidates: Sequence[Candidate], allowed: float) -> list[Candidate]:
    """Those that keep to the budget on the tuning rows, fastest first."""
    return sorted((c for c in candidates if c.drop <= allowed), key=lambda c: -c.texts_per_second)


def finalists(candidates: Sequence[Candidate], allowed: float) -> list[Candidate]:
    """A few, fastest first, and at the end the teacher in plain int8.

    One that is barely safer than the last would fail on the same rows. But a trained student and
    the teacher's own weights err on different ones, so each is held against its own kind.
    """
    good, tries = within(candidates, allowed), []
    limits: dict[bool, float] = {}
    for candidate in good:
        kind, drop = candidate.model == TEACHER, candidate.drop
        if kind not in limits or drop < limits[kind]:
            tries.append(candidate)
            limits[kind] = drop - (1 - SAFER) * max(abs(drop), allowed / 4)
    plain = max(candidates, key=lambda c: (c.model == TEACHER, c.work))
    spent = accumulate(min(1, plain.texts_per_second / c.texts_per_second) for c in tries)
    tries = [c for c, cost in zip(tries, spent, strict=True) if cost <= VERDICTS - 1]
    return [*(c for c in tries if c != plain), *[plain] * (plain in good)]


def choose(
    candidates: Sequence[Candidate],
    stored: Callable[[str], Checkpoint],
    reference: report.Reference,
    goal: Goal,
) -> tuple[Checkpoint, dict[str, Any]] | None:
    """The model, calibrated, and its report. `stored` gives a candidate's model by its name."""
    allowed, unconfirmed = goal.max_drop / 100, None
    failed: list[str] = []
    for candidate in finalists(candidates, allowed):
        model = candidate.applied(stored(candidate.model))
        comparison = reference.judge.verdict(candidate, model)
        found = report.summarise(candidate, comparison, candidates, reference, allowed)
        found["failed_the_verdict"] = failed
        if not comparison.is_within(allowed):
            failed.append(found["model"])
            log.info(f"{report.describe(candidate)} fails the verdict. {report.sentence(found)}")
            continue
        log.info(report.sentence(found))
        if found["confirmed"] or not goal.strict:
            return reference.judge.finished(model, comparison), found
        unconfirmed = unconfirmed or found
    if unconfirmed:
        raise CheckFailed(
            f"{report.sentence(unconfirmed)} With --strict, no model was written. To save it "
            "anyway, repeat the command with --resume and without --strict."
        )
    return None
