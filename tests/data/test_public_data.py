"""Real files, with their quirks, and no options."""

import json

import pytest
from support import shared

from alberti.data import Expected, ReadOptions, open_inputs, read_labelled
from alberti.data.formats.sources import open_table
from alberti.data.options import Request


@pytest.mark.parametrize(
    ("name", "rows", "task", "taken"),
    [
        ("sst2/train.tsv", 6920, "classify", "'sentence', label from 'label'"),
        ("mrpc/train.tsv", 3668, "classify", "'#1 String' and '#2 String', label from 'Quality'"),
        ("rte/train.tsv", 2490, "classify", "'sentence1' and 'sentence2', label from 'label'"),
        ("cola/train.tsv", 8551, "classify", "column 4, label from column 2"),
        ("cola/dev.tsv", 1043, "classify", "column 4, label from column 2"),
        ("stsb/train.tsv", 5749, "regress", "'sentence1' and 'sentence2', label from 'score'"),
        ("mnli/train.tsv", 240, "classify", "'sentence1' and 'sentence2', label from 'gold_label'"),
        ("banking77/train.csv", 10_003, "classify", "'text', label from 'category'"),
        ("goemotions/dev.tsv", 5426, "multilabel", "column 1, label from column 2"),
        ("zh/chnsenticorp/train.tsv", 9600, "classify", "'text_a', label from 'label'"),
        ("zh/lcqmc/dev.txt", 8802, "classify", "column 1 and column 2, label from column 3"),
        ("bbc", 500, "classify", "'text', label from 'label'"),
    ],
)
def test_tables(name, rows, task, taken):
    path = shared(f"data/{name}")
    dataset = read_labelled(path)
    assert (len(dataset.examples), dataset.kind, dataset.skipped) == (rows, task, {})
    assert dataset.summary.endswith(f"text from {taken}")
    with open_inputs(path) as inputs:
        assert [e.text.strip() for e, _ in inputs] == [e.text for e in dataset.examples]


def test_glue_keeps_its_quotes():
    path = shared("data/mrpc/train.tsv")
    lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")[1:]
    expected = [[cell.strip() for cell in line.split("\t")[3:]] for line in lines]
    assert [[e.text, e.pair] for e in read_labelled(path).examples] == expected


def test_csv_spectrum():
    folder = shared("data/csv_spectrum")
    paths = sorted(folder.glob("csvs/*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((folder / "json" / f"{path.stem}.json").read_bytes())
        with open_table(path, Request(ReadOptions(), Expected(), labelled=False)) as table:
            rows = [dict(zip(table.header, row.cells, strict=True)) for row in table.rows]
        assert rows == expected, path.name
