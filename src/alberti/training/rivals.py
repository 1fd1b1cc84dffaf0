"""The simple models that a result has to beat."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from alberti.analysis.resampling import resampled_scores
from alberti.data import Example
from alberti.publishing.rival import Rival
from alberti.tasks import Answer, Item, Task
from alberti.training.bag_of_words import fit_bag_of_words, solvable_rows
from alberti.training.balance import metric_offsets, offset_scored
from alberti.training.data import Scored, TrainingData
from alberti.training.job import Job
from alberti.training.linear import LinearTargets, fit_linear

OVERLAP_VARIANCE = 100.0  # The four features of word overlap need hardly any regularisation.

Baselines = Mapping[str, Sequence[Answer]]  # each one's answers to the first of the scored rows


def baseline_answers(job: Job, count: int) -> Baselines:
    """What simple models answer to the first `count` scored rows, by name.

    The linear ones get the same help with rare classes as the encoder does.
    """
    task, answered = job.task, 0
    baselines: dict[str, list[Answer]] = defaultdict(list)
    outputs: dict[str, list[np.ndarray]] = defaultdict(list)
    for data in map(job.data, range(len(job.split.folds))):
        if answered >= count:
            break
        answered += len(data.valid)
        for name, answers in task.baselines(data.train.examples, data.valid.examples).items():
            baselines[name] += answers
        for name, logits in _linear_baselines(data).items():
            outputs[name] += list(logits[:, None])
    for name, own in outputs.items():
        scored = Scored.of_first(job.scored_rows(), own[:count])
        offsets = metric_offsets(task, scored, job.split.train)
        baselines[name] = offset_scored(scored, offsets).answers(task)
    return {name: answers[:count] for name, answers in baselines.items()}


def best_baseline(
    task: Task, examples: Sequence[Example], baselines: Baselines
) -> tuple[str, float]:
    """The name and the score of the baseline that does best on these rows."""
    metric = str(task.metric)
    scores = {name: task.score(examples, own)[metric] for name, own in baselines.items()}
    return max(scores.items(), key=lambda entry: entry[1])


def best_rival(
    task: Task, examples: Sequence[Example], answers: Sequence[Answer], baselines: Baselines
) -> Rival:
    """The best baseline, with the standard error of its difference from a model's `answers`."""
    name, score = best_baseline(task, examples, baselines)
    ours = resampled_scores(task, examples, answers)[str(task.metric)]
    theirs = resampled_scores(task, examples, baselines[name])[str(task.metric)]
    return Rival(name, score, ours.standard_error(theirs))


def _linear_baselines(data: TrainingData) -> dict[str, np.ndarray]:
    """Fit the linear baselines, and return their outputs `[rows, C]` for the validation rows."""
    task, words = data.task, data.base.tokenizer
    if not (most := solvable_rows(task)):
        return {}
    train = data.train.shuffled(0).first(most)
    labels = LinearTargets.of(task.loss_kind, train.targets(task), len(task.labels))
    # Numbers are centred, since the prior would pull a large bias towards zero.
    mean = labels.values.mean(0) if task.loss_kind == "squared" else 0.0
    labels = replace(labels, values=labels.values - mean)
    bag = fit_bag_of_words(train.items, labels, words, vocab_size=words.size)
    found = {"bag of words": bag.logits(data.valid.items) + mean}
    if task.texts == 2:
        linear = fit_linear(_overlaps(train.items, words.sep), labels, OVERLAP_VARIANCE)
        found["word overlap"] = linear(_overlaps(data.valid.items, words.sep)) + mean
    return found


def _overlaps(items: Sequence[Item], separator: int) -> np.ndarray:
    """`[items, 4]`: the share of each text's tokens, and of its bigrams, that the other has."""

    def shares(first: set[Any], second: set[Any]) -> list[float]:
        return sorted(len(first & second) / max(1, len(own)) for own in (first, second))

    rows = []
    for ids in (item.sequences[0].ids for item in items):
        middle = ids.index(separator)
        text, pair = ids[1:middle], ids[middle + 1 : -1]
        rows.append(shares(set(text), set(pair)) + shares(set(pairwise(text)), set(pairwise(pair))))
    return np.array(rows, np.float32)
