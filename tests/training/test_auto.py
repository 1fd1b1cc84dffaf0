"""`--base auto`, with tiny encoders in place of the hub's and a made-up speed for each."""

import logging

import pytest
import tiny

import alberti
from alberti import checkpoint
from alberti.training import bases
from alberti.training.heads import fitting as head_fitting
from alberti.training.heads.states import FrozenEncoder
from alberti.training.linear import fit_linear

ROWS, UNSEEN = tiny.reviews(200), tiny.reviews(100, seed=7)
PAIRS = [(text, "a film", label) for text, label in ROWS]
SMALL = {"hidden_size": 16, "passes": tiny.plan_passes(4, share="none"), "family": "bert"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def make(albert, small, seconds_per_token=1e-6):
        wide = tiny.with_telling_words(tmp_path / "albert", albert)
        narrow = tiny.with_telling_words(tmp_path / "small", small, projection=False, **SMALL)
        for module in ("training.bases", "pipeline.selection"):
            monkeypatch.setattr(f"alberti.{module}.ALBERT", wide)
        monkeypatch.setattr(bases, "INFERENCE_MODEL", wide)
        monkeypatch.setattr(bases, "WIDE_ENCODERS", (wide,))
        for name in ("SMALL_ENCODERS", "RERANKERS"):
            monkeypatch.setattr(bases, name, [str(tmp_path / "absent"), narrow])

        def speed(encoder, items):
            return seconds_per_token if encoder._model.encoder.config.family == "albert" else 1e-7

        monkeypatch.setattr(FrozenEncoder, "seconds_per_token", speed)
        return wide

    return make


def chosen(result):
    return checkpoint.read_description(result.output).history["settings"]["base"]


def test_the_encoder_that_knows_most_is_taken_with_exits_and_can_be_tuned_again(
    fit, hub, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    hub(albert=0, small=5)
    result = fit(ROWS, base="auto", max_steps=40, lr=1e-3)
    model = checkpoint.read_description(result.output)
    assert (chosen(result), model.config.pooling) == ("small", "mean")
    assert model.history["settings"]["time_budget"] == "10m"
    assert len(model.config.passes) == result.training["base_layers"]
    assert model.config.exits == (len(model.config.passes) > 1)
    assert result.training["why_this_base"] in caplog.text
    assert "absent is not cached" in caplog.text
    first = alberti.load(result.output, depth=1).predict([text for text, _ in UNSEEN])
    assert sum(a.label == label for a, (_, label) in zip(first, UNSEEN, strict=True)) > 90
    assert fit(ROWS, base="auto", max_steps=40, lr=1e-3, resume=True) == result
    # With no correction to the head and no real step, the model must come through as it was.
    monkeypatch.setattr(head_fitting, "fit_linear", lambda *given: fit_linear(*given[:4], False))
    again = fit(ROWS, "again", base=result.output, max_steps=1, lr=1e-9).output
    before, after = (alberti.load(m).logits(["a fine plot"]) for m in (result.output, again))
    assert after == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("rows", [ROWS, PAIRS], ids=["texts", "pairs"])
@pytest.mark.parametrize(("seconds_per_token", "wanted"), [(1e-6, "albert"), (10, "small")])
def test_albert_is_taken_only_if_there_is_time(fit, hub, rows, seconds_per_token, wanted):
    hub(albert=5, small=0, seconds_per_token=seconds_per_token)
    assert chosen(fit(rows, base="auto", max_steps=2)) == wanted


@pytest.mark.parametrize(("seconds_per_token", "mentioned"), [(1e-6, False), (10, True)])
def test_a_long_run_of_the_default_base_mentions_it(fit, hub, caplog, seconds_per_token, mentioned):
    caplog.set_level(logging.INFO)
    fit(PAIRS, base=hub(1, 1, seconds_per_token), max_steps=2)
    assert ("With --base auto" in caplog.text) == mentioned


def test_overwriting_a_finished_run_chooses_again(fit, hub):
    hub(albert=5, small=0)
    assert chosen(fit(ROWS, base="auto", max_steps=2)) == "albert"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bases, "candidate_bases", lambda *_: [*bases.SMALL_ENCODERS])
        again = fit(ROWS, base="auto", max_steps=2, resume=True, overwrite=True)
    assert chosen(again) == "small"


def test_it_cannot_keep_the_shape_of_a_base_that_it_has_yet_to_choose(fit):
    with pytest.raises(alberti.UsageError, match="--keep-shape needs a named --base"):
        fit(base="auto", keep_shape=True)


def test_albert_stays_whole_when_nothing_else_can_do_the_task(fit, hub):
    albert = hub(albert=1, small=1, seconds_per_token=10)
    result = fit([text for text, _ in ROWS], task="mask", base="auto", max_steps=2)
    passes = checkpoint.read_description(albert).config.passes
    assert result.training["base_layers"] == len(passes) > 1
