import csv
import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
import tiny

ALBERTI = [sys.executable, "-m", "alberti"]


def test_the_main_job(cli, base, reviews, tmp_path):
    model, small = tmp_path / "model", tmp_path / "int8"
    options = ["--base", base, "--lr", 3e-3, "--epochs", 6, "--folds", 0]
    fitted = cli("fit", reviews, "-o", model, *options)
    assert fitted.json["scores"]["macro_f1"] == 1
    assert set(fitted.json["baselines"]) == {"majority class", "bag of words", "frozen encoder"}
    assert "ETA" in fitted.stderr
    report = cli("quantize", model, "--data", reviews, "-o", small).json
    assert report["agreement"] == 1
    assert report["int8_megabytes"] < report["original_megabytes"]
    unseen = tiny.write_csv(tmp_path / "unseen.csv", tiny.reviews(50, seed=1))
    scores = cli("evaluate", small, unseen).json
    assert (scores["examples"], scores["accuracy"], scores["matthews"]) == (50, 1, 1)
    answers = cli("predict", small, "-t", "a fine film", "-t", "a dull film", "-t", "")
    assert [list(row) for row in answers.rows] == [["label", "score"]] * 3
    assert [row["label"] for row in answers.rows[:2]] == ["pos", "neg"]
    assert cli("predict", small, "-t", "a fine film").stderr == ""
    assert cli("bench", small, "--data", unseen).json["examples"] == 50


def test_evaluate_lists_confusions_and_writes_the_errors(cli, classifier, tmp_path):
    rows = [("a good film", "pos"), ("=a bad film", "pos"), ("a dull plot", "neg")]
    data, errors = tiny.write_csv(tmp_path / "data.csv", rows), tmp_path / "errors.csv"
    scores = cli("evaluate", classifier, data, "--errors", errors).json
    assert scores["confusions"] == [{"label": "pos", "predicted": "neg", "count": 1}]
    assert [row["recall"] for row in scores["labels"]] == [1, 0.5]
    [row] = csv.DictReader(errors.read_text(encoding="utf-8-sig").splitlines())
    assert (row["row"], row["text"], row["predicted_label"]) == ("3", "'=a bad film", "neg")


def test_predict_keeps_the_inputs_columns(cli, classifier, tmp_path):
    rows = [("007", "a good film", "x"), ("8", "", "y")]
    data = tiny.write_csv(tmp_path / "data.csv", rows, ["id", "text", "label"])
    assert cli("predict", classifier, data, "-o", tmp_path / "out.jsonl").json["examples"] == 2
    first, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert (first["id"], first["label"], first["predicted_label"]) == ("007", "x", "pos")
    assert second["id"] == "8"
    assert "input file" in cli("predict", classifier, data, "-o", data).stderr


@pytest.mark.slow
def test_stdin_is_answered_line_by_line_and_a_closed_pipe_is_quiet(classifier):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*ALBERTI, "predict", classifier, "-"], bufsize=0, **pipes) as process:
        for text, label in ((b"a good film\n", "pos"), (b"a bad film\n", "neg")):
            process.stdin.write(text)
            assert json.loads(process.stdout.readline())["label"] == label
        process.stdout.close()
        process.stdin.write(b"unread\n")
        assert process.wait(30) == 0
        assert b"Error" not in process.stderr.read()


@pytest.mark.slow
def test_a_terminal_gets_a_table(classifier, reviews):
    reader, terminal = pty.openpty()
    subprocess.run([*ALBERTI, "evaluate", classifier, reviews], stdout=terminal, check=True)
    shown = os.read(reader, 10_000).decode()
    assert "macro f1" in shown
    assert "{" not in shown


@pytest.fixture
def places(tmp_path, base, classifier, reviews, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"base": base, "model": classifier, "cut": base, "alien": base}.items():
        shutil.copytree(source, name)
    shutil.copy(reviews, "data.csv")
    os.truncate("cut/model.safetensors", 5000)
    (tmp_path / "alien/tokenizer.json").unlink()
    extra = [f"word{i}" for i in range(900)]
    (tmp_path / "alien/vocab.txt").write_text("\n".join(tiny.VOCABULARY + extra))
    (tmp_path / "full").mkdir()
    (tmp_path / "full/thesis.txt").write_text("mine")
    tiny.write_csv(tmp_path / "same.csv", tiny.reviews(30, positive=1))
    tiny.write_csv(tmp_path / "new.csv", [("fine", "pos"), ("so so", "neutral")])
    return tmp_path


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv -o out --base base", "absent.csv"),
        ("fit data.csv -o out --base ./absent", "no model folder"),
        ("fit data.csv -o out --base cut", "truncated"),
        ("fit data.csv -o out --base alien", "tokenizer"),
        ("fit same.csv -o out --base base", "only one label"),
        ("fit data.csv -o out --base base --text-column body", "'text' and 'label'"),
        ("fit data.csv -o full --base base", "not empty"),
        ("fit data.csv -o full --base base --overwrite", "does not hold a model"),
        ("fit data.csv -o model --base base", "not empty"),
        ("fit data.csv -o out --base base --metric bleu", "macro_f1"),
        ("fit data.csv -o out --base base --lr 0", "--lr must be"),
        ("fit data.csv -o out --base base --time-budget soon", "45m"),
        ("fit data.csv -o out --base base --task dance", "classify"),
        ("predict base -t fine", "no trained head"),
        ("predict model -t fine --top-k 0", "--top-k"),
        ("predict model -t fine --pair film", "one text"),
        ("predict model -t fine --device cuda", "--device cpu"),
        ("evaluate model new.csv", "row 3: the model never saw the label 'neutral'"),
        ("quantize model --data data.csv -o full", "not empty"),
        ("quantize model --data data.csv -o model --overwrite", "destroy"),
        ("info ./absent", "no model folder"),
    ],
)
def test_bad_input_exits_2_with_the_cause(cli, places, command, cause):
    before = sorted(places.rglob("*"))
    outcome = cli(*command.split())
    assert (outcome.code, outcome.stdout) == (2, "")
    assert cause in outcome.stderr.splitlines()[-1]
    assert sorted(places.rglob("*")) == before


@pytest.mark.parametrize("command", ["predict", "fit data.csv", "quantize model -o out"])
def test_a_missing_argument_is_a_usage_error(cli, command):
    outcome = cli(*command.split())
    assert outcome.code == 2
    assert "Missing" in outcome.stderr
