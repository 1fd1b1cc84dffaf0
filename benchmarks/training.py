"""Training speed on SST-2 sentences, against transformers' Trainer, at a batch size of 16.

Each runner takes the same 320 sentences for one epoch, after two steps to warm up. Run it on a
quiet machine; it takes about five minutes.
"""

import random
import tempfile
import time
from typing import Any

import torch
from common import BASE, THREADS, save, sst2
from steps import stepper

from alberti.training.loop.schedule import batch_at

BATCH, STEPS, WARM_UP = 16, 20, 2
Rows = list[tuple[str, str]]


def alberti_seconds(rows: Rows, **settings: Any) -> float:
    trainer = stepper(rows, batch_size=BATCH, **settings)
    for step in range(-WARM_UP, STEPS):
        if step == 0:
            clock = time.perf_counter()
        trainer.step(batch_at(step % STEPS, len(rows), BATCH, 0), step % STEPS, 2e-5)
    return time.perf_counter() - clock


def trainer_seconds(rows: Rows, **arguments: Any) -> float:
    """Trainer pads each batch only to its longest text, by default."""
    import datasets
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(BASE)
    data = datasets.Dataset.from_list([{**tokenizer(t), "label": int(y)} for t, y in rows])
    times = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            max_steps=WARM_UP + STEPS,
            save_strategy="no",
            disable_tqdm=True,
            **arguments,
        )
        transformers.Trainer(
            model, options, train_dataset=data, processing_class=tokenizer, callbacks=[Clock()]
        ).train()
    return times[-1] - times[WARM_UP - 1]


def main() -> None:
    torch.set_num_threads(THREADS)
    rows = random.Random(0).sample(sst2("train.tsv"), BATCH * STEPS)
    seconds = {
        "Trainer": trainer_seconds(rows),
        "alberti": alberti_seconds(rows),
        "Trainer, grouped by length": trainer_seconds(
            rows, train_sampling_strategy="group_by_length"
        ),
        "alberti, --freeze-layers 10": alberti_seconds(rows, freeze_layers=10),
    }
    speeds = {
        name: {"examples_per_second": len(rows) / spent, "ratio": seconds["Trainer"] / spent}
        for name, spent in seconds.items()
    }
    save("training", speeds)


if __name__ == "__main__":
    main()
