"""`--label-names`: for a file's numbers, saved with a model, and for a model's own numbers."""

import json
import pickle

import pytest
import tiny

import alberti
from alberti.data import ReadOptions

QUICK = ["--max-steps", 2, "--threads", 1, "--precision", "fp32"]


@pytest.fixture
def numbered(tmp_path):
    rows = [(text, int(label == "pos")) for text, label in tiny.reviews(60)]
    return tiny.write_csv(tmp_path / "numbered.csv", rows)


@pytest.mark.parametrize(
    ("given", "cause"),
    [("a,,b", "no name for the number 1"), ("a,a,b", "'a' more than once"), ("a;b", "only one")],
)
def test_names_that_would_shift_are_refused(cli, numbered, classifier, given, cause):
    for command in (["inspect", numbered], ["predict", classifier, "-t", "fine"]):
        outcome = cli(*command, "--label-names", given)
        assert (outcome.code, cause in outcome.stderr) == (2, True)


def test_only_commas_part_names():
    assert ReadOptions(label_names=("bad;x, good|y",)).label_names == ("bad;x", "good|y")
    assert ReadOptions(label_names=("a, b", "c")).label_names == ("a, b", "c")


@pytest.mark.parametrize("names", ["bad;x,good", "1,2", "1,0"])
def test_the_file_that_trained_a_model_is_read_by_its_names(cli, base, numbered, tmp_path, names):
    model, (zero, one) = tmp_path / "m", names.split(",")
    assert (
        cli("fit", numbered, "--base", base, "--label-names", names, "-o", model, *QUICK).code == 0
    )
    rows = [("a fine film", 1), ("good", 1), ("dull", 0)]
    for flags in ([], ["--label-names", names]):
        found = cli("evaluate", model, tiny.write_csv(numbered, rows), *flags).json
        assert {row["label"]: row["support"] for row in found["labels"]} == {zero: 1, one: 2}
    if names != "1,0":  # A file of the names themselves is read as it is.
        found = alberti.evaluate(model, [("a fine film", one), ("good", one), ("dull", zero)])
        assert {row["label"]: row["support"] for row in found["labels"]} == {zero: 1, one: 2}


@pytest.mark.parametrize(
    ("row", "names"),
    [
        (lambda n: {"tokens": ["john", f"a{n}"], "tags": [n % 2, 0]}, "O,B-PER,I-PER"),
        (lambda n: {"text": f"a film {n}", "label": [n % 2, 1, int(n % 3 > 0)]}, "a,b,c"),
        (lambda n: {"text": f"a film {n}", "label": [2, 0][: 1 + n % 2]}, "a,b,c"),
    ],
)
def test_tags_vectors_and_sets_keep_their_names_too(base, tmp_path, row, names):
    rows, quick = [*map(row, range(40))], tiny.QUICK | {"max_steps": 2}
    model = alberti.fit(rows, tmp_path, base=base, label_names=names, **quick).output
    assert alberti.evaluate(model, rows) == alberti.evaluate(
        alberti.load(model), rows, label_names=names
    )


@pytest.mark.parametrize("labels", [["LABEL_0", "LABEL_1"], ["0", "1"]])
def test_a_models_numbers_are_named(cli, numbered, reviews, tmp_path, labels):
    model, names = tiny.save(tmp_path / "m", labels), ("--label-names", "neg,pos")
    [plain] = alberti.load(model).predict(["fine"], top_k=2)
    found = cli("predict", model, "-t", "fine", "--top-k", 2, *names)
    wanted = [["neg", "pos"][labels.index(entry.label)] for entry in plain.top]
    assert [entry["label"] for entry in found.json["top"]] == wanted
    assert "Warning" not in found.stderr
    for data in (numbered, reviews):
        assert [r["label"] for r in cli("evaluate", model, data, *names).json["labels"]] == [
            "neg",
            "pos",
        ]
    assert cli("export", model, "-o", tmp_path / "web", *names).code == 0
    assert json.loads((tmp_path / "web/labels.json").read_text()) == ["neg", "pos"]
    assert json.loads((tmp_path / "web/config.json").read_text())["id2label"]["1"] == "pos"
    loaded = alberti.load(model, label_names=["neg", "pos"])
    assert pickle.loads(pickle.dumps(loaded)).labels == ("neg", "pos")


def test_serve_names_them(cli, tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr("alberti.serving.server.Server.__init__", lambda _, p, o: served.append(p))
    monkeypatch.setattr("alberti.serving.server.Server.run_until_stopped", lambda _: None)
    model = tiny.save(tmp_path / "m", ["0", "1"])
    assert cli("serve", model, "--label-names", "no,yes").code == 0
    monkeypatch.setenv("ALBERTI_LABEL_NAMES", "not so good,very good")
    assert cli("serve", model).code == 0
    assert [p.labels for p in served] == [("no", "yes"), ("not so good", "very good")]


def test_names_that_do_not_fit_the_model_are_told_of(cli, classifier, tmp_path):
    model = tiny.save(tmp_path / "m", ["1", "2"])
    for folder, names, code, cause in [
        (model, "a,b", 2, "run from 1 to 2"),
        (model, "unused,a,b,c", 0, "never answers 'c'"),
        (classifier, "a,b", 0, "keep their names"),
    ]:
        outcome = cli("predict", folder, "-t", "fine", "--label-names", names)
        assert (outcome.code, cause in outcome.stderr) == (code, True)
