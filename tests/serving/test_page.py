"""The page, in a real browser."""

import json
import os
import shutil
import subprocess

import pytest
import support
import tiny
from playwright.sync_api import expect, sync_playwright

import alberti

pytestmark = pytest.mark.slow

MARKUP = "<script>document.title='taken'</script><img src=x>"
STORED = support.ROOT / "tests/formats"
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
    page, strays = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True), []
    page.on("pageerror", strays.append)
    page.on("request", lambda request: "//127.0.0.1:" in request.url or strays.append(request.url))
    page.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)

    def start(model, loading=None, **options):
        page.client = serve(model, loading, **options)
        page.goto(page.client.server.url)
        expect(page.locator("#about")).not_to_be_empty()
        return page

    yield start
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not strays


def run(page, **fields):
    for name, text in fields.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#output[aria-busy]")).to_have_count(0)
    return page.locator("#result")


def stop(page):
    page.client.server.stop()
    page.client.thread.join()


def answer_with(page, answer):
    """Put this answer in place of the model's."""

    def replace(route):
        route.fulfill(response=route.fetch(), json={"results": [answer]})

    page.route("**/v1/predict", replace)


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
    page.get_by_role("button", name="Run").click()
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


def test_an_answer_goes_with_its_text_and_a_silent_server_times_out(visit, classifier):
    page = visit(classifier)
    expect(run(page, first="a good film")).to_contain_text("pos")
    page.locator("#first").fill("a bad film")
    expect(page.locator("#output")).to_be_hidden()
    expect(page.locator("#curl")).to_be_hidden()

    page.clock.install()
    page.route("**/v1/predict", lambda route: None)  # never answered
    with page.expect_request("**/v1/predict"):
        page.keyboard.press("Control+Enter")
    expect(page.locator("#output[aria-busy=true] #result")).to_have_text("Running…")
    page.clock.fast_forward(61_000)
    expect(page.locator("#result")).to_contain_text("no answer in 60 seconds")
    expect(page.locator("#output[aria-busy]")).to_have_count(0)


def test_a_reply_to_an_earlier_text_is_not_shown(visit, classifier):
    page = visit(classifier)
    page.route("**/v1/predict", lambda route: None, times=1)
    page.locator("#first").fill("a good film")
    with page.expect_request("**/v1/predict"):
        page.keyboard.press("Control+Enter")
    with page.expect_event("requestfailed"):
        page.locator("#first").fill("a bad film")
    expect(page.locator("#output")).to_be_hidden()
    expect(run(page).locator(".score").first).to_contain_text("neg")


def test_run_stays_under_the_pointer_while_the_key_is_checked(visit):
    page = visit(STORED / "model-1/embed", api_key="sécret")  # It brings a second field.
    page.get_by_label("Text", exact=True).fill("a good film")
    page.get_by_label("Key").press_sequentially("sécret")
    button = page.get_by_role("button", name="Run")
    place = button.bounding_box()
    button.hover()
    with page.expect_response("**/info") as reply:
        page.mouse.down()
    assert reply.value.json()["task"] == "embed"
    page.wait_for_timeout(100)
    assert button.bounding_box() == place
    page.mouse.up()
    expect(page.locator("#result")).to_contain_text("dimensions")


def test_a_wrong_key_is_called_wrong(visit, classifier):
    page = visit(classifier, api_key="secret")
    expect(run(page, first="a good film")).to_have_text("Enter the server's key.")
    for wrong in ("guess", "密码"):
        expect(run(page, key=wrong)).to_have_text("That key is wrong.")
    expect(page.locator("#key-note")).to_have_text("That key is wrong.")
    page.get_by_label("Key").fill("s")
    expect(page.locator("#key-note")).to_be_empty()
    expect(page.locator("#key[aria-invalid]")).to_have_count(0)
    expect(run(page, key="secret")).to_contain_text("pos")


def test_a_proxy_a_stopped_server_and_another_model_on_its_port(visit, serve, classifier):
    page = visit(classifier)
    for status in (502, 200):
        html = {"status": status, "content_type": "text/html", "body": "<h1>nginx</h1>"}
        page.route("**/v1/predict", lambda route, _, html=html: route.fulfill(**html), times=1)
        expect(run(page, first="a good film")).to_contain_text(f"(HTTP {status}) came from")
    stop(page)
    expect(run(page)).to_contain_text("The server cannot be reached")

    serve(STORED / "model-1/qa", port=page.client.base_url.port)
    expect(run(page)).to_contain_text("It now runs qa.This model needs a passage too.")
    expect(page.locator("h1")).to_have_text("qa")
    assert page.title() == "qa · Alberti"
    expect(page.get_by_label("Passage")).to_be_focused()


def test_a_classifier_from_elsewhere_gets_one_text_unless_it_is_said_to_read_pairs(visit, tmp_path):
    page = visit(tiny.save(tmp_path / "m", ["neg", "pos"]))
    expect(page.locator("#second")).to_be_hidden()
    page.get_by_label("reads pairs").check()
    run(page, first="one", second="two")
    expect(page.locator("#curl")).to_contain_text('"inputs":[["one","two"]]')
    page.get_by_label("reads pairs").uncheck()
    run(page)
    expect(page.locator("#curl")).to_contain_text('"inputs":["one"]')


def test_a_reranker_needs_both_texts_and_its_score_is_explained(visit):
    ranker = STORED / "families-2/electra-ranker"
    page = visit(ranker)
    expect(run(page, first="who")).to_have_text("This model needs a second text too.")
    [answer] = alberti.load(ranker).predict([("who", "mary")])
    result = run(page, second="mary")
    expect(result.locator(".score")).to_have_text(f"How well the two match{answer.score:.3f}")
    expect(result).to_contain_text("From 0 to 1")


def test_a_choice_model_that_was_trained_with_passages_asks_for_one(visit):
    page = visit(STORED / "model-1/choice")
    expect(page.locator("#second-name")).to_have_text("Passage")
    expect(run(page, first="a _ film", options="good")).to_contain_text("needs a passage")
    expect(run(page, second="the plot")).to_contain_text("at least two options")
    expect(run(page, options="good\nbad").locator(".score")).to_have_count(2)


def test_blank_input_is_not_sent_and_a_value_has_its_scale(visit):
    page, sent = visit(STORED / "model-1/regress"), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    expect(page.locator("#second")).to_be_hidden()
    expect(page.get_by_label("reads pairs")).to_be_hidden()
    for blank in ("", " \n", "\u3000\u200b"):
        expect(run(page, first=blank)).to_have_text("Type a text.")
    assert not sent
    expect(run(page, first="good")).to_contain_text("on the scale of the column “price”")


def test_an_answer_deep_in_a_passage_is_brought_into_view_and_its_score_is_one_line(visit):
    page, passage = visit(STORED / "model-1/qa"), "the plot is dull " * 300 + "in paris"
    found = {"answer": "paris", "start": len(passage) - 5, "end": len(passage), "score": 1.0}
    answer_with(page, found | {"top": [found]})
    result = run(page, first="where?", second=passage + " and so on" * 100)
    expect(result.locator("mark")).to_be_in_viewport(ratio=1)
    figure = result.get_by_text("100.0%")
    assert figure.bounding_box()["height"] < 30
    assert figure.evaluate("node => node.scrollWidth <= node.clientWidth")


def test_right_to_left_text_starts_at_the_right(visit):
    page, text = visit(STORED / "model-1/tag"), "דוד גר בתל אביב!"
    spans = [("person", 0, 3), ("place", 7, 15)]
    entities = [
        {"text": text[start:end], "label": label, "start": start, "end": end, "score": 0.5}
        for label, start, end in spans
    ]
    answer_with(page, {"entities": entities})
    box = run(page, first=text).locator(".passage").bounding_box()
    first, second = (mark.bounding_box() for mark in page.locator("mark").all())
    assert first["x"] + first["width"] == pytest.approx(box["x"] + box["width"], abs=1)
    assert second["x"] < first["x"]


def test_ticking_explain_explains_and_a_weight_is_read_by_keyboard_or_touch(visit, classifier):
    page, text = visit(classifier), "the film was lovely."
    expect(run(page, first=text).locator(".value")).to_have_text("pos")
    page.get_by_label("Explain").check()
    [answer] = alberti.load(classifier).predict([text], explain=True)
    shown = [
        f"The weight of {w.text} is {w.weight:+.3g}".replace("-", "−") for w in answer.explanation
    ]
    expect(page.locator(".passage span")).to_have_count(4)
    for key, place in [("Tab", 0), ("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1)]:
        page.keyboard.press(key)
        expect(page.locator("#weight")).to_have_text(shown[place])
    page.get_by_role("button", name="lovely").tap()
    expect(page.locator("#weight")).to_have_text(shown[3])
    page.get_by_label("Explain").uncheck()
    expect(page.locator(".passage")).to_have_count(0)
    expect(page.locator(".value")).to_have_text("pos")


def test_a_long_text_has_a_short_summary_and_a_short_curl_box(visit, classifier):
    page, text = visit(classifier), "the plot is dull " * 300
    phrase = {"text": text, "start": 0, "end": len(text), "weight": 2, "strength": 1}
    answer_with(page, {"label": "neg", "top": [], "explanation": [phrase], "explanation_note": ""})
    summary = run(page, first=text).get_by_text("Most weight")
    expect(summary).to_have_text(f"Most weight: {text[:30]}… +2")
    assert page.locator("#curl").bounding_box()["height"] < 200


def test_it_is_said_when_no_word_decides(visit, classifier):
    page = visit(classifier)
    page.get_by_label("Explain").check()
    result = run(page, first="good good good good")
    expect(result).to_contain_text("No single word decides")
    expect(result).not_to_contain_text("Most weight")


def test_every_option_is_shown_and_limits_are_in_the_pages_words(visit):
    page = visit(STORED / "model-1/choice", max_characters=3000, max_body_bytes=4000)
    options = "\n".join(map(str, range(120)))
    result = run(page, first="a _", second="the plot", options=options)
    expect(result.locator(".score")).to_have_count(120)
    expect(run(page, options="a\n" * 257)).to_have_text("Give at most 256 options.")
    expect(run(page, options="a\nb", second="a" * 2990)).to_have_text(
        "This comes to 3,001 characters, and the server takes 3,000. Shorten it."
    )
    expect(page.get_by_label("Passage")).to_be_focused()
    expect(run(page, second="好" * 2000)).to_contain_text("Try a shorter text.")


def test_candidates_under_no_answer_are_called_rejected(visit):
    page, found = visit(STORED / "model-1/qa"), {"answer": "paris", "score": 0.1}
    answer_with(page, {"answer": None, "score": 0.9, "top": [found]})
    expect(run(page, first="where?", second="in paris")).to_have_text(
        "The passage has no answer.The closest candidates, which the model rejectsparis10.0%"
    )


def test_words_are_coloured_by_weight_and_the_curl_line_is_copied(visit, classifier):
    page = visit(classifier)
    page.get_by_label("Explain").check()
    words = run(page, first="😀 the film was lovely").locator(".passage span")
    [answer] = alberti.load(classifier).predict(["😀 the film was lovely"], explain=True)
    expect(words).to_have_text([word.text for word in answer.explanation])
    strengths = words.evaluate_all("all => all.map(w => +w.style.getPropertyValue('--strength'))")
    assert strengths == pytest.approx([word.strength**0.5 for word in answer.explanation], abs=1e-3)
    expect(words.last).to_have_class("supports")
    expect(page.locator("#result")).to_contain_text("Most weight: lovely +")

    line = page.locator("#curl").inner_text()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.locator("#first").clear()
    page.keyboard.press("Control+V")
    expect(page.locator("#first")).to_have_value(line)


def test_a_model_that_abstains_says_so(visit, tmp_path):
    page = visit(tiny.save(tmp_path / "m", ["a", "b"]), {"min_score": 0.995})
    result = run(page, first="a film")
    expect(result).to_contain_text("Not sure enough to answer.")
    expect(result).to_contain_text("would need a score of 99.5%")
    expect(page.locator(".score")).to_have_count(2)
