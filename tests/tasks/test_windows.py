import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny

import alberti
from alberti.data import Example
from alberti.tasks.multilabel import MultiLabel


def test_a_label_that_fills_one_window_of_five_is_given():
    task, examples = MultiLabel(labels=("a", "b", "c"), max_length=12), [Example("the " * 50)]
    items = task.encode(examples, tiny.tokenizer())
    outputs = np.array([[-4, 4, -4]] * 4 + [[4, -4, -4]], np.float32)
    assert len(items[0].sequences) == len(outputs)
    assert task.decision(task.answers(examples, items, [outputs])[0]) == {"a", "b"}


@pytest.mark.parametrize(("windowed", "logit"), [(0, 4), (30, 1)])
def test_an_earlier_model_that_trained_on_averages_keeps_them(tmp_path, windowed, logit):
    stored = Path(__file__).parents[1] / "formats/model-2/multilabel"
    path = shutil.copytree(stored, tmp_path / "model") / "config.json"
    config = json.loads(path.read_text())
    config["alberti"]["history"]["data"]["windowed"] = windowed
    path.write_text(json.dumps(config))
    assert alberti.load(path.parent).task.logits(np.array([[4], [-2]])) == logit
