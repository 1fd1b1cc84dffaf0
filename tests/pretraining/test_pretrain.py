import random
from dataclasses import replace
from unittest import mock

import numpy as np
import oracle
import pytest
import tiny
import torch
import transformers

import alberti
from alberti import checkpoint
from alberti.publishing import save_model
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.lamb import Lamb

QUICK = {"threads": 1, "precision": "fp32", "max_length": 24, "batch_size": 16, "progress": False}
SMALL = {"hidden_size": 32, "embedding_size": 16, "layers": 2}
STORY = ["john lives in paris .", "the plot is very dull .", "mary was quite lovely ."]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Documents that tell one story in one order, each with a few letters to be its own."""
    chance, path = random.Random(0), tmp_path_factory.mktemp("corpus") / "stories.txt"
    endings = (" ".join(chance.choices("bcdefgh", k=3)) for _ in range(300))
    path.write_text("\n\n".join("\n".join(STORY) + f" {ending}" for ending in endings))
    return path


@pytest.fixture(scope="module")
def pretrained(corpus, base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "pretrained"
    options = {"tokenizer": base, "optimizer": "adamw", "lr": 2e-3, "max_steps": 200}
    return alberti.pretrain(corpus, folder, **options, **QUICK, **SMALL)


def test_lamb_follows_the_formula():
    generator = np.random.default_rng(0)
    values = [generator.normal(size=shape) for shape in ((3, 4), (4,))] + [np.zeros((2, 2))]
    tensors = [torch.nn.Parameter(torch.tensor(value)) for value in values]
    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in tensors]
    optimizer, moments = Lamb(groups, lr=0.1), [[0, 0] for _ in values]
    for _ in range(3):
        for w, p, state in zip(values, tensors, moments, strict=True):
            g = generator.normal(size=w.shape)
            p.grad = torch.tensor(g)
            m, v = state[:] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g**2
            u = m / (np.sqrt(v) + 1e-6) + 0.01 * w * (w.ndim > 1)
            w -= 0.1 * u * (np.linalg.norm(w) / np.linalg.norm(u) if w.ndim > 1 and w.any() else 1)
        optimizer.step()
    for w, p in zip(values, tensors, strict=True):
        np.testing.assert_allclose(p.detach(), w, rtol=1e-10)


def test_from_nothing_it_learns_words_and_order(cli, pretrained):
    assert pretrained.scores["mlm_loss"] < pretrained.baselines["unigram"]["mlm_loss"] - 0.5
    assert pretrained.scores["sop_accuracy"] > 0.9
    assert "nsp_accuracy" in pretrained.scores
    story = [*STORY[:2], f"{STORY[2]} b c d"]  # it has learned from whole stories, cut in two
    for cut in (1, 2):
        halves = " ".join(story[:cut]), " ".join(story[cut:])
        for (first, second), label in ((halves, "in order"), (halves[::-1], "swapped")):
            asked = ["--task", "order", "-t", first, "--pair", second]
            assert cli("predict", pretrained.output, *asked).json["label"] == label
    assert len(cli("predict", pretrained.output, "-t", "john lives in [MASK] .").json["masks"]) == 1


def test_the_result_opens_in_transformers_and_is_a_base(pretrained, reviews, tmp_path):
    theirs, report = transformers.AlbertForPreTraining.from_pretrained(
        pretrained.output, output_loading_info=True
    )
    assert not report["missing_keys"]
    words = transformers.AutoTokenizer.from_pretrained(pretrained.output)
    ours = checkpoint.read(pretrained.output).tokenizer
    tokens = ours.join(*ours.encode(["john lives in [MASK] .", STORY[1]]))
    assert words("john lives in [MASK] .", STORY[1])["input_ids"] == tokens.ids
    wanted = oracle.through_transformers(theirs, tokens)
    found = oracle.through_engine(
        pretrained.output, [tokens._replace(reads=range(len(tokens.ids)))]
    )
    np.testing.assert_allclose(found, wanted.prediction_logits[0], atol=1e-4)
    order = alberti.load(pretrained.output, task="order").logits(
        [("john lives in [MASK] .", STORY[1])]
    )
    np.testing.assert_allclose(order, wanted.sop_logits, atol=1e-4)
    options = tiny.QUICK | {"max_steps": 3, "lr": 1e-4, "allow_unknown": True}
    assert (
        alberti.fit(reviews, tmp_path / "m", base=pretrained.output, **options).task == "classify"
    )


def test_a_base_gets_new_heads_and_says_so(cli, base, corpus, tmp_path):
    assert (
        "no trained head for sentence order"
        in cli("predict", base, "--task", "order", "-t", "a").stderr
    )
    outcome = cli("pretrain", corpus, "--base", base, "-o", tmp_path / "m", "--max-steps", 20)
    assert "no SOP head, so a new one is trained" in outcome.stderr
    assert outcome.json["scores"]["mlm_loss"] < outcome.json["baselines"]["base"]["mlm_loss"]


def test_a_lost_sentence_head_is_fitted_before_any_step(pretrained, corpus, tmp_path):
    model = checkpoint.read(pretrained.output)
    weights = {name: a for name, a in model.weights.items() if not name.startswith("head.order")}
    save_model(replace(model, weights=weights), tmp_path / "headless")
    options = {**QUICK, "base": tmp_path / "headless", "max_steps": 20, "lr": 1e-12}
    found = alberti.pretrain(corpus, tmp_path / "m", **options)
    assert found.scores["sop_accuracy"] > 0.9
    assert "sop_accuracy" not in found.baselines["base"]


@pytest.mark.slow
@pytest.mark.parametrize("share", ["all", "attention", "ffn", "none"])
def test_a_model_grows_from_a_shallower_one(corpus, tmp_path, share):
    options = {**QUICK, "max_steps": 1, "lr": 1e-9}
    alberti.pretrain(corpus, tmp_path / "a", share=share, **options, **SMALL)
    alberti.pretrain(corpus, tmp_path / "b", base=tmp_path / "a", layers=4, **options)
    old, new = (checkpoint.read(tmp_path / name) for name in "ab")
    assert new.config.passes == tiny.plan_passes(4, share=share)
    for depth, [block] in enumerate(new.config.passes):
        source = old.weights[f"ffn.{old.config.passes[depth // 2][0].ffn}.up.weight"]
        np.testing.assert_allclose(new.weights[f"ffn.{block.ffn}.up.weight"], source, atol=1e-6)


def test_one_sentence_documents_never_become_next_sentence_prediction(cli, base, reviews, tmp_path):
    command = ["pretrain", reviews, "--base", base, "--max-steps", 2, "-o", tmp_path / "m"]
    refusal = cli(*command, "--sentence-loss", "sop")
    assert refusal.code == 2
    assert "--sentence-loss none" in refusal.stderr
    found = cli(*command).json
    assert "masked tokens alone" in found["warnings"][0]
    assert "sop_accuracy" not in found["scores"]
    assert cli("predict", tmp_path / "m", "--task", "order", "-t", "a", "--pair", "b").code == 2


def test_with_no_sentence_loss_the_idle_head_is_only_a_baseline(corpus, tmp_path):
    found = alberti.pretrain(corpus, tmp_path, sentence_loss="none", max_steps=2, **QUICK, **SMALL)
    assert found.baselines["untrained sentence head"].keys() == {"sop_accuracy", "nsp_accuracy"}
    assert "sop_accuracy" not in found.scores


def test_a_resumed_run_is_bit_identical(corpus, tmp_path):
    options = {**QUICK, **SMALL, "max_steps": 12, "save_every": "0s", "dropout": 0.1}
    alberti.pretrain(corpus, tmp_path / "whole", **options)
    save = RunFolder.save

    def save_and_stop(run, saved):
        save(run, saved)
        if saved.notes["state"]["step"] == 5:
            raise KeyboardInterrupt

    with mock.patch.object(RunFolder, "save", save_and_stop), pytest.raises(KeyboardInterrupt):
        alberti.pretrain(corpus, tmp_path / "m", **options)
    alberti.pretrain(
        corpus, tmp_path / "m", resume=True, settings=tmp_path / "m/training/settings.toml"
    )
    whole, resumed = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "m")
    )
    assert whole == resumed
    ours = checkpoint.read(tmp_path / "m").tokenizer
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "m")
    assert theirs("John lives")["input_ids"] == ours.join(*ours.encode(["john lives"])).ids


@pytest.mark.parametrize(
    ("content", "option", "cause"),
    [
        (b"\n \n", "", "empty"),
        (random.Random(0).randbytes(5000), "", "text"),
        (b"A fine film. It is.\n\nA dull one. It was.", "--vocab-size 5000", "Leave out --vocab"),
        (b"A fine film.", "", "only one document"),
        (b"a", "--preset huge", "tiny"),
        (b"a", "--preset tiny --base x", "does not go with --base"),
        (b"a", "--init primed --base x", "does not go with --base"),
    ],
    ids=["empty", "junk", "vocabulary", "one", "preset", "both", "primed"],
)
def test_bad_input_is_a_clear_error(cli, tmp_path, content, option, cause):
    (tmp_path / "corpus.txt").write_bytes(content)
    outcome = cli("pretrain", tmp_path / "corpus.txt", "-o", tmp_path / "m", *option.split())
    assert outcome.code == 2
    assert cause in outcome.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("init", "factor"), [("primed", 10), ("plain", 1)])
def test_a_primed_models_words_are_tuned_faster(corpus, base, tmp_path, init, factor):
    """Adam's first step moves a weight by its rate. Growing the model keeps the mark."""
    brief = QUICK | {"max_steps": 1}
    alberti.pretrain(corpus, tmp_path / "small", tokenizer=base, init=init, **brief, **SMALL)
    alberti.pretrain(corpus, tmp_path / "grown", base=tmp_path / "small", layers=3, **brief)
    pairs = [(text, "a film", label) for text, label in tiny.reviews(60)]  # with no frozen rival
    alberti.fit(pairs, tmp_path / "tuned", base=tmp_path / "grown", weight_decay=0, **brief)
    before, after = (checkpoint.read(tmp_path / name).weights for name in ("grown", "tuned"))
    words, positions = (
        np.abs(after[name] - before[name]).max()
        for name in ("embeddings.word.weight", "embeddings.position.weight")
    )
    assert words / positions == pytest.approx(factor, rel=0.05)


def test_a_model_that_cannot_be_primed_is_not_called_so(corpus, base, tmp_path):
    shape = {"hidden_size": 16, "embedding_size": 32, "layers": 1, "max_steps": 1}
    result = alberti.pretrain(corpus, tmp_path / "m", tokenizer=base, **shape, **QUICK)
    history = checkpoint.read(result.output).history
    assert (history["primed"], history["settings"]["init"]) == (False, "plain")


def test_the_output_may_not_lie_in_the_corpus(corpus):
    with pytest.raises(alberti.UsageError, match="lies in the corpus"):
        alberti.pretrain(corpus.parent, corpus.parent / "model")
