"""What a finished step stores comes back whole."""

from dataclasses import replace

import numpy as np
import pytest

import alberti
from alberti import checkpoint
from alberti.checkpoint import Checkpoint, SplitRecord
from alberti.pipeline.steps import Steps


def test_a_model_comes_back_with_its_types_and_is_not_made_again(classifier, tmp_path):
    record = SplitRecord({"a"}, {"b"}, {"a": np.ones(2, np.float32)})
    model, steps = replace(checkpoint.read(classifier), split=record), Steps(tmp_path)

    def never() -> Checkpoint:
        raise AssertionError

    steps.write("model", model)
    found = steps.cached("model", never)
    assert (found.digest(), found.split.cross_validated["a"].tolist()) == (model.digest(), [1, 1])
    assert replace(found, weights={}, split=found.split.train) == replace(
        model, weights={}, split={"a"}
    )


def test_a_damaged_step_is_refused(tmp_path):
    Steps(tmp_path).write("step", {"array": np.arange(100)})
    path = tmp_path / "step.step"
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(alberti.ModelError, match="--overwrite"):
        Steps(tmp_path).read("step")
