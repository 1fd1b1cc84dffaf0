"""The benchmarks' runner and timer, and the figures that the docs take from their results."""

import json
import sys

import pytest
from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

import report
import run
import suites
from harness import cache, results, timing


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Results and a cache of the test's own."""
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    monkeypatch.setattr(results, "commit", lambda: "abc")
    for module in (results, run):
        monkeypatch.setattr(module, "CACHE", tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", report.PAGES, ids=lambda page: page.name)
def test_a_page_has_the_saved_figures(page):
    text = page.read_text(encoding="utf-8")
    assert report.MARKED.search(text)
    assert text == report.rewritten(text), "Rewrite the figures: python benchmarks/run.py"


def test_every_block_of_figures_is_on_a_page():
    pages = [page.read_text(encoding="utf-8") for page in report.PAGES]
    assert {name for page in pages for name in report.MARKED.findall(page)} == set(report.BLOCKS)


@pytest.mark.parametrize("suite", suites.MODULES)
def test_every_saved_result_comes_from_a_part(suite):
    assert set() < set(results.saved(suite)) <= set(run.selected(suites.parts(suite), []))


def test_a_table_refuses_speeds_from_two_machines(tmp_path, monkeypatch):
    saved = json.loads((results.RESULTS / "headline.json").read_text())
    saved["time:films"]["machine"] = "another"
    (tmp_path / "headline.json").write_text(json.dumps(saved))
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    with pytest.raises(report.MixedMachines, match="headline time:films on another"):
        report.rewritten("<!-- figures: summary -->\n<!-- end -->")


def test_a_section_names_its_machine_once_unless_its_tables_differ(scratch, monkeypatch):
    for name in "abc":
        monkeypatch.setitem(report.BLOCKS, name, lambda read, name=name: read("suite", name))
        monkeypatch.setattr(results, "machine", lambda name=name: "Y" if name == "c" else "X")
        results.save("suite", name, "| a table |")

    def captions(*sections):
        blocks = [[f"<!-- figures: {n} -->\n<!-- end -->\n" for n in own] for own in sections]
        page = report.rewritten("".join(f"## A title\n{''.join(own)}" for own in blocks))
        return [line.strip("*") for line in page.splitlines() if line.startswith("*")]

    assert captions("ab", "c") == ["All of this section is measured on X.", "Measured on Y."]
    assert captions("abc") == ["Measured on X.", "Measured on X.", "Measured on Y."]


def test_parts_are_chosen_by_verb_or_name_and_run_in_the_order_of_the_verbs():
    parts = dict.fromkeys(["time:a", "train:a", "time:b", "score:b"])
    assert run.selected(parts, []) == ["train:a", "score:b", "time:a", "time:b"]
    assert run.selected(parts, ["time"]) == ["time:a", "time:b"]
    assert run.selected(parts, ["b", "train:a"]) == ["train:a", "score:b", "time:b"]
    with pytest.raises(LookupError, match="no part score:a"):
        run.selected(parts, ["score:a"])


def test_an_interrupted_run_goes_on_and_a_finished_one_starts_again(scratch):
    calls = []

    def part(name):
        calls.append(name)
        if calls == ["a", "b"]:
            raise KeyboardInterrupt
        return {"calls": len(calls), "third": 1 / 3}

    parts = suites.for_each("ab", score=part)
    with pytest.raises(KeyboardInterrupt):
        run.run("suite", parts, [*parts])
    run.run("suite", parts, [*parts])
    assert calls == ["a", "b", "b"]
    saved = results.saved("suite")
    assert saved["score:a"].figures == {"calls": 1, "third": 0.3333}
    assert saved["score:b"].machine == results.machine()
    run.run("suite", parts, [*parts])
    assert calls[3:] == ["a", "b"]


def test_a_part_that_fails_stops_no_other_and_alone_runs_again(scratch):
    calls = []

    def part(name):
        calls.append(name)
        return 1 / (len(calls) - 1)

    parts = suites.for_each("ab", score=part)
    assert run.run("suite", parts, [*parts]) == ["score:a"]
    assert [*results.saved("suite")] == ["score:b"]
    assert run.run("suite", parts, [*parts]) == []
    assert calls == ["a", "b", "a"]


def test_runtimes_take_turns_on_the_same_texts(monkeypatch):
    monkeypatch.setattr(timing, "SETTLING_SECONDS", 0)
    calls, texts = [], ["a" * length for length in range(1, 13)]
    runtimes = {name: lambda own, name=name: calls.append((name, *map(len, own))) for name in "xy"}
    speeds = timing.race(runtimes, texts, singles=1, every={"y": 2})
    first, second = calls[2:6], calls[6:10]  # after a call each to warm up
    assert first == [("x", 1, 2, 3, 4), ("x", 3), ("y", 1, 3), ("y", 3)]
    assert second == [("x", 5, 6, 7, 8), ("x", 7), ("y", 5, 7), ("y", 7)]
    assert {name: set(own) for name, own in speeds.items()} == {n: {"bulk", "single"} for n in "xy"}


@pytest.mark.parametrize(("machine", "seconds"), [("A (AVX2)", 540), ("B (VNNI, bf16)", 180)])
def test_a_budget_is_tripled_without_bf16(machine, seconds, monkeypatch):
    monkeypatch.setattr(cache, "machine", lambda: machine)
    assert cache.budget(3) == seconds
