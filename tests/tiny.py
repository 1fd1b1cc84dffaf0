"""Tiny models and toy data, small enough to train in a second."""

import csv
import random
import string
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from alberti import checkpoint
from alberti.config import Config, Head, plan_passes
from alberti.publishing import save_model
from alberti.text import Tokenizer

GOOD, BAD = ["good", "fine", "great", "lovely"], ["bad", "dull", "awful", "boring"]
FILLER = ["the", "a", "film", "plot", "cast", "story", "is", "was", "very", "quite", "and", "in"]
NAMES = ["john", "mary", "paris", "new", "york", "who", "where", "lives"]
LETTERS = [*string.ascii_lowercase, *string.digits]
WORDS = [*GOOD, *BAD, *FILLER, *NAMES, *LETTERS, *string.punctuation, *(f"##{c}" for c in LETTERS)]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys(WORDS)]

CONFIG = Config(
    hidden_size=32,
    heads=2,
    ffn_size=64,
    embedding_size=16,
    passes=plan_passes(3),
    vocab_size=len(VOCABULARY),
    max_positions=64,
)
QUICK = {"lr": 3e-3, "max_steps": 120, "threads": 1, "precision": "fp32", "device": "cpu"}


@cache
def tokenizer():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "vocab.txt").write_text("\n".join(VOCABULARY))
        return Tokenizer.from_folder(Path(folder))


def random_weights(shapes, seed=0):
    """Large enough that every tensor, biases and norms too, shows in the outputs."""
    generator = np.random.default_rng(seed)

    def draw(name, shape):
        values = generator.normal(0, 0.1 if len(shape) == 1 else 0.5 / shape[1] ** 0.5, shape)
        return (values + name.endswith("norm.weight")).astype(np.float32)

    return {name: draw(name, shape) for name, shape in shapes.items()}


def save(folder, labels=None, words=None, **changes):
    """Write a random model: a classifier if it has `labels`, else a bare encoder."""
    words = words or tokenizer()
    config = replace(CONFIG, vocab_size=words.size, **changes)
    head = labels and Head("sequence", len(labels))
    model = checkpoint.Checkpoint(
        config=config,
        head=head,
        task={"name": "classify", "labels": labels} if labels else {},
        weights=random_weights(config.shapes() | (head.shapes(config) if head else {})),
        tokenizer=words,
    )
    save_model(model, folder)
    return folder


def with_telling_words(folder, size, **shape):
    """Only large vectors for good and bad can be read off the frozen states."""
    model = checkpoint.read(save(folder.with_suffix(".random"), **shape))
    words = model.weights["embeddings.word.weight"].copy()
    for sign, own in ((1, GOOD), (-1, BAD)):
        words[[*map(VOCABULARY.index, own)]] = sign * size * words[-1]
    weights = model.weights | {"embeddings.word.weight": words}
    save_model(replace(model, weights=weights), folder)
    return str(folder)


def sentence(chance, *words):
    """These words, among others that mean nothing."""
    parts = [*chance.choices(FILLER, k=chance.randint(2, 8)), *words]
    chance.shuffle(parts)
    return " ".join(parts)


def reviews(count, seed=0, positive=0.5):
    chance = random.Random(seed)
    sides = [index < count * positive for index in range(count)]
    chance.shuffle(sides)
    return [
        (sentence(chance, chance.choice(GOOD if side else BAD)), "pos" if side else "neg")
        for side in sides
    ]


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
