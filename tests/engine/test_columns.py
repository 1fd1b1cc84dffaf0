"""A column of any library is a list of inputs."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tiny

import alberti

TEXTS = ["a good film", "dull", "the plot is bad"]
PAIRS = [[text, "fine"] for text in TEXTS]
COLUMNS = {
    "pandas": pd.Series,
    "pandas, reordered": lambda values: pd.Series(values, index=[7, 0, 0]),
    "pandas, named": lambda values: pd.Series(values, index=["columns", "features", "itertuples"]),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow, chunked": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "Hugging Face": lambda values: datasets.Dataset.from_dict({"x": values})["x"],
    "NumPy": np.array,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return alberti.load(tiny.save(tmp_path_factory.mktemp("columns") / "m", ["a", "b"]), threads=1)


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_is_answered_as_a_list_is(model, column):
    for values in (TEXTS, PAIRS, [{"text": text} for text in TEXTS]):
        assert model.predict(column(values)) == model.predict(values)
    assert list(alberti.predict(model, column(TEXTS))) == model.predict(TEXTS)
    assert list(alberti.predict(model, {"text": column(TEXTS)})) == model.predict(TEXTS)
    with pytest.raises(alberti.DataError, match="Input 2 is not text"):
        model.predict(column(["fine", None, "dull"]))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict])
def test_a_table_is_refused_with_advice_that_works(model, table):
    frame = table({"text": TEXTS})
    with pytest.raises(alberti.DataError, match="one of its columns"):
        model.predict(frame)
    assert model.predict(frame["text"]) == list(alberti.predict(model, frame))
