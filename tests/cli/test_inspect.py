import subprocess
import sys

import pytest
import support
import tiny


def test_inspect_reports_what_is_wrong(cli, base, tmp_path):
    rows = [
        *tiny.reviews(40),
        ("fine", "pos"),
        ("Fine ", "neg"),
        ("", "pos"),
        ("a " * 70 + "é中", "poss"),
    ]
    data = tiny.write_csv(tmp_path / "data.csv", rows)
    valid = tiny.write_csv(tmp_path / "valid.csv", [*rows[:3], ("john", "pos")])
    found = cli("inspect", data, "--valid", valid, "--base", base).json
    assert (found["task"], found["examples"], found["skipped"]) == (
        "classify",
        43,
        {"no text": [44]},
    )
    assert found["labels"] == {"pos": 21, "neg": 21, "poss": 1}
    assert (sum(found["lengths"].values()), found["lengths"]["65-128"]) == (43, 1)
    assert (found["conflicting_duplicates"], found["overlap_with_valid"]) == (1, 3)
    assert found["over_long_share"] == 1 / 43
    assert 0 < found["unknown_token_share"] < 0.01
    assert "rows 42 and 43" in found["warnings"][0]
    fitted = cli("fit", data, "--valid", valid, "--base", base, "-o", tmp_path / "m")
    assert len(found["warnings"]) == 3
    assert all(warning in fitted.stderr for warning in found["warnings"])
    assert f"{found['training_steps']} steps" in fitted.stderr


@pytest.mark.slow
def test_the_overlap_in_chnsenticorp(cli, base):
    folder = support.shared("data/zh/chnsenticorp")
    found = cli("inspect", folder / "train.tsv", "--valid", folder / "dev.tsv", "--base", base).json
    assert (found["examples"], found["overlap_with_valid"]) == (9600, 348)
    assert "voidful/albert_chinese_base" in found["warnings"][-1]


def test_rows_are_shown_as_read_with_or_without_labels(cli, tmp_path):
    shown = cli("inspect", "-", "--rows", stdin="Text;Label\n007;NA\nfine; na\n").rows
    assert shown == [{"text": "007", "label": "NA"}, {"text": "fine", "label": "NA"}]
    (tmp_path / "texts.txt").write_text("one line\nand another\n")
    assert [row["label"] for row in cli("inspect", tmp_path / "texts.txt", "--rows").rows] == [
        None
    ] * 2


def test_inspect_loads_no_torch(base, reviews):
    code = (
        "import sys, alberti; alberti.inspect(sys.argv[1], base=sys.argv[2]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, reviews, base], text=True).split()
    assert "alberti.tasks" in loaded
    assert "torch" not in loaded


def test_a_question_comes_with_the_first_rows_of_each_column(cli, tmp_path):
    path = tmp_path / "data.csv"
    lines = (
        f"the film number {n} was fine,{n % 2},{n % 3 // 2},{'abc'[n % 3]}\n" for n in range(9)
    )
    path.write_text("text,late,broken,shop\n" + "".join(lines))
    for more in ([], ["--rows"]):
        asked = cli("inspect", path, *more).stderr
        assert "Say so with --label-column, once for each if" in asked
        assert "'shop'    'a' | 'b' | 'c'" in asked
    given = ("--label-column", "late", "--label-column", "broken")
    labels = [row["label"] for row in cli("inspect", path, "--rows", *given).rows]
    assert labels[:3] == ["[]", '["late"]', '["broken"]']
