"""A tokenizer's `truncation_side`, against transformers, and in C against Python."""

from dataclasses import asdict

import pytest
import tiny
import transformers
from families import edit_json, wordpiece
from native.tasks import assert_same, inputs, loaded, saved

from alberti import ModelError
from alberti.data import Example
from alberti.pipeline.steps import Steps
from alberti.tasks import AnswerOptions, task_named
from alberti.text import Tokenizer

LONG, OTHER = " ".join(tiny.FILLER * 4 + tiny.GOOD), " ".join(tiny.BAD * 9)


@pytest.fixture(scope="module", params=["left", "right"])
def both(request, tmp_path_factory):
    """Our tokenizer and that of transformers."""
    folder = tmp_path_factory.mktemp("tokenizer")
    wordpiece(truncation_side=request.param).save_pretrained(folder)
    return Tokenizer.from_folder(folder), transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    ("name", "example", "texts"),
    [
        ("classify", Example(LONG), [LONG]),
        ("classify", Example(LONG, OTHER), [LONG, OTHER]),
        ("classify", Example("good", LONG), ["good", LONG]),
        ("embed", Example(LONG), [LONG]),
        ("tag", Example(LONG), [LONG]),
        ("qa", Example("who", LONG), ["who", LONG]),
        ("choice", Example(LONG, options=(OTHER,)), [LONG, OTHER]),
    ],
)
def test_a_text_is_cut_as_transformers_cuts_it(both, name, example, texts):
    ours, theirs = both
    [item] = task_named(name)(max_length=16, truncate=True).encode([example], ours)
    wanted = theirs(*texts, truncation=True, max_length=16).input_ids
    assert [sequence.ids for sequence in item.sequences] == [wanted]


def test_a_mask_is_filled_only_at_the_end_that_is_kept(both):
    task = task_named("mask")(max_length=16, truncate=True)
    first, last = task.encode([Example(f"[MASK] {LONG}"), Example(f"{LONG} [MASK]")], both[0])
    has_mask = [both[0].mask in item.sequences[0].ids for item in (first, last)]
    assert has_mask == [both[0].truncation_side == side for side in ("right", "left")]


def test_the_side_outlasts_changes_and_saving(both, tmp_path):
    changed = both[0].with_plain_typography().without_segments()
    Steps(tmp_path).write("tokenizer", changed)
    Steps(tmp_path).read("tokenizer", Tokenizer).save(tmp_path, max_length=16)
    again = Tokenizer.from_folder(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert [each.truncation_side for each in again] == [both[1].truncation_side] * 2


def test_the_side_in_tokenizer_json_counts_unless_the_settings_have_one(tmp_path):
    wordpiece().save_pretrained(tmp_path)
    left = {"direction": "Left", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    edit_json(tmp_path / "tokenizer.json", truncation=left)
    for settings, side in (({}, "left"), ({"truncation_side": "right"}, "right")):
        edit_json(tmp_path / "tokenizer_config.json", **settings)
        assert transformers.AutoTokenizer.from_pretrained(tmp_path).truncation_side == side
        assert Tokenizer.from_folder(tmp_path).truncation_side == side
    edit_json(tmp_path / "tokenizer_config.json", truncation_side="middle")
    with pytest.raises(ModelError, match="truncation_side must be left or right"):
        Tokenizer.from_folder(tmp_path)


@pytest.mark.parametrize("case", ["exits", "pairs", "means", "bio"])
def test_c_keeps_the_end_as_python_does(case, tmp_path):
    folder = saved(case, tmp_path)
    right = loaded(folder, truncate=True)
    edit_json(folder / "tokenizer_config.json", truncation_side="left")
    left = loaded(folder, truncate=True)
    given = inputs(left.task, 100)
    found = [*map(asdict, left.predict(given))]
    assert_same(found, [asdict(left.answer(row, AnswerOptions())) for row in left.rows(given)])
    assert found != [*map(asdict, right.predict(given))]
