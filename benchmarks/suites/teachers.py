"""`compress` on teachers from elsewhere: a DistilBERT classifier and an MPNet embedder.

DistilBERT has learned SST-2's training file by heart, so the even rows of the dev file are its
`--valid`, and only the odd ones give the score.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import alberti
from alberti import checkpoint
from alberti.data import read_labelled

import peers
from harness.cache import budget, history, trained
from harness.data import SST2, STSB, labelled, texts
from harness.paths import CACHE, DISTILBERT, MPNET
from harness.scoring import accuracy
from harness.timing import THREADS, Runtime, by_length, evenly, race

MINUTES = 10
TIMED_TEXTS = 900
EVERY = {"teacher": 3}  # It is slow, and gets a sample of the texts.
MPNET_BATCH = 16


def from_distilbert() -> Path:
    options = {"valid": labelled(SST2.scored)[::2], "label_names": ("NEGATIVE", "POSITIVE")}
    options |= {"metric": "accuracy", "time_budget": budget(MINUTES)}
    return trained("teacher-distilbert", alberti.compress, DISTILBERT, SST2.train, **options)


def from_mpnet() -> Path:
    options = {"max_drop": 3, "time_budget": budget(MINUTES)}
    return trained("teacher-mpnet", alberti.compress, MPNET, STSB.train, **options)


def stock_distilbert() -> Path:
    """As transformers saves it, with the tokenizer.json that the hub lacks and the peers read."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    if not (folder := CACHE / "teacher-distilbert-stock").exists():
        for kind in (AutoModelForSequenceClassification, AutoTokenizer):
            kind.from_pretrained(DISTILBERT).save_pretrained(folder)
    return folder


def stock_mpnet() -> Runtime:
    from sentence_transformers import SentenceTransformer

    return partial(SentenceTransformer(MPNET, device="cpu").encode, batch_size=MPNET_BATCH)


def described(folder: Path) -> dict[str, Any]:
    model = history(folder)["compression"]["model"]
    return {"model": model, "megabytes": checkpoint.megabytes(folder)}


def score_distilbert() -> dict[str, Any]:
    sentences, labels = zip(*labelled(SST2.scored)[1::2], strict=True)
    teacher = peers.Peer(stock_distilbert(), peers.transformers_forward(stock_distilbert()), 16)
    runtimes = {"teacher": teacher, "result": alberti.load(from_distilbert(), threads=1).logits}
    scores = {name: accuracy(logits(sentences), labels) for name, logits in runtimes.items()}
    return scores | described(from_distilbert())


def score_mpnet() -> dict[str, Any]:
    rows = read_labelled(STSB.scored).examples
    sentences = [text for row in rows for text in (row.text, row.pair)]
    theirs = stock_mpnet()(sentences)
    ours = np.array(alberti.load(from_mpnet(), threads=1).logits(sentences))

    def spearman(vectors: np.ndarray) -> float:
        cosines = (vectors[::2] * vectors[1::2]).sum(1)  # Both models give unit vectors.
        return float(spearmanr(cosines, [float(row.label) for row in rows]).statistic)

    scores = {"teacher": spearman(theirs), "result": spearman(ours)}
    alike = float((ours * theirs).sum(1).mean())
    return scores | {"cosine_to_teacher": alike} | described(from_mpnet())


def against(teacher: Runtime, result: Path, timed: list[str]) -> dict[str, Any]:
    runtimes = {"teacher": teacher, "result": alberti.load(result, threads=THREADS).predict}
    return race(runtimes, timed, every=EVERY)


def time_distilbert() -> dict[str, Any]:
    timed = evenly(by_length(texts(SST2.scored)), TIMED_TEXTS)
    return against(peers.stock_export(stock_distilbert(), timed), from_distilbert(), timed)


def time_mpnet() -> dict[str, Any]:
    return against(stock_mpnet(), from_mpnet(), evenly(by_length(texts(STSB.scored)), TIMED_TEXTS))


PARTS = {
    "train:distilbert": from_distilbert,
    "score:distilbert": score_distilbert,
    "time:distilbert": time_distilbert,
    "train:mpnet": from_mpnet,
    "score:mpnet": score_mpnet,
    "time:mpnet": time_mpnet,
}
