"""With few rows, `fit` cross-validates and then trains on every row."""

import json
import random
import signal
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
import tiny
from sklearn.metrics import f1_score

import alberti
from alberti import checkpoint
from alberti.data import Example
from alberti.data.copies import fingerprint
from alberti.pipeline import selection as contest
from alberti.pipeline.tuning import FoldResult, Tuner
from alberti.publishing import save_model
from alberti.tasks.classify import Classify
from alberti.training import bases, selection
from alberti.training.heads import frozen
from alberti.training.heads.fitting import Regularisation
from alberti.training.heads.inputs import HeadInput
from alberti.training.job import Job
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.planning import OutOfTime
from alberti.training.objective import FineTuning
from alberti.training.split import are_few, make_folds

ROWS = list(dict(tiny.reviews(100)).items())
FEW = tiny.QUICK | {"max_steps": None, "epochs": 3, "lr": 1e-3}


def unhurried():
    """The folds' exits get a share of the run's time, so what they learn depends on the clock."""
    return patch("alberti.pipeline.fit.FOLD_EXITS_SHARE", 1000)


@pytest.fixture(scope="module")
def result(base, tmp_path_factory):
    with unhurried():
        return alberti.fit(ROWS, tmp_path_factory.mktemp("few"), base=base, **FEW)


def test_folds_share_out_labels_and_keep_groups_whole():
    examples = [Example(f"t{n}", label="ab"[n % 2], group=f"g{n % 20}") for n in range(60)]
    examples.append(Example("alone", label="c"))
    folds = make_folds(Classify(labels=("a", "b", "c")), examples, 5, seed=0)
    assert sorted(row for fold in folds for row in fold) == list(range(60))
    for fold in folds:
        assert sorted(examples[row].label for row in fold) == ["a"] * 6 + ["b"] * 6
        assert len({examples[row].group for row in fold}) == 4


@pytest.mark.parametrize(("rows", "labels", "few"), [(999, 2, 1), (1000, 2, 0), (1500, 77, 1)])
def test_few_is_counted_by_label_too(rows, labels, few):
    assert are_few(rows, Classify(labels=tuple(map(str, range(labels))))) == few


def test_every_row_trains_and_every_row_is_scored(result):
    split = json.loads((result.output / "split.json").read_text())
    hashes = [fingerprint(Example(text)) for text, _ in ROWS]
    assert (split["train"], split["valid"]) == (sorted(hashes), [])
    answers = [["neg", "pos"][b > a] for a, b in map(split["cross_validated"].get, hashes)]
    wanted = f1_score([label for _, label in ROWS], answers, average="macro")
    low, high = result.training["score_interval"]
    assert low < result.scores["macro_f1"] == pytest.approx(wanted) and wanted <= high
    assert result.training["folds_run"] == 5
    assert {rival["examples"] for rival in result.baselines.values()} == {len(ROWS)}
    assert not (result.output / "training/stages").exists()


def test_a_row_is_scored_by_a_run_that_did_not_train_on_it(fit, monkeypatch):
    outputs, scored = FineTuning.outputs, []

    def note(objective, rows):
        train, valid = objective.data.train.examples, objective.data.valid.examples
        scored.extend(valid[row].text for row in rows if valid[row] not in train)
        return outputs(objective, rows)

    monkeypatch.setattr(FineTuning, "outputs", note)
    assert fit(ROWS, folds=2, max_steps=2).training["folds_run"] == 2
    assert sorted(scored) == sorted(text for text, _ in ROWS)


@contextmanager
def stopping_in(folder, step):
    save = RunFolder.save

    def save_and_stop(self, saved):
        save(self, saved)
        if (self.folder.name, saved.notes["state"]["step"]) == (folder, step):
            raise KeyboardInterrupt

    with patch.object(RunFolder, "save", save_and_stop), pytest.raises(KeyboardInterrupt):
        yield


def test_a_run_that_is_stopped_in_a_fold_resumes_to_the_same_model(result, fit):
    with stopping_in("fold-3", step=4):
        fit(ROWS, **FEW, save_every="0s")
    with pytest.raises(alberti.UsageError, match="unfinished run"):
        fit(ROWS, **FEW)
    with pytest.raises(alberti.UsageError, match="--seed was 0"):
        fit(ROWS, **FEW, seed=1, resume=True)
    with unhurried():
        resumed = fit(ROWS, **FEW, resume=True).output
    for name in ("model.safetensors", "split.json"):
        assert (resumed / name).read_bytes() == (result.output / name).read_bytes()


def test_a_signal_during_the_last_batch_of_a_fold_stops_the_run(fit, monkeypatch):
    evaluate, calls = FineTuning.evaluate, count()
    settings = {"folds": 2, "max_steps": 2, "lr": 1e-5}

    def signal_and_evaluate(objective, outputs):
        if next(calls) == 1:  # the first call is for the plan
            signal.raise_signal(signal.SIGINT)
        return evaluate(objective, outputs)

    monkeypatch.setattr(FineTuning, "evaluate", signal_and_evaluate)
    with pytest.raises(KeyboardInterrupt, match="saved at step 2"):
        fit(ROWS, **settings)
    assert fit(ROWS, **settings, resume=True).training["folds_run"] == 2


def test_the_time_of_a_stopped_fold_counts_against_the_budget(fit, clock, tuning_wins):
    settings = FEW | {"epochs": 50, "time_budget": "100s"}
    with stopping_in("fold-0", step=28):
        fit(ROWS, **settings, save_every="0s")
    seconds = fit(ROWS, **settings, resume=True).training["seconds"]
    assert 85 < clock.now <= 100
    assert seconds == pytest.approx(clock.now, abs=2)


def test_only_the_last_run_keeps_time_back_for_saving(fit, clock):
    pairs = [(text, "a film", label) for text, label in ROWS]
    assert fit(pairs, folds=5, time_budget="32s", lr=1e-5).training["folds_run"] == 5
    assert clock.now <= 32


def test_folds_that_ended_in_time_still_count(fit, monkeypatch, tuning_wins, caplog):
    fold = Tuner.fold

    def train_two(self, number):
        if number == 2:
            raise OutOfTime
        return fold(self, number)

    monkeypatch.setattr(Tuner, "fold", train_two)
    training = fit(ROWS, folds=3, max_steps=2).training
    assert (training["kept"], training["folds_run"]) == ("tuned encoder", 2)
    assert "no room for fold 3" in caplog.text


def test_new_labels_leave_the_old_ones_in_the_score(result, fit):
    chance = random.Random(0)
    new = [(tiny.sentence(chance, name), name) for name in ("john", "paris") for _ in range(25)]
    found = fit(ROWS + new, base=result.output, folds=2, max_steps=2)
    assert found.scores["examples"] == len(ROWS + new)
    assert "trained the base" not in " ".join(found.warnings)  # Its folds correct for that.


def test_the_user_can_ask_for_held_out_rows_instead(fit):
    assert checkpoint.read_split(fit(ROWS, **FEW, folds=0).output).valid
    with pytest.raises(alberti.UsageError, match="two ways"):
        fit(ROWS, "other", folds=3, valid=ROWS)


def test_compress_judges_by_the_cross_validated_outputs(result, tmp_path):
    """They are made wrong here, which shows in the score only if they are what it reads."""
    model = checkpoint.read(result.output)
    split = json.loads((result.output / "split.json").read_text())
    del split["cross_validated_exits"]  # An earlier release stored none, so no exit can be judged.
    wrong = {fingerprint(Example(t)): [9, -9] if y == "pos" else [-9, 9] for t, y in ROWS}
    save_model(model, tmp_path / "teacher")
    (tmp_path / "teacher/split.json").write_text(json.dumps(split | {"cross_validated": wrong}))
    found = alberti.compress(tmp_path / "teacher", ROWS, tmp_path / "m", student="none", threads=1)
    assert (found["teacher_score"], found["examples"]) == (0, len(ROWS))
    assert not checkpoint.read_description(tmp_path / "m").config.thresholds


def test_a_frozen_model_that_is_kept_is_scored_on_every_fold(fit, monkeypatch):
    monkeypatch.setattr(contest, "FOLD_FLOPS", 0)  # with the next line, one fold is tuned
    monkeypatch.setattr(selection, "ROWS_TO_COMPARE_ON", 0)
    monkeypatch.setattr(selection, "reason_from_scores", lambda *_: "It won.")
    kept = fit(ROWS, **FEW)
    assert (kept.training["kept"], kept.training["folds_run"]) == ("frozen encoder", 5)
    assert kept.scores["examples"] == kept.baselines["bag of words"]["examples"] == len(ROWS)
    assert kept.baselines["tuned encoder"]["examples"] == len(ROWS) // 5
    card = (kept.output / "README.md").read_text(encoding="utf-8")
    assert f"tuned encoder, on {len(ROWS) // 5} of the rows" in card


def test_folds_on_many_rows_do_without_a_frozen_model(fit, monkeypatch):
    monkeypatch.setattr("alberti.training.heads.frozen.MOST_ROWS", len(ROWS) - 1)
    found = fit(ROWS, folds=2, max_steps=2)
    assert found.training["folds_run"] == 2 and "frozen encoder" not in found.baselines


@pytest.mark.parametrize(("best_depth", "tuned_passes"), [(1, [0, 0, 0]), (2, [0, 0, 1])])
def test_a_shallow_frozen_model_leaves_the_whole_base_to_tuning(
    fit, monkeypatch, tuning_wins, best_depth, tuned_passes
):
    """Block 1 is the averaging pass."""
    best = frozen._Choice(
        HeadInput(best_depth, averages=True), Regularisation(), True, is_clear=True
    )
    monkeypatch.setattr(frozen, "_choose", lambda *_: best)
    config = checkpoint.read_description(fit(ROWS, **FEW).output).config
    assert [block.ffn for [block] in config.passes] == tuned_passes


def logits_with_mistakes(job, rows, mistakes):
    """Sure of the right class for each row, except at the places in `mistakes`."""
    right = [job.task.labels.index(job.rows.examples[row].label) for row in rows]
    chosen = [1 - label if place in mistakes else label for place, label in enumerate(right)]
    return 10 * np.eye(2, dtype=np.float32)[chosen]


def script_folds(monkeypatch, mistakes, *, seconds=1.0, in_last_run=()):
    """Have the models make these mistakes. The list that is returned gains each tuned fold."""
    frozen_mistakes, tuned_mistakes = mistakes
    last_run, asked_for = Tuner.last_run, []

    def frozen_model(job, *others):
        outputs = map(partial(logits_with_mistakes, job), job.split.folds, frozen_mistakes)
        by_row = list(np.concatenate(list(outputs))[:, None])
        return replace(frozen.fit_frozen(job, *others), outputs=by_row)

    def fold(self, number):
        asked_for.append(number)
        logits = logits_with_mistakes(
            self.job, self.job.split.folds[number], tuned_mistakes[number]
        )
        return FoldResult(list(logits[:, None]), [], seconds, None)

    def scripted_last_run(self):
        outcome = last_run(self)
        rows = map(self.job.rows.examples.index, outcome.scored.rows.examples)
        outputs = logits_with_mistakes(self.job, rows, in_last_run)[:, None]
        return replace(outcome, scored=replace(outcome.scored, outputs=list(outputs)))

    monkeypatch.setattr(contest, "fit_frozen", frozen_model)
    monkeypatch.setattr(Tuner, "last_run", scripted_last_run)
    monkeypatch.setattr(Tuner, "fold", fold)
    return asked_for


# The mistakes of the frozen model in each fold, and those of the tuned one.
CLEAR_LEAD = [range(8)] * 5, [[]] * 5
SAME_ANSWERS = [[0]] * 5, [[0]] * 5
ONE_ROW_AHEAD = [[0], *[range(9)] * 4], [[]] * 5
LUCKY_START = [[0, 1, 2]] * 5, [[3, 4], *[range(6)] * 4]
UNLUCKY_START = [[0], *[range(9)] * 4], [[1, 2], *[[]] * 4]


@pytest.mark.parametrize(
    ("is_sentence_encoder", "mistakes", "folds_tuned", "kept"),
    [
        (True, CLEAR_LEAD, 1, "tuned encoder"),
        (True, SAME_ANSWERS, 1, "tuned encoder"),
        (True, ONE_ROW_AHEAD, 2, "tuned encoder"),
        (True, LUCKY_START, 5, "frozen encoder"),
        (False, LUCKY_START, 1, "tuned encoder"),
        (False, UNLUCKY_START, 2, "tuned encoder"),
    ],
)
def test_folds_go_on_past_the_limit_on_work_while_the_winner_is_in_doubt(
    fit, base, tuned, monkeypatch, is_sentence_encoder, mistakes, folds_tuned, kept
):
    start = tuned("embed").output if is_sentence_encoder else base
    asked_for = script_folds(monkeypatch, mistakes)
    monkeypatch.setattr(contest, "FOLD_FLOPS", 0)
    training = fit(ROWS, base=start, **FEW).training
    assert training["kept"] == kept
    assert training["folds_run"] == len(asked_for) == folds_tuned


@pytest.mark.parametrize(
    ("mistakes", "kept"), [(CLEAR_LEAD, "tuned encoder"), (LUCKY_START, "frozen encoder")]
)
def test_a_budget_that_ends_the_folds_in_doubt_keeps_the_frozen_model(
    fit, tuned, monkeypatch, mistakes, kept
):
    sentence_encoder = tuned("embed").output
    script_folds(monkeypatch, mistakes, seconds=1000.0)
    found = fit(ROWS, base=sentence_encoder, time_budget="10m", **FEW)
    assert found.training["kept"] == kept
    assert ("too few to show" in " ".join(found.warnings)) == (kept == "frozen encoder")


@pytest.mark.parametrize(
    ("mistakes", "kept"), [(UNLUCKY_START, "tuned encoder"), (CLEAR_LEAD[::-1], "frozen encoder")]
)
def test_an_uncut_language_model_from_auto_stays_frozen_only_if_that_is_clearly_ahead(
    fit, base, monkeypatch, mistakes, kept
):
    monkeypatch.setattr(bases, "candidate_bases", lambda *_: [str(base)])
    monkeypatch.setattr(Job, "cuts", False)
    script_folds(monkeypatch, mistakes, seconds=1000.0)
    assert fit(ROWS, base="auto", time_budget="10m", **FEW).training["kept"] == kept


def test_a_last_run_that_goes_wrong_gives_way_to_the_frozen_model(fit, monkeypatch):
    script_folds(monkeypatch, CLEAR_LEAD, in_last_run=range(40))
    found = fit(ROWS, **FEW)
    assert (found.training["kept"], found.scores["examples"]) == ("frozen encoder", len(ROWS))
    assert "The run on all rows went wrong" in found.warnings[0]


def test_a_last_run_that_is_cut_to_a_few_steps_gives_way_too(fit, monkeypatch, clock):
    script_folds(monkeypatch, CLEAR_LEAD, seconds=1000.0)
    found = fit(ROWS, **FEW, time_budget="12s")
    assert found.training["kept"] == "frozen encoder"
    assert "The time budget left tuning" in found.warnings[0]


def test_folds_say_that_they_cannot_stop_early(fit):
    assert "--patience has no effect" in " ".join(fit(ROWS, **FEW, patience=2).warnings)
