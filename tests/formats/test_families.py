"""Stored models of the families that came with format 2 still open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import alberti

FOLDER = Path(__file__).parent / "families-2"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_its_recorded_logits(name):
    model, (given, wanted) = alberti.load(FOLDER / name), ANSWERS[name]
    limit = 0.05 if model.int8 else 1e-4  # in int8, a last bit can tip a rounding
    np.testing.assert_allclose(model.logits([given])[0], wanted, atol=limit)


def test_a_ranker_keeps_its_sigmoid():
    given, [logit] = ANSWERS["electra-ranker"]
    [answer] = alberti.load(FOLDER / "electra-ranker").predict([given])
    assert answer.score == pytest.approx(1 / (1 + np.exp(-logit)), abs=1e-4)
