"""The public data sets. The scored file of each chooses nothing in training."""

import json
from pathlib import Path
from typing import NamedTuple

from alberti.data import read_labelled, write_rows

from harness.paths import CACHE, DATA, ROOT

Rows = list[tuple[str, str]]

SMALL_ENGLISH = ("reviews", "films", "banking", "irony", "offensive", "side-effects")
HELD_OUT = 5  # Of a set that comes as one file, one row or passage in this many is scored.


class DataSet(NamedTuple):
    train: Path
    scored: Path
    metric: str


def _files(folder: str, train: str, scored: str, metric: str) -> DataSet:
    return DataSet(DATA / folder / train, DATA / folder / scored, metric)


SST2 = _files("sst2", "train.tsv", "dev.tsv", "accuracy")
COLA = _files("cola", "train.tsv", "dev.tsv", "matthews")
STSB = _files("stsb", "train.tsv", "dev.tsv", "spearman")
MRPC = _files("mrpc", "train.tsv", "dev.tsv", "accuracy")
GOEMOTIONS = _files("goemotions", "train.tsv", "dev.tsv", "micro_f1")
BANKING77 = _files("banking77", "train.csv", "test.csv", "accuracy")
WNUT17 = _files("wnut17", "wnut17train.conll", "emerging.dev.conll", "f1")
SQUAD1 = _files("squad", "train-v1.1.json", "eval-v1.1.json", "f1")
SQUAD2 = _files("squad", "train-v2.0.json", "eval-v2.0.json", "f1")
RACE = _files("race", "train", "dev", "accuracy")
DEMO = DataSet(ROOT / "examples/tickets.csv", ROOT / "examples/tickets-test.csv", "accuracy")


def small(name: str) -> DataSet:
    """800 training rows and 1,500 test rows, with `unlabelled.txt` beside them."""
    return _files(f"small/{name}", "train.jsonl", "test.jsonl", "macro_f1")


def chnsenticorp() -> DataSet:
    """Without the dev rows that are also in the training file."""
    whole = _files("zh/chnsenticorp", "train.tsv", "dev.tsv", "accuracy")
    seen, unseen = set(texts(whole.train)), CACHE / "chnsenticorp-dev.jsonl"
    write_rows(unseen, ["text", "label"], [r for r in labelled(whole.scored) if r[0] not in seen])
    return whole._replace(scored=unseen)


def lcqmc() -> DataSet:
    """One file, split so that no sentence is on both sides."""
    lines = (DATA / "zh/lcqmc/dev.txt").read_text(encoding="utf-8").strip("\n").split("\n")
    rows = [line.split("\t") for line in lines]
    scored = rows[::HELD_OUT]
    sentences = {sentence for row in scored for sentence in row[:2]}
    train = [row for row in rows if sentences.isdisjoint(row[:2])]
    files = DataSet(CACHE / "lcqmc-train.jsonl", CACHE / "lcqmc-dev.jsonl", "accuracy")
    for path, own in ((files.train, train), (files.scored, scored)):
        write_rows(path, ["sentence1", "sentence2", "label"], own)
    return files


def cmrc() -> DataSet:
    """The trial file, split by passage. A few answers that misquote their passage are left out."""
    articles = json.loads((DATA / "zh/cmrc2018_trial.json").read_text(encoding="utf-8"))["data"]
    passages = [
        each | {"qas": [q for q in each["qas"] if q["answers"][0]["text"] in each["context"]]}
        for article in articles
        for each in article["paragraphs"]
    ]
    train = [each for number, each in enumerate(passages) if number % HELD_OUT]
    files = DataSet(CACHE / "cmrc-train.json", CACHE / "cmrc-dev.json", "f1")
    for path, own in ((files.train, train), (files.scored, passages[::HELD_OUT])):
        path.write_text(json.dumps({"data": [{"paragraphs": own}]}))
    return files


def labelled(path: Path) -> Rows:
    return [(row.text, str(row.label)) for row in read_labelled(path).examples]


def texts(path: Path) -> list[str]:
    return [text for text, _ in labelled(path)]


def columns(path: Path) -> tuple[list[str], list[str]]:
    """A file's texts, and their labels."""
    rows = labelled(path)
    return [text for text, _ in rows], [label for _, label in rows]
