"""Saving a threshold in a model, and all that then honours it."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import tiny
import toy
from support import ROOT

import alberti
from alberti import checkpoint
from alberti.analysis.abstaining import Curve
from alberti.analysis.thresholds import ThresholdSearch
from alberti.cli.render.analysis import print_evaluation
from alberti.data import Example, ReadOptions
from alberti.data.copies import trained_on
from alberti.exporting.onnx.graph import INPUTS
from alberti.publishing import save_model
from alberti.tasks.classify import Classification, Classify
from alberti.training.bases import read_trainable

TRAINED = {text for text, _ in tiny.reviews(400)}
STRANGERS = [(f"{a} lives in {b}", "oos") for a in tiny.NAMES for b in tiny.NAMES[:4]]
ROWS = [row for row in tiny.reviews(200, seed=7) if row[0] not in TRAINED] + STRANGERS
TEXTS, TRUTH = map(np.array, zip(*ROWS, strict=True))


def labels(model, **options):
    return np.array([answer.label or "" for answer in model.predict(TEXTS, **options)])


def with_settings(source, folder, **settings):
    model = checkpoint.read(source)
    save_model(replace(model, task=model.task | settings), folder)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tiny.write_csv(tmp_path_factory.mktemp("data") / "new.csv", ROWS)


@pytest.fixture(scope="module")
def router(classifier, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("router")
    return alberti.calibrate(classifier, data, folder, target_precision=0.9)


def test_the_threshold_is_the_one_that_evaluate_finds_and_predict_honours_it(
    cli, classifier, data, tmp_path
):
    found = cli("calibrate", classifier, data, "--target-precision", 0.9, "-o", tmp_path).json
    wanted = alberti.evaluate(classifier, data, target_precision=0.9)
    figures = ("min_score", "coverage", "precision", "precision_interval", "out_of_scope")
    assert [found[name] for name in figures] == [wanted[name] for name in figures]
    given = np.array([row["label"] or "" for row in cli("predict", tmp_path, data).rows])
    assert found["coverage"] == np.mean(given != "") < 1
    assert found["precision"] == np.mean((given == TRUTH)[given != ""])
    always = cli("predict", tmp_path, data, "--min-score", 0).rows
    assert always == cli("predict", classifier, data).rows
    assert all(labels(alberti.load(tmp_path, min_score=0)))


def test_evaluate_the_card_and_info_show_what_was_measured(cli, router, data):
    outcome = cli("evaluate", router["output"], data)
    assert all(outcome.json[name] == router[name] for name in ("min_score", "coverage"))
    assert "chose or calibrated" in outcome.stderr
    assert alberti.evaluate(router["output"], data, min_score=0)["coverage"] == 1
    facts = alberti.info(router["output"])["calibration"]
    assert (facts["target_precision"], facts["precision"]) == (0.9, router["precision"])
    assert f"answers {router['coverage']:.1%}" in (router["output"] / "README.md").read_text()


def test_rows_that_trained_the_model_are_never_used(classifier, router, tmp_path, caplog):
    record = checkpoint.read_split(classifier)
    assert record.train <= checkpoint.read_split(router["output"]).train
    with pytest.raises(alberti.DataError, match="trained the model"):
        alberti.calibrate(classifier, ROWS + tiny.reviews(400)[:40], tmp_path, target_precision=0.9)
    found = alberti.calibrate(
        classifier, ROWS + tiny.reviews(400)[:3], tmp_path, target_precision=0.9
    )
    assert "left out" in caplog.text and len(ROWS) <= found["examples"] < len(ROWS) + 3


def test_rows_that_suggest_picked_are_no_fair_sample(classifier, tmp_path, caplog):
    rows = [(text, "pos", label) for text, label in ROWS]
    data = tiny.write_csv(tmp_path / "picked.csv", rows, ("text", "suggested", "label"))
    alberti.calibrate(classifier, data, tmp_path / "router", target_precision=0.9)
    alberti.evaluate(classifier, data, target_precision=0.9)
    assert caplog.text.count(f"`suggest` picked {len(ROWS)} of the rows") == 2


def test_too_few_rows_are_told_how_many_it_takes(cli, classifier, tmp_path):
    data, folder = tiny.write_csv(tmp_path / "few.csv", ROWS[:50]), tmp_path / "router"
    outcome = cli("calibrate", classifier, data, "--target-precision", 0.95, "-o", folder)
    assert outcome.code == 2 and "at least 73 rows" in outcome.stderr
    with pytest.raises(alberti.CheckFailed, match=r"needs at least [\d,]+ rows"):
        alberti.calibrate(classifier, ROWS[:60] + STRANGERS, folder, target_precision=0.95)
    assert not folder.exists()


def test_the_rows_that_it_asks_for_are_enough():
    def curve(repeats):
        right = np.tile(np.arange(50) < 49, repeats)
        return Curve.of(np.ones(len(right)), right, len(right))

    assert curve(1).rows_needed(0.95) == 203
    assert curve(4).threshold(0.95) is None and curve(5).threshold(0.95) is not None


def test_copies_of_a_row_count_once():
    scores, right = np.ones(100), np.ones(100, bool)
    assert Curve.of(scores, right, 100).threshold(0.95) is not None
    assert (
        Curve.of(scores, right, 100, np.arange(100).reshape(50, 2).tolist()).threshold(0.95) is None
    )


def test_a_class_that_strangers_resemble_is_held_back_alone():
    """The model is as sure of the strangers, all of which it takes for `a`, as of any text."""
    task, generator = Classify(labels=tuple("abcd")), np.random.default_rng(0)
    given = generator.choice(task.labels, 800)
    truth = np.where((given == "a") & (generator.random(800) < 0.5), "oos", given)
    examples = [Example(f"text {n}", label=str(label)) for n, label in enumerate(truth)]
    answers = [*map(Classification, given, generator.uniform(0.9, 0.99, 800))]
    search = ThresholdSearch.of(task, examples, 0.95)
    found, floors = search(answers), search.scores_for(0.9, answers)
    assert floors[0] > 0.99 and max(floors[1:]) < 0.9
    passed = np.array([a.score >= found.min_scores["abcd".index(a.label)] for a in answers])
    assert passed[given != "a"].all() and (given == truth)[passed].mean() >= 0.95


def test_a_threshold_for_each_class_is_honoured(classifier, data, tmp_path, capsys):
    model = alberti.load(with_settings(classifier, tmp_path / "m", min_scores=[0.5, 1]))
    before = labels(alberti.load(classifier))
    assert (labels(model) == np.where(before == "neg", "neg", "")).all()
    assert (labels(model, min_score=0) == before).all()
    found = alberti.evaluate(model, data)
    assert found["precision"] == np.mean(TRUTH[before == "neg"] == "neg")
    print_evaluation(found)
    assert "With its saved thresholds" in capsys.readouterr().out


@pytest.mark.parametrize("settings", [{"min_score": 1.5}, {"min_score": "1"}, {"min_scores": [1]}])
def test_a_damaged_threshold_is_refused(router, tmp_path, settings):
    folder = with_settings(router["output"], tmp_path / "m")
    stored = json.loads((folder / "config.json").read_text())
    stored["alberti"]["task"] |= settings
    (folder / "config.json").write_text(json.dumps(stored))
    with pytest.raises(alberti.ModelError, match="min_score"):
        alberti.load(folder)


def test_other_weights_do_not_inherit_it(router, tmp_path, caplog):
    small = alberti.quantize(router["output"], TEXTS[:20], tmp_path, min_agreement=0).output
    assert "alberti calibrate" in caplog.text and "calibration" not in alberti.info(small)
    assert all(labels(alberti.load(small)))


def test_other_weights_do_not_inherit_the_exits_that_it_was_measured_with(tmp_path):
    source = tiny.save(tmp_path / "model", ["neg", "pos"], exits=True)
    rows = [*zip(TEXTS.tolist(), labels(alberti.load(source)).tolist(), strict=True)]
    router = tmp_path / "router"
    alberti.calibrate(source, rows, router, target_precision=0.9, exit_threshold=0.999)
    assert alberti.load(router).config.thresholds
    small = alberti.quantize(router, TEXTS[:20], tmp_path / "small", min_agreement=0).output
    assert alberti.load(small).config == read_trainable(router).config
    assert not read_trainable(router).config.thresholds


def test_exits_that_are_sure_of_wrong_answers_are_made_stricter(tmp_path):
    source = ROOT / "tests/formats/shortcuts-3/taught"
    stored, whole = checkpoint.read(source), alberti.load(source, exit_threshold=1)
    # Exit 0 now gives the first label to every text that it knows, with a score of 0.88.
    bias = np.eye(len(whole.labels), dtype=np.float32)[0] * 2
    changed = {
        "head.ngrams.bias": bias,
        "head.ngrams.weight": 0 * stored.weights["head.ngrams.weight"],
    }
    thresholds = 0.6, *stored.config.exit_thresholds[1:]
    config = replace(stored.config, exit_thresholds=thresholds, exit_temperature=1.2)
    save_model(replace(stored, config=config, weights=stored.weights | changed), tmp_path / "bold")
    rows = [*zip(TEXTS.tolist(), labels(whole).tolist(), strict=True)]
    found = alberti.calibrate(tmp_path / "bold", rows, tmp_path / "out", target_precision=0.9)
    assert found["coverage"] > 0.98 and found["mean_depth"] > found["mean_depth_before"]
    router = alberti.load(tmp_path / "out")
    assert np.mean(labels(router) == labels(whole)) > 0.97 and router.config.exit_temperature == 1


def test_each_label_of_a_set_is_held_to_the_target(cli, tmp_path):
    """The truth is what the model's scores say: `a` is common, and `b` too rare to assure."""
    task = {"name": "multilabel", "labels": ["a", "b"]}
    source = with_settings(tiny.save(tmp_path / "classes", ["a", "b"]), tmp_path / "sets", **task)
    scores = alberti.load(source).predict_proba(TEXTS)
    present = scores > [np.median(scores[:, 0]), np.sort(scores[:, 1])[-6]]
    cells = [json.dumps(np.compress(row, ["a", "b"]).tolist() or ["oos"]) for row in present]
    data = tiny.write_csv(tmp_path / "rows.csv", zip(TEXTS, cells, strict=True))
    outcome = cli("calibrate", source, data, "--target-precision", 0.9, "-o", tmp_path / "out")
    assert "'b' (5)" in outcome.stderr and "a label needs 35 rows" in outcome.stderr
    given = [[e.label for e in a.labels] for a in alberti.load(tmp_path / "out").predict(TEXTS)]
    answered = np.array([own == ["a"] for own in given])
    assert answered[present[:, 0]].all() and not any("b" in own for own in given)
    again = cli("evaluate", tmp_path / "out", data).json
    assert outcome.json["precision"] == again["precision"] == present[answered, 0].mean() >= 0.9
    assert again["out_of_scope"]["labels"] == ["oos"]
    with pytest.raises(alberti.CheckFailed, match="a label needs 189 rows"):
        alberti.calibrate(source, data, tmp_path / "none", target_precision=0.98)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["qa", "choice"])
def test_questions_are_calibrated_too(tuned, task, tmp_path):
    source, rows = tuned(task).output, toy.rows(task, 80, seed=3)
    examples = alberti.load(source).task.read(rows, ReadOptions()).examples
    seen = trained_on(checkpoint.read_split(source), examples)
    rows = [row for row, is_seen in zip(rows, seen, strict=True) if not is_seen]
    found = alberti.calibrate(source, rows, tmp_path, target_precision=0.5)
    model = alberti.load(tmp_path)
    assert model.task.min_score == found["min_score"]
    given = [model.task.decision(answer) is not None for answer in model.predict(rows)]
    assert found["coverage"] == np.mean(given)


def test_an_onnx_graph_says_which_label_is_given(router, tmp_path):
    model = alberti.load(router["output"])
    assert alberti.export(model, tmp_path).outputs == ["logits", "given"]
    session, found = onnxruntime.InferenceSession(tmp_path / "model.onnx"), []
    for item in model.encode([Example(text) for text in TEXTS]):
        ids = np.array([item.sequences[0].ids])
        [given] = session.run(
            ["given"], dict(zip(INPUTS, (ids, 0 * ids + 1, 0 * ids), strict=True))
        )
        found.append("".join(np.compress(given[0], model.labels)))
    assert np.mean(found == labels(model)) > 0.99 and "" in found
    assert json.loads((tmp_path / "task.json").read_text())["min_score"] == router["min_score"]
