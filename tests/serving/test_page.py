"""The page, in a real browser."""

import json
import os
import shutil
import subprocess

import pytest
import support
import tiny
from playwright.sync_api import expect, sync_playwright

MARKUP = "<script>document.title='taken'</script><img src=x>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        support.unavailable("Chromium is not installed")
    with sync_playwright() as driver:
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where it cannot have its sandbox
        yield driver.chromium.launch(executable_path=path, args=QUIET, chromium_sandbox=not as_root)


@pytest.fixture
def visit(browser, serve):
    page, strays = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", strays.append)
    page.on("request", lambda request: "//127.0.0.1:" in request.url or strays.append(request.url))
    page.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)

    def start(model, loading=None, **options):
        page.goto(serve(model, loading, **options).server.url)
        expect(page.locator("#about")).not_to_be_empty()
        return page

    yield start
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not strays


def test_by_keyboard_alone_with_markup_in_a_text_and_a_label(visit, tmp_path):
    page = visit(tiny.save(tmp_path / "m", [MARKUP, "plain"], exits=True), {"exit_threshold": 0.01})
    page.keyboard.type(f"it's {MARKUP}")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".score")).to_have_count(2)
    expect(page.locator("#result")).to_contain_text(MARKUP)
    expect(page.locator("#facts")).to_contain_text("left after pass 1 of 3")
    assert page.locator("main script, main img").count() == 0
    assert page.title() == "m · Alberti"
    line = page.locator("#curl").inner_text()
    reply = subprocess.check_output(["sh", "-c", f"{line} --silent --noproxy '*'"])
    [answer] = json.loads(reply)["results"]
    expect(page.locator(".score").first).to_contain_text(f"{answer['score']:.1%}")


def test_entities_are_marked_after_an_emoji(visit, tuned):
    page = visit(tuned("tag").output)
    page.get_by_label("Text", exact=True).fill("😀 the John film in New York")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("mark").last).to_have_text("New Yorkplace")


def test_an_answer_is_marked_once_the_key_is_given(visit, tuned):
    page = visit(tuned("qa").output, api_key="secret")
    page.get_by_label("Key").fill("secret")
    page.keyboard.press("Tab")
    page.get_by_label("Question").fill("where?")
    page.get_by_label("Passage").fill("a mary film in New York")
    page.get_by_role("button").click()
    expect(page.locator("mark")).to_have_text("New York")
    assert "secret" not in page.locator("#curl").inner_text()


@pytest.mark.parametrize(
    ("task", "shown"),
    [
        ("regress", ".value"),
        ("multilabel", ".score"),
        ("choice", ".score"),
        ("mask", ".score"),
        ("embed", "pre"),
    ],
)
def test_every_other_task_is_shown(visit, tuned, task, shown):
    page = visit(tuned(task).output)
    page.keyboard.type("a good [MASK]")
    if task == "choice":
        page.get_by_label("Options").fill("good\nbad")
    page.keyboard.press("Control+Enter")
    expect(page.locator(f"#result {shown}").first).to_be_visible()
