"""What the commands show on a terminal of a given width."""

import io
import re
import shlex
import unicodedata
from itertools import pairwise

import pytest
import support
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from alberti.cli import render
from alberti.cli.commands import GROUPS, app
from alberti.terminal import line_starts, print_message

STORED = support.ROOT / "tests/formats/model-1"
STYLE = re.compile(r"\x1b\[[\d;]*m")
CHINESE = "这家酒店的房间很小，服务也不好，我的iPhone充电器还丢了，以后再也不会来了。"


class Screen(io.StringIO):
    def isatty(self):
        return True


def cells(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


@pytest.fixture(params=[80, 120])
def shown(request, monkeypatch):
    """Run a command or a function, and give what it printed, none of which may overrun a line."""

    def run(command, *, styles=False):
        screen = Screen()
        with monkeypatch.context() as patch:
            for name, value in {"COLUMNS": request.param, "TERM": "xterm-256color"}.items():
                patch.setenv(name, str(value))
            patch.delenv("NO_COLOR", raising=False)
            patch.setattr("sys.stdout", screen)
            if callable(command):
                command(screen)
            else:
                assert not app(shlex.split(command), "alberti", standalone_mode=False)
        plain = STYLE.sub("", screen.getvalue())
        assert max(map(cells, plain.splitlines())) <= request.param
        return screen.getvalue() if styles else plain

    return run


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a ", "--max-drop ", "酒店，", "（好）", "x" * 30, "  ", "a_b_"])))
def test_no_line_is_too_wide(parts):
    text = "".join(parts)
    bounds = [0, *line_starts(text, 12), len(text)]
    assert bounds == sorted(bounds)
    assert all(cells(text[a:b].rstrip()) <= 12 for a, b in pairwise(bounds))


def test_a_message_breaks_between_words_and_only_on_a_terminal(shown):
    message = "Try --max-batch-tokens or another name. " * 7 + CHINESE * 9
    text = shown(lambda screen: print_message(message, screen))
    assert "".join(text.split()) == "".join(message.split())
    assert (text.count("--max-batch-tokens"), text.count("iPhone")) == (7, 9)
    assert not re.search("^[，。]", text, re.MULTILINE)
    print_message(message, log := io.StringIO())
    assert log.getvalue() == message + "\n"


def test_help_shows_no_python_types_and_fit_lists_the_tasks(shown):
    for command in (command.__name__ for group in GROUPS.values() for command in group):
        assert not re.search(r"<\w+>|list\[|None|True|False", shown(f"{command} --help"))
    assert "The main job" in shown("--help")
    assert shown("build --help").startswith("Usage: alberti build DATA... -o DIR [OPTIONS]")
    text = shown("fit --help")
    assert text.startswith("Usage: alberti fit DATA -o DIR [OPTIONS]")
    assert re.search(r"\n  --resume +Go on", text)
    assert "teacher" not in text
    listed = re.findall(r"^  (\w+)", text.split("\nTasks:\n")[1], re.MULTILINE)
    assert {"classify", "multilabel", "regress", "tag", "qa", "choice", "mask", "embed"} <= {
        *listed
    }


def test_each_answer_stands_beside_its_text_which_cannot_drive_the_terminal(shown, classifier):
    texts = ["a good film", "[red]bad\x1b]0;x\x07\u3000plot", CHINESE * 9]
    text = shown(f"predict {classifier} " + " ".join(f"-t '{each}'" for each in texts))
    assert re.match(r"label +score +text\npos +[\d.]+ +a good film\n", text)
    assert r"[red]bad\x1b]0;x\x07 plot" in text
    assert len(text.splitlines()) == 6
    assert text.endswith("…\n")


@pytest.mark.parametrize(
    ("task", "arguments", "wanted"),
    [
        (
            "embed",
            "-t good --pair bad",
            r"similarity +size.*\n +-?0\.\d+ +8 .*… +good\n +\+ bad\n$",
        ),
        ("mask", "-t 'a [MASK]' --top-k 2", r"1 +\S+ +0\.\d+ +a \[MASK\]\n +\S+ +0\.\d+\n$"),
        ("multilabel", "-t good --min-score 1", r"\(none\) +good"),
        ("regress", "-t good", r"1,\d{3}\.\d +good"),
        ("classify", "-t good --min-score 1", r"\(abstains\) +0\.\d+ +good"),
        ("choice", "-t who --pair a --option mary", r"mary +1\.000 +who"),
        ("qa", "-t who --pair mary --no-answer-threshold 99", r"mary +[\d.]+ +who\n +\+ mary"),
    ],
)
def test_every_kind_of_answer(shown, task, arguments, wanted):
    assert re.search(wanted, shown(f"predict {STORED / task} {arguments}"))


def test_each_entity_has_a_line_and_is_marked_in_its_text(shown, tuned):
    command = f"predict {tuned('tag').output} -t '😀 the John film in New York'"
    assert re.search(r"\nJohn +person +[\d.]+ +😀 the.*\nNew York +place +[\d.]+\n", shown(command))
    assert re.findall(r"\x1b\[1;4m(.*?)\x1b", shown(command, styles=True)) == ["John", "New York"]


def test_the_word_that_decides_gets_the_strongest_colour(shown, classifier):
    text = shown(f"predict {classifier} -t 'the film was lovely' --explain", styles=True)
    support_colour = re.search(r"(\x1b\[[\d;]+m)support", text)[1]
    assert re.findall(re.escape(support_colour) + r"(\w+)", text) == ["support", "lovely"]
    assert re.search(r"lovely\xa0\+\d+\.?\d*", text)


def test_bars_make_room_for_long_labels(shown, base, tmp_path):
    labels = ["balance_not_updated_after_cheque_or_cash_deposit", "差评（不推荐）"]
    rows = [(text, labels[label == "pos"]) for text, label in tiny.reviews(40)]
    text = shown(f"inspect {tiny.write_csv(tmp_path / 'a.csv', rows)} --base {base}")
    bars = [re.search(rf"^{label} +20  #+$", text, re.MULTILINE)[0] for label in labels]
    assert cells(bars[0]) == cells(bars[1])


def test_a_table_that_is_too_wide_comes_in_parts_with_every_number_whole(shown):
    rows = [{"variant": f"variant{n}", "parameters": 11_683_584 + n} for n in range(14)]
    text = shown(lambda _: render.result({"results": rows}, False, sideways=True))
    assert re.findall(r"[\d,]{10}", text) == [f"{row['parameters']:,}" for row in rows]
    assert text.count("parameters") > 1
