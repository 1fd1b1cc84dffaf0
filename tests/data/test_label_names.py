"""`--label-names` from a file, with descriptions."""

import pytest

import alberti
from alberti.data.label_names import described_labels

DESCRIBED = {"refund": "wants money back, now", "LOC:city": ""}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.txt", "\ufeffrefund: wants money back, now\r\n\r\nLOC:city\r\n"),
        ("names", "refund\twants money back, now\nLOC:city"),
        ("names.csv", 'name,description\nrefund,"wants money back, now"\nLOC:city,\n'),
        ("names.tsv", "refund\twants money back, now\nLOC:city\t\n"),
        ("names.json", '{"refund": "wants money back, now", "LOC:city": ""}'),
    ],
)
def test_each_form_of_file(tmp_path, name, content):
    (path := tmp_path / name).write_text(content, encoding="utf-8")
    assert described_labels(path) == described_labels([str(path)]) == DESCRIBED


def test_chinese_names_take_a_wide_colon_or_a_wide_comma(tmp_path):
    (path := tmp_path / "names.txt").write_text("退款：想把钱要回来\n物流", encoding="utf-8")
    assert described_labels(path) == {"退款": "想把钱要回来", "物流": ""}
    assert [*described_labels("退款，物流、发票")] == ["退款", "物流", "发票"]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("names.txt", None, "there is no file"),
        ("names.txt", "refund\n", "fewer than two"),
        ("names.txt", "refund\nlate\nrefund: again", "'refund' more than once"),
        ("names.json", '{"refund": 1}', "must hold a list of names"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, content, problem):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(alberti.AlbertiError, match=problem):
        described_labels(str(tmp_path / name))
