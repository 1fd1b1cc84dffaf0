"""The files that `build` is measured on, and its rivals trained on them, in the cache."""

import json
import pickle
import time
from pathlib import Path
from typing import Any

import rivals
from common import CACHE, DATA
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

ENGLISH = ("reviews", "films", "banking", "irony", "offensive", "side-effects")
SMALL = (*ENGLISH, "german", "grammar")
SETFIT_SETS = ("reviews",)  # It trains for minutes, and runs as slowly on any set.
UNTIMED = ("plain recipe", "tuned ALBERT", "frozen multilingual")  # They set only the accuracy.
QUICK_RIVALS = {"TF-IDF": rivals.tf_idf, "fastText": rivals.FastText, "model2vec": rivals.model2vec}


def rows(path: Path) -> tuple[list[str], list[str]]:
    records = [*map(json.loads, path.read_text(encoding="utf-8").splitlines())]
    return [row["text"] for row in records], [str(row["label"]) for row in records]


def scores(truth: list[str], given: Any) -> dict[str, float]:
    return {
        "accuracy": accuracy_score(truth, given),
        "macro_f1": f1_score(truth, given, average="macro"),
        "matthews": matthews_corrcoef(truth, given),
    }


def rivals_for(name: str) -> dict[str, Any]:
    if name == "grammar":
        return {"tuned ALBERT": rivals.tuned_albert, "TF-IDF": rivals.tf_idf}
    if name == "german":
        quick = {key: QUICK_RIVALS[key] for key in ("TF-IDF", "fastText")}
        return {"frozen multilingual": rivals.frozen_multilingual, **quick}
    setfit = {"SetFit": rivals.setfit} if name in SETFIT_SETS else {}
    return {"plain recipe": rivals.PlainRecipe, **setfit, **QUICK_RIVALS}


def trained_rival(name: str, rival: str) -> tuple[rivals.Predict | None, dict[str, float]]:
    """Its predictor, and its scores with its training time."""
    if not (path := CACHE / f"rival-{name}-{rival}.pickle").exists():
        clock = time.perf_counter()
        predict = rivals_for(name)[rival](*rows(DATA / f"small/{name}/train.jsonl"))
        seconds = time.perf_counter() - clock
        stored = pickle.dumps(None if rival in UNTIMED else predict)
        texts, labels = rows(DATA / f"small/{name}/test.jsonl")
        found = scores(labels, predict(texts)) | {"training_seconds": seconds}
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((stored, found)))
    stored, found = pickle.loads(path.read_bytes())
    return pickle.loads(stored), found
