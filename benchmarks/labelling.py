"""What `suggest` saves. True labels stand in for the person who fills in its files.

    python benchmarks/labelling.py [PART ...]

The parts are at the foot. Every round's file and every score is cached, so a run goes on where it
stopped. All take one core. Only `round_time` needs a quiet machine.
"""

import csv
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from common import CACHE, DATA, RIVALS, run_parts
from public_data import DATA_SETS, Rows, labelled
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import alberti
from alberti.analysis.directions import directions
from alberti.data import write_rows

DRAWS, QUICK_DRAWS = 3, 8  # Parts that build no model can afford more.
BANKING_ROUND, SMALL_ROUND, SMALL_ROUNDS = 150, 50, 3
SMALL_SETS, PROBED_SETS = ("reviews", "films"), ("reviews", "films", "offensive", "irony")
SMALL_POOL = 700  # of the 800 rows. `suggest` would choose alike in every draw from all of them.
WAYS = {"suggest": False, "random": True}


@dataclass(frozen=True)
class Project:
    """One person's work on one pool."""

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
        """The filled files of so many rows."""
        files: list[Path] = []
        for number in range(count // self.round_size):
            if not (filled := self.folder / f"{way}-{number + 1}.csv").exists():
                self._label_round(filled, files, at_random=WAYS[way])
            files.append(filled)
        return files

    def built(self, way: str, count: int, test: Path, metric: str) -> float:
        """The test score of `build`, with a budget that a busy machine does not use up."""
        if not (note := self.folder / f"{way}-{count}-rows.json").exists():
            files, model = [self.pool(), *self.rounds(way, count)], note.with_suffix("")
            options = {"label_names": self.names or None, "seed": self.draw, "threads": 1}
            alberti.build(files, model, time_budget="40m", resume=True, **options)
            note.write_text(json.dumps(alberti.evaluate(model, test, threads=1)))
        return json.loads(note.read_text())[metric]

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
    rows = labelled(DATA_SETS["banking77"].train)
    random.Random(draw).shuffle(rows)
    return Project("banking77", rows, draw, BANKING_ROUND, (*sorted({*dict(rows).values()}),))


def small(name: str, draw: int) -> Project:
    rows = labelled(DATA / f"small/{name}/train.jsonl")
    return Project(name, random.Random(draw).sample(rows, SMALL_POOL), draw, SMALL_ROUND)


def over_draws(measure: Callable[[int], float], draws: int = DRAWS) -> dict[str, Any]:
    values = [*map(measure, range(draws))]
    return {"mean": fmean(values), "draws": values}


def on_banking(way: str, count: int) -> dict[str, Any]:
    test = DATA_SETS["banking77"].scored
    return over_draws(lambda draw: banking(draw).built(way, count, test, "accuracy"))


def both_ways(
    cases: Sequence[Any], measure: Callable[[Any, str, int], float], draws: int = DRAWS
) -> dict[str, Any]:
    return {
        str(case): {way: over_draws(partial(measure, case, way), draws) for way in WAYS}
        for case in cases
    }


def names_only() -> dict[str, Any]:
    return on_banking("suggest", 0)


def suggested() -> dict[str, Any]:
    return {f"{count} rows": on_banking("suggest", count) for count in (300, 600)}


def at_random() -> dict[str, Any]:
    return {f"{count} rows": on_banking("random", count) for count in (300, 600)}


def small_sets() -> dict[str, Any]:
    """The macro F1 of `build`."""

    def score(name: str, way: str, draw: int) -> float:
        test = DATA / f"small/{name}/test.jsonl"
        return small(name, draw).built(way, SMALL_ROUNDS * SMALL_ROUND, test, "macro_f1")

    return both_ways(SMALL_SETS, score)


def small_sets_probed() -> dict[str, Any]:
    """The same for logistic regression on frozen MiniLM, which is quick enough for more sets."""
    encoder = alberti.load(RIVALS["minilm"], task="embed", threads=1)

    @cache
    def test_set(name: str) -> tuple[Any, list[str]]:
        texts, labels = zip(*labelled(DATA / f"small/{name}/test.jsonl"), strict=True)
        return encoder.logits([*texts]), [*labels]

    def score(name: str, way: str, draw: int) -> float:
        files = small(name, draw).rounds(way, SMALL_ROUNDS * SMALL_ROUND)
        texts, labels = zip(*(row for file in files for row in labelled(file)), strict=True)
        vectors, (test, truth) = encoder.logits([*texts]), test_set(name)
        probe = LogisticRegression(C=10, class_weight="balanced")
        probe.fit(directions(vectors, centre := vectors.mean(0)), labels)
        return f1_score(truth, probe.predict(directions(test, centre)), average="macro")

    return both_ways(PROBED_SETS, score, QUICK_DRAWS)


def rare_class() -> dict[str, Any]:
    """Side effects found, by the number of rows labelled, with no names to help."""
    rows = labelled(DATA / "small/side-effects/test.jsonl")

    def found(count: int, way: str, draw: int) -> float:
        pool = random.Random(draw).sample(rows, 2 * SMALL_POOL)
        files = Project("side-effects", pool, draw, SMALL_ROUND).rounds(way, count)
        return sum(label == "side effect" for file in files for _, label in labelled(file))

    return both_ways(range(SMALL_ROUND, 5 * SMALL_ROUND, SMALL_ROUND), found, QUICK_DRAWS)


def round_time() -> dict[str, float]:
    """CPU seconds for a third round on Banking77's 10,003 rows, and for embedding them."""
    project = banking(0)
    pool, earlier = project.pool(), project.rounds("suggest", 300)
    started = time.process_time()
    alberti.load(RIVALS["minilm"], task="embed", threads=1).logits([*dict(project.rows)])
    embedded = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        options = {"labelled": earlier, "label_names": project.names, "threads": 1}
        alberti.suggest(pool, Path(folder, "round.csv"), count=BANKING_ROUND, **options)
    seconds = {"embedding": embedded - started, "round": time.process_time() - embedded}
    return seconds | {"ratio": seconds["round"] / seconds["embedding"]}


if __name__ == "__main__":
    parts = names_only, suggested, at_random, small_sets, small_sets_probed, rare_class, round_time
    run_parts("labelling", *parts)
