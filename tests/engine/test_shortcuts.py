"""Exits, depth and token dropping: the engine against PyTorch, and against plain statements."""

import json
import shutil
from dataclasses import replace

import numpy as np
import oracle
import pytest
import tiny
import torch

import alberti
from alberti import checkpoint
from alberti.config import Head, plan_passes
from alberti.nn import Model
from alberti.publishing import save_model
from alberti.tasks.calibration import softmax
from alberti.text import pack
from alberti.text.dropping import strongest

TEXTS = [text for text, _ in tiny.reviews(150)] + ["", "good " * 100]
LABELS = ["a", "b", "c"]


@pytest.fixture(scope="module")
def exits(tmp_path_factory):
    folder = tiny.save(
        tmp_path_factory.mktemp("exits") / "m", LABELS, exits=True, passes=plan_passes(4)
    )
    model = checkpoint.read(folder)
    loud = {k: v * 6 for k, v in model.weights.items() if k.startswith(("head.", "attention.0.q"))}
    save_model(replace(model, weights=model.weights | loud), folder, overwrite=True)
    return folder


def test_the_most_attended_tokens_stay_in_their_order():
    received = np.array([0, 5, 1, 9, 2, 7, 7, 0, 3, 4], np.float32)
    assert strongest(received, np.array([5, 2, 3]), np.array([3, 0, 2])).tolist() == [0, 1, 3, 7, 9]


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"ranked": True},
        {"passes": plan_passes(3, share="ffn")},
        {"passes": plan_passes(3, inner=2)},
        {"heads": 1, "attention_size": 16},
    ],
)
def test_the_engine_drops_the_tokens_that_training_does(tmp_path, shape):
    folder = tiny.save(tmp_path / "m", LABELS, keep=0.6, **shape)
    sequences = oracle.ragged(len(tiny.VOCABULARY), (30, 3, 17, 1, 60))
    found = oracle.through_engine(folder, sequences)
    np.testing.assert_allclose(found, oracle.through_torch(folder, sequences), atol=1e-5)
    whole = oracle.through_engine(tiny.save(tmp_path / "whole", LABELS, **shape), sequences)
    assert (np.abs(found - whole).max(1) > 1e-5).tolist() == [True, False, True, False, True]


def test_each_depth_gives_its_exit(exits):
    model = checkpoint.read(exits)
    batch = pack([model.tokenizer.join(ids) for ids in model.tokenizer.encode(TEXTS[:9])])
    inputs = map(torch.as_tensor, (batch.ids, batch.lengths, batch.segments, batch.reads))
    wanted = Model.load(exits).every_pass(*inputs, None)[0].detach().numpy()
    found = [alberti.load(exits, depth=depth).logits(TEXTS[:9]) for depth in (1, 2, 3, 4)]
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("keep", [1, 0.7])
@pytest.mark.parametrize("int8", [False, True])
def test_a_text_leaves_at_its_first_sure_exit_in_any_batch(exits, tmp_path, keep, int8):
    if int8:
        exits = alberti.quantize(exits, TEXTS, tmp_path / "int8", min_agreement=0).output
    texts = TEXTS[:-1]
    each = [
        softmax(alberti.load(exits, depth=d, keep_tokens=keep).logits(texts)) for d in (1, 2, 3, 4)
    ]
    threshold = float(np.quantile(each[0].max(1), 0.7)) + 1e-4
    sure = np.max(each, 2) >= threshold
    sure[-1] = True
    model = alberti.load(exits, exit_threshold=threshold, keep_tokens=keep)
    model._network.engine.batch_tokens = 40
    answers = model.predict(TEXTS)
    assert [answer.depth for answer in answers[:-1]] == (1 + sure.argmax(0)).tolist()
    assert len({answer.depth for answer in answers}) > 1
    for row, (text, answer) in enumerate(zip(texts, answers, strict=False)):
        [alone] = model.predict([text])
        assert (alone.label, alone.depth) == (answer.label, answer.depth)
        assert answer.score == pytest.approx(each[answer.depth - 1][row].max(), abs=1e-4)


@pytest.mark.parametrize("ranked", [False, True])
@pytest.mark.parametrize("sharing", [{}, {"share": "attention"}, {"share": "none"}, {"inner": 2}])
def test_pausing_after_attention_changes_no_answer(tmp_path, ranked, sharing):
    """Many texts pause there, a few go straight through, and both span several batches."""
    shape = {"exits": True, "keep": 0.7, "ranked": ranked, "passes": plan_passes(3, **sharing)}
    folder, texts = tiny.save(tmp_path / "m", LABELS, **shape), TEXTS[:20]
    each = np.stack([alberti.load(folder, depth=d).logits(texts) for d in (1, 2, 3)])
    lower, upper = np.sort(softmax(each[0]).max(1))[9:11]
    threshold = float(lower + upper) / 2
    sure = np.array([softmax(logits).max(1) >= threshold for logits in each])
    sure[-1] = True
    model = alberti.load(folder, exit_threshold=threshold)
    model._network.engine.batch_tokens = 12
    for size in (1, 5, 20):
        found = np.concatenate([model.logits(texts[i : i + size]) for i in range(0, 20, size)])
        np.testing.assert_allclose(found, each[sure.argmax(0), np.arange(20)], atol=1e-5)


def test_a_stored_easing_becomes_a_threshold_for_each_exit(exits, tmp_path):
    texts, easing = TEXTS[:-1], 1.5
    each = np.stack([alberti.load(exits, depth=d).logits(texts) for d in (1, 2, 3, 4)])
    threshold = float(np.quantile(softmax(each[0]).max(1), 0.9)) + 1e-4
    folder = shutil.copytree(exits, tmp_path / "m")
    stored = {"alberti": json.loads((folder / "config.json").read_text())["alberti"]}
    stored["alberti"]["config"] |= {"exit_threshold": threshold, "exit_easing": easing}
    save_model(
        replace(model := checkpoint.read(exits), config=replace(model.config, exit_threshold=0.5)),
        folder,
        overwrite=True,
    )
    (folder / "config.json").write_text(json.dumps(stored))

    def depths(factor):
        sure = np.array([softmax(each[n] * factor**n).max(1) >= threshold for n in range(4)])
        sure[-1] = True
        return 1 + sure.argmax(0)

    found = np.array([answer.depth for answer in alberti.load(folder).predict(texts)])
    assert (depths(easing) <= found).all() and (found <= depths(1)).all()
    assert found.sum() < depths(1).sum()


def test_transformers_opens_only_what_it_can_compute(exits, tmp_path):
    assert alberti.info(exits)["opens_in_transformers"]
    for name, dial in {"keep": 0.9, "exit_threshold": 0.9, "attention_size": 16}.items():
        folder = tiny.save(tmp_path / name, LABELS, exits=True, **{name: dial})
        assert not alberti.info(folder)["opens_in_transformers"]
    assert not Model.load(exits, Head("token", 2)).encoder.config.exits


def test_a_dial_that_the_model_lacks_is_refused(cli, exits, classifier, tuned):
    for model, option, cause in [
        (classifier, "--depth 2", "only after its last pass"),
        (classifier, "--exit-threshold 0.9", "only after its last pass"),
        (exits, "--depth 9", "from 1 to 4"),
        (exits, "--exit-threshold 90", "at most 1"),
        (exits, "--keep-tokens 0", "more than 0"),
        (tuned("tag").output, "--keep-tokens 0.5", "one answer for a whole text"),
    ]:
        outcome = cli("predict", model, "-t", "fine", *option.split())
        assert outcome.code == 2
        assert cause in outcome.stderr
