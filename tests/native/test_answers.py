"""From texts to answers in C, against Python's templates, windows and decoding."""

import pickle
import signal
from dataclasses import asdict
from functools import cache

import numpy as np
import pytest
import tiny
from native.models import assert_close
from native.tasks import CASES, assert_same, inputs, loaded, saved

import alberti
from alberti.errors import DataError, UsageError
from alberti.exporting.model_bytes import model_bytes
from alberti.tasks import AnswerOptions
from alberti.tasks.lengths import LengthReport


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return cache(lambda case: saved(case, tmp_path_factory.mktemp("case")))


def in_python(model, given, options=AnswerOptions(), lengths=None):
    return [model.answer(row, options) for row in model.rows(given, lengths=lengths)]


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_c_answers_as_python_does(folder, case, truncate):
    model = loaded(folder(case), truncate=truncate)
    given = inputs(model.task, 150)
    examples = [model.task.example(value, 1) for value in given]
    left_to_python = model._network.engine.predict(examples, AnswerOptions(), None)[1]
    assert left_to_python < len(given) / 2
    for options in (AnswerOptions(), AnswerOptions(2, 0.3), AnswerOptions(10**30, 0.0)):
        ours, theirs = LengthReport(16), LengthReport(16)
        found = [answer for _, answer in model.answers(given, options, lengths=ours)]
        expected = in_python(model, given, options, theirs)
        assert [*map(type, found)] == [*map(type, expected)]
        assert_same([*map(asdict, found)], [*map(asdict, expected)])
        assert ours == theirs
        assert ours.truncated if truncate else ours.windowed
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize("case", CASES)
def test_an_answer_is_the_same_alone_or_in_any_batch_on_any_threads(folder, case):
    model = loaded(folder(case))
    given = inputs(model.task, 400, seed=1)
    expected = [model.predict([value])[0] for value in given]
    assert model.predict(given) == expected
    assert loaded(folder(case), threads=3).predict(given) == expected


@pytest.mark.parametrize("case", ["exits", "ranked", "sets", "early tags"])
def test_texts_take_the_exits_that_the_python_scheduler_gives_them(folder, case):
    model, oracle = loaded(folder(case)), alberti.load(folder(case), engine="onnx", threads=1)
    given = inputs(model.task, 300)
    found, expected = (np.array([a.depth for a in m.predict(given)]) for m in (model, oracle))
    assert {1, 3} <= set(found) and (0 in found) == bool(model.config.ngrams)
    same = np.flatnonzero(found == expected)
    assert len(same) > 0.97 * len(given)
    ours, theirs = (m.logits([given[row] for row in same]) for m in (model, oracle))
    assert_close(np.vstack(ours), np.vstack(theirs))


@pytest.mark.parametrize("case", ["exits", "pairs", "sets", "scores"])
def test_logits_and_probabilities_are_those_of_the_rows(folder, case):
    model = loaded(folder(case))
    given = inputs(model.task, 80)
    outputs = [row.outputs for row in model.rows(given)]
    np.testing.assert_allclose(model.logits(given), [*map(model.task.logits, outputs)], atol=1e-6)
    expected = [*map(model.task.probabilities, outputs)]
    np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-6)


def test_what_c_cannot_read_is_answered_by_python_in_its_place(folder):
    model = loaded(folder("bio"))
    given = ["john lives", "half \ud83d an emoji", ["new york", "is", "fine"], "mary"]
    found = model.predict(given)
    assert found[1:3] == in_python(model, given[1:3])
    assert found[::3] == model.predict(given[::3])


def test_a_wrong_input_is_refused_by_its_number(folder):
    with pytest.raises(DataError, match="a pair of texts at a time; input 2 has 1"):
        loaded(folder("pairs")).predict([("a", "b"), "c"])
    with pytest.raises(DataError, match="Input 2 is not text"):
        loaded(folder("classes")).predict(["a", None])


def test_a_text_in_an_unknown_script_gets_a_warning(folder, caplog):
    loaded(folder("classes")).predict(["ábc øßø øøø ßßß"])
    assert "unknown to the model's vocabulary" in caplog.text


@pytest.mark.slow
def test_a_model_that_c_cannot_answer_has_no_bytes(tmp_path):
    with pytest.raises(UsageError, match="cannot run an fp32 model"):
        model_bytes(alberti.load(tiny.save(tmp_path / "model", ["a", "b"])))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs a timer's signal.")
@pytest.mark.parametrize("raised", [KeyboardInterrupt, RuntimeError])
def test_a_signal_stops_a_long_call_and_its_handler_cannot_enter_the_engine(folder, raised):
    """Only a call that is still in C refuses another, so the refusal shows where it was."""
    model = loaded(folder("classes"))
    expected = model.predict(["a film"])

    def handle(*_):
        try:
            model.predict(["a film"])
        except RuntimeError:
            raise raised from None
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)

    before = signal.signal(signal.SIGVTALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        with pytest.raises(raised):
            model.predict(["a " * 2_000_000])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert model.predict(["a film"]) == expected
