"""What reaches stderr: a note for each setting that has no use, and no control characters."""

import json
import os
import re

import pytest
import tiny
import toy

from alberti.data import write_rows

READING = {"--sheet": 1, "--delimiter": ",", "--encoding": "utf-8", "--key": "rows"}


def unused(outcome):
    assert outcome.code == 0, outcome.stderr
    return set(re.findall(r"Warning: (\S+) does not apply to", outcome.stderr))


@pytest.mark.parametrize(
    ("suffix", "used"),
    [
        ("csv", {"--delimiter", "--encoding", "--header"}),
        ("xlsx", {"--sheet", "--header"}),
        ("jsonl", {"--encoding"}),
        ("parquet", set()),
    ],
)
def test_options_that_a_format_has_no_use_for(cli, classifier, tmp_path, suffix, used):
    write_rows(path := tmp_path / f"a.{suffix}", ["text", "label"], tiny.reviews(4))
    flags = ["--header", *(part for pair in READING.items() for part in pair)]
    assert unused(cli("evaluate", classifier, path, *flags)) == {*READING, "--header"} - used
    assert unused(cli("evaluate", classifier, path)) == set()


@pytest.mark.parametrize(
    ("task", "ignored"),
    [
        ("multilabel", set()),
        ("tag", {"--top-k"}),
        ("regress", {"--top-k", "--min-score"}),
        ("embed", {"--top-k", "--min-score"}),
    ],
)
def test_options_that_a_task_has_no_use_for(cli, tuned, tmp_path, task, ignored):
    command = ["predict", tuned(task).output, "-t", "fine"]
    for more in ([], ["-o", tmp_path / "a.csv"]):
        assert unused(cli(*command, *more, "--top-k", 2, "--min-score", 0.5)) == ignored
    assert unused(cli(*command)) == set()
    assert unused(cli(*command, "--verbatim", "--exact-labels")) == {"--verbatim", "--exact-labels"}


@pytest.mark.parametrize(("task", "ignored"), [("tag", set()), ("regress", {"--temperature"})])
def test_a_temperature_softens_no_scores(cli, tuned, tmp_path, task, ignored):
    (data := tmp_path / "a.json").write_text(json.dumps(toy.rows(task, 60)))
    flags = ["--data", data, "-o", tmp_path / "m", "--max-steps", 2, "--threads", 1]
    assert unused(cli("distill", tuned(task).output, *flags, "--temperature", 4)) == ignored


def test_control_characters_reach_neither_a_pipe_nor_the_card(cli, base, tmp_path):
    rows = [(text, f"\x1b[2J{label}\x07\u202e") for text, label in tiny.reviews(60)]
    data = tiny.write_csv(tmp_path / os.fsdecode(b"a\x1b]0;b\x07\nError: \xff.csv"), rows)
    flags = ["--base", base, "-o", tmp_path / "m", "--max-steps", 2, "--threads", 1]
    made, missing = cli("fit", data, *flags), cli("inspect", f"{data}\r")
    assert (made.code, missing.code, len(missing.stderr.splitlines())) == (0, 2, 1)
    for text in (made.stderr, missing.stderr, (tmp_path / "m/README.md").read_text()):
        assert "x1b" in text
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]|\nError: ", text)
