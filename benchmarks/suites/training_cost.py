"""The time and the memory that tuning ALBERT takes, against transformers."""

import random
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from alberti import checkpoint
from alberti.config import Head
from alberti.data import ReadOptions, write_rows
from alberti.nn import Model
from alberti.presets import preset
from alberti.publishing import save_model
from alberti.training.heads.start import InitialHead
from alberti.training.job import load_job
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.hardware import MAX_TOKENS
from alberti.training.loop.schedule import batch_at
from alberti.training.loop.stepper import Stepper
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.settings import FitSettings
from alberti.training.tune import for_tuning, make_objective

from harness import data
from harness.memory import command_peak, in_new_process, peak_rise
from harness.paths import ALBERT, CACHE
from harness.timing import by_turns

BATCH, STEPS, RATE = 16, 10, 2e-5
LONG_TEXTS, LENGTH = 8, 512
VALID = [("good", "1"), ("bad", "0")]  # so that no training row is held out

Step = Callable[[int], Any]  # takes the step of this number


def stepper(rows: data.Rows, **given: Any) -> Stepper:
    """The training step that `fit` runs, without the loop around it."""
    settings, cpu = FitSettings(base=ALBERT, **given), torch.device("cpu")
    read = read_rows(Sources(rows, VALID, None, ReadOptions()), settings)
    job = load_job(split_rows(read, settings), settings)
    objective = make_objective(*for_tuning(job.data(), settings, InitialHead()), settings, cpu)
    tokens = settings.max_batch_tokens or MAX_TOKENS["cpu"]
    return Stepper(objective, Cluster(cpu), settings, precision="fp32", max_batch_tokens=tokens)


def our_step(rows: data.Rows, **settings: Any) -> Step:
    own = stepper(rows, batch_size=BATCH, **settings)
    return lambda number: own.step(batch_at(number, len(rows), BATCH, 0), number, RATE)


def trainers_step(rows: data.Rows, *, by_length: bool = False) -> Step:
    """Trainer's own batches, step and optimiser, without its loop, so that it can take turns."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(ALBERT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(ALBERT)
    encoded = [{**tokenizer(text), "label": int(label)} for text, label in rows]
    if by_length:
        encoded.sort(key=lambda row: len(row["input_ids"]))
    options = transformers.TrainingArguments(
        CACHE / "trainer", per_device_train_batch_size=BATCH, train_sampling_strategy="sequential"
    )
    trainer = transformers.Trainer(
        model.train(), options, train_dataset=encoded, processing_class=tokenizer
    )
    batches = list(trainer.get_train_dataloader())
    trainer.create_optimizer()

    def step(number: int) -> None:
        trainer.compute_loss(model, dict(batches[number])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), options.max_grad_norm)
        trainer.optimizer.step()
        model.zero_grad()

    return step


def speed() -> dict[str, float]:
    """Examples a second, over one epoch of the same sentences.

    Trainer's own `group_by_length` hardly sorts a file this small, so its rows are sorted here.
    """
    rows = random.Random(0).sample(data.labelled(data.SST2.train), BATCH * STEPS)
    steps = {
        "transformers' Trainer": trainers_step(rows),
        "Trainer, grouped by length": trainers_step(rows, by_length=True),
        "Alberti": our_step(rows),
        "Alberti, `--freeze-layers 10`": our_step(rows, freeze_layers=10),
    }
    for warm_up in steps.values():
        warm_up(0)
    return {name: len(rows) / own.total for name, own in by_turns(steps, range(STEPS)).items()}


def long_rows(count: int) -> data.Rows:
    texts = data.texts(data.SST2.train)
    return [(" ".join(texts[60 * i : 60 * i + 60]), str(i % 2)) for i in range(count)]


def transformers_megabytes() -> float:
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(ALBERT).train()

    def backward(rows: int, length: int) -> None:
        ids = torch.randint(5, model.config.vocab_size, (rows, length))
        model(ids, labels=torch.arange(rows) % 2).loss.backward()

    backward(1, 8)  # This loads the weights, and allocates the gradients.
    return peak_rise(partial(backward, LONG_TEXTS, LENGTH))


def our_megabytes(checkpointing: bool) -> float:
    options = {"truncate": True, "max_length": LENGTH, "max_batch_tokens": LONG_TEXTS * LENGTH}
    own = stepper([*long_rows(LONG_TEXTS), ("short", "0")], checkpointing=checkpointing, **options)
    assert set(own.objective.sizes[:LONG_TEXTS]) == {LENGTH}
    own.backward([LONG_TEXTS], 0)  # The short row allocates the gradients.
    return peak_rise(partial(own.backward, range(LONG_TEXTS), 0))


def memory() -> dict[str, float]:
    """How far one forward and backward pass over long texts raises the peak."""
    return {
        "transformers": in_new_process(transformers_megabytes),
        "Alberti": in_new_process(our_megabytes, False),
        "Alberti, `--checkpointing`": in_new_process(our_megabytes, True),
    }


def random_xxlarge() -> Path:
    """Random weights, with base-v2's tokenizer."""
    if not (folder := CACHE / "xxlarge").exists():
        config = preset("xxlarge")
        head = Head("pool", config.hidden_size)
        parts = {"config": config, "head": head, "weights": Model(config, head).weights()}
        save_model(replace(checkpoint.read(ALBERT), task={}, **parts), folder)
    return folder


def xxlarge_megabytes() -> float:
    """The whole `fit` command: loading, a step of AdamW on one full window, scoring and saving."""
    base = in_new_process(random_xxlarge)
    with tempfile.TemporaryDirectory() as folder:
        train, valid = Path(folder, "train.jsonl"), Path(folder, "valid.jsonl")
        for path, rows in ((train, long_rows(2)), (valid, VALID)):
            write_rows(path, ["text", "label"], rows)
        return command_peak(
            *("fit", train, "--valid", valid, "--base", base, "-o", Path(folder, "model")),
            *("--max-steps", 1, "--batch-size", 1, "--truncate", "--checkpointing"),
        )


PARTS = {"time:tuning": speed, "score:memory": memory, "score:xxlarge": xxlarge_megabytes}
