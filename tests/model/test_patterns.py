"""Block and sparse attention, against full attention under a mask that is written out plainly."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
import tiny
import torch
import toy

import alberti
from alberti import checkpoint
from alberti.config import Head
from alberti.data import Example
from alberti.engine.network import Network
from alberti.nn import Model
from alberti.text import pack
from alberti.text.patterns import attention_groups, global_tokens

SPAN, HEADS = 5, 8


def dense_mask(tokens, pattern, question):
    length = len(tokens.ids)
    hubs = {0, tokens.second - 1, length - 1, *(range(tokens.second) if question else ())}

    def sees(head, i, j):
        if i in hubs or j in hubs:
            return True
        if pattern == "sparse":
            return abs(i - j) <= SPAN
        block = i // SPAN + (1, 1, -1, -1, 0, 0, 0, 0)[head]
        return j // SPAN == (block if 0 <= block * SPAN < length else i // SPAN)

    return torch.tensor(
        [[[sees(h, i, j) for j in range(length)] for i in range(length)] for h in range(HEADS)]
    )


@pytest.mark.parametrize("pattern", ["block", "sparse"])
@pytest.mark.parametrize("kind", ["sequence", "token", "span"])
def test_it_equals_a_dense_masked_reference(pattern, kind, monkeypatch):
    config, head = replace(tiny.CONFIG, heads=HEADS, pattern=pattern, span=SPAN), Head(kind, 2)
    weights = tiny.random_weights(config.shapes() | head.shapes(config))
    ours, dense = Model(config, head).eval(), Model(replace(config, pattern="full"), head).eval()
    sequences = oracle.ragged(
        config.vocab_size, (23, 2, 41, 5, 1, 10), reads_all=kind != "sequence"
    )

    def run(model, part):
        batch = pack(part)
        return model(*map(torch.as_tensor, (batch.ids, batch.lengths, batch.segments, batch.reads)))

    for model in (ours, dense):
        model.set_weights(weights)
    found, wanted, attend = (
        run(ours, sequences),
        [],
        torch.nn.functional.scaled_dot_product_attention,
    )
    for tokens in sequences:
        mask = dense_mask(tokens, pattern, kind == "span")
        monkeypatch.setattr(
            torch.nn.functional,
            "scaled_dot_product_attention",
            lambda q, k, v, mask=mask, **_: attend(q, k, v, mask[None, :, : q.shape[2]]),
        )
        wanted.append(run(dense, [tokens]))
    torch.testing.assert_close(found, torch.cat(wanted), atol=1e-5, rtol=0)
    for outputs in (found, torch.cat(wanted)):
        outputs.sin().sum().backward()
    for a, b in zip(ours.parameters(), dense.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-4, rtol=1e-4)
    engine = Network(config, head, weights, threads=1)
    for engine.engine.batch_tokens in (512, 30):
        np.testing.assert_allclose(engine(pack(sequences)), found.detach(), atol=1e-5)


@pytest.mark.parametrize("pattern", ["block", "sparse"])
def test_the_scores_grow_with_the_length_and_not_its_square(pattern):
    def scores(length):
        marks = global_tokens(np.array([length]), np.zeros(length, int), question=False)
        groups = attention_groups(np.array([length]), marks, (pattern, 128, 12), None)
        return sum(group.queries.size * group.keys.shape[-1] for group in groups)

    assert scores(4096) == 4 * scores(1024) < 4096**2 / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "task"), [("block", "qa"), ("sparse", "tag"), ("block", "regress")]
)
def test_a_model_is_switched_stretched_tuned_and_shipped(tuned, tmp_path, pattern, task):
    rows, long = toy.rows(task, 200), {"attention": pattern, "attention_span": 4, "max_length": 200}
    result = alberti.fit(
        rows, tmp_path / "m", base=tuned(task).output, **tiny.QUICK | long | {"max_steps": 40}
    )
    assert result.scores[result.metric] > 0.85
    about = alberti.info(result.output)
    assert (about["attention"], about["max_positions"], about["opens_in_transformers"]) == (
        pattern,
        200,
        False,
    )
    small = alberti.quantize(result.output, rows, tmp_path / "int8", min_agreement=0.95).output
    [row] = alberti.load(small).rows([("where?", "film " * 150) if task == "qa" else "film " * 150])
    assert len(row.item.sequences) == 1
    exported = alberti.export(result.output, tmp_path / "out")
    assert f"the work that {pattern} attention skips" in exported.not_kept


@pytest.mark.slow
def test_a_stretched_length_is_inherited(classifier, reviews, tmp_path):
    brief, long = tiny.QUICK | {"max_steps": 1}, {"attention": "sparse", "max_length": 2048}
    alberti.fit(reviews, tmp_path / "long", base=classifier, **brief | long)
    alberti.fit(reviews, tmp_path / "again", base=tmp_path / "long", **brief)
    for task in (None, "embed"):
        assert alberti.load(tmp_path / "again", task=task).task.max_length == 2048
    alberti.distill(tmp_path / "long", reviews, tmp_path / "small", student="tiny", **brief)
    assert alberti.info(tmp_path / "small")["attention"] == "sparse"
    thin = {"attention": "full", "keep_tokens": 0.8}
    alberti.distill(tmp_path / "long", reviews, tmp_path / "thin", **brief | thin)
    config = alberti.load(tmp_path / "thin").config
    assert (config.pattern, config.keep) == ("full", 0.8)


def test_inspect_refuses_the_length_that_fit_would(classifier, reviews):
    with pytest.raises(alberti.UsageError, match="--max-length is at most 4096"):
        alberti.inspect(reviews, base=classifier, max_length=9000)


def test_long_windows_read_a_passage_little_more_than_once(tuned):
    model = alberti.load(tuned("qa").output)
    task, example = replace(model.task, max_length=4096), Example("where?", "film " * 10_000)
    assert task.encode([example], model.tokenizer)[0].size < 13_000


def test_a_longer_student_keeps_the_teachers_logits(tuned, tmp_path):
    """The mask task has nothing else to learn from, and these texts fit either length."""
    options = tiny.QUICK | {"max_steps": 1, "attention": "block", "max_length": 200}
    alberti.distill(tuned("mask").output, toy.rows("mask", 60), tmp_path / "m", **options)
    assert alberti.info(tmp_path / "m")["max_positions"] == 200


def test_a_student_with_a_pattern_exits_alike_in_any_batch(classifier, reviews, tmp_path):
    options = {
        **tiny.QUICK,
        "max_steps": 20,
        "attention": "sparse",
        "attention_span": 2,
        "layers": 3,
    }
    alberti.distill(classifier, reviews, tmp_path / "m", **options)
    texts = [text for text, _ in tiny.reviews(30)]
    logits = alberti.load(tmp_path / "m", depth=1).logits(texts)
    threshold = float(np.median(torch.tensor(logits).softmax(1).max(1).values))
    model = alberti.load(tmp_path / "m", exit_threshold=threshold)
    np.testing.assert_allclose(
        model.logits(texts), [model.logits([t])[0] for t in texts], atol=1e-5
    )
    assert alberti.export(model, tmp_path / "out", data=texts).max_difference < 1e-3
    assert checkpoint.read(tmp_path / "m").config.pattern == "sparse"
