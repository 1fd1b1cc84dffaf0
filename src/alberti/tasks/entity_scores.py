"""A tagger's scores: on all entities, and on those whose text no training row marks as one."""

import hashlib
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from statistics import fmean

import numpy as np

from alberti.data import Example, Span
from alberti.data.copies import fold
from alberti.tasks.labels import label_table, sorted_labels
from alberti.tasks.metrics import precision_recall_f1
from alberti.tasks.parts.scoring import Scores

FEW_UNSEEN = 0.1  # of the entities
WIDE_GAP = 0.1  # in F1


def by_type(found: Sequence[Set[Span]], actual: Sequence[Set[Span]]) -> Scores:
    """Entity scores, overall and for each type, from each row's found and true spans."""
    hits = [ours & theirs for ours, theirs in zip(found, actual, strict=True)]
    tallies = [Counter(s.label for row in side for s in row) for side in (hits, found, actual)]
    types = sorted_labels(tallies[1] + tallies[2])
    counts = [np.array([tally[kind] for kind in types], np.int64) for tally in tallies]
    precision, recall, f1 = map(float, precision_recall_f1(*map(np.sum, counts)))
    table = label_table(types, *counts)
    macro = fmean([row["f1"] for row in table] or [0])
    return {"f1": f1, "precision": precision, "recall": recall, "macro_f1": macro, "labels": table}


def of_unseen(examples: Sequence[Example], found: Sequence[Set[Span]], seen: Set[str]) -> Scores:
    """The F1 and the share of the entities whose text is not among the `seen`."""

    def unseen(example: Example, spans: Set[Span]) -> set[Span]:
        return {span for span in spans if _key(example.text[span.start : span.end]) not in seen}

    actual = [unseen(example, set(example.spans)) for example in examples]
    share = sum(map(len, actual)) / max(1, sum(len(example.spans) for example in examples))
    if not share:
        return {"unseen_share": 0.0}
    f1 = by_type([*map(unseen, examples, found)], actual)["f1"]
    return {"unseen_f1": f1, "unseen_share": share}


def name_keys(examples: Sequence[Example]) -> set[str]:
    return {_key(e.text[span.start : span.end]) for e in examples for span in e.spans}


def caveats(scores: Scores) -> list[str]:
    if "unseen_share" not in scores:
        return []
    known = f"{1 - scores['unseen_share']:.0%} of the scored entities are in the training rows too"
    if scores["unseen_share"] < FEW_UNSEEN:
        return [
            f"{known}, so the scores say little of new names. To measure those, evaluate on rows "
            "with other names."
        ]
    if scores["f1"] - scores["unseen_f1"] > WIDE_GAP:
        return [
            f"{known}. On the others f1 is {scores['unseen_f1']:.3f}, and not {scores['f1']:.3f}. "
            "Expect that for new names; more varied names in the data raise it."
        ]
    return []


@lru_cache(maxsize=2**14)  # Resampling scores the same entities hundreds of times.
def _key(name: str) -> str:
    """A short hash of a name. Models store these, so a change here makes every name unseen."""
    return hashlib.sha256(fold(name).encode(errors="surrogatepass")).hexdigest()[:8]
