import json
import logging
import math
import random
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import alberti
from alberti import checkpoint
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.presets import PRESETS
from alberti.training import defaults
from alberti.training.objective import FineTuning


def events(folder, kind):
    lines = (folder / "training/log.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def test_the_saved_model_opens_in_transformers(classifier):
    texts = ["A Good film", "it’s a dull plot, John"]
    batch = transformers.AutoTokenizer.from_pretrained(classifier)(
        texts, padding=True, return_tensors="pt"
    )
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(classifier)
    wanted = theirs(**batch).logits.detach().numpy()
    np.testing.assert_allclose(alberti.load(classifier).logits(texts), wanted, atol=1e-4)
    assert theirs.config.id2label == {0: "neg", 1: "pos"}


def test_the_folder_describes_the_run_and_holds_no_text(classifier):
    card = (classifier / "README.md").read_text()
    assert all(word in card for word in ("reviews.csv", "bag of words", "macro_f1", "0.003"))
    assert str(classifier.parent) not in card
    longest = max((text for text, _ in tiny.reviews(400)), key=len).encode()
    assert not any(longest in path.read_bytes() for path in classifier.rglob("*.*"))
    sides = json.loads((classifier / "split.json").read_text())
    assert not set(sides["train"]) & set(sides["valid"])
    assert fingerprint(Example(longest.decode())) in sides["train"] + sides["valid"]


def test_the_run_can_be_seen(classifier):
    board = EventAccumulator(str(classifier / "training/tensorboard")).Reload()
    losses = [event["loss"] for event in events(classifier, "train")]
    assert [point.value for point in board.Scalars("train/loss")] == pytest.approx(losses)
    assert (classifier / "training/curve.png").read_bytes().startswith(b"\x89PNG")


def test_saved_settings_repeat_the_run(classifier, reviews, tmp_path):
    alberti.fit(reviews, tmp_path / "m", settings=classifier / "training/settings.toml")
    first, second = ((f / "model.safetensors").read_bytes() for f in (classifier, tmp_path / "m"))
    assert first == second


def test_options_win_over_the_file_and_an_unknown_key_is_an_error(fit, tmp_path):
    (file := tmp_path / "run.toml").write_text("max-steps = 500\nschedule = 'cosine'\n")
    saved = fit(settings=file, max_steps=2).output / "training/settings.toml"
    assert {"max_steps": 2, "schedule": "cosine"}.items() <= tomllib.loads(
        saved.read_text()
    ).items()
    file.write_text("epoch = 3\n")
    with pytest.raises(alberti.UsageError, match=r"'epoch'.*Did you mean epochs"):
        fit(output="other", settings=file)


def test_groups_stay_together_and_a_lone_label_is_trained_on(fit):
    rows = [
        {"text": f"{text} {i}", "label": label, "user": f"u{i % 40}"}
        for i, (text, label) in enumerate([*tiny.reviews(200), ("john", "rare")])
    ]
    held = checkpoint.read_split(fit(rows, group_column="user", max_steps=2).output).valid
    sides = [
        {r["user"] for r in rows if (fingerprint(Example(r["text"])) in held) == s} for s in (0, 1)
    ]
    assert sides[1]
    assert not sides[0] & sides[1]
    assert rows[-1]["user"] in sides[0]


def test_the_best_model_is_kept_and_a_stale_run_stops(fit):
    # The validation labels are the wrong way round for some rows, so learning makes it worse.
    valid = [(t, "pos" if i % 3 else label) for i, (t, label) in enumerate(tiny.reviews(90, 4))]
    valid = [(text, {"pos": "neg", "neg": "pos"}[label]) for text, label in valid]
    result = fit(valid=valid, max_steps=400, patience=2)
    scores = [event["macro_f1"] for event in events(result.output, "valid")]
    assert result.training["stopped_early"]
    assert (
        scores[-1] < result.scores["macro_f1"] == alberti.evaluate(result.output, valid)["macro_f1"]
    )


@pytest.mark.parametrize(("labels", "pairs", "kept"), [("ab", 0, 0), ("ab", 1, 1), (None, 0, 1)])
def test_a_new_task_on_single_texts_gets_a_new_pooler(fit, classifier, labels, pairs, kept):
    names = dict(zip(("neg", "pos"), labels or ("neg", "pos"), strict=True))
    rows = [(text, *["a film"] * pairs, names[label]) for text, label in tiny.reviews(60)]
    output = fit(rows, base=classifier, max_steps=1, lr=1e-9).output
    old, new = (
        checkpoint.read(model).weights["head.pooler.weight"] for model in (classifier, output)
    )
    assert np.allclose(old, new, atol=1e-6) == kept


def test_losing_to_a_baseline_is_a_warning(fit):
    assert "loses to the bag of words" in " ".join(fit(max_steps=3).warnings)


def test_a_time_budget_shortens_the_schedule(fit, caplog, clock):
    caplog.set_level(logging.INFO)
    result = fit(max_steps=10**6, time_budget="100s", patience=0)
    assert 85 < clock.now <= 100
    rates = [event["lr"] for event in events(result.output, "train")]
    assert "to fit the time" in caplog.text
    assert rates[-1] < max(rates) / 5
    with pytest.raises(alberti.UsageError, match="too short"):
        fit(output="other", time_budget="1s")


@pytest.mark.slow
def test_a_collapse_is_announced_and_retried_at_a_lower_rate(fit, caplog):
    result = fit(tiny.reviews(400, positive=0.7), lr=3.0, max_steps=500)
    assert result.training["retries"] >= 1
    assert "Going back to step 0" in caplog.text
    assert result.scores["matthews"] > 0.5


def test_a_constant_model_is_never_a_success(cli, base, tmp_path):
    # The words differ, but all are unknown to the tokenizer except one that never varies.
    rows = [(f"the film the film {chr(0x3B1 + i % 20)}{i}", "ab"[i % 10 < 3]) for i in range(200)]
    data = tiny.write_csv(tmp_path / "data.csv", rows)
    outcome = cli("fit", data, "-o", tmp_path / "m", "--base", base, "--lr", 1e-2)
    assert (outcome.code, outcome.stdout) == (1, "")
    assert "accuracy 0.7" not in outcome.stderr
    assert "No model was saved" in outcome.stderr
    assert not (tmp_path / "m/config.json").exists()


def test_non_finite_steps_are_skipped_and_counted(fit, monkeypatch):
    loss, bad = FineTuning.loss, {5, 9}

    def spoiled(objective, rows, step, **options):
        return loss(objective, rows, step, **options) * (math.nan if step in bad else 1)

    monkeypatch.setattr(FineTuning, "loss", spoiled)
    result = fit()
    assert result.training["skipped_steps"] == 2
    assert result.scores["accuracy"] > 0.9
    bad = range(1, 1000)
    frozen = fit(output="frozen")
    assert (frozen.training["kept"], frozen.training["retries"]) == ("frozen encoder", 3)
    assert "not finite" in frozen.warnings[0]
    pairs = [(text, "a film", label) for text, label in tiny.reviews(100)]  # no frozen model
    with pytest.raises(alberti.CheckFailed, match="not finite"):
        fit(pairs, output="other")
    assert not (frozen.output.parent / "other/training/stages").exists()


def test_the_callers_random_state_and_threads_are_untouched(fit):
    before = torch.get_rng_state(), torch.get_num_threads(), random.getstate()
    fit(max_steps=2)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1:] == (torch.get_num_threads(), random.getstate())


def test_defaults_follow_the_model_and_the_data():
    rates = [defaults.learning_rate(PRESETS[name]) for name in ("tiny", "base", "large", "xlarge")]
    assert rates == sorted(set(rates), reverse=True)
    assert defaults.learning_rate(replace(PRESETS["base"], dropout=0.1)) > rates[1]
    assert [defaults.epochs(rows, 2, 16) for rows in (300, 7000, 70_000)] == [6, 2, 1]
    assert [defaults.epochs(rows, 77, 16) for rows in (770, 9000)] == [8, 5]
