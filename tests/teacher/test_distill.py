from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
import toy
import transformers

import alberti
from alberti import checkpoint
from alberti.data import Example, ReadOptions
from alberti.publishing import save_model
from alberti.text import Tokenizer
from alberti.training.augment import altered_copies, augmented
from alberti.training.cut import cut, observe
from alberti.training.heads.start import InitialHead
from alberti.training.job import Job
from alberti.training.loop.batches import encoder_inputs
from alberti.training.loop.folder import RunFolder
from alberti.training.reading import Sources
from alberti.training.running import EngineRunner
from alberti.training.settings import FitSettings
from alberti.training.teacher.reading import read_teacher
from alberti.training.teacher.settings import StudentOptions
from alberti.training.teacher.students import make_student
from alberti.training.teacher.transfer_set import TransferSet
from alberti.training.tune import Hyperparameters, make_objective

QUICK = {**tiny.QUICK, "max_steps": 50, "progress": False}
UNSEEN = tiny.reviews(100, seed=7)


@pytest.fixture
def objective(classifier, reviews):
    def make(change=lambda weights: None, **given):
        settings, options = FitSettings(), StudentOptions(**given)
        sources = Sources(reviews, None, None, ReadOptions())
        teacher, split = read_teacher(str(classifier), sources, settings, 0)
        texts = [*split.train, *altered_copies(split.task, split.train, 50, 0)]
        outputs = teacher.soft_targets(teacher.encode(texts), torch.device("cpu"))
        transfer_set = TransferSet(teacher, texts, outputs, len(split.train), options)
        student = make_student(teacher, options, 0)
        change(student.weights)
        data, distillation = transfer_set.for_student(Job.of("", student, split).data())
        how = Hyperparameters(rate=1e-3, epochs=1, exit_share=None)
        found = make_objective(
            data, InitialHead(), how, settings, torch.device("cpu"), distillation
        )
        found.model.eval()
        return found

    return make


def test_the_loss_is_the_stated_one(objective, classifier):
    found = objective(layers=1, hidden_weight=0)
    for row, alpha in ((0, 0.7), (len(found.sizes) - 1, 1)):  # with a label, and without
        example = found.data.train.examples[row]
        theirs = torch.tensor(alberti.load(classifier).logits([example.text]))
        ours = found.model(*encoder_inputs([found.data.train.items[row]], found.device))
        soft = F.kl_div((ours / 2).log_softmax(1), (theirs / 2).softmax(1), reduction="batchmean")
        hard = F.cross_entropy(ours, torch.tensor([int(example.label == "pos")]))
        wanted = alpha * 4 * soft + (1 - alpha) * hard
        assert found.loss([row], 0).item() == pytest.approx(wanted.item(), rel=1e-3, abs=1e-6)


def test_a_copy_of_the_teacher_has_nothing_to_learn_from_it(objective):
    assert objective(layers=3, exits=False, alpha=1, hidden_weight=1).loss(range(8), 0) < 1e-4
    assert objective(layers=1, exits=False, alpha=1, hidden_weight=1).loss(range(8), 0) > 1e-2


def test_pruning_takes_what_is_idle(objective, classifier, tmp_path):
    def silence(weights):
        weights["ffn.0.down.weight"] = weights["ffn.0.down.weight"] * (
            np.arange(64) % 4 > 0
        ).astype("f")
        weights["attention.0.output.weight"] = weights["attention.0.output.weight"] * (
            np.arange(32) >= 16
        ).astype("f")

    found = objective(silence, layers=2)
    whole = found.trained_model()
    small = cut(
        whole, observe(found), replace(whole.config, ffn_size=48, heads=1, attention_size=16)
    )
    save_model(whole, tmp_path / "before")
    save_model(small, tmp_path / "after")
    assert small.weights["attention.0.key.weight"].shape == (16, 32)
    texts = [text for text, _ in UNSEEN]
    before, after = (alberti.load(tmp_path / name).logits(texts) for name in ("before", "after"))
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_a_student_of_fewer_passes_opens_in_transformers(cli, classifier, reviews, tmp_path):
    (tmp_path / "more.txt").write_text("".join(f"{text}\n" for text, _ in tiny.reviews(50, 3)))
    options = [
        "--layers",
        2,
        "--max-steps",
        40,
        "--lr",
        3e-3,
        "--unlabelled",
        tmp_path / "more.txt",
    ]
    result = cli("distill", classifier, "--data", reviews, "-o", tmp_path / "m", *options).json
    assert result["scores"]["accuracy"] == result["baselines"]["teacher"]["accuracy"] == 1
    assert alberti.evaluate(tmp_path / "m", UNSEEN, depth=1)["accuracy"] > 0.95
    theirs = transformers.pipeline("text-classification", str(tmp_path / "m"))
    assert theirs.model.config.num_hidden_layers == 2
    assert [theirs(text)[0]["label"] for text, _ in UNSEEN[:9]] == [y for _, y in UNSEEN[:9]]
    assert not (tmp_path / "m/training/stages").exists()


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A narrower BERT with other tokens."""
    folder = tmp_path_factory.mktemp("stranger")
    (folder / "vocab.txt").write_text("\n".join(w for w in tiny.VOCABULARY[::-1] if w != "plot"))
    shape = {"hidden_size": 24, "embedding_size": 24, "projection": False, "family": "bert"}
    passes = tiny.plan_passes(2, share="none")
    return tiny.save(folder / "m", words=Tokenizer.from_folder(folder), passes=passes, **shape)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["preset", "stranger", "pruned", "dropping"])
def test_each_kind_of_student_learns(classifier, reviews, stranger, tmp_path, way):
    options = {
        "preset": {"student": "tiny", "layers": 1, "lr": None, "max_steps": 100},
        "stranger": {"student": stranger, "max_steps": 100},
        "pruned": {"ffn_size": 40, "heads": 1},
        "dropping": {"keep_tokens": 0.6},
    }[way]
    alberti.distill(classifier, reviews, tmp_path / "m", **QUICK | options)
    alberti.quantize(tmp_path / "m", reviews, tmp_path / "int8")
    assert alberti.evaluate(tmp_path / "int8", UNSEEN)["accuracy"] > 0.95
    if way == "pruned":
        assert (
            alberti.info(tmp_path / "m")["ffn_size"],
            alberti.info(tmp_path / "m")["heads"],
        ) == (40, 1)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regress", "multilabel", "tag", "qa", "choice", "mask", "embed"])
def test_every_task_is_distilled(tuned, tmp_path, task):
    options = QUICK | {"layers": 2, "lr": 1e-3}
    result = alberti.distill(tuned(task).output, toy.rows(task, 600), tmp_path / "m", **options)
    assert result.scores[result.metric] > result.baselines["teacher"][result.metric] - 0.1


@pytest.mark.slow
def test_a_tagger_with_other_tokens_learns_from_answers(tuned, stranger, tmp_path):
    options = QUICK | {"student": stranger, "max_steps": 100}
    result = alberti.distill(tuned("tag").output, toy.rows("tag", 600), tmp_path / "m", **options)
    assert result.scores["f1"] > 0.9


@pytest.mark.slow
def test_a_resumed_run_asks_the_teacher_nothing_and_ends_alike(classifier, reviews, tmp_path):
    options = QUICK | {"ffn_size": 44, "max_steps": 20, "save_every": "0s"}
    alberti.distill(classifier, reviews, tmp_path / "whole", **options)
    save, calls = RunFolder.save, []

    def save_and_stop(run, saved):
        save(run, saved)
        calls.append(saved)
        if len(calls) in (5, 16):  # in each of the two stages
            raise KeyboardInterrupt

    with mock.patch.object(RunFolder, "save", save_and_stop):
        with pytest.raises(KeyboardInterrupt):
            alberti.distill(classifier, reviews, tmp_path / "m", **options)
        with pytest.raises(alberti.UsageError, match="unfinished run"):
            alberti.distill(classifier, reviews, tmp_path / "m", **options)
        with pytest.raises(alberti.UsageError, match="--alpha was"):
            alberti.distill(classifier, reviews, tmp_path / "m", resume=True, alpha=1, **options)
        with mock.patch.object(EngineRunner, "trace", side_effect=AssertionError):
            with pytest.raises(KeyboardInterrupt):
                alberti.distill(classifier, reviews, tmp_path / "m", resume=True, **options)
            alberti.distill(classifier, reviews, tmp_path / "m", resume=True, **options)
    whole, resumed = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "m")
    )
    assert whole == resumed


def test_altered_text_is_made_of_real_words_in_both_scripts():
    made = augmented([Example("a fine film indeed"), Example("这家酒店很好")], 0, pairs=False)
    texts = {next(made).text for _ in range(200)}
    assert len(texts) > 50
    assert all(set(text) <= set("a fine film indeed这家酒店很好") for text in texts)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--layers 9", "at most 3"),
        ("--alpha 2", "from 0 to 1"),
        ("--student ./none", "no model folder"),
    ],
)
def test_bad_options_are_refused(cli, classifier, reviews, tmp_path, option, cause):
    outcome = cli("distill", classifier, "--data", reviews, "-o", tmp_path / "m", *option.split())
    assert outcome.code == 2
    assert cause in outcome.stderr
    assert not (tmp_path / "m").exists()


def test_a_brief_student_knows_its_teachers_rows_and_says_what_it_left(
    cli, base, reviews, tmp_path
):
    alberti.fit(reviews, tmp_path / "teacher", base=base, **QUICK | {"max_steps": 2})
    (tmp_path / "more.txt").write_text("a fine film\na dull plot\n")
    options = ["--data", reviews, "--unlabelled", tmp_path / "more.txt", "--max-steps", 1]
    outcome = cli("distill", tmp_path / "teacher", "-o", tmp_path / "student", *options)
    assert "too short for 2 of the unlabelled" in outcome.stderr
    theirs, ours = (checkpoint.read_split(tmp_path / n).train for n in ("teacher", "student"))
    assert set(ours) >= set(theirs)
