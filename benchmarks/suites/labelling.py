"""What `suggest` saves. True labels stand in for the person who fills in its files."""

import csv
import random
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import alberti
from alberti.analysis.directions import directions
from alberti.data import write_rows

from harness import data
from harness.cache import trained
from harness.data import BANKING77, Rows, labelled
from harness.paths import CACHE, MINILM
from harness.timing import by_turns

DRAWS, QUICK_DRAWS = 3, 8  # Parts that build no model can afford more.
BANKING_ROUND, SMALL_ROUND, SMALL_ROUNDS = 150, 50, 3
BANKING_ROWS, SMALL_SETS = (0, 300, 600), ("reviews", "films", "offensive", "irony")
SMALL_POOL = 700  # of the 800 rows. `suggest` would choose alike in every draw from all of them.
WAYS = ("suggest", "random")


@dataclass(frozen=True)
class Project:
    """The rounds of labelling on one pool of texts."""

    name: str
    rows: Rows
    draw: int
    round_size: int
    names: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return CACHE / f"labelling-{self.name}-{self.draw}"

    def pool(self) -> Path:
        if not (path := self.folder / "pool.csv").exists():
            write_rows(path, ["text"], ([text] for text, _ in self.rows), verbatim=True)
        return path

    def rounds(self, way: str, count: int) -> list[Path]:
        """The files that hold the first `count` labelled rows. Each round is cached."""
        files: list[Path] = []
        for number in range(count // self.round_size):
            if not (filled := self.folder / f"{way}-{number + 1}.csv").exists():
                self._label_round(filled, files, at_random=way == "random")
            files.append(filled)
        return files

    def built(self, count: int) -> Path:
        """From so many suggested rows, with a budget that a busy machine does not use up."""
        name = f"{self.folder.name}/suggest-{count}-rows"
        options = {"label_names": self.names, "seed": self.draw, "time_budget": "40m"}
        return trained(
            name, alberti.build, [self.pool(), *self.rounds("suggest", count)], **options
        )

    def _label_round(self, filled: Path, earlier: list[Path], *, at_random: bool) -> None:
        truth = {text.strip(): label for text, label in self.rows}
        with tempfile.TemporaryDirectory() as folder:
            alberti.suggest(
                self.pool(),
                blank := Path(folder, "round.csv"),
                count=self.round_size,
                labelled=earlier,
                label_names=None if at_random else self.names,
                random=at_random,
                seed=1000 * self.draw,
                threads=1,
            )
            with blank.open(encoding="utf-8-sig", newline="") as file:
                header, *rows = csv.reader(file)
        # The second form is without the apostrophe that guards a formula.
        answers = ([t, guess, truth.get(t.strip()) or truth[t[1:].strip()]] for t, guess, _ in rows)
        write_rows(filled, header, answers, verbatim=True)


def banking(draw: int) -> Project:
    rows = labelled(BANKING77.train)
    random.Random(draw).shuffle(rows)
    return Project("banking77", rows, draw, BANKING_ROUND, (*sorted({*dict(rows).values()}),))


def small(name: str, draw: int) -> Project:
    rows = labelled(data.small(name).train)
    return Project(name, random.Random(draw).sample(rows, SMALL_POOL), draw, SMALL_ROUND)


def both_ways(cases: Iterable[Any], measure: Callable[[Any, str, int], float]) -> dict[str, Any]:
    """Each draw's figure for each case, with rows from `suggest` and with random ones."""
    return {
        case: {way: [measure(case, way, draw) for draw in range(QUICK_DRAWS)] for way in WAYS}
        for case in cases
    }


def banking_models() -> dict[int, list[Path]]:
    return {count: [banking(draw).built(count) for draw in range(DRAWS)] for count in BANKING_ROWS}


def banking_accuracy() -> dict[int, list[float]]:
    return {
        count: [alberti.evaluate(own, BANKING77.scored, threads=1)["accuracy"] for own in models]
        for count, models in banking_models().items()
    }


def two_classes() -> dict[str, Any]:
    """The macro F1 of logistic regression on frozen MiniLM, which is quick to fit."""
    encoder = alberti.load(MINILM, task="embed", threads=1)

    @cache
    def test_set(name: str) -> tuple[Any, list[str]]:
        texts, labels = data.columns(data.small(name).scored)
        return encoder.logits(texts), labels

    def score(name: str, way: str, draw: int) -> float:
        files = small(name, draw).rounds(way, SMALL_ROUNDS * SMALL_ROUND)
        texts, labels = zip(*(row for file in files for row in labelled(file)), strict=True)
        vectors, (test, truth) = encoder.logits([*texts]), test_set(name)
        probe = LogisticRegression(C=10, class_weight="balanced")
        probe.fit(directions(vectors, centre := vectors.mean(0)), labels)
        return f1_score(truth, probe.predict(directions(test, centre)), average="macro")

    return both_ways(SMALL_SETS, score)


def rare_class() -> dict[str, Any]:
    """Side effects found, by the number of rows labelled, with no names to help."""
    rows = labelled(data.small("side-effects").scored)

    def found(count: int, way: str, draw: int) -> float:
        pool = random.Random(draw).sample(rows, 2 * SMALL_POOL)
        files = Project("side-effects", pool, draw, SMALL_ROUND).rounds(way, count)
        return sum(label == "side effect" for file in files for _, label in labelled(file))

    return both_ways(range(SMALL_ROUND, 5 * SMALL_ROUND, SMALL_ROUND), found)


def round_seconds() -> dict[str, float]:
    """A third round on Banking77's pool, beside embedding that pool. Both have one thread."""
    project = banking(0)
    earlier = project.rounds("suggest", 2 * BANKING_ROUND)
    options = {"labelled": earlier, "label_names": project.names, "count": BANKING_ROUND}

    def embed(_: Path) -> None:
        alberti.load(MINILM, task="embed", threads=1).logits([*dict(project.rows)])

    jobs = {
        "embedding": embed,
        "round": partial(alberti.suggest, project.pool(), threads=1, **options),
    }
    with tempfile.TemporaryDirectory() as folder:
        turns = by_turns(jobs, [Path(folder, "round.csv")])
    return {name: own.total for name, own in turns.items()}


PARTS = {
    "train:banking77": banking_models,
    "score:banking77": banking_accuracy,
    "score:two-classes": two_classes,
    "score:rare-class": rare_class,
    "time:round": round_seconds,
}
