"""Memory in training and prediction. Each figure comes from a process of its own.

    python benchmarks/memory.py [checkpointing] [xxlarge] [stream]

`checkpointing` is timed, so it needs a quiet machine. All three take about ten minutes.
"""

import json
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from common import BASE, CACHE, THREADS, apart, command_peak, peak_rise, run_parts, sst2

from alberti import checkpoint
from alberti.config import Config, Head, plan_passes, preset
from alberti.publishing import save_model

BATCH, LENGTH = 8, 512


def long_rows(count: int) -> list[tuple[str, str]]:
    texts = [text for text, _ in sst2("train.tsv")]
    return [(" ".join(texts[60 * i : 60 * i + 60]), str(i % 2)) for i in range(count)]


def one_batch(runner: str) -> dict[str, float]:
    """How far one forward and backward pass raises the process's peak resident memory."""
    import torch
    from steps import stepper

    torch.set_num_threads(THREADS)
    if runner == "transformers":
        from transformers import AutoModelForSequenceClassification

        model = AutoModelForSequenceClassification.from_pretrained(BASE).train()

        def backward(rows: int, length: int = LENGTH) -> None:
            ids = torch.randint(5, 30_000, (rows, length))
            model(ids, labels=torch.arange(rows) % 2).loss.backward()

        backward(1, 8)  # loads the weights, and makes the gradients
    else:
        trainer = stepper(
            [*long_rows(BATCH), ("short", "0")],
            truncate=True,
            max_batch_tokens=BATCH * LENGTH,
            checkpointing=runner.endswith("checkpointing"),
        )
        assert set(trainer.objective.sizes[:BATCH]) == {LENGTH}

        def backward(rows: int, length: int = LENGTH) -> None:
            trainer.backward(range(rows), 0)

        trainer.backward([BATCH], 0)
    return peak_rise(lambda: backward(BATCH))


def checkpointing() -> dict[str, Any]:
    runners = ("transformers", "alberti", "alberti, --checkpointing")
    return {runner: apart(one_batch, runner) for runner in runners}


def random_model(name: str, config: Config, head: Head, task: dict[str, Any]) -> Path:
    """A folder with random weights and base-v2's tokenizer."""
    from alberti.nn import Model

    if not (CACHE / name).exists():
        weights = Model(config, head).weights()
        parts = {"config": config, "head": head, "task": task, "weights": weights}
        save_model(replace(checkpoint.read(BASE), **parts), CACHE / name)
    return CACHE / name


def xxlarge() -> dict[str, float]:
    """The whole `fit` command: loading, a step of AdamW on one full window, scoring and saving."""
    base = apart(random_model, "xxlarge", preset("xxlarge"), Head("pool", 4096), {})
    with tempfile.TemporaryDirectory() as folder:
        train, valid = Path(folder, "train.jsonl"), Path(folder, "valid.jsonl")
        for path, rows in ((train, long_rows(2)), (valid, [("good", "1"), ("bad", "0")])):
            path.write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in rows))
        _, peak = command_peak(
            *("fit", train, "--valid", valid, "--base", base, "-o", Path(folder, "model")),
            *("--max-steps", 1, "--batch-size", 1, "--truncate", "--checkpointing"),
        )
    return {"megabytes": peak}


def stream() -> dict[str, Any]:
    """`predict -o` on more and more rows. The model is tiny, so that a million take minutes."""
    config = Config(hidden_size=16, heads=1, ffn_size=32, embedding_size=8, passes=plan_passes(1))
    task = {"name": "classify", "labels": ["0", "1"]}
    model = apart(random_model, "speck", config, Head("sequence", 2), task)
    found = {}
    for count in (10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "texts.tsv")
            with path.open("w", encoding="utf-8") as file:
                file.write("id\ttext\n")
                for number, (text, _) in enumerate(islice(cycle(sst2("train.tsv")), count)):
                    file.write(f"{number}\t{text} {number}\n")
            clock = time.perf_counter()
            result, peak = command_peak("predict", model, path, "-o", Path(folder, "out.csv"))
        assert result["examples"] == count
        found[f"{count} rows"] = {"megabytes": peak, "seconds": time.perf_counter() - clock}
    return found


if __name__ == "__main__":
    run_parts("memory", checkpointing, xxlarge, stream)
