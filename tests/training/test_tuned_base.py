"""Tuning a model again must not validate on the rows that trained it."""

from contextlib import closing

import numpy as np
import pytest
import tiny

import alberti
from alberti import checkpoint
from alberti.data import Example, ReadOptions
from alberti.data.copies import fingerprint
from alberti.pipeline.migration import is_older_run, migrated_split
from alberti.tasks import task_named
from alberti.training.data import EncodedRows, Scored, digest
from alberti.training.inheritance import Inheritance
from alberti.training.loop.folder import RunFolder
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.settings import FitSettings
from alberti.training.split import hold_out
from alberti.training.teacher.reading import read_teacher

OLD_ROWS = tiny.reviews(400)  # The classifier was tuned on these.


def hashes(examples):
    return set(map(fingerprint, examples))


def prepared(base, rows, resumed_train=None):
    sources = Sources(rows, None, None, ReadOptions())
    settings = FitSettings(base=str(base), seed=5)
    if resumed_train:
        return migrated_split(read_rows(sources, settings), settings, {"train": resumed_train})
    return split_rows(read_rows(sources, settings), settings)


def test_the_bases_split_is_carried_forward(classifier, tmp_path, caplog):
    rows, options = OLD_ROWS[:200] + tiny.reviews(40, seed=7), tiny.QUICK | {"max_steps": 2}
    result = alberti.fit(rows, tmp_path / "m", base=classifier, **options)
    before, after = checkpoint.read_split(classifier), checkpoint.read_split(result.output)
    assert result.scores["examples"] == 36
    assert before.train < after.train
    assert not after.valid & after.train
    assert "trained the base" not in caplog.text
    with closing(RunFolder(result.output, resume=True, overwrite=False)) as run:
        settings = FitSettings(base=str(classifier))
        again = split_rows(read_rows(Sources(rows, None, None, ReadOptions()), settings), settings)
        assert run.earlier_identity()["train"] == digest(again.train)


def test_rows_that_validated_the_base_are_held_out_first(classifier):
    held = hashes(prepared(classifier, OLD_ROWS + tiny.reviews(100, seed=7)).held_out)
    assert checkpoint.read_split(classifier).valid <= held


def test_a_leak_that_cannot_be_avoided_is_reported(classifier, caplog, tmp_path):
    trained = checkpoint.read_split(classifier).train
    seen = [row for row in OLD_ROWS if fingerprint(Example(row[0])) in trained][:100]
    found = prepared(classifier, seen)
    assert len(found.held_out) == 15 and hashes(found.held_out) <= trained
    alberti.fit(seen, tmp_path / "seen", base=classifier, **tiny.QUICK | {"max_steps": 1})
    assert "15 of the 15 validation rows trained the base" in caplog.text
    options = tiny.QUICK | {"max_steps": 1, "valid": seen[:30]}
    alberti.fit(tiny.reviews(50, seed=7), tmp_path / "m", base=classifier, **options)
    assert "30 of the 30 validation rows trained the base" in caplog.text


def test_a_run_that_ignored_the_bases_split_resumes_with_its_own_rows(base, classifier):
    earlier = digest(prepared(base, OLD_ROWS).train)
    assert digest(prepared(classifier, OLD_ROWS).train) != earlier
    assert digest(prepared(classifier, OLD_ROWS, resumed_train=earlier).train) == earlier


def noisy(count, seed):
    """A fifth of the labels are flipped, so no model can score much over 0.8 on new rows."""
    other = {"pos": "neg", "neg": "pos"}
    rows = enumerate(tiny.reviews(count, seed))
    return [(text, other[label] if row % 5 == 0 else label) for row, (text, label) in rows]


@pytest.mark.parametrize("folds", [3, 0])
def test_added_mistakes_neither_score_nor_calibrate_the_next_model(base, tmp_path, folds):
    options, rows, pool = tiny.QUICK | {"folds": folds}, noisy(200, 1), noisy(400, 2)
    first = alberti.fit(rows, tmp_path / "first", base=base, **options)
    answers = alberti.load(first.output).predict([text for text, _ in pool])
    wrong = [row for row, answer in zip(pool, answers, strict=True) if answer.label != row[1]][:30]
    second = alberti.fit(rows + wrong, tmp_path / "second", base=first.output, **options)
    assert "picked for being hard" in " ".join(second.warnings)
    record = checkpoint.read_split(second.output)
    added = hashes(Example(text) for text, _ in wrong)
    assert added <= record.train and not added & {*record.valid, *record.cross_validated}
    if folds:
        on_new_rows = alberti.evaluate(second.output, noisy(400, 3))["accuracy"]
        assert second.scores["accuracy"] == pytest.approx(on_new_rows, abs=0.12)
    else:
        assert record.valid == checkpoint.read_split(first.output).valid


def test_the_correction_removes_what_the_base_memorised():
    chance, task = np.random.default_rng(0), task_named("classify")(labels=("a", "b"))
    examples = [Example(f"text {row}") for row in range(50)]
    memorised = chance.normal(size=(50, 2, 2))  # [rows, the base and its fold's model, C]
    inherited = Inheritance(memorised=dict(zip(map(fingerprint, examples), memorised, strict=True)))
    sharper = Scored(EncodedRows(examples, []), list(1.5 * memorised[:, :1] + [2, 0]))
    found = inherited.corrected(task, sharper).outputs
    np.testing.assert_allclose(found, 1.5 * memorised[:, 1:] + [2, 0])


def test_evaluate_counts_near_copies_of_the_training_rows(classifier, caplog):
    trained = checkpoint.read_split(classifier).train
    seen = [row for row in OLD_ROWS if fingerprint(Example(row[0])) in trained][:12]
    copies = [(f"RT {text}!! #tag", label) for text, label in seen]
    alberti.evaluate(classifier, copies + tiny.reviews(20, seed=7))
    assert "12 of the 32 rows" in caplog.text and "near copies" in caplog.text


def test_a_run_that_split_near_copies_resumes_with_its_own_rows(base):
    rows = OLD_ROWS[:100] + [(f"{text}!", label) for text, label in OLD_ROWS[:100]]
    split = prepared(base, rows)
    examples = sorted(split.examples, key=lambda example: example.row)
    earlier = digest(hold_out(split.task, examples, 5, near=False)[0])
    assert digest(split.train) != earlier
    assert digest(prepared(base, rows, resumed_train=earlier).train) == earlier


def test_a_teachers_run_that_split_near_copies_resumes_with_its_own_rows(classifier):
    rows = tiny.reviews(100, seed=7)
    sources = Sources(rows + [(f"{t}!", label) for t, label in rows], None, None, ReadOptions())

    def crossing(earlier):
        is_older = is_older_run(earlier)
        split = read_teacher(str(classifier), sources, FitSettings(), 0, is_older_run=is_older)[1]
        held, train = ({e.text.rstrip("!") for e in side} for side in (split.held_out, split.train))
        return held & train

    assert not crossing({}) and not crossing({"train": "a digest", "symbols": True})
    assert crossing({"train": "a digest"})


def test_compress_is_told_of_folds_that_the_base_had_seen(classifier, tmp_path):
    trained = checkpoint.read_split(classifier).train
    seen = [row for row in OLD_ROWS if fingerprint(Example(row[0])) in trained][:60]
    options = tiny.QUICK | {"folds": 2, "max_steps": 2}
    found = alberti.fit(seen, tmp_path / "m", base=classifier, **options)
    assert "60 of the 60 validation rows trained the base" in " ".join(found.warnings)
    small = alberti.compress(found.output, seen, tmp_path / "c", student="none", threads=1)
    assert "trained the teacher's base" in " ".join(small["warnings"])
