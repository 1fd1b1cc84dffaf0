"""Which rows give the score, what soft labels teach, and what is said of more labels."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import alberti
from alberti.data import Example, ReadOptions
from alberti.pipeline.migration import known_labels, migrated_split
from alberti.tasks import Item, task_named
from alberti.tasks.classify import Classification
from alberti.training.data import EncodedRows, digest
from alberti.training.learning_curve import Halving, more_labels
from alberti.training.losses import LOSSES, SOFT_LOSSES, as_predicted
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.settings import FitSettings

ROWS = list(dict(tiny.reviews(120)).items())
NEW = [row for row in dict(tiny.reviews(40, seed=7)).items() if row not in ROWS]
BRIEF = tiny.QUICK | {"max_steps": 1}


def split_of(base, rows, valid=None):
    settings = FitSettings(base=str(base))
    return split_rows(read_rows(Sources(rows, valid, None, ReadOptions()), settings), settings)


def test_copies_of_training_rows_are_left_out_of_the_validation_rows(base, caplog):
    copies = ROWS[:10] + [(f"RT {text}!!", label) for text, label in ROWS[10:20]]
    split = split_of(base, ROWS, copies + NEW)
    assert sorted((row.text, row.label) for row in split.held_out) == sorted(NEW)
    assert len(split.train) == len(ROWS) and "left out" in caplog.text


def test_the_training_file_as_validation_rows_gets_the_score_of_held_out_rows(base, tmp_path):
    same = alberti.fit(ROWS, tmp_path / "same", base=base, valid=ROWS, **BRIEF)
    assert same.scores == alberti.fit(ROWS, tmp_path / "none", base=base, **BRIEF).scores
    assert "are new to give a score" in " ".join(same.warnings)


def test_if_no_row_can_be_held_out_the_score_is_said_to_flatter(base):
    rows = [("a good film", "pos"), ("a bad film", "neg")]
    split = split_of(base, rows, rows)
    assert len(split.held_out) == 2 and "also train the model" in split.warnings[0]


def older_split(sources, settings, earlier):
    rows = read_rows(sources, settings, known=known_labels(earlier))
    return migrated_split(rows, settings, earlier)


def test_an_older_run_keeps_all_its_validation_rows(base):
    sources = Sources(ROWS, ROWS[:10] + NEW, None, ReadOptions())
    split = older_split(sources, FitSettings(base=str(base)), {"train": "a digest"})
    assert len(split.held_out) == 10 + len(NEW) and "counts 10 validation" in split.warnings[0]


def test_an_older_run_still_reads_a_class_label_column_by_its_numbers(base, tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts, numbers = zip(*((text, int(label == "neg")) for text, label in ROWS), strict=True)
    features = {"label": {"names": ["pos", "neg"], "_type": "ClassLabel"}}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    table, path = pa.table({"text": texts, "label": numbers}), tmp_path / "rows.parquet"
    settings, sources = FitSettings(base=str(base)), Sources(path, None, None, ReadOptions())
    parquet.write_table(table, path)  # All that the earlier release saw of the file.
    earlier = {"train": digest(older_split(sources, settings, {"train": ""}).train)}
    parquet.write_table(table.replace_schema_metadata(notes), path)
    assert read_rows(sources, settings).task.labels == ("neg", "pos")
    for identity in (earlier, earlier | {"symbols": False}):  # The second was resumed before.
        assert digest(older_split(sources, settings, identity).train) == earlier["train"]


def test_a_base_passes_on_the_names_of_its_numbers(base, tmp_path):
    numbered = [(text, int(label == "neg")) for text, label in ROWS]
    first = alberti.fit(numbered, tmp_path, base=base, label_names="pos,neg", **BRIEF).output
    split = split_of(first, numbered)
    assert {(row.text, row.label) for row in split.examples} == set(ROWS)
    assert split.task.numbered_labels == ("pos", "neg")
    others = split_of(first, [(text, label.upper() + "!x") for text, label in ROWS])
    assert others.task.numbered_labels == ()


def test_raters_shares_are_learned_and_scored_by_the_likeliest_label(base, tmp_path):
    shares = {"pos": (0.6, 0.1, 0.3), "neg": (0.1, 0.9, 0.0)}
    rows, names = [(text, *shares[label]) for text, label in ROWS], ("pos", "neg", "unsure")
    path = tiny.write_csv(tmp_path / "votes.csv", rows, ("text", *names))
    result = alberti.fit(path, tmp_path / "m", base=base, label_column=names, **tiny.QUICK)
    assert result.scores["accuracy"] == 1
    answers = alberti.load(result.output).predict([text for text, _ in NEW], top_k=3)
    for label, wanted in shares.items():
        own = [a for a, (_, truth) in zip(answers, NEW, strict=True) if truth == label]
        found = [[next(t.score for t in a.top if t.label == name) for name in names] for a in own]
        np.testing.assert_allclose(np.mean(found, 0), wanted, atol=0.08)


def test_a_set_of_labels_trains_on_its_shares():
    task = task_named("multilabel")(labels=("a", "b"))
    rows = [Example("x", label='["a"]', shares=(("a", 0.75), ("b", 0.25))), Example("y", label="b")]
    assert [t.values[0].tolist() for t in task.targets(rows, [])] == [[0.75, 0.25], [0, 1]]


@pytest.mark.parametrize("averages", [False, True])
def test_a_label_trains_by_the_windows_as_they_are_joined_in_prediction(averages):
    task = task_named("multilabel")(labels=("a", "b"), averages_windows=averages)
    own, teacher = torch.randn(2, 1, 3, 2, generator=torch.Generator().manual_seed(0))
    joined = [torch.from_numpy(task.logits(x[0].numpy()))[None, None] for x in (own, teacher)]
    label, item = torch.tensor([[1.0, 0], [1, 1]]), Item([])

    def losses(own, teacher):
        soft = SOFT_LOSSES["sigmoid"](own, teacher[0], item, 2.0)
        return torch.cat([LOSSES["sigmoid"](own, label, item), soft])

    trained = losses(as_predicted(task, own), as_predicted(task, teacher))
    torch.testing.assert_close(trained, losses(*joined))


TASK = task_named("classify")(labels=("common", "rare"), metric="accuracy")
LABELLED = [Example(f"text {row}", label=TASK.labels[row % 10 == 0]) for row in range(200)]


@pytest.mark.parametrize(
    ("wrong", "halving", "verdict"),
    [
        (60, Halving(0.1, 0.02, 200), "would help: twice the rows should add about 7 points"),
        (20, Halving(0.1, 0.02, 200), "about 3 points"),
        (2, Halving(0.1, 0.02, 200), "would help little"),
        (60, Halving(0.0, 0.005, 200), "would help little"),
        (60, Halving(0.01, 0.03, 200), "cannot tell"),
        (60, None, "cannot tell"),
    ],
)
def test_what_is_said_of_more_labels(wrong, halving, verdict):
    given = [TASK.labels[(e.label == "rare") != (n < wrong)] for n, e in enumerate(LABELLED)]
    answers = [Classification(label, 1.0) for label in given]
    found = more_labels(TASK, LABELLED, LABELLED, answers, halving)
    assert verdict in found["summary"] and found["labels"] == ["rare"]


def test_an_easy_label_with_few_rows_does_not_need_more():
    task = replace(TASK, labels=("easy", "hard", "usual"))
    rows = [Example("text", label=name) for name in ["easy"] * 2 + ["hard"] * 20 + ["usual"] * 30]
    given = [row.label for row in rows[:17]] + ["usual"] * 35
    answers = [Classification(label, 1.0) for label in given]
    assert more_labels(task, rows, rows, answers, None)["labels"] == ["hard"]


def test_halving_scores_heads_that_have_half_of_each_labels_rows():
    truth, sizes = np.array([row.label == "rare" for row in LABELLED]), []

    def logits(train, held):
        sizes.append(int(truth[train].sum()))
        return np.eye(2)[(truth[held] * (len(train) > 50)).astype(int)]

    rows = EncodedRows(LABELLED, [Item([])] * len(LABELLED))
    found = Halving.measure(TASK, rows, np.split(np.arange(200), 2), logits)
    assert found.loss == pytest.approx(0.1) and sizes == [10, 10, 5, 5, 5, 5]
