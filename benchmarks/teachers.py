"""`compress` on teachers from elsewhere: a DistilBERT classifier and an MPNet embedder.

    python benchmarks/teachers.py [train:NAME ...] [score:NAME ...] [time:NAME ...]

The names are distilbert and mpnet. `train` takes one core, is cached, and goes on if it was
interrupted. `time` runs both models by turns on two threads, and needs a quiet machine.

DistilBERT has learned SST-2's training file by heart, so the even rows of the dev file are its
`--valid`, and only the odd ones give the score. MPNet's search never sees STS-B's dev file.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from common import CACHE, THREADS, machine, save, saved
from public_data import DATA_SETS, labelled
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import alberti
from alberti import checkpoint
from alberti.data import read_labelled

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MPNET = "sentence-transformers/all-mpnet-base-v2"
SST2, STSB = DATA_SETS["sst2"], DATA_SETS["stsb"]
MINUTES = 10
TIMED_TEXTS, STOCK_EVERY = 900, 3  # The teacher gets only every third of those.
REPORTED = ("model", "student", "drop", "margin", "examples", "megabytes", "seconds", "frontier")
MPNET_BATCH = 16


def train(name: str) -> Path:
    """The budget is tripled without bf16."""
    minutes = MINUTES * (1 if "bf16" in machine()["instructions"] else 3)
    folder = CACHE / f"teacher-{name}"
    options: dict[str, Any] = {"time_budget": f"{minutes}m", "threads": 1, "resume": True}
    if (folder / "config.json").exists():
        return folder
    if name == "distilbert":
        options |= {"valid": labelled(SST2.scored)[::2], "label_names": ("NEGATIVE", "POSITIVE")}
        alberti.compress(DISTILBERT, SST2.train, folder, metric="accuracy", **options)
    else:
        alberti.compress(MPNET, STSB.train, folder, max_drop=3, **options)
    return folder


def stock_distilbert() -> Path:
    """As transformers saves it, with the tokenizer.json that the hub lacks and the peers read."""
    if not (folder := CACHE / "teacher-distilbert-stock").exists():
        for kind in (AutoModelForSequenceClassification, AutoTokenizer):
            kind.from_pretrained(DISTILBERT).save_pretrained(folder)
    return folder


def sst2_scores(model: alberti.Predictor) -> dict[str, float]:
    texts, labels = map(list, zip(*labelled(SST2.scored)[1::2], strict=True))
    teacher = peers.Peer(stock_distilbert(), peers.transformers_forward(stock_distilbert()), 16)

    def accuracy(logits: Sequence[np.ndarray]) -> float:
        return float(np.mean(np.argmax(logits, 1) == np.array(labels, int)))

    return {"teacher": accuracy(teacher(texts)), "result": accuracy(model.logits(texts))}


def stsb_scores(model: alberti.Predictor) -> dict[str, float]:
    """With the mean cosine between the result's vector for a text and the teacher's."""
    rows = read_labelled(STSB.scored).examples
    texts = [text for row in rows for text in (row.text, row.pair)]
    theirs = SentenceTransformer(MPNET, device="cpu").encode(texts, batch_size=MPNET_BATCH)
    ours = np.array(model.logits(texts))

    def spearman(vectors: np.ndarray) -> float:
        cosines = (vectors[::2] * vectors[1::2]).sum(1)  # Both models give unit vectors.
        return float(spearmanr(cosines, [float(row.label) for row in rows]).statistic)

    alike = float((ours * theirs).sum(1).mean())
    return {"teacher": spearman(theirs), "result": spearman(ours), "cosine_to_teacher": alike}


def score(name: str) -> dict[str, Any]:
    """Beside what the search itself reported."""
    folder = train(name)
    report = checkpoint.read_description(folder).history["compression"]
    scores = (sst2_scores if name == "distilbert" else stsb_scores)(alberti.load(folder))
    return {"scores": scores, "search": {key: report.get(key) for key in REPORTED}}


def time(name: str) -> dict[str, Any]:
    """On an even sample of the dev file's lengths."""
    data = SST2 if name == "distilbert" else STSB
    training, dev = ([row.text for row in read_labelled(path).examples] for path in data.files)
    timed = sorted(dev, key=len)[:: -(-len(dev) // TIMED_TEXTS)]
    if name == "distilbert":
        practice = peers.practice(training, len(timed) // STOCK_EVERY, 24)
        stock: peers.Runtime = peers.stock_export(stock_distilbert(), practice)
    else:
        teacher = SentenceTransformer(MPNET, device="cpu")

        def stock(texts: Sequence[str]) -> Any:
            return teacher.encode(list(texts), batch_size=MPNET_BATCH)

    runtimes = {"teacher": stock, "result": alberti.load(train(name), threads=THREADS).predict}
    torch.set_num_threads(THREADS)
    speeds, _ = peers.race(runtimes, timed, 4, 3, {"teacher": STOCK_EVERY})
    return {"speeds": peers.with_ratios(speeds, "teacher")}


if __name__ == "__main__":
    usual = [f"{job}:{name}" for name in ("distilbert", "mpnet") for job in ("score", "time")]
    for part in sys.argv[1:] or usual:
        job, _, name = part.partition(":")
        if job == "train":
            print(train(name))
        else:
            found = {"score": score, "time": time}[job](name)
            save("teachers", {name: saved("teachers").get(name, {}) | found})
