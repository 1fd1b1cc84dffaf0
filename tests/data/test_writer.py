import csv
import datetime
import json

import pyarrow.parquet
import pytest
from python_calamine import CalamineWorkbook

from alberti.data import open_inputs, write_rows
from alberti.data import write as writer
from alberti.errors import DataError, UsageError

SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".json"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "\tx"]


def written(path, header, rows, **options):
    write_rows(path, header, rows, **options)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back_with_every_column(tmp_path, suffix):
    rows = [["007", 'a "fine",\tfilm\n很好', "-1", "x", 0.25], ["8", "<r>&</r>", "NA", "y", -0.5]]
    path = written(tmp_path / f"out{suffix}", ["id", "text", "label", "label", "score"], rows)
    with open_inputs(path) as inputs:
        assert inputs.header == ("id", "text", "label", "label_2", "score")
        assert [[*cells[:4], float(cells[4])] for _, cells in inputs] == rows


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text("old")

    def rows():
        yield ["new"]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_rows(path, ["text"], rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_and_odd_values(tmp_path, suffix):
    assert written(tmp_path / f"empty{suffix}", ["text"], []).exists()
    odd = ["\ud83d", float("nan"), float("inf"), 10**30, {}, [1, "a"], datetime.date(2024, 3, 1)]
    with open_inputs(written(tmp_path / f"odd{suffix}", ["text", *"abcdef"], [odd])) as inputs:
        ((_, cells),) = inputs
    assert (str(cells[3]), str(cells[6])) == (str(10**30), "2024-03-01")


@pytest.mark.parametrize("verbatim", [False, True])
def test_csv_escapes_formulas_but_never_numbers(tmp_path, verbatim):
    numbers = ["-1", "+2.5", "-1e-3", "-0,5"]
    path = written(tmp_path / "a.csv", ["=a"], [[c] for c in FORMULAS + numbers], verbatim=verbatim)
    with path.open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [("" if verbatim else "'") + cell for cell in ["=a", *FORMULAS]] + numbers


def test_xlsx_holds_formulas_as_text(tmp_path):
    path = written(tmp_path / "a.xlsx", ["text"], [[cell] for cell in FORMULAS])
    cells = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert [cell for (cell,) in cells[1:]] == FORMULAS


def test_xlsx_refuses_to_cut_a_text(tmp_path):
    with pytest.raises(DataError, match="row 2"):
        written(tmp_path / "a.xlsx", ["text"], [["a" * 40_000]])


def test_json_lines_keep_types(tmp_path):
    path = written(tmp_path / "a.jsonl", "abc", [[1, float("nan"), [{"label": "很好"}]]])
    assert json.loads(path.read_bytes()) == {"a": 1, "b": None, "c": [{"label": "很好"}]}


def test_parquet_types_hold_the_last_row_too(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH", 1)
    path = written(tmp_path / "a.parquet", "abcd", [[None, 1, 1, []], ["x", 0.5, "y", ["z"]]])
    columns = {"a": [None, "x"], "b": [1.0, 0.5], "c": ["1", "y"], "d": [[], ["z"]]}
    assert pyarrow.parquet.read_table(path).to_pydict() == columns


def test_an_unknown_suffix(tmp_path):
    with pytest.raises(UsageError, match=r"\.csv"):
        written(tmp_path / "a.doc", ["text"], [])
