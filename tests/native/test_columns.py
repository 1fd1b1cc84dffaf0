"""From Arrow's buffers to Arrow's columns in C, against the answers of `predict`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from native.tasks import CASES, inputs, loaded, saved

from alberti.engine.native import _core


@pytest.mark.parametrize("case", CASES)
def test_c_fills_the_columns_with_the_answers_of_predict(case, tmp_path, monkeypatch):
    monkeypatch.setattr("alberti.engine.arrow.ArrowAnswers._in_python", lambda _, rows, __: rows)
    monkeypatch.setattr("alberti.engine.arrow.CALL_ROWS", 40)
    model = loaded(saved(case, tmp_path))
    for count in [model.task.texts] if model.task.texts else [1, 2]:
        given = inputs(replace(model.task, texts=count), 90)
        rows = [(each,) if count == 1 else each for each in given]
        rows = [tuple("" if text.isspace() else text for text in row) for row in rows]
        names = ["first", "second"][:count]
        batch = pa.record_batch([*map(list, zip(*rows, strict=True))], names).slice(3)
        for options in ({}, {"top_k": 2, "min_score": 0.3}):
            found = model.predict_arrow(batch, names, **options)
            found.validate(full=True)
            wanted = [answer.to_dict() for answer in model.predict(rows[3:], **options)]
            assert found.drop_columns(names).to_pylist() == wanted
            assert found.schema == model.predict_arrow(batch[:0], names, **options).schema


@pytest.mark.parametrize("offsets", [[], [0, 5], [-1, 2], [2, 1], [0, 2**62]])
def test_c_checks_the_offsets(offsets, tmp_path):
    engine = loaded(saved("classes", tmp_path))._network.engine
    good = (np.array([0, 4], np.int64), b"film")
    for before in ((), good):
        with pytest.raises(ValueError, match=r"wrong length|out of range"):
            buffers = *before, np.array(offsets, np.int64), b"film"
            _core.predict_columns(engine._model, (0, -1.0, 1), *buffers)
