"""Rows that `suggest` picked train a model, and only other rows score it."""

from dataclasses import replace

import pandas
import pytest
import tiny

import alberti
from alberti.compression import exits
from alberti.data import ReadOptions
from alberti.presets import PRESETS
from alberti.publishing.card import NO_SCORE
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.settings import FitSettings
from alberti.training.split import FOLDS, dealt_folds, make_folds

TRUTH = dict(tiny.reviews(300))
BRIEF = tiny.QUICK | {"max_steps": 2}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exits, "NEW_TEXTS", 100)
        patch.setitem(PRESETS, "base", replace(tiny.CONFIG, passes=tiny.plan_passes(40)))
        yield tiny.with_telling_words(tmp_path_factory.mktemp("models") / "encoder", 30)


@pytest.fixture(scope="module")
def files(encoder, tmp_path_factory):
    """A round of picked rows and one of random rows, both filled in."""
    picked, drawn = (tmp_path_factory.mktemp("rounds") / "round.csv" for _ in range(2))
    alberti.suggest([*TRUTH], picked, count=80, base=encoder)
    alberti.suggest([*TRUTH], drawn, count=60, random=True, labelled=picked)
    for path in (picked, drawn):
        table = pandas.read_csv(path)
        table.assign(label=table["text"].map(TRUTH)).to_csv(path, index=False)
    return picked, drawn


def card(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


def test_no_command_reports_a_score_from_picked_rows(encoder, files, tmp_path):
    fitted = alberti.fit(files[0], tmp_path / "fit", base=encoder, **BRIEF)
    assert not (fitted.scores or fitted.baselines) and NO_SCORE in fitted.warnings
    found = alberti.compress(fitted.output, files[0], tmp_path / "compress", max_drop=50, threads=1)
    assert not {"score", "teacher_score"} & found.keys()
    built = alberti.build(files[0], tmp_path / "build", base=encoder, max_drop=50, **BRIEF)
    assert not (built.scores or built.interval) and NO_SCORE in built.summary
    for folder in tmp_path.iterdir():
        assert NO_SCORE in card(folder) and "score |" not in card(folder)


def test_random_rows_give_a_score_and_picked_ones_do_not_even_as_valid(encoder, files, tmp_path):
    picked, drawn = files
    assert alberti.fit(drawn, tmp_path / "a", base=encoder, **BRIEF).scores
    assert not alberti.fit(drawn, tmp_path / "b", valid=picked, base=encoder, **BRIEF).scores


def test_among_both_kinds_only_the_random_rows_are_held_out(files, tmp_path):
    both = tmp_path / "both.csv"
    pandas.concat(map(pandas.read_csv, files)).to_csv(both, index=False)
    drawn = {*pandas.read_csv(files[1])["text"]}
    for source in (both, [*files]):
        sources, settings = Sources(source, None, None, ReadOptions()), FitSettings(base="auto")
        split = split_rows(read_rows(sources, settings), settings)
        assert split.gives_score and {row.text for row in split.held_out} < drawn
        for deal in (make_folds, dealt_folds):
            folds = deal(split.task, split.examples, FOLDS, 0)
            assert {split.examples[row].text for fold in folds for row in fold} == drawn
