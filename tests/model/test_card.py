import pytest
import support
import tiny
from sklearn.metrics import precision_recall_fscore_support

import alberti
from alberti import checkpoint
from alberti.publishing.card import render_card

STORED = support.ROOT / "tests/formats"


def table_under(card, title):
    section = card.split(f"## {title}\n")[1].split("\n## ")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[1:]}


def test_every_stored_kind_of_model_has_its_own_title():
    folders = [path.parent for path in STORED.glob("model-1/*/config.json")]
    folders.remove(STORED / "model-1/frozen")  # It differs from `classify` only in a setting.
    folders += [STORED / "shortcuts-2/taught", STORED / "shortcuts-1/pruned"]
    titles = [render_card(checkpoint.read_description(f)).split("\n")[4] for f in folders]
    assert len(set(titles)) == len(titles)
    assert "# Text classifier for neg and pos, from 34 rows of reviews.csv (ALBERT)" in titles
    assert any(title.startswith("# Entity tagger for person and place, from") for title in titles)


@pytest.mark.usefixtures("all_resamples")
def test_the_card_has_intervals_and_scores_by_label_which_int8_keeps(base, reviews, tmp_path):
    rows = [(text, "neg" if n % 5 == 0 else y) for n, (text, y) in enumerate(tiny.reviews(60, 1))]
    folder = alberti.fit(reviews, tmp_path / "m", valid=rows, base=base, **tiny.QUICK).output
    card = (folder / "README.md").read_text()
    texts, truth = zip(*rows, strict=True)
    answers = [answer.label for answer in alberti.load(folder).predict(texts)]
    by_label = table_under(card, "Scores by label")
    oracle = precision_recall_fscore_support(truth, answers)
    for name, wanted in zip(("precision", "recall", "f1", "support"), oracle, strict=True):
        shown = [float(by_label[label][name]) for label in ("neg", "pos")]
        assert shown == pytest.approx(wanted, abs=1e-3)
    metrics = table_under(card, "Scores on the validation rows")
    for name, (low, high) in alberti.evaluate(folder, rows)["intervals"].items():
        # `fit` holds the rows in another order, and so draws other resamples.
        shown = [*map(float, metrics[name]["95% interval"].split(" to "))]
        assert shown == pytest.approx([low, high], abs=0.1 * (high - low) + 0.01)
        assert low < float(metrics[name]["model"]) < high

    int8 = (alberti.quantize(folder, reviews, tmp_path / "q").output / "README.md").read_text()
    assert table_under(int8, "Scores by label") == by_label
    assert "(ALBERT, int8)" in int8
    assert "scored before quantization" in int8
