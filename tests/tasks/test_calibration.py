"""Scores, thresholds and weights of the tasks with labels, and the paper's recipes."""

import numpy as np
import pytest
import tiny
from sklearn import metrics as sklearn

import alberti
from alberti.data import Example
from alberti.tasks import Item
from alberti.tasks.calibration import sigmoid
from alberti.tasks.multilabel import MultiLabel
from alberti.training.settings_file import resolve_fit


@pytest.fixture
def overconfident():
    """Rows whose labels are drawn from known probabilities, with logits twice too large."""
    generator = np.random.default_rng(0)
    logits = generator.normal([-3, -1, 0], 1.5, (2000, 3))
    present = generator.random(logits.shape) < sigmoid(logits)
    examples = [Example("", label=str(np.array([*"abc"])[row].tolist())) for row in present]
    return present, examples, [Item([])] * len(examples), list(2 * logits[:, None])


def test_multilabel_is_calibrated_and_scored_as_scikit_learn_does(overconfident):
    present, *rows = overconfident
    plain = MultiLabel(labels=tuple("abc"), metric="macro_f1")
    task = plain.calibrated(*rows)
    assert task.temperature == pytest.approx(2, rel=0.1)
    answers = task.answers(*rows)
    scores = task.score(rows[0], answers)
    assert scores["macro_f1"] > plain.score(rows[0], plain.answers(*rows))["macro_f1"] + 0.02
    predicted = [[label in task.decision(answer) for label in "abc"] for answer in answers]
    for mean in ("micro", "macro"):
        assert scores[f"{mean}_f1"] == pytest.approx(
            sklearn.f1_score(present, predicted, average=mean)
        )


def test_class_weights_even_out_the_labels(overconfident):
    _, examples, items, _ = overconfident
    task = MultiLabel(labels=tuple("abc"))
    totals = sum(target.values.prod(0) for target in task.balanced(task.targets(examples, items)))
    np.testing.assert_allclose(totals, totals[0], rtol=1e-4)


def test_class_weights_are_refused_where_they_mean_nothing(base, tmp_path):
    rows = [(text, number / 7) for number, (text, _) in enumerate(tiny.reviews(30))]
    with pytest.raises(alberti.UsageError, match="--class-weights does not apply"):
        alberti.fit(rows, tmp_path / "m", base=base, class_weights=True)


def test_a_recipe_follows_the_version_and_yields_to_options(base, tmp_path):
    def chosen(**given):
        settings, _ = resolve_fit(None, {"base": base, **given})
        return (
            settings.lr,
            settings.batch_size,
            settings.max_steps,
            settings.warmup,
            settings.dropout,
        )

    assert chosen(recipe="RTE") == (3e-5, 32, 800, 0.25, 0.1)
    assert chosen(recipe="SQuAD-v2.0") == (3e-5, 48, 8144, 814 / 8144, 0)
    assert chosen(recipe="race") == (1e-5, 32, 12_000, 1 / 12, 0)
    v1 = tiny.save(tmp_path / "v1", dropout=0.1)
    assert chosen(recipe="race", base=v1) == (2e-5, 32, 12_000, 1 / 12, 0.1)
    assert chosen(recipe="mrpc", epochs=2, lr=1e-5) == (1e-5, 32, None, 0.25, 0)
    with pytest.raises(alberti.UsageError, match="cola"):
        chosen(recipe="cake")
