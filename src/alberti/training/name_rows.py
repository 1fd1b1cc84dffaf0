"""Training rows for labels that have only a name, so that a tuned model answers them too.

The best are unlabelled texts that the few-shot learner gives the label. Where it finds too few, the
rest are made up: the name, between the first and the last words of any row.
"""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alberti.analysis.sampling import margins
from alberti.data import Example
from alberti.engine.embedding import sentence_encoder
from alberti.tasks.findings import label_counts
from alberti.tasks.labels import listed
from alberti.training import scarce_labels
from alberti.training.augment import spaced_words
from alberti.training.bases import is_auto
from alberti.training.data import EncodedRows, rows_within
from alberti.training.few_shot import FewShot
from alberti.training.linear import LinearTargets
from alberti.training.settings import FitSettings
from alberti.training.split import Split

MOST_ROWS = 100  # for one label
MOST_WORDS = 3  # on each side of a name
# Embedding this many bytes for each second of the budget takes about a twentieth of it.
BYTES_PER_SECOND, MOST_EMBEDDED = 250, 10_000


def with_rows_for_names(split: Split, settings: FitSettings) -> Split:
    """The split, made ready for labels that have no rows. The score leaves those out.

    For tuning, each gets about as many guessed rows as the other labels have.
    """
    missing = scarce_labels.labels_without_rows(split)
    split = replace(split, task=replace(split.task, named_only=frozenset(missing)))
    if not missing or split.is_few_shot or split.task.texts != 1:
        return split
    task, train, chance = split.task, split.train, random.Random(settings.seed)
    counts = [count for count in label_counts(task, train).values() if count]
    wanted = min(MOST_ROWS, statistics.median_high(counts or [1]))
    names = dict(zip(task.labels, split.name_texts(), strict=True))
    found = _texts_by_label(split, settings) if split.unlabelled else {}
    rows = []
    for label in missing:
        texts = found.get(label, [])[:wanted] if scarce_labels.says_something(names[label]) else []
        texts += [_made_up(names[label], train, chance) for _ in range(wanted - len(texts))]
        rows += [scarce_labels.guessed_row(task, label, text) for text in texts]
    return split.with_rows([*train, *rows], split.held_out).with_warning(
        f"There are no rows for {listed([*map(repr, missing)])}. The model learns such a label "
        "from its name and any unlabelled texts like it, and the score cannot count it. Add rows."
    )


def _texts_by_label(split: Split, settings: FitSettings) -> dict[str, list[str]]:
    """Unlabelled texts by their likeliest label, the clearest first. Sets of labels get none."""
    task, names = split.task, split.name_texts()
    if task.loss_kind != "softmax":
        return {}
    rows, pool = _sample(split.train, settings), _sample(split.unlabelled, settings)
    is_own = not is_auto(settings.base) and scarce_labels.embeds_sentences(settings.base)
    encoder = sentence_encoder(rows, settings.base if is_own else None, settings.threads, names)
    targets = EncodedRows.of(rows, task, encoder.tokenizer).targets(task)
    labels = LinearTargets.of("softmax", targets, len(task.labels)).values
    learner = FewShot.of(encoder.logits([*rows, *pool]), labels, encoder.logits(names))
    shares = learner.propagated(learner.rows_outside())[len(rows) :]
    found: dict[str, list[str]] = {}
    for row in np.argsort(-margins(shares), kind="stable"):
        found.setdefault(task.labels[shares[row].argmax()], []).append(pool[row].text)
    return found


def _sample(examples: Sequence[Example], settings: FitSettings) -> list[Example]:
    """As many as there is time to embed. No clock decides, so a resumed run gets the same."""
    some = random.Random(settings.seed).sample(examples, min(len(examples), MOST_EMBEDDED))
    most = BYTES_PER_SECOND * (settings.budget_seconds or np.inf)
    return some[: rows_within([len(row.text.encode(errors="replace")) for row in some], most)]


def _made_up(name: str, rows: Sequence[Example], chance: random.Random) -> str:
    words = spaced_words(chance.choice(rows).text)
    before, after = (chance.randint(0, min(MOST_WORDS, len(words) // 2)) for _ in range(2))
    return "".join([*words[:before], *spaced_words(name), *words[len(words) - after :]]).strip()
