"""`fit` starts from the best frozen model, and never ends under it."""

import numpy as np
import pytest
import tiny
import toy
import transformers
from families import saved

import alberti
from alberti import checkpoint
from alberti.config import Head
from alberti.data import Example, ReadOptions
from alberti.engine.network import Network
from alberti.publishing import save_model
from alberti.tasks import Item
from alberti.training import selection
from alberti.training.heads import frozen
from alberti.training.heads.averaging import with_averaging_pass
from alberti.training.heads.inputs import HeadInput

IDLE = {"max_steps": 1, "lr": 1e-9}
ROWS, UNSEEN = tiny.reviews(300), tiny.reviews(100, seed=7)
NAMED = [(f"{text} john", "a name") for text in (" ".join(tiny.NAMES[n:]) for n in range(8))]
TEXTS = [text for text, _ in UNSEEN[:8]]


def test_an_averaging_pass_gives_the_normalised_mean_of_the_tokens(base):
    model = checkpoint.read(base)
    tokens = model.tokenizer.join(model.tokenizer.encode(TEXTS)[0], None)

    def states(model, reads):
        network = Network(model.config, Head("pool", 32), model.weights, threads=1)
        return network.outputs([Item([tokens._replace(reads=reads)])])[0]

    mean = states(model, range(len(tokens.ids))).mean(0)
    [found] = states(with_averaging_pass(model), [0])
    np.testing.assert_allclose(found, (mean - mean.mean()) / mean.std(), atol=0.02)


@pytest.mark.parametrize("family", ["Albert", "Bert", "DistilBert"])
def test_a_frozen_model_that_wins_is_kept_and_opens_in_transformers(fit, tmp_path, family, base):
    if family != "Albert":
        saved(base := tmp_path / "base", family)
    with pytest.MonkeyPatch.context() as patch:  # [CLS] is left with nothing to say
        features = HeadInput.features
        patch.setattr(HeadInput, "features", lambda *given: features(*given) * given[0].averages)
        result = fit(ROWS, base=base, valid=UNSEEN, **IDLE)
    assert result.training["kept"] == "frozen encoder"
    assert "did not beat the frozen encoder" in result.warnings[0]
    assert result.baselines["tuned encoder"]["macro_f1"] < result.scores["macro_f1"]
    assert alberti.evaluate(result.output, UNSEEN)["macro_f1"] == result.scores["macro_f1"]
    batch = transformers.AutoTokenizer.from_pretrained(result.output)(
        TEXTS, padding=True, return_tensors="pt"
    )
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(result.output)
    wanted = theirs(**batch).logits.detach().numpy()
    np.testing.assert_allclose(alberti.load(result.output).logits(TEXTS), wanted, atol=2e-3)
    if family == "Albert":
        small = alberti.quantize(result.output, ROWS, tmp_path / "int8", min_agreement=0.9).output
        assert alberti.evaluate(small, UNSEEN)["accuracy"] > result.scores["accuracy"] - 0.05


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress"])
def test_tuning_starts_where_the_frozen_model_is(fit, monkeypatch, task):
    monkeypatch.setattr(frozen, "averaging_inputs", lambda *_: [])
    result = fit(ROWS if task == "classify" else toy.rows(task, 300), **IDLE)
    assert result.training["kept"] == "tuned encoder"
    assert result.scores == pytest.approx(result.baselines["frozen encoder"], abs=1e-3)
    assert result.scores[result.metric] > 0.6


def test_a_head_for_classes_starts_with_the_frozen_answers_and_a_random_ones_size(fit, monkeypatch):
    monkeypatch.setattr(frozen, "averaging_inputs", lambda *_: [])

    def size_and_answers():
        output = fit(ROWS, overwrite=True, **IDLE).output
        answers = [answer.label for answer in alberti.load(output).predict(TEXTS)]
        return checkpoint.read(output).weights["head.output.weight"].std(), answers

    size, answers = size_and_answers()
    monkeypatch.setattr(frozen, "softened", lambda head: head)
    sharp_size, sharp_answers = size_and_answers()
    assert size == pytest.approx(0.02, rel=0.01)
    assert sharp_size > 2 * size
    assert answers == sharp_answers


def test_exits_are_trained_on_request(fit):
    result = fit(ROWS, exit_share=0.5, max_steps=60)
    for depth in (1, 2):
        answers = alberti.load(result.output, depth=depth).predict([text for text, _ in UNSEEN])
        assert (
            np.mean([a.label == label for a, (_, label) in zip(answers, UNSEEN, strict=True)]) > 0.9
        )
    assert checkpoint.read_description(result.output).interchangeable
    with pytest.raises(alberti.UsageError, match="does not apply to the task regress"):
        fit(toy.rows("regress", 30), "other", exit_share=0.5)


def test_a_frozen_model_that_is_kept_says_that_it_has_no_exits(fit, monkeypatch):
    monkeypatch.setattr(selection, "reason_from_scores", lambda *_: "It won.")
    assert "It has no exits" in " ".join(fit(ROWS, exit_share=0.5, **IDLE).warnings)


def test_a_short_run_still_scores_the_frozen_model_on_enough_rows(fit, monkeypatch, tuning_wins):
    monkeypatch.setattr(frozen, "FEWEST_TOKENS", 500)
    assert (
        fit(valid=tiny.reviews(300, seed=11), max_steps=2).baselines["frozen encoder"]["examples"]
        == 200
    )


def test_a_new_label_leaves_the_old_ones_as_they_were(fit, classifier):
    result = fit(tiny.reviews(60, seed=3) + NAMED, base=classifier, valid=UNSEEN + NAMED, **IDLE)
    model = alberti.load(result.output)
    assert model.task.labels == ("a name", "neg", "pos")
    old = alberti.load(classifier).logits(TEXTS)
    np.testing.assert_allclose(model.logits(TEXTS)[:, 1:], old, atol=1e-4)
    assert alberti.evaluate(result.output, UNSEEN)["accuracy"] > 0.9
    assert alberti.evaluate(result.output, NAMED)["accuracy"] > 0.2


def test_tuning_learns_a_new_label_and_keeps_the_old_ones(fit, classifier, tuning_wins):
    rows, valid = tiny.reviews(16, seed=3) + NAMED, UNSEEN[:20] + NAMED
    result = fit(rows, base=classifier, valid=valid, max_steps=30, lr=1e-3)
    before, after = (alberti.evaluate(m, UNSEEN)["accuracy"] for m in (classifier, result.output))
    assert after >= before - 0.02
    assert alberti.evaluate(result.output, NAMED)["accuracy"] == 1


def test_a_frozen_model_learns_from_new_rows_of_the_labels_that_it_knew(fit, classifier):
    other = {"pos": "neg", "neg": "pos"}
    rows, valid = ([(text, other[label]) for text, label in side] for side in (ROWS, UNSEEN))
    assert alberti.evaluate(classifier, valid)["accuracy"] < 0.1
    result = fit(rows, base=classifier, valid=valid, **IDLE)
    assert alberti.evaluate(result.output, valid)["accuracy"] > 0.9


def test_a_tagger_keeps_the_outputs_of_the_labels_that_it_knew(fit, tuned):
    rows = toy.rows("tag", 20)
    rows[0]["entities"][0]["label"] = "other"
    old, new = map(
        checkpoint.read, (tuned("tag").output, fit(rows, base=tuned("tag").output, **IDLE).output)
    )
    places = [new.task["labels"].index(label) for label in old.task["labels"]]
    assert len(new.task["labels"]) > len(places)
    kept = new.weights["head.output.weight"][places]
    np.testing.assert_allclose(kept, old.weights["head.output.weight"], atol=1e-6)


def test_labels_that_the_new_data_lacks_are_named(fit, base, caplog):
    names = [(name, "a name") for name in tiny.NAMES]
    three = fit(ROWS[:60] + names, "three", **IDLE).output
    fit(ROWS[:60], base=three, **IDLE)
    assert "no rows for 1 of the base's labels, such as 'a name'" in caplog.text


def test_a_tagger_drops_the_averaging_pass_of_its_base(fit, base, tmp_path):
    model = checkpoint.read(base)
    save_model(with_averaging_pass(model), tmp_path / "averaging")
    tagger = fit(toy.rows("tag", 20), base=tmp_path / "averaging", **IDLE).output
    assert checkpoint.read_description(tagger).config.passes == model.config.passes


def test_a_frozen_set_of_labels_is_scored_by_its_best_windows_as_in_prediction(fit, monkeypatch):
    def long(reviews):
        # Its own padding keeps a validation row from being a near copy of a training row.
        padding = " ".join(tiny.FILLER[:: -1 if reviews is UNSEEN else 1] * 3)
        return [{"text": f"{text} {padding}", "labels": [label]} for text, label in reviews]

    monkeypatch.setattr(selection, "reason_from_scores", lambda *_: "It lost.")
    result = fit(long(ROWS[:90]), valid=long(UNSEEN), task="multilabel", max_length=16, **IDLE)
    assert result.training["kept"] == "frozen encoder"
    model, examples = alberti.load(result.output), [Example(r["text"]) for r in long(UNSEEN)]
    labelled = model.task.read(long(UNSEEN), ReadOptions()).examples
    outputs = [row.outputs for row in model.rows(examples)]
    again = model.task.calibrated(labelled, [], outputs)
    assert (again.temperature, again.thresholds) == (model.task.temperature, model.task.thresholds)
