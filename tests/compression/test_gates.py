"""Gates keep out-of-scope text from the early exits, in every engine and in the ONNX export."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import alberti
from alberti import checkpoint
from alberti.compression.exits import with_taught_exits
from alberti.data import Example
from alberti.publishing import save_model
from alberti.tasks import task_of

PASSES = len(tiny.CONFIG.passes)
CHANCE = random.Random(0)
IN_SCOPE = [" ".join(CHANCE.choices([*tiny.GOOD, *tiny.BAD], k=8)) for _ in range(400)]
STRANGERS = [" ".join(CHANCE.choices([*tiny.FILLER, *tiny.NAMES], k=8)) for _ in range(50)]
TRAIN, NEW = IN_SCOPE[:300], IN_SCOPE[300:]


def taught(model, texts, unlabelled=()):
    rows = [Example(text, label="neg") for text in texts]
    pool, cpu = [*map(Example, unlabelled)], torch.device("cpu")
    return with_taught_exits(model, task_of(model, "m"), rows, pool, cpu, math.inf)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """Every text is sure enough to leave after the first pass, so only a gate can keep one.

    The strangers are among the unlabelled texts, as they are in a real pool.
    """
    folder = tmp_path_factory.mktemp("gates")
    model = checkpoint.read(tiny.save(folder / "random", ["neg", "pos"], pooling="mean"))
    # As in a pretrained encoder, the words of one topic have a direction in common.
    words = model.weights["embeddings.word.weight"].copy()
    words[[*map(tiny.VOCABULARY.index, [*tiny.GOOD, *tiny.BAD])], 0] += 0.5
    weights = model.weights | {"embeddings.word.weight": words}
    save_model(replace(model, weights=weights), folder / "fp32")
    int8 = alberti.quantize(folder / "fp32", TRAIN, folder / "int8", min_agreement=0).output
    model = taught(checkpoint.read(int8), TRAIN, unlabelled=STRANGERS * 4)
    config = replace(model.config, exit_thresholds=(1.0, *[0.5] * (PASSES - 1)))
    save_model(replace(model, config=config), folder / "gated")
    return folder / "gated"


def depths(model, texts):
    return np.array([answer.depth for answer in model.predict(texts)])


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_a_stranger_gets_the_last_exits_answer_and_a_text_in_scope_leaves(gated, engine):
    model, whole = (alberti.load(gated, engine=engine, exit_threshold=each) for each in (None, 1))
    is_held = depths(model, STRANGERS) == PASSES
    assert is_held.mean() > 0.9 and (depths(model, NEW) == 1).mean() > 0.9
    found, wanted = (each.logits(STRANGERS)[is_held] for each in (model, whole))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_the_onnx_export_holds_back_the_same_texts(gated, tmp_path):
    model, texts = alberti.load(gated), [*STRANGERS, *NEW]
    without_gates = checkpoint.read(gated)
    config = replace(without_gates.config, gated=False)
    save_model(replace(without_gates, config=config), tmp_path / "open")
    effect = np.abs(alberti.load(tmp_path / "open").logits(texts) - model.logits(texts)).mean()
    assert alberti.export(gated, tmp_path / "onnx", data=texts).mean_difference < effect / 5


@pytest.mark.parametrize("depth", [1, 2])
def test_a_model_that_is_cut_short_still_answers_every_text(gated, depth):
    answers = alberti.load(gated, depth=depth).predict(STRANGERS)
    assert all(answer.label in ("neg", "pos") for answer in answers)


def test_texts_without_a_known_letter_give_no_gates(tmp_path):
    model = checkpoint.read(tiny.save(tmp_path, ["neg", "pos"]))
    assert not taught(model, ["☺", "☺ ☺", "☺ ☺ ☺"]).config.gated
