"""Exports as C and as WebAssembly, run as their users would. Each is compiled only once."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from threading import Thread

import pytest
import support
import tiny
from playwright.sync_api import expect, sync_playwright

import alberti
from alberti import checkpoint
from alberti.exporting import standalone_check, toolchain
from alberti.exporting.model_bytes import model_bytes
from alberti.exporting.sources import c_sources
from alberti.publishing import save_model
from alberti.text import tokenizer

pytestmark = pytest.mark.slow

STORED = support.ROOT / "tests/formats"
TASKS = ("classify", "multilabel", "regress", "tag", "embed")
MARKUP = '<img src=x> "é" \\'
ODD = ["", "Café\tscenes 好 ☺ 😀", "a \0 b \x1a", "plot New York is mary", "a good film , " * 200]
TEXTS = [text for text, _ in tiny.reviews(30)] + ODD
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or support.unavailable(
        f"{names[0]} is not installed"
    )


@pytest.fixture(scope="module", autouse=True)
def tables_made_once():
    """A tokenizer's table of every character takes a second, and these models have the same few."""
    made, make = {}, tokenizer.tokenizer_sections

    def once(backend, *, complete):
        if (key := (backend.to_str(), complete)) not in made:
            made[key] = make(backend, complete=complete)
        return made[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer, "tokenizer_sections", once)
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory, tuned):
    """A tiny model in int8: for one of the tasks, for pairs, with odd labels, or with exit 0."""

    @cache
    def make(name):
        if name == "exits":
            return STORED / "shortcuts-3/taught"
        folder = tmp_path_factory.mktemp(name)
        source = tuned(name).output if name == "tag" else STORED / "model-3" / name
        if name not in TASKS:
            source = tiny.save(folder / "fp32", [MARKUP, "b", "c"])
        if name == "abstaining":
            stored = checkpoint.read(make("classify"))
            answers = alberti.load(make("classify")).predict(TEXTS)
            low, high = max(pairwise(sorted(a.score for a in answers)), key=lambda p: p[1] - p[0])
            task = stored.task | {"min_score": (low + high) / 2}
            save_model(replace(stored, task=task), folder / "sure")
            return folder / "sure"
        if name == "pairs":
            stored = checkpoint.read(source)
            save_model(replace(stored, task=stored.task | {"texts": 2}), source := folder / "pairs")
        texts = [{"text": t, "pair": t} for t in TEXTS[:8]] if name == "pairs" else TEXTS[:8]
        return alberti.quantize(source, texts, folder / "int8", min_agreement=0).output

    return make


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    @cache
    def make(name, kind):
        return alberti.export(model(name), tmp_path_factory.mktemp(kind), format=kind).output

    return make


def run(command, folder, lines, **options):
    given = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
    return subprocess.run(command, cwd=folder, input=given, capture_output=True, **options)


def answers_of(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def example(kind):
    """The check has built the program from the export's own files, by the documented line."""
    program = [toolchain.c_program()] if kind == "c" else [installed("node"), "example.mjs"]
    return [*program, "model.alberti"]


def assert_alike(found, expected, tolerance):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_alike(ours, theirs, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)
    else:
        assert found == expected


@pytest.mark.parametrize("kind", ["c", "wasm"])
@pytest.mark.parametrize("name", [*TASKS, "exits", "pairs", "markup", "abstaining"])
def test_the_example_answers_as_predict_does(model, export, name, kind):
    inputs = list(zip(TEXTS, reversed(TEXTS), strict=True))[5:] if name == "pairs" else TEXTS
    inputs = [i for i in inputs if name != "pairs" or "\t" not in i[0]]
    lines = ["\t".join(pair) for pair in inputs] if name == "pairs" else inputs
    found = answers_of(run(example(kind), export(name, kind), lines))
    expected = [answer.to_dict() for answer in alberti.load(model(name)).predict(inputs)]
    # WebAssembly has no fused multiply-add, so now and then an int8 level moves by one.
    assert_alike(found, expected, {"c": 0, "wasm": 0.01}[kind])
    assert name != "tag" or any(answer["entities"] for answer in found)
    assert name != "abstaining" or len({answer["label"] is None for answer in found}) == 2
    assert name != "exits" or len({answer["depth"] for answer in found}) > 1


@pytest.mark.parametrize("kind", ["c", "wasm"])
def test_the_example_reads_pairs_on_request_if_the_model_takes_either(model, export, kind):
    pairs = [("a good film", "a dull plot"), ("good", "")]
    done = run([*example(kind), "--pairs"], export("embed", kind), map("\t".join, pairs))
    expected = alberti.load(model("embed")).predict(pairs)
    assert_alike(answers_of(done), [answer.to_dict() for answer in expected], 0.01)


def test_an_export_has_the_files_and_the_command_that_the_manual_names(cli, model, tmp_path):
    folder = tmp_path / "out"
    found = cli("export", model("classify"), "-o", folder, "--format", "c").json
    assert found["command"] == "cc -O2 *.c -lm -pthread && ./a.out model.alberti"
    assert found["max_difference"] == 0
    assert {name: (folder / name).read_text("utf-8") for name in c_sources()} == c_sources()
    found = cli("export", model("classify"), "-o", folder, "--format", "wasm", "--overwrite").json
    assert found["command"] == "node example.mjs model.alberti"
    names = {path.name for path in folder.iterdir()} - {"alberti-files.json"}
    assert names == {"model.alberti", "alberti.wasm", "alberti.mjs", "example.mjs"}
    (folder / "example.mjs").write_text("edited")
    outcome = cli("export", model("classify"), "-o", folder, "--format", "wasm", "--overwrite")
    assert "example.mjs would be lost" in outcome.stderr
    assert (folder / "example.mjs").read_text() == "edited"


def test_every_shared_name_in_a_c_export_starts_with_alberti():
    table = subprocess.check_output(
        ["nm", "-g", "--defined-only", toolchain.c_program()], text=True
    )
    names = {line.split()[-1] for line in table.splitlines()}
    others = {name for name in names if not name.startswith(("alberti_", "_")) and "@" not in name}
    assert "alberti_load" in names
    assert others <= {"main", "data_start"}


@pytest.mark.parametrize("kind", ["c", "wasm"])
def test_the_example_reads_any_bytes_and_explains_bad_input(model, export, kind, tmp_path):
    folder = export("classify", kind)
    found = answers_of(run(example(kind), folder, b"good \xff film\r\n\ndull"))
    expected = alberti.load(model("classify")).predict(["good \ufffd film", "", "dull"])
    assert_alike(found, [answer.to_dict() for answer in expected], 0.01)
    (tmp_path / "cut").write_bytes((folder / "model.alberti").read_bytes()[:-100])
    for done, words in (
        (run([*example(kind)[:-1], tmp_path / "cut"], folder, ["good"]), b"damaged"),
        (run([*example(kind)[:-1], tmp_path / "absent"], folder, ["good"]), b"such file"),
        (run([*example(kind)[:-1], folder], folder, ["good"]), b"a directory"),
        (run(example(kind), export("pairs", kind), ["good"]), b"tab"),
    ):
        assert (done.returncode, done.stdout) == (2, b"")
        assert words in done.stderr


@pytest.mark.parametrize("kind", ["c", "wasm"])
@pytest.mark.parametrize(("name", "reason"), [("classify", "alberti quantize"), ("qa", "onnx")])
def test_a_model_that_c_cannot_run_is_refused(cli, tmp_path, kind, name, reason):
    outcome = cli("export", STORED / "model-3" / name, "-o", tmp_path / "out", "--format", kind)
    assert outcome.code == 2
    assert reason in outcome.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["c", "wasm"])
def test_an_export_that_answers_otherwise_is_not_written(model, tmp_path, monkeypatch, kind):
    other = model_bytes(alberti.load(model("markup")))
    monkeypatch.setattr("alberti.exporting.standalone.model_bytes", lambda _: other)
    with pytest.raises(alberti.CheckFailed, match="differ from the engine's"):
        alberti.export(model("classify"), tmp_path / "out", format=kind)
    assert not (tmp_path / "out").exists()


def test_another_class_passes_the_check_only_in_a_near_tie(model, monkeypatch):
    predictor = alberti.load(model("classify"))
    [answer] = predictor.predict(["a good film"], top_k=2)
    best, second = answer.top
    lines = [json.dumps({"label": second.label, "score": best.score})]
    monkeypatch.setattr(standalone_check, "NEAR_TIE", 0.99 * second.score / best.score)
    assert not standalone_check.compare(lines, predictor, [("a good film",)]).any()
    monkeypatch.setattr(standalone_check, "NEAR_TIE", (1 + second.score / best.score) / 2)
    with pytest.raises(alberti.CheckFailed):
        standalone_check.compare(lines, predictor, [("a good film",)])


def test_a_missing_toolchain_is_asked_for_by_name(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(alberti.UsageError, match=r"ziglang.*\[export\]"):
        alberti.export(model("classify"), tmp_path / "out", format="wasm")


def test_format_may_still_name_that_of_the_data(cli, model, tmp_path):
    (tmp_path / "texts.csv").write_text("good, bad\nfine, dull\ngood\n")
    arguments = [
        "export",
        model("classify"),
        "-o",
        tmp_path / "out",
        "--data",
        tmp_path / "texts.csv",
    ]
    assert "onnx, c or wasm" in cli(*arguments, "--format", "rust").stderr
    assert cli(*arguments, "--format", "lines").json["examples"] == 3
    assert (tmp_path / "out/model.onnx").exists()


def test_the_module_takes_options_and_reuses_its_memory(model, export):
    script = """
        import { readFileSync as read } from "node:fs";
        import { load } from "./alberti.mjs";
        const instantiate = WebAssembly.instantiate;
        let instance;
        WebAssembly.instantiate = async (module) => (instance = await instantiate(module));
        const model = await load(read("model.alberti"), read("alberti.wasm"));
        const texts = JSON.parse(read(0, "utf8"));
        const sizes = Array.from({ length: 30 }, () => {
          model.predict(texts);
          return instance.exports.memory.buffer.byteLength;
        });
        const errors = [() => model.predict([1]), () => model.predict([["a", "b", "c"]]),
          () => model.predict(["a"], { top_k: 2 })].map((call) => {
            try { call(); } catch (error) { return error.name; }
          });
        const answers = model.predict(texts, { topK: 2, minScore: 0.99 });
        console.log(JSON.stringify([model.labels, answers, sizes, errors, model.predict([])]));
    """
    command = [installed("node"), "--input-type=module", "--eval", script]
    [found] = answers_of(run(command, export("markup", "wasm"), [json.dumps(TEXTS)]))
    labels, answers, sizes, errors, none = found
    expected = alberti.load(model("markup")).predict(TEXTS, top_k=2, min_score=0.99)
    assert_alike(answers, [answer.to_dict() for answer in expected], 0.01)
    assert (labels, errors, none) == ([MARKUP, "b", "c"], ["TypeError"] * 3, [])
    assert len(set(sizes[2:])) == 1


def test_the_go_example_calls_a_c_export(model, export, tmp_path):
    folder = shutil.copytree(export("exits", "c"), tmp_path / "program")
    shutil.copytree(support.ROOT / "examples/go", folder, dirs_exist_ok=True)
    quick = {"CGO_CFLAGS": "-O0", "GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off"}
    command = [installed("go"), "run", ".", "model.alberti"]
    found = answers_of(run(command, folder, TEXTS, env=os.environ | quick))
    expected = alberti.load(model("exits")).predict(TEXTS)
    assert found == [{"label": answer.label, "score": answer.score} for answer in expected]


@pytest.fixture(scope="module")
def browser():
    path = installed("chromium", "chromium-browser")
    with sync_playwright() as driver:
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where it cannot have its sandbox
        yield driver.chromium.launch(executable_path=path, args=QUIET, chromium_sandbox=not as_root)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", errors.append)
    expect.set_options(timeout=30_000)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not errors


def test_the_page_answers_as_one_types_with_no_server(page, model, export):
    page.context.set_offline(True)
    page.goto((support.ROOT / "examples/web/index.html").as_uri())
    page.locator("#folder").set_input_files(model("markup"))
    expect(page.locator("#status")).to_contain_text("The folder has no alberti.mjs")
    page.locator("#folder").set_input_files(export("markup", "wasm"))
    expect(page.locator("#text")).to_be_enabled()
    typed = ""
    for more in ("a good film", " with a dull plot"):
        page.locator("#text").press_sequentially(more)
        [answer] = alberti.load(model("markup")).predict([typed := typed + more], top_k=5)
        cells = page.locator("#answer td").all_text_contents()
        assert cells[::3] == [entry.label for entry in answer.top]
        assert [*map(float, cells[2::3])] == pytest.approx([e.score for e in answer.top], abs=0.01)


def test_the_page_finds_an_export_that_is_published_beside_it(page, model, export, tmp_path):
    folder = shutil.copytree(export("tag", "wasm"), tmp_path / "site")
    shutil.copy(support.ROOT / "examples/web/index.html", folder)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        expect(page.locator("#text")).to_be_enabled()
        server.shutdown()
    page.locator("#text").fill(text := "plot New York is mary")
    [answer] = alberti.load(model("tag")).predict([text])
    assert answer.entities
    names = page.locator("#answer td:first-child")
    expect(names).to_have_text([f"{entity.text}: {entity.label}" for entity in answer.entities])
