"""A task is one class and one line in `TASKS`. Everything else follows from those."""

from dataclasses import dataclass, replace

import tiny
import toy

import alberti
from alberti.tasks import TASKS, gives_label_sets
from alberti.tasks.multilabel import MultiLabel
from alberti.tasks.regress import Regress


@dataclass(frozen=True, kw_only=True)
class Count(Regress):
    name = "count"
    title = "Counting model"

    def answer(self, example, item, outputs, options):
        found = super().answer(example, item, outputs, options)
        return replace(found, value=round(found.value))


def test_a_new_task_trains_predicts_quantizes_and_has_a_card(base, tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "count", Count)
    rows = toy.rows("regress", 200)
    folder = alberti.fit(rows, tmp_path / "m", base=base, task="count", **tiny.QUICK).output
    assert "# Counting model" in (folder / "README.md").read_text(encoding="utf-8")
    assert alberti.evaluate(folder, rows)["spearman"] > 0.5
    small = alberti.quantize(folder, rows, tmp_path / "int8", min_agreement=0.5).output
    [answer] = alberti.load(small).predict(["a fine film"])
    assert type(answer.value) is int


def test_the_rule_for_exits_follows_a_new_tasks_loss(monkeypatch):
    monkeypatch.setitem(TASKS, "topics", type("Topics", (MultiLabel,), {"name": "topics"}))
    monkeypatch.setitem(TASKS, "count", Count)
    assert gives_label_sets({"name": "topics"}) and not gives_label_sets({"name": "count"})
