"""A random int8 model for each task that C answers, and texts that are hard to read."""

import random
from dataclasses import replace

import numpy as np
import tiny
from native.models import in_int8

import alberti
from alberti.checkpoint import Checkpoint
from alberti.config import GATE, NGRAMS, plan_passes
from alberti.engine.exits import confidence
from alberti.engine.network import Network
from alberti.publishing import save_model
from alberti.tasks import task_named
from alberti.text import Tokenizer

LABELS = ["a", 'q"\\\n\x01', "é😀", "d", "e"]
EXITS = {"exits": True, "ngrams": 300, "exit_thresholds": (0.45, 1, 1), "exit_temperature": 1.5}
FLOORS = (0.6, 0, 0.5, 0, 0)
BIO = ["O", "B-x", "I-x", "B-y", "I-y"]
CASES = {
    "classes": ("classify", {"labels": LABELS, "temperature": 0.7}, {}),
    "abstaining": ("classify", {"labels": LABELS, "min_scores": [0, 0.25, 0.3, 0.35, 1]}, {}),
    "exits": ("classify", {"labels": LABELS}, EXITS | {"keep": 0.7, "exit_floors": FLOORS}),
    "ranked": ("classify", {"labels": LABELS}, EXITS | {"keep": 0.7, "ranked": True}),
    "gated": ("classify", {"labels": LABELS}, EXITS | {"pooling": "mean", "gated": True}),
    "pairs": ("classify", {"labels": LABELS, "texts": 2}, {"passes": plan_passes(2, inner=2)}),
    "sets": (
        "multilabel",
        {"labels": LABELS, "temperature": 2.0, "thresholds": [0.4, 0.45, 0.5, 0.55, 0.6]},
        EXITS | {"pooling": "mean", "exit_thresholds": (0.2, 1, 1)},
    ),
    "averaged sets": ("multilabel", {"labels": LABELS, "averages_windows": True}, {}),
    "values": ("regress", {}, {}),
    "scores": ("regress", {"sigmoid": True}, {}),
    "means": ("embed", {"normalize": True, "prompt": "the plot: "}, {"vector_size": 21}),
    "firsts": ("embed", {"pooling": "first"}, {}),
    "bio": ("tag", {"labels": BIO, "emoji_types": ["x"], "multiline_types": ["y"]}, {}),
    "bioes": ("tag", {"labels": [*BIO, "E-x", "S-y", "z"], "temperature": 0.5}, {}),
    "early tags": ("tag", {"labels": BIO}, {"exits": True, "exit_thresholds": (1, 1, 1)}),
    "speech": ("tag", {"labels": ["NOUN", "VERB", "ADJ"]}, {}),
}
PARTS = [
    *(f" {word}" for word in [*tiny.GOOD, *tiny.BAD, *tiny.FILLER, *tiny.NAMES] * 3),
    *[" Café", "x_y", "it's", "1999", "[MASK]", "好", "这部", "👍🏽", "👩‍👧", "❤️", "1️⃣", "😍😍"],
    *' \n\n\r\t\0,."\\\xa0\u2028\u200d\u0301\ufe0f',
]


def saved(case, folder):
    name, settings, shape = CASES[case]
    (folder / "vocab.txt").write_text(
        "\n".join([*tiny.VOCABULARY, *"好这部😍👍🏽👩👧❤\u20e3"]), "utf-8"
    )
    words = Tokenizer.from_folder(folder)
    task = task_named(name).from_settings(settings | {"max_length": 16})
    config = replace(tiny.CONFIG, vocab_size=words.size, **shape)
    head, generator = task.head(config), np.random.default_rng(0)
    weights = in_int8(replace(config, ngrams=0), head).weights
    if count := config.ngrams:  # most unigrams, and bigrams that seldom occur
        weights |= {
            f"{NGRAMS}.bucket": np.arange(2, count + 2, dtype=np.int32),
            f"{NGRAMS}.idf": generator.uniform(1, 3, count).astype(np.float32),
            f"{NGRAMS}.scale": np.full(count, 0.03, np.float32),
            f"{NGRAMS}.weight": generator.integers(-127, 128, (count, head.outputs), np.int8),
            f"{NGRAMS}.bias": np.zeros(head.outputs, np.float32),
        }
    model = Checkpoint(
        config=config, head=head, task=task.settings(), weights=weights, tokenizer=words, int8=True
    )
    save_model(with_busy_exits(model, task) if config.exits else model, folder / "model")
    return folder / "model"


def with_busy_exits(model, task):
    """After each pass, about a third of all texts are sure enough to leave.

    A gate holds half of them back.
    """
    network = Network.of(model, threads=1)
    items = task.encode([task.example(each, 1) for each in inputs(task, 50)], model.tokenizer)
    states, thresholds = np.concatenate([*network.trace(items)]), [*model.config.thresholds]
    reads = np.array([len(tokens.reads) for item in items for tokens in item.sequences])
    weights = dict(model.weights)
    for depth in (1, 2):
        if (gate := weights.get(f"{GATE}.{depth - 1}.weight")) is not None:
            middle = np.median(states[:, depth - 1] @ gate.T, axis=0)
            weights[f"{GATE}.{depth - 1}.bias"] = np.float32(1e-3) - middle
        logits = network.engine.head(states[:, depth - 1], depth)
        sure = confidence(logits, reads, multilabel=network.exit_rule.multilabel)
        thresholds[depth] = float(np.quantile(sure, 0.67)) * (1 + 1e-4)
    config = replace(model.config, exit_thresholds=tuple(thresholds))
    return replace(model, config=config, weights=weights)


def loaded(folder, **options):
    model = alberti.load(folder, **{"engine": "native", "threads": 1} | options)
    assert model.answers_in_c
    return model


def inputs(task, count, seed=0):
    """Of any length up to several windows, with pairs among them if the model takes those."""
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PARTS, k=chance.choice([0, 1, 4, 8, 12, 14, 20, 70])))

    def is_pair():
        return chance.random() < {None: 0.3, 1: 0, 2: 1}[task.texts]

    return [(text(), text()) if is_pair() else text() for _ in range(count)]


def assert_same(found, expected):
    """For answers as JSON has them: the same fields in the same order, and nearly equal floats."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same([*found.values()], [*expected.values()])
    elif isinstance(expected, list):
        assert len(found) == len(expected), (found, expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert abs(found - expected) < 1e-5
    else:
        assert found == expected
