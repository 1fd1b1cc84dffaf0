import subprocess
import sys

import pandas
import pytest
import tiny
from support import ROOT

import alberti

pytestmark = pytest.mark.slow


def test_the_example_scores_a_table_across_workers(classifier, tmp_path):
    texts = [text for text, _ in tiny.reviews(30)] + ["good,\nfine", "", "NA"]
    parts = [texts[:20], [], texts[20:]]
    for number, part in enumerate(parts):
        rows = [(text, "x") for text in part]
        tiny.write_csv(tmp_path / f"part-{number}.csv", rows, header=("review", "label"))
    script, table = ROOT / "examples/score_with_dask.py", tmp_path / "part-*.csv"
    arguments = [classifier, table, tmp_path / "answers", "--column", "review"]
    subprocess.run([sys.executable, script, *arguments], check=True, timeout=300)
    found = pandas.read_parquet(tmp_path / "answers")
    assert found["review"].tolist() == texts
    wanted = alberti.load(classifier).predict(texts)
    assert found["predicted_label"].tolist() == [answer.label for answer in wanted]
