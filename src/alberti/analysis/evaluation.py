"""The report of `evaluate`, from a model's answers and perhaps those of an older one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from alberti.analysis import abstaining, comparison
from alberti.analysis.resampling import Score, clusters, reported_intervals, resampled_scores
from alberti.analysis.settings import EvaluateOptions
from alberti.data import Dataset, Example, LabelKind
from alberti.errors import DataError, ModelError, UsageError
from alberti.tasks import Task, ranking
from alberti.tasks.labels import LISTED

log = logging.getLogger("alberti")

LOWER_IS_BETTER = ("mean_absolute_error", "abstained")
FOR_TWO_LABELS = ("roc_auc", "average_precision")


@dataclass(frozen=True)
class Answered:
    """A model's answers to every row."""

    name: str
    answers: list[Any]
    texts_per_second: float


@dataclass(frozen=True)
class ScoringPlan:
    """How the rows are scored, where they or the old model have labels that the new one lacks."""

    task: Task  # knows the new model's labels and those of the scored rows
    whole: Task  # knows every label of the file and of both models
    scored: list[bool]  # for each row, whether either model has its label
    in_scope: list[bool]  # for each row, whether the new model has it
    metric: str  # by which two models are compared
    min_scores: dict[str, float]  # the new model's saved threshold for each label, if it applies


def plan_scoring(
    new: Task, old: Task | None, dataset: Dataset, asked: EvaluateOptions
) -> ScoringPlan:
    """Decide which rows and metric to score. Bad labels or metrics fail before any model runs."""
    examples = dataset.examples
    either = new.with_labels(old.labels if old else ())
    scored, in_scope = (abstaining.in_scope(task, examples) for task in (either, new))
    if not any(in_scope):
        new.check(dataset)
    # One threshold for all labels, asked for or saved, replaces the saved one of each label.
    saved = () if asked.abstains or new.min_score is not None else new.min_scores
    allows_out_of_scope = new.classifies and (asked.abstains or saved)
    if not allows_out_of_scope:
        _check_labels(either, dataset, advise=new.abstains and not all(scored))
    if old and not any(abstaining.in_scope(old, examples)):
        raise ModelError(
            f"The model given to --against has none of the labels of {dataset.name}. It knows "
            f"{', '.join(map(repr, old.labels[:LISTED]))}."
        )
    rows = list(compress(examples, scored))
    task = new.with_labels([name for row in rows for name in new.label_names(row)])
    whole = either.with_labels([name for row in examples for name in new.label_names(row)])
    if asked.metric and asked.metric not in (*new.metrics, *FOR_TWO_LABELS):
        raise UsageError(
            f"The task {new.name} has no metric {asked.metric!r}. Choose from "
            f"{', '.join(new.metrics)}."
        )
    metric = asked.metric or _main_metric(new, task, rows)
    return ScoringPlan(
        task, whole, scored, in_scope, metric, dict(zip(new.labels, saved, strict=False))
    )


def report(
    scoring: ScoringPlan,
    examples: Sequence[Example],
    new: Answered,
    old: Answered | None,
    asked: EvaluateOptions,
) -> tuple[dict[str, Any], list[str]]:
    """The metrics with their intervals and what else was asked; and the failed checks."""
    task, rows = scoring.task, list(compress(examples, scoring.scored))
    answers = list(compress(new.answers, scoring.scored))
    if task.is_constant(rows, answers):
        log.warning("The model gave one answer for every row, so these scores show no skill.")
    found, scores = task.score(rows, answers), _scores(task, rows, answers)
    if found.get("queries") == 0:
        log.warning("No query has candidates with different labels, so ndcg and mrr say nothing.")
    found["intervals"] = reported_intervals(scores)
    failures: list[str] = []
    if asked.abstains:
        fields, failures = _abstention(scoring, examples, new.answers, asked)
        found |= fields
    elif scoring.min_scores:
        found |= _abstention_by_label(scoring, examples, new.answers)
    if old:
        found["against"] = _comparison(scoring, rows, (new, old), scores)
        if asked.max_drop is not None:
            fields, failed = _drop_check(found["against"], asked.max_drop)
            found["against"] |= fields
            failures += failed
    return found, failures


def _scores(task: Task, rows: Sequence[Example], answers: Sequence[Any]) -> dict[str, Score]:
    """Each metric with its resamples. A ranking metric counts queries as its rows."""
    queries = len(ranking.queries(rows))
    return {
        name: replace(score, rows=queries) if name in ranking.METRICS else score
        for name, score in resampled_scores(task, rows, answers).items()
    }


def _check_labels(task: Task, dataset: Dataset, *, advise: bool) -> None:
    try:
        task.check(dataset)
    except DataError as error:
        if not advise:
            raise
        raise DataError(
            f"{error} If such rows are out of scope, give --min-score or --target-precision."
        ) from None


def _main_metric(saved: Task, scoring: Task, rows: Sequence[Example]) -> str:
    """The model's own metric, or the task's default if these rows cannot give that one."""
    metric = saved.main_metric(rows)
    needs_two_labels = (
        metric == "f1" and saved.label_kind == LabelKind.CLASS and len(scoring.labels) > 2
    )
    needs_queries = metric in ranking.METRICS and not scoring.ranks(rows)
    return saved.metrics[0] if needs_two_labels or needs_queries else metric


def _abstention(
    scoring: ScoringPlan,
    examples: Sequence[Example],
    answers: Sequence[Any],
    asked: EvaluateOptions,
) -> tuple[dict[str, Any], list[str]]:
    draws = clusters(scoring.whole, examples)
    curve = abstaining.answer_curve(scoring.whole, examples, answers, draws)
    min_score, found, failures = asked.min_score, {}, []
    if target := asked.target_precision:
        min_score, found["target_precision"] = curve.threshold(target), target
        if min_score is None:
            failures.append(abstaining.why_unreachable(curve, target))
    chosen: dict[str, Any] = {"min_score": None, "coverage": 0.0, "precision": None}
    if min_score is not None:
        answered = [answer.score >= min_score for answer in answers]
        chosen = curve.at(min_score)
        chosen |= abstaining.out_of_scope(scoring.whole, examples, answered, scoring.in_scope)
    return found | chosen | {"curve": curve.points(min_score)}, failures


def _abstention_by_label(
    scoring: ScoringPlan, examples: Sequence[Example], answers: Sequence[Any]
) -> dict[str, Any]:
    """Coverage and precision at the model's saved threshold for each label.

    A multi-label answer has passed its thresholds already.
    """
    task, limits = scoring.whole, scoring.min_scores
    passed = (not task.abstains or answer.score >= limits[answer.label] for answer in answers)
    given = abstaining.decisions(task, examples, answers, passed)
    found = abstaining.measured(task, examples, given, scoring.in_scope, clusters(task, examples))
    return {"min_score": min(limits.values()), "min_scores": limits, **found}


def _comparison(
    scoring: ScoringPlan,
    rows: Sequence[Example],
    models: tuple[Answered, Answered],
    scores: dict[str, Score],
) -> dict[str, Any]:
    new, old = models
    after, before = (list(compress(model.answers, scoring.scored)) for model in models)
    # The old model's own labels count only if it answered with them.
    given = [name for a in before for name in _answered_labels(scoring.task, a)]
    task, metric = scoring.task.with_labels(given), scoring.metric
    metrics = comparison.differences(scores, _scores(task, rows, before))
    higher_is_better = [name for name in metrics if name not in LOWER_IS_BETTER]
    if metric not in higher_is_better:
        raise UsageError(
            f"These models cannot be compared by {metric!r} on these rows. Give --metric with one "
            f"of {', '.join(higher_is_better)}."
        )
    tables = (task.score(rows, side).get("labels", ()) for side in (after, before))
    return {
        "model": old.name,
        "metric": metric,
        **metrics[metric],
        "verdict": comparison.verdict(metrics[metric]["interval"]),
        "texts_per_second": {"new": new.texts_per_second, "old": old.texts_per_second},
        "metrics": metrics,
        "labels": comparison.changed_labels(*tables),
        **comparison.changed_rows(task, rows, after, before),
    }


def _answered_labels(task: Task, answer: Any) -> list[str]:
    decision = task.decision(answer)
    parts = decision if isinstance(decision, frozenset) else [decision]
    return [part for part in parts if isinstance(part, str)]


def _drop_check(against: dict[str, Any], max_drop: float) -> tuple[dict[str, Any], list[str]]:
    """Check the measured drop against --max-drop. It is confirmed if its whole interval passes."""
    drop, (low, high) = -100 * against["difference"], against["interval"]
    passed = drop <= max_drop + 1e-9
    found = {"max_drop": max_drop, "passed": passed, "confirmed": -100 * low <= max_drop}
    failure = (
        f"{against['metric']} fell by {drop:.2f} points against {against['model']} (95% interval "
        f"{-100 * high:.2f} to {-100 * low:.2f}), and --max-drop allows {max_drop:g}."
    )
    return found, [] if passed else [failure]
