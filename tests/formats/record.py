"""Record what this version writes, for every later one to open. Never redo a recorded version.

PYTHONPATH=tests python tests/formats/record.py
"""

import json
import shutil
import tempfile
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import tiny
import toy

import alberti
from alberti.checkpoint import description
from alberti.compression import verdict
from alberti.corpus import store
from alberti.pipeline import fit
from alberti.pipeline import run as stages
from alberti.training.bases import BaseChoice
from alberti.training.loop import saved as checkpoints
from alberti.training.loop.folder import RunFolder

HERE = Path(__file__).resolve().parent
TASKS = ("regress", "multilabel", "tag", "qa", "choice", "mask", "embed")
UNRECORDED = ("training", "*.md", "*.png")
OPTIONS = {**tiny.QUICK, "base": "base", "max_steps": 8, "lr": 1e-3, "progress": False}


def record_models(folder):
    folder.mkdir()
    alberti.fit("reviews.csv", "classify", **OPTIONS)
    alberti.fit("reviews.csv", "frozen", freeze_layers=2, **OPTIONS)
    alberti.quantize("classify", "reviews.csv", "int8", min_agreement=0, progress=False)
    inputs = dict.fromkeys(("classify", "frozen", "int8"), "a fine film")
    for task in TASKS:
        alberti.fit(toy.rows(task, 30), task, task=task, **OPTIONS)
        inputs[task] = "a [MASK] film" if task == "mask" else toy.rows(task, 1)[0]
    answers = {}
    for name, given in inputs.items():
        shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns(*UNRECORDED))
        answers[name] = [given, alberti.load(name).predict([given])[0].to_dict()]
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


def record_shortcuts(folder):
    """Models that skip work, each with its logits and depths for several texts."""
    folder.mkdir()
    tiny.write_csv(Path("many.csv"), tiny.reviews(200))
    alberti.fit("many.csv", "teacher", **OPTIONS | {"max_steps": 150, "lr": 1e-2})
    goal = {"max_drop": 200, "threads": 1, "progress": False}
    tiny.save(Path("small"), hidden_size=4, ffn_size=8, embedding_size=4, projection=False)
    with mock.patch.object(verdict, "NEGLIGIBLE_WORK", 1):
        alberti.compress("teacher", "many.csv", "taught", student="small", **goal)
        alberti.compress("teacher", "many.csv", "exits", student="none", **goal)
        texts = [text for text, _ in tiny.reviews(200)]
        alberti.compress("teacher", texts, "projected", task="embed", student="small", **goal)
    texts, answers = [text for text, _ in tiny.reviews(6, seed=7)] + ["zq", "77 xj kv"], {}
    for name in ("taught", "exits", "projected"):
        shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns(*UNRECORDED))
        model = alberti.load(name)
        depths = [getattr(answer, "depth", None) for answer in model.predict(texts)]
        answers[name] = {"logits": model.logits(texts).tolist(), "depths": depths}
    (folder / "answers.json").write_text(json.dumps({"texts": texts, "models": answers}) + "\n")


@contextmanager
def stopped_at_step(step, folder=None):
    save = RunFolder.save

    def save_and_stop(self, saved):
        save(self, saved)
        if saved.notes["state"]["step"] >= step and folder in (None, self.folder.name):
            raise KeyboardInterrupt

    with mock.patch.object(RunFolder, "save", save_and_stop), suppress(KeyboardInterrupt):
        yield


def record_stages(folder):
    """A `distill` and a `compress` that were cut short, and the student that should come."""
    alberti.fit("reviews.csv", "tuned", **OPTIONS)
    options = {"max_steps": 8, "layers": 2, "augment": 0, "threads": 1, "precision": "fp32"}
    with stopped_at_step(4):
        alberti.distill("tuned", "reviews.csv", "distill", save_every="0s", **options)
    stopped = mock.patch.object(verdict, "choose", side_effect=KeyboardInterrupt)
    with stopped, suppress(KeyboardInterrupt):
        alberti.compress("tuned", "reviews.csv", "compress", max_drop=60, threads=1)
    ignored = shutil.ignore_patterns("tensorboard", "*.png", "*.md")
    for name in ("distill", "compress"):
        shutil.copytree(name, folder / name, ignore=ignored)
    shutil.copytree("tuned", folder / "tuned", ignore=shutil.ignore_patterns(*UNRECORDED))
    shutil.copy("reviews.csv", folder)
    alberti.distill("tuned", "reviews.csv", "student", **options)
    shutil.copy("student/model.safetensors", folder / "finished.safetensors")


def record_run(folder):
    """A run that was cut short after four steps, and the model that it should come to."""
    options = OPTIONS | {"exit_share": 0.5}
    with stopped_at_step(4):
        alberti.fit("reviews.csv", "run", save_every="0s", **options)
    shutil.copytree("run", folder / "run", ignore=shutil.ignore_patterns("tensorboard", "*.png"))
    (folder / "run/training/lock").touch()
    shutil.copytree("base", folder / "base", ignore=shutil.ignore_patterns("*.md"))
    shutil.copy("reviews.csv", folder)
    alberti.fit("reviews.csv", "whole", **options)
    shutil.copy("whole/model.safetensors", folder / "finished.safetensors")


def record_runs(folder):
    """Runs of several stages that were cut short, each with the model that it should come to."""
    shape = {"hidden_size": 8, "ffn_size": 16, "embedding_size": 8, "projection": False}
    unshared = {"family": "bert", "passes": tiny.plan_passes(2, share="none")}
    tiny.with_telling_words(Path("narrow"), 30, **shape, **unshared)
    tiny.write_csv(Path("more.csv"), tiny.reviews(120))
    folds = partial(
        alberti.fit,
        "more.csv",
        **OPTIONS | {"base": "narrow", "folds": 2, "keep_shape": True, "lr": 1e-2},
    )
    auto = partial(alberti.fit, "more.csv", **OPTIONS | {"base": "auto"})
    pruning = {"max_steps": 16, "ffn_size": 11, "augment": 0, "threads": 1, "precision": "fp32"}
    runs = {
        "in-a-fold": (folds, "fold-1"),
        "after-the-folds": (folds, "after-the-folds"),
        "chosen": (auto, "chosen"),
        "pruning": (
            partial(alberti.distill, "in-a-fold-finished", "more.csv", **pruning),
            "pruning",
        ),
    }
    for name, (command, stage) in runs.items():
        with mock.patch.object(
            fit, "choose_encoder", return_value=BaseChoice("narrow", 2, "", True)
        ):
            with stopped_at_step(4, stage):
                command(name, save_every="0s")
            command(f"{name}-finished")
        ignored = shutil.ignore_patterns("tensorboard", "*.png", "*.md")
        shutil.copytree(name, folder / name, ignore=ignored)
    for name in ("narrow", *(f"{name}-finished" for name in runs)):
        shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns(*UNRECORDED))
    shutil.copy("more.csv", folder)


def record_corpus(folder):
    text = [["a fine film. the plot is dull."], ["john lives in paris."]]
    shutil.copytree(
        Path("cache", store.open_store(Path("cache"), "", text, tiny.tokenizer()).key), folder
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        tiny.save(Path("base"), hidden_size=8, ffn_size=16, embedding_size=4)
        tiny.write_csv(Path("reviews.csv"), tiny.reviews(40))
        for name, record in (
            (f"model-{description.FORMAT}", record_models),
            (f"shortcuts-{description.FORMAT}", record_shortcuts),
            (f"stages-{stages.FORMAT}", record_stages),
            (f"checkpoint-{checkpoints.FORMAT}", record_run),
            (f"runs-{stages.FORMAT}", record_runs),
            (f"corpus-{store.FORMAT}", record_corpus),
        ):
            if not (HERE / name).exists():
                record(HERE / name)
