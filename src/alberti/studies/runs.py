"""The runs of a study: each variant is pretrained with each seed, then tuned and timed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alberti.api.bench import bench
from alberti.api.fit import fit
from alberti.api.info import info
from alberti.api.pretrain import pretrain
from alberti.checkpoint import read_description
from alberti.errors import CheckFailed
from alberti.files import File
from alberti.pretraining.settings import IDLE_HEAD
from alberti.studies.grids import Study
from alberti.studies.notes import Notes

log = logging.getLogger("alberti")

Figures = dict[str, Any]


@dataclass(frozen=True)
class Runner:
    name: str
    study: Study
    folder: Path
    notes: Notes
    corpus: File | Sequence[File]
    preset: str
    pretraining: dict[str, Any]  # options of `pretrain`
    data: File | None
    reading: dict[str, Any]  # options for reading `data`
    tuning: dict[str, Any]  # options of `fit`

    def run_all(self, seeds: int) -> list[list[Figures]]:
        """The figures of each variant and seed. Runs that are in the notes are not repeated."""
        if self.study.by_time and not self.notes.runs:
            # One step prepares the corpus, which would otherwise use up the first model's time.
            once: dict[str, Any] = {"preset": self.preset, "max_steps": 1, "time_budget": None}
            self._pretrain(self.folder / "warm-up", self.pretraining | once)
        seeds = 1 if self.name == "sizes" else seeds
        return [
            [self._run(number, seed) for seed in range(seeds)]
            for number in range(len(self.study.variants))
        ]

    def _run(self, number: int, seed: int) -> Figures:
        from alberti.studies.speeds import preset_speeds

        variant, key = self.study.variants[number], f"{number}-seed-{seed}"
        log.info(f"{self.name}: {variant.name}, seed {seed}")
        if key in self.notes.runs:
            return self.notes.runs[key]
        if self.name == "sizes":
            figures: Figures = preset_speeds(variant.name)
        else:
            start: dict[str, Any] = {"preset": self.preset}
            if self.study.grows and number:
                start = _grown_from(self.folder / f"{number - 1}-seed-{seed}/pretrained")
            settings = self.pretraining | start | variant.settings | {"seed": seed}
            model = self.folder / key / "pretrained"
            figures = self._pretrain(model, settings) | self._tune(model, seed)
        self.notes.add(key, figures)
        return figures

    def _pretrain(self, model: Path, settings: dict[str, Any]) -> Figures:
        result = pretrain(self.corpus, model, resume=True, progress=False, **settings)
        scores = result.scores | result.baselines.get(IDLE_HEAD, {})
        return {
            "parameters": info(model)["parameters"],
            "steps": result.training["steps"],
            **{name: value for name, value in scores.items() if name != "examples"},
            # Under a time budget, runs score different rows, so only this difference compares.
            "under_unigram": result.baselines["unigram"]["mlm_loss"] - scores["mlm_loss"],
        }

    def _tune(self, model: Path, seed: int) -> Figures:
        if self.data is None:
            return {}
        options: dict[str, Any] = (
            self.tuning | self.reading | {"base": model, "seed": seed, "keep_shape": True}
        )
        try:
            tuned = fit(self.data, model.with_name("tuned"), resume=True, progress=False, **options)
        except CheckFailed as failure:  # That a variant cannot learn the task is a result.
            if isinstance(failure.__cause__, OSError):
                raise
            log.warning(failure)
            return {"tuned_score": None}
        speed = bench(tuned.output, self.data, rows=100, **self.reading).texts_per_second
        return {"tuned_score": tuned.scores[tuned.metric], "texts_per_second": speed}


def _grown_from(model: Path) -> dict[str, Any]:
    """Options that grow this model: it keeps its tokenizer, its optimiser and its rate."""
    used = read_description(model).history["settings"]
    settled = dict.fromkeys(("tokenizer", "vocab_size", "keep_case", "keep_accents", "init"))
    return settled | {"base": model, "optimizer": used["optimizer"], "lr": used["lr"]}
