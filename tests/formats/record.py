"""Record what this version writes, for every later one to open. Never redo a recorded version.

PYTHONPATH=tests python tests/formats/record.py
"""

import json
import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import tiny
import toy

import alberti
from alberti.checkpoint import description
from alberti.corpus import store
from alberti.training import run

HERE = Path(__file__).resolve().parent
TASKS = ("regress", "multilabel", "tag", "qa", "choice", "mask", "embed")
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
        shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns("training", "*.md"))
        answers[name] = [given, alberti.load(name).predict([given])[0].to_dict()]
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


def record_run(folder):
    """A run that was cut short after four steps, and the model that it should come to."""
    save = run.Run.save

    def save_and_stop(self, saved):
        save(self, saved)
        if saved.notes["state"]["step"] == 4:
            raise KeyboardInterrupt

    with mock.patch.object(run.Run, "save", save_and_stop), suppress(KeyboardInterrupt):
        alberti.fit("reviews.csv", "run", save_every="0s", **OPTIONS)
    shutil.copytree("run", folder / "run", ignore=shutil.ignore_patterns("tensorboard", "*.png"))
    (folder / "run/training/lock").touch()
    shutil.copytree("base", folder / "base", ignore=shutil.ignore_patterns("*.md"))
    shutil.copy("reviews.csv", folder)
    alberti.fit("reviews.csv", "whole", **OPTIONS)
    shutil.copy("whole/model.safetensors", folder / "finished.safetensors")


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
            (f"checkpoint-{run.FORMAT}", record_run),
            (f"corpus-{store.FORMAT}", record_corpus),
        ):
            if not (HERE / name).exists():
                record(HERE / name)
