"""`build`, with a tiny encoder in place of the hub's."""

import contextlib
import pickle
import random
import signal
from dataclasses import replace
from itertools import compress
from unittest import mock

import numpy as np
import pytest
import tiny
import toy
from ranks import torchrun

import alberti
from alberti import checkpoint
from alberti.compression import exits, ngrams
from alberti.compression.speeds import albert_in_fp32
from alberti.data import ReadOptions
from alberti.pipeline import sweep
from alberti.pipeline.migration import migrated_split
from alberti.pipeline.tuning import Tuner
from alberti.presets import PRESETS
from alberti.publishing.card import render_card
from alberti.publishing.licences import LICENCES
from alberti.sklearn import AlbertiClassifier
from alberti.training import bases, cut, defaults, encoders
from alberti.training.job import load_job
from alberti.training.loop.folder import RunFolder
from alberti.training.reading import Sources, read_rows
from alberti.training.settings import FitSettings

ROWS = list(dict(tiny.reviews(240)).items())
UNSEEN = tiny.reviews(300, seed=9)
TEXTS = [text for text, _ in UNSEEN]
QUIET = {"threads": 1, "precision": "fp32"}


@pytest.fixture(scope="module", autouse=True)
def hub(tmp_path_factory):
    shape = {"hidden_size": 16, "heads": 4, "projection": False, "family": "bert"}
    passes = tiny.plan_passes(3, share="none")
    small = tiny.with_telling_words(
        tmp_path_factory.mktemp("hub") / "small", 5, passes=passes, **shape
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bases, "candidate_bases", lambda *_: [small])
        patch.setattr(defaults, "learning_rate", lambda config: 3e-3)
        patch.setattr(exits, "NEW_TEXTS", 200)
        patch.setitem(PRESETS, "base", replace(tiny.CONFIG, passes=tiny.plan_passes(40)))
        yield small


@pytest.fixture(scope="module")
def built(hub, tmp_path_factory):
    return alberti.build(ROWS, tmp_path_factory.mktemp("built"), **QUIET)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def test_it_saves_a_cut_int8_model_that_lets_texts_leave_early(built):
    model = alberti.load(built.output)
    assert model.int8 and model.config.word_bits == 5
    assert (model.config.ffn_size < 64, model.config.heads < 4) == (True, True)
    found = alberti.evaluate(built.output, UNSEEN)
    assert found["accuracy"] >= 0.97 and found["mean_depth"] < 1
    assert checkpoint.megabytes(built.output) <= built.megabytes
    assert not (built.output / "training/stages").exists()


def test_both_engines_and_the_export_run_it(built, tmp_path):
    native, onnx = (
        alberti.load(built.output, engine=engine, exit_threshold=1).logits(TEXTS)
        for engine in ("native", "onnx")
    )
    np.testing.assert_allclose(native, onnx, atol=0.1)
    assert alberti.export(built.output, tmp_path / "onnx").mean_difference < 0.05


def test_the_summary_and_the_card_tell_the_result(built):
    low, high = built.interval
    assert low < built.scores["macro_f1"] <= high and built.drop <= 1
    assert built.scores["examples"] == built.baselines["bag of words"]["examples"] >= 60
    assert {"bag of words", "frozen encoder"} <= built.baselines.keys()
    for part in ("small in int8", "95%", "bag of words", " MB", "ALBERT", "Next: alberti predict"):
        assert part in built.summary
    card = (built.output / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("bag of words", "Where texts leave", "licence"))


def test_every_interval_is_that_of_the_saved_model(tmp_path):
    """Unlabelled texts judge the exits, so the saved model scores under the fp32 one."""
    rows = [(text, "neg" if n % 9 == 0 else label) for n, (text, label) in enumerate(ROWS[:120])]
    texts = [text for text, _ in tiny.reviews(500, seed=3)]
    with contextlib.suppress(alberti.CheckFailed):  # A bag of words may win.
        alberti.build(rows, tmp_path, unlabelled=texts, epochs=1, folds=2, max_drop=5, **QUIET)
    history = checkpoint.read_description(tmp_path).history
    saved, report = history["validation"]["metrics"]["macro_f1"], history["compression"]
    assert saved["score"] == report["score"] == history["scores"]["model"]["macro_f1"]
    assert saved["score"] < report["teacher_score"]
    assert history["training"]["score_interval"] == saved["interval"]


def test_evaluate_knows_the_rows_that_trained_it(built, caplog):
    alberti.evaluate(built.output, ROWS)
    assert f"{len(ROWS)} of the {len(ROWS)} rows" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("how", [{}, {"valid": UNSEEN}], ids=["folds", "hold-out"])
def test_compress_on_the_result_of_fit_gives_the_same_model(built, tmp_path, how):
    whole = (alberti.build(ROWS, tmp_path / "whole", **how, **QUIET) if how else built).output
    tuned = alberti.fit(ROWS, tmp_path / "tuned", base="auto", **how, **QUIET).output
    alberti.compress(tuned, ROWS, tmp_path / "halves", **how, **QUIET)
    assert alberti.load(whole).config == alberti.load(tmp_path / "halves").config
    ours, theirs = (alberti.load(m).logits(TEXTS) for m in (whole, tmp_path / "halves"))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
def test_the_estimator_gives_the_same_model(built):
    texts, labels = zip(*ROWS, strict=True)
    fitted = pickle.loads(pickle.dumps(AlbertiClassifier(build=True, **QUIET).fit(texts, labels)))
    assert fitted.model_files_["model.safetensors"] == weights(built.output)


@pytest.mark.slow
def test_a_run_that_is_stopped_in_each_stage_resumes_to_the_same_model(built, tmp_path):
    def again(**options):
        return alberti.build(ROWS, tmp_path, save_every="0s", **options, **QUIET)

    save = RunFolder.save
    for stage in ("uncut-0", "fold-0", tmp_path.name):

        def save_and_signal(folder, saved, stage=stage):
            save(folder, saved)
            if (folder.folder.name, saved.notes["state"]["step"]) == (stage, 3):
                signal.raise_signal(signal.SIGINT)

        with (
            mock.patch.object(RunFolder, "save", save_and_signal),
            pytest.raises(KeyboardInterrupt),
        ):
            again(resume=True)
    with mock.patch.object(sweep.Sweeper, "_with_exits") as teaching:
        teaching.side_effect = lambda _: signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt, match="--resume"):
            again(resume=True)
    with pytest.raises(alberti.UsageError, match="unfinished run"):
        again()
    with pytest.raises(alberti.UsageError, match="--max-drop was 1"):
        again(resume=True, max_drop=2)
    with mock.patch.object(Tuner, "last_run", side_effect=AssertionError):
        assert weights(again(resume=True).output) == weights(built.output)
        assert again(resume=True).scores == built.scores


@pytest.mark.slow
def test_unlabelled_text_teaches_the_exits_and_judges_them(tmp_path):
    texts = [text for text, _ in tiny.reviews(700, seed=3)]
    with mock.patch.object(exits, "trace", wraps=exits.trace) as traced:
        result = alberti.build(ROWS, tmp_path, unlabelled=texts + [t for t, _ in ROWS], **QUIET)
    judged = checkpoint.read_description(tmp_path).history["compression"]["examples"]
    taught = traced.call_args.args[3]
    assert judged + len(taught) == len(set(texts) - dict(ROWS).keys()) and judged > 100
    assert alberti.evaluate(result.output, UNSEEN)["accuracy"] >= 0.97


@pytest.mark.slow
def test_the_command_reads_several_files_and_shows_only_its_stages(cli, tmp_path):
    files = [tiny.write_csv(tmp_path / f"{n}.csv", ROWS[n::2]) for n in (0, 1)]
    outcome = cli("build", *files, "-o", tmp_path / "m")
    assert {"scores", "baselines", "drop", "speedup", "megabytes"} <= outcome.json.keys()
    assert f"Tuning on {len(ROWS)} rows" in outcome.stderr and "loss" not in outcome.stderr
    assert "is not empty" in cli("build", *files, "-o", tmp_path / "m").stderr
    pairs = tiny.write_csv(
        tmp_path / "pairs.csv",
        [(t, t[::-1], y) for t, y in ROWS],
        ("premise", "hypothesis", "label"),
    )
    assert "same kind" in cli("build", files[0], pairs, "-o", tmp_path / "other").stderr


@pytest.mark.slow
def test_it_keeps_within_a_size_and_refuses_one_that_nothing_meets(tmp_path):
    result = alberti.build(ROWS, tmp_path / "m", max_megabytes=0.19, **QUIET)
    assert checkpoint.megabytes(result.output) <= result.megabytes <= 0.19
    with pytest.raises(alberti.UsageError, match="larger --max-megabytes"):
        alberti.build(ROWS, tmp_path / "other", max_megabytes=0.01)
    assert not (tmp_path / "other").exists()


@pytest.mark.slow
def test_a_frozen_model_that_wins_gets_exits_too(tmp_path, monkeypatch):
    monkeypatch.setattr("alberti.training.selection.reason_from_scores", lambda *_: "It won.")
    monkeypatch.setattr(ngrams, "MOST_MEGABYTES", 0)
    result = alberti.build(ROWS, tmp_path, **QUIET)
    assert result.training["kept"] == "frozen encoder"
    assert alberti.load(tmp_path).config.thresholds
    assert result.scores["examples"] == result.baselines["bag of words"]["examples"] == len(ROWS)


@pytest.mark.slow
def test_a_named_small_encoder_is_cut_and_a_wide_one_must_fit(hub, base, tmp_path):
    model = alberti.load(alberti.build(ROWS, tmp_path / "m", base=hub, **QUIET).output)
    assert model.config.ffn_size < 64 and model.config.thresholds
    with pytest.raises(alberti.UsageError, match="does not fit"):
        alberti.build(ROWS, tmp_path / "other", base=base, max_megabytes=0.01)


@pytest.mark.slow
def test_copies_that_differ_in_their_windows_are_judged(tmp_path):
    twins = [(f"{text} {mark * 40}", label) for text, label in ROWS[:40] for mark in ("‼", "!!")]
    result = alberti.build(ROWS[40:160] + twins, tmp_path, allow_unknown=True, **QUIET)
    assert result.scores["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "rival"),
    [
        ("multilabel", "bag of words"),
        ("regress", "bag of words"),
        ("tag", "dictionary"),
        ("qa", "best-matching sentence"),
    ],
)
def test_other_tasks_are_cut_and_have_a_rival(tmp_path, task, rival):
    with contextlib.suppress(alberti.CheckFailed):  # Toy rows are made for a bag of words.
        alberti.build(toy.rows(task, 400), tmp_path, **QUIET)
    model, history = alberti.load(tmp_path), checkpoint.read_description(tmp_path).history
    scores, metric = history["scores"], model.task.metric
    assert model.int8 and model.config.ffn_size < 64 and rival in scores
    assert bool(model.config.thresholds) == model.task.leaves_when_sure
    found = alberti.evaluate(tmp_path, toy.rows(task, 200, seed=4))
    assert found[metric] > max(0.5, scores["model"][metric] - 0.15)


@pytest.mark.slow
def test_a_model_that_loses_to_its_rival_is_no_success(cli, tmp_path):
    """The label is whether a word is in both texts, which a random encoder does not learn."""
    chance, rows = random.Random(0), []
    for _ in range(300):
        first, other = (" ".join(chance.sample(tiny.LETTERS, 4)) for _ in "ab")
        rows.append((first, first, "same") if chance.random() < 0.5 else (first, other, "other"))
    pairs = tiny.write_csv(tmp_path / "pairs.csv", rows, ("sentence1", "sentence2", "label"))
    for _ in ("built", "found finished"):
        outcome = cli("build", pairs, "-o", tmp_path / "m", "--epochs", 1, "--resume")
        assert outcome.code == 1 and "loses to the word overlap baseline" in outcome.stderr
        assert "more labelled rows" in outcome.stderr
    assert "loses to" in (tmp_path / "m/README.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def reader(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    return str(alberti.fit(toy.rows("qa", 400), folder, base=hub, **tiny.QUICK).output)


@pytest.mark.slow
def test_a_reader_that_knows_the_task_is_kept_if_the_cut_harms_it(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "candidate_bases", lambda *_: [reader])
    monkeypatch.setattr(cut, "SIZES", [cut.Size(0, 0)])
    result = alberti.build(toy.rows("qa", 600, seed=1), tmp_path / "m", max_steps=1, **QUIET)
    assert result.training["kept"] == "frozen encoder" and result.scores["f1"] > 0.9


@pytest.mark.slow
def test_a_named_reader_gets_a_focus_and_says_so(reader, tmp_path):
    result = alberti.build(toy.rows("qa", 200, seed=1), tmp_path, base=reader, max_steps=1, **QUIET)
    assert alberti.load(tmp_path).task.focus == 0.2 and result.scores["f1"] > 0.9
    assert alberti.load(tmp_path, focus=0).task.focus == 0
    for text in (result.summary, (tmp_path / "README.md").read_text(encoding="utf-8")):
        assert "passes over the sentences" in text
    stock = albert_in_fp32(checkpoint.read(reader), alberti.load(tmp_path).task)
    assert not stock.model.task.focus


@pytest.mark.slow
def test_a_reader_keeps_its_focus_when_it_is_tuned_again(tmp_path):
    rows, quick = toy.rows("qa", 60), {"max_steps": 1, **QUIET}
    first = alberti.fit(rows, tmp_path / "first", base="auto", **quick).output
    again = alberti.fit(rows, tmp_path / "again", base=first, **quick).output
    assert alberti.load(again).task.focus == alberti.load(first).task.focus == 0.7


@pytest.mark.slow
def test_a_reader_that_does_not_fit_whole_gives_way(hub, reader, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "candidate_bases", lambda *_: [reader, hub])
    monkeypatch.setattr(encoders, "layers_within", lambda *_: 2)
    alberti.fit(toy.rows("qa", 60), tmp_path, base="auto", max_steps=1, **QUIET)
    assert checkpoint.read_description(tmp_path).history["settings"]["base"] == "small"


@pytest.mark.slow
def test_a_start_that_knows_the_labels_keeps_its_head(hub, tmp_path, monkeypatch):
    pairs = [(text, "a film", label) for text, label in ROWS]
    knowing = alberti.fit(pairs, tmp_path / "knowing", base=hub, **tiny.QUICK).output
    monkeypatch.setattr(bases, "candidate_bases", lambda *_: [str(knowing)])
    result = alberti.build(pairs, tmp_path / "m", max_steps=1, **QUIET)
    assert alberti.load(result.output).config.pooling == "first"
    assert result.scores["accuracy"] > 0.9


@pytest.mark.parametrize("task", ["pairs", "qa"])
def test_a_run_of_an_earlier_release_keeps_reading_as_it_did(hub, task):
    rows = toy.rows(task, 40) if task == "qa" else [(t, "a film", y) for t, y in ROWS]
    settings = FitSettings(base="auto")
    read = read_rows(Sources(rows, None, None, ReadOptions()), settings)
    earlier = {"choice": {"name": hub, "layers": 3, "reason": ""}}
    split = migrated_split(read, settings, earlier)
    job = load_job(split, settings, bases.BaseChoice(**earlier["choice"]))
    assert job.base.config.pooling == "first" and not job.task.settings().get("focus")


def test_the_card_credits_the_start_with_its_licence(built):
    model = checkpoint.read_description(built.output)
    card = render_card(replace(model, sources=(f"{bases.READER}@1234", "tuned"), history={}))
    assert f"{bases.READER}, whose licence is CC-BY-4.0" in card
    starts = [*bases.SMALL_ENCODERS, *bases.MULTILINGUAL_ENCODERS, *bases.WIDE_ENCODERS]
    assert {*starts, *bases.RERANKERS, *bases.MULTILINGUAL_RERANKERS} == LICENCES.keys()


@pytest.mark.slow
def test_a_shared_block_is_cut_once_for_all_its_passes(tmp_path):
    albert = tiny.with_telling_words(tmp_path / "albert", 5)
    config = alberti.load(alberti.build(ROWS, tmp_path / "m", base=albert, **QUIET).output).config
    assert config.ffn_count == 1 and config.ffn_size < 64 and config.thresholds


def test_without_a_network_it_says_what_to_fetch(cli, reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "candidate_bases", lambda *_: ["nobody/absent"])
    monkeypatch.setattr("huggingface_hub.model_info", mock.Mock(side_effect=ConnectionError))
    outcome = cli("build", reviews, "-o", tmp_path / "m")
    assert (outcome.code, "alberti predict nobody/absent" in outcome.stderr) == (2, True)


@pytest.mark.slow
def test_two_ranks_build_one_model(hub, tmp_path):
    """The rows to score have telling words that no training row has, which the encoder knows."""
    is_new = [any(word in text for word in ("lovely", "boring")) for text, _ in ROWS]
    train, valid = (
        tiny.write_csv(tmp_path / f"{side}.csv", compress(ROWS, [new == side for new in is_new]))
        for side in (False, True)
    )
    options = ["--base", hub, "--lr", 3e-3, "--epochs", 3, "--threads", 1]
    run = torchrun("build", train, "--valid", valid, "-o", tmp_path / "m", *options)
    assert run.returncode == 0, run.stderr
    scores = checkpoint.read_description(tmp_path / "m").history["scores"]
    assert scores["model"]["accuracy"] > 0.9 > scores["bag of words"]["accuracy"]
    assert alberti.load(tmp_path / "m").config.thresholds
