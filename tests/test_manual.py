"""The examples in the README and the manual, run as they are written, on tiny models."""

import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import pandas
import pytest
import tiny
import typer
from support import ROOT, hub

import alberti
from alberti.cli.commands import app
from alberti.engine import embedding
from alberti.serving.server import Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|console|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LABELLED = ("reviews.csv", "train.csv", "dev.csv", "test.csv", "texts.csv", "评论.csv", "测试.csv")
SHORTER = {
    "build": ["--max-steps", "2", "--max-drop", "10"],
    "fit": ["--max-steps", "2"],
    "distill": ["--max-steps", "2", "--layers", "2"],
    "compress": ["--time-budget", "4s", "--max-drop", "10"],
    "pretrain": ["--max-steps", "2", "--batch-size", "2"],
    "serve": ["--host", "127.0.0.1", "--port", "0"],
}
MESSAGES = dict(tiny.reviews(500, seed=3))
PARSED_ONLY = ("ablate",)  # It takes minutes, and other tests run it.


def commands(language, block):
    """What follows `alberti` on each line, and whether this test can run it."""
    prompt = {"sh": "", "console": r"\$ "}[language]
    for line in re.findall(f"^{prompt}(.*)", block.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line, comments=True)
        if "alberti" in words:
            arguments = words[words.index("alberti") + 1 :]
            yield arguments, words[0] != "torchrun" and arguments[0] not in PARSED_ONLY


def fill_in(path, page):
    """Label the rows that `suggest` chose, as a reader does, with two of the page's names."""
    first, second = re.search(r"--label-names (\w+),(\w+)", page.read_text()).groups()
    rows = pandas.read_csv(path)
    labels = rows["text"].map(MESSAGES).map({"pos": first, "neg": second})
    rows.assign(label=labels).to_csv(path, index=False)


def serve_one_request(server, run=Server.run_until_stopped):
    def ask():
        try:
            body = {"inputs": ["a fine film"]}
            return httpx.post(f"{server.url}/predict", json=body, trust_env=False, timeout=60)
        finally:
            server.stop()

    with ThreadPoolExecutor() as client:
        reply = client.submit(ask)
        run(server)
    assert "label" in reply.result().raise_for_status().text


@pytest.fixture
def desk(tmp_path, monkeypatch, reviews):
    """A working folder with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()
    for name in (*LABELLED, "examples/tickets.csv", "examples/tickets-test.csv"):
        shutil.copy(reviews, name)
    texts = [text for text, _ in tiny.reviews(80)]
    Path("texts.txt").write_text("\n".join(texts))
    new = [(f"{text} !{n}x", label) for n, (text, label) in enumerate(tiny.reviews(100, seed=9))]
    tiny.write_csv(Path("new.csv"), new)
    Path("messages.txt").write_text("\n".join(MESSAGES))
    table = pandas.read_csv(reviews)
    table.assign(year=2024 + table.index % 2).to_parquet("lake", partition_cols=["year"])
    Path("my-texts").mkdir()
    for name in ("wiki.txt", "my-texts/a.txt"):
        Path(name).write_text("\n\n".join(f"{text} .\nthe cast is fine ." for text in texts))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # a bare open()
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_page_works_as_written(page, desk, cli, classifier, tuned, reviews, monkeypatch):
    given = {
        "model": lambda: shutil.copytree(classifier, "model"),
        "small": lambda: alberti.quantize(classifier, reviews, "small"),
        "qa-model": lambda: shutil.copytree(tuned("qa").output, "qa-model"),
        "choice-model": lambda: shutil.copytree(tuned("choice").output, "choice-model"),
        "albert/albert-base-v2": lambda: hub("albert/albert-base-v2"),
    }
    brief = {"base": classifier, "max_steps": 2}
    for name in ("build", "fit"):
        monkeypatch.setattr(alberti, name, partial(getattr(alberti, name), overwrite=True, **brief))
    monkeypatch.setattr(embedding, "ENGLISH", classifier)
    monkeypatch.setattr(Server, "run_until_stopped", serve_one_request)
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, {"frame": pandas.read_csv(reviews)})
        elif language == "toml":
            Path("run.toml").write_text(block)
            rows = [{"review": text, "label": label} for text, label in tiny.reviews(80)]
            assert alberti.fit(rows, "from-toml", settings="run.toml").training["steps"] == 2
        for arguments, runs in commands(language, block) if language in ("sh", "console") else ():
            name, first = arguments[:2]
            if not runs:
                typer.main.get_command(app).commands[name].make_context(name, arguments[1:])
                continue
            if first in given and not Path(first).exists():
                given[first]()
            own_base = (
                "--base" in arguments and Path(arguments[arguments.index("--base") + 1]).exists()
            )
            if not own_base and (name in ("build", "fit", "inspect") or "--base" in arguments):
                arguments += ["--base", classifier]  # the last of a repeated option wins
            outcome = cli(*arguments, *SHORTER.get(name, ()), stdin="a fine film\n")
            assert outcome.code == 0, (arguments, outcome.stderr)
            if name == "suggest":
                fill_in(outcome.json["output"], page)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
        ]
