"""Tuning a model again must not validate on the rows that trained it."""

from contextlib import closing

import tiny

import alberti
from alberti import checkpoint
from alberti.data import Example, ReadOptions
from alberti.data.holdout import fingerprint
from alberti.training.data import digest
from alberti.training.loop.folder import RunFolder
from alberti.training.reading import Sources, read_split
from alberti.training.settings import FitSettings

OLD_ROWS = tiny.reviews(400)  # The classifier was tuned on these.


def hashes(examples):
    return set(map(fingerprint, examples))


def prepared(base, rows, valid=None, **more):
    return read_split(
        Sources(rows, valid, None, ReadOptions()), FitSettings(base=str(base), seed=5), **more
    )


def test_the_bases_split_is_carried_forward(classifier, tmp_path, caplog):
    rows, options = OLD_ROWS[:200] + tiny.reviews(40, seed=7), tiny.QUICK | {"max_steps": 2}
    result = alberti.fit(rows, tmp_path / "m", base=classifier, **options)
    before, after = checkpoint.read_split(classifier), checkpoint.read_split(result.output)
    assert result.scores["examples"] == 36
    assert before.train < after.train
    assert not after.valid & after.train
    assert "trained the base" not in caplog.text
    with closing(RunFolder(result.output, resume=True, overwrite=False)) as run:
        again = read_split(
            Sources(rows, None, None, ReadOptions()), FitSettings(base=str(classifier))
        )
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
