import tracemalloc

import numpy as np
import pytest
import tiny
import toy
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import alberti
from alberti.analysis import audit
from alberti.analysis.ridge import fit_ridge
from alberti.cli.render.analysis import print_suspects
from alberti.data import Example


def test_each_prediction_is_from_a_fit_to_the_other_rows():
    generator = np.random.default_rng(0)
    features, targets = generator.normal(1, size=(25, 8)), np.eye(3)[generator.integers(3, size=25)]
    wanted = cross_val_predict(
        Ridge(0.7 * len(features) * features.var(0).mean()), features, targets, cv=LeaveOneOut()
    )
    np.testing.assert_allclose(fit_ridge(features, targets, [0.7]).left_out, wanted, atol=1e-9)


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    classes = np.arange(60) % 3
    vectors = np.random.default_rng(0).normal(0, 0.1, (60, 100)) + np.eye(100)[classes]
    examples = [Example(str(n), label="abc"[c], row=n) for n, c in enumerate(classes)]
    examples[:1] = [Example("0", label="b", row=0)] * 8
    examples.append(Example("1", label="rare", row=99))
    found = audit.audit(examples, lambda texts: vectors[[*map(int, texts)]])
    assert [(s["row"], s["label"], s["suggested"]) for s in found.suspects] == [(0, "b", "a")] * 8
    assert found.too_rare == ["rare"]


def test_many_labels_are_audited_in_parts_with_the_same_result(monkeypatch):
    chance, classes = np.random.default_rng(0), np.arange(3000) % 500
    vectors = chance.normal(0, 0.1, (3000, 32)) + chance.normal(size=(500, 32))[classes]
    examples = [Example(str(n), label=str(c), row=n) for n, c in enumerate(classes)]
    examples[7] = Example("7", label="8", row=7)

    def audited(labels_at_once, scores_at_once):
        monkeypatch.setattr(audit, "LABELS_AT_ONCE", labels_at_once)
        monkeypatch.setattr(audit, "SCORES_AT_ONCE", scores_at_once)
        tracemalloc.start()
        found = audit.audit(examples, lambda texts: vectors[[*map(int, texts)]])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found.suspects[0]["score"] > 0.9
        return [(s["row"], s["suggested"]) for s in found.suspects], peak

    (whole, _), (in_parts, peak) = audited(500, 10**9), audited(25, 75_000)
    assert in_parts[0] == (7, "7") and sorted(in_parts) == sorted(whole)
    assert peak < 8 * 3000 * 500  # less than one matrix of rows by labels


def test_near_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    chance, classes = np.random.default_rng(0), np.arange(60) % 3
    vectors = chance.normal(0, 0.1, (60, 100)) + np.eye(100)[classes]
    examples = [Example(f"{n} is this row's number", label="abc"[c]) for n, c in enumerate(classes)]
    examples[:1] = [Example(examples[0].text + "!" * n, label="b") for n in range(8)]
    found = audit.audit(examples, lambda texts: vectors[[int(t.split()[0]) for t in texts]])
    assert [(s["label"], s["suggested"]) for s in found.suspects] == [("b", "a")] * 8


def test_flipped_labels_come_first(cli, classifier, tmp_path, capsys):
    rows, flipped = tiny.reviews(200, seed=9), range(0, 200, 20)
    for row in flipped:
        rows[row] = rows[row][0], {"pos": "neg", "neg": "pos"}[rows[row][1]]
    data = tiny.write_csv(tmp_path / "rows.csv", rows)
    suspects = cli("inspect", data, "--audit", "--base", classifier).json["suspects"]
    assert sorted(s["row"] for s in suspects[:10]) == [row + 2 for row in flipped]  # after a header
    assert [*suspects[0]] == ["row", "text", "label", "suggested", "score"]
    assert suspects == sorted(suspects, key=lambda suspect: -suspect["score"])
    print_suspects(suspects)
    assert "suggested" in capsys.readouterr().out
    assert "suspects" not in alberti.inspect(data, base=classifier)


def test_the_audit_says_when_it_cannot_be_trusted(base, classifier, reviews):
    at_random = [(text, "ab"[n % 2]) for n, (text, _) in enumerate(tiny.reviews(100))]
    assert "hard rows" in alberti.inspect(at_random, audit=True, base=base)["warnings"][-1]
    assert "was trained on" in alberti.inspect(reviews, audit=True, base=classifier)["warnings"][-1]
    with pytest.raises(alberti.UsageError, match="one class a row"):
        alberti.inspect(toy.rows("tag", 20), audit=True, base=base)
    with pytest.raises(alberti.DataError, match="3 different texts"):
        alberti.inspect(tiny.reviews(4), audit=True, base=base)


def test_pairs_are_audited_by_both_texts(classifier):
    pairs = zip(tiny.reviews(80, seed=1), tiny.reviews(80, seed=2), strict=True)
    rows = [Example(a, b, "same" if x == y else "other") for (a, x), (b, y) in pairs]
    rows[5] = Example("good", "fine film", "other")
    [first, *_] = alberti.inspect(rows, audit=True, base=classifier)["suspects"]
    assert (first["pair"], first["suggested"]) == ("fine film", "same")
