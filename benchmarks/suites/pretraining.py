"""What `pretrain` costs and gives. `english` and `chinese` need a core to themselves."""

import random
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import alberti
from alberti import checkpoint
from alberti.corpus.documents import content_key, corpus_files, documents
from alberti.corpus.pairs import Pairs
from alberti.corpus.store import Store, open_store
from alberti.data import ReadOptions
from alberti.pretraining.objective import IGNORED, MaskedExample, PretrainingObjective
from alberti.tasks import Item
from alberti.text import Tokenizer
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.schedule import batch_at
from alberti.training.loop.stepper import Stepper
from alberti.training.settings import LoopSettings

from harness import data
from harness.cache import history, trained
from harness.memory import command_peak
from harness.paths import ALBERT, BERT, CACHE, DATA
from harness.timing import by_turns

CORPUS, STORES = DATA / "corpus", CACHE / "corpora"
BATCHES = {"tiny": (32, 10), "base": (4, 3)}  # examples in a step, and steps
LENGTH, RATE = 128, 1e-4
ROWS_PER_LABEL, SEEDS = 10, 2
PAIRS = 400


def pretrained(name: str, corpus: Any, **settings: Any) -> Path:
    return trained(name, alberti.pretrain, corpus, cache=str(STORES), **settings)


def random_start(name: str, corpus: Any, **settings: Any) -> Path:
    """The same shape and tokenizer, with weights that have learned nothing."""
    return pretrained(f"{name}-random", corpus, init="plain", max_steps=1, lr=1e-12, **settings)


def wikipedia(tokenizer: Tokenizer) -> Store:
    files, reading = corpus_files([CORPUS]), ReadOptions()
    return open_store(STORES, content_key(files, reading), documents(files, reading), tokenizer)


def held_out(folder: Path) -> dict[str, Any]:
    return {"steps": history(folder)["training"]["steps"], **history(folder)["scores"]}


def tuned_accuracy(name: str, base: Any, train: Any, scored: Any, **settings: Any) -> float:
    folder = trained(name, alberti.fit, train, base=base, **settings)
    return alberti.evaluate(folder, scored, threads=1)["accuracy"]


def padded(drawn: list[MaskedExample]) -> dict[str, torch.Tensor]:
    """Our examples as transformers' inputs."""
    shape = len(drawn), max(len(example.tokens.ids) for example in drawn)
    ids, mask, segments, labels = (torch.full(shape, fill) for fill in (0, 0, 0, IGNORED))
    for row, (tokens, hidden, _) in enumerate(drawn):
        ids[row, : len(tokens.ids)], mask[row, : len(tokens.ids)] = torch.tensor(tokens.ids), 1
        segments[row, tokens.second :] = 1
        labels[row, tokens.reads[1:]] = torch.tensor(hidden)
    order = torch.tensor([IGNORED if e.label is None else e.label for e in drawn])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
    return inputs | {"labels": labels, "sentence_order_label": order}


def tokens_per_second(preset: str) -> dict[str, float]:
    """Whole steps on the same examples. Ours draws them as it goes; transformers' are ready."""
    import transformers

    (size, steps), cpu = BATCHES[preset], torch.device("cpu")
    words = {"tokenizer": ALBERT} if preset == "base" else {}
    folder = random_start(preset, CORPUS, preset=preset, batch_size=1, **words)
    start, settings = checkpoint.read(folder), LoopSettings(batch_size=size, max_length=LENGTH)
    choices = {"sentence_loss": "sop", "optimizer": "adamw"}
    objective = PretrainingObjective(start, wikipedia(start.tokenizer), settings, cpu, **choices)
    ours = Stepper(objective, Cluster(cpu), settings, precision="fp32", max_batch_tokens=2048)
    model = transformers.AlbertForPreTraining.from_pretrained(folder).train()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    rows = [batch_at(step, len(objective.sizes), size, 0) for step in range(steps)]
    batches = [padded([objective.draw(row, step) for row in rows[step]]) for step in range(steps)]

    def theirs(step: int) -> None:
        optimizer.zero_grad()
        model(**batches[step]).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    jobs = {"alberti": lambda step: ours.step(rows[step], step, RATE), "transformers": theirs}
    for warm_up in jobs.values():
        warm_up(0)
    tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)
    return {name: tokens / own.total for name, own in by_turns(jobs, range(steps)).items()}


def speed() -> dict[str, Any]:
    return {preset: tokens_per_second(preset) for preset in BATCHES}


def memory() -> list[dict[str, float]]:
    """The peak of a whole run of one small step, training its tokenizer included."""
    texts = [*map("\n".join, documents(corpus_files([CORPUS]), ReadOptions()))]
    found = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "corpus.txt")
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"Copy {n}. {text}\n\n" for n in range(copies) for text in texts)
            options = ("--max-steps", 1, "--batch-size", 1, "--cache", folder)
            peak = command_peak("pretrain", path, "-o", Path(folder, "model"), *options)
            found.append({"corpus_megabytes": path.stat().st_size / 1e6, "megabytes": peak})
    return found


def priming() -> dict[str, Any]:
    return {
        init: held_out(pretrained(f"start-{init}", CORPUS, init=init, max_steps=100))
        for init in ("plain", "primed")
    }


def from_nothing(
    name: str, corpus: Any, task: data.DataSet, *, budget: str, epochs: int
) -> dict[str, Any]:
    folder = pretrained(name, corpus, epochs=1000, time_budget=budget)
    starts = {"pretrained": folder, "random": random_start(name, corpus)}
    tuning = {"max_length": LENGTH, "truncate": True, "epochs": epochs}
    tuned = {
        key: tuned_accuracy(f"{name}-{key}-tuned", start, task.train, task.scored, **tuning)
        for key, start in starts.items()
    }
    return held_out(folder) | {"tuned": tuned}


def english() -> dict[str, Any]:
    return from_nothing("english", CORPUS, data.SST2, budget="20m", epochs=2)


def chinese() -> dict[str, Any]:
    task, reviews = data.chnsenticorp(), CACHE / "chnsenticorp.txt"
    reviews.write_text("\n\n".join(dict.fromkeys(data.texts(task.train))), encoding="utf-8")
    corpus = [DATA / "zh/wikipedia_paragraphs.txt", reviews]
    return from_nothing("chinese", corpus, task, budget="8m", epochs=1)


def adapting() -> dict[str, Any]:
    """ALBERT is pretrained further on Banking77's texts, and then tuned on a few rows a label."""
    train, test = data.labelled(data.BANKING77.train), data.labelled(data.BANKING77.scored)[::3]
    folder = pretrained("banking", data.BANKING77.train, base=ALBERT, max_steps=250, batch_size=16)
    by_label = defaultdict(list)
    for row in random.Random(0).sample(train, len(train)):
        by_label[row[1]].append(row)
    few = [row for rows in by_label.values() for row in rows[:ROWS_PER_LABEL]]
    tuned = {
        name: [
            tuned_accuracy(f"few-{name}-{seed}", base, few, test, seed=seed, epochs=3)
            for seed in range(SEEDS)
        ]
        for name, base in {"base": ALBERT, "adapted": folder}.items()
    }
    return held_out(folder) | {"tuned": tuned}


def pair_accuracy(folder: Path) -> dict[str, float]:
    """On held-out pairs, which differ with the tokenizer."""
    model, chance = alberti.load(folder, task="order", threads=1), random.Random(0)
    source, found = Pairs(wikipedia(model.tokenizer).valid, LENGTH), {}
    for kind in ("sop", "nsp"):
        drawn = (source.draw(chance.randrange(source.count), kind, chance) for _ in range(PAIRS))
        pairs = [pair for pair in drawn if pair.label is not None]
        outputs = model.run([Item([model.tokenizer.join(p.first, p.second)]) for p in pairs])
        found[kind] = fmean(
            rows.argmax() == pair.label for (rows, _), pair in zip(outputs, pairs, strict=True)
        )
    return found


def order() -> dict[str, Any]:
    """The paper's table 5. BERT takes one step at no rate, so its head is scored as it came."""
    shape = {"batch_size": 8, "max_length": LENGTH}
    albert = pretrained("order-albert", CORPUS, base=ALBERT, max_steps=60, **shape)
    untouched = {"max_steps": 1, "lr": 1e-12, "sentence_loss": "nsp"}
    bert = pretrained("order-bert", CORPUS, base=BERT, **untouched, **shape)
    return {"albert": pair_accuracy(albert), "bert": pair_accuracy(bert)}


PARTS = {
    "score:priming": priming,
    "score:english": english,
    "score:chinese": chinese,
    "score:adapting": adapting,
    "score:order": order,
    "score:pretraining-memory": memory,
    "time:pretraining": speed,
}
