"""What a model can do with no tuning: fill masks, and embed."""

import json
import shutil

import numpy as np
import pytest
import support
import torch
import transformers

import alberti

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A man is playing a guitar.", "Hi"]


def test_the_hub_model_fills_masks(cli):
    folder = support.hub("albert/albert-base-v2")
    texts = ["-t", "The capital of France is [MASK].", "-t", "She drank a [MASK] of [MASK] tea."]
    one, two = cli("predict", folder, *texts).rows
    assert one["masks"][0][0]["token"] == "paris"
    assert [len(fillers) for fillers in two["masks"]] == [5, 5]
    assert two["masks"][0][0]["token"] in ("cup", "glass", "sip")
    refusal = cli("predict", folder, "-t", "a fine film")
    assert refusal.code == 2
    assert "no trained head" in refusal.stderr


def test_masks_past_the_first_window_are_filled(tuned):
    [answer] = alberti.load(tuned("mask").output).predict(["[MASK] . " * 70], top_k=2)
    assert [len(fillers) for fillers in answer.masks] == [2] * 70


def test_labelled_masks_are_scored(tuned):
    rows = [{"text": "john lives in [MASK] .", "label": "paris"}]
    assert alberti.evaluate(tuned("mask").output, rows)["masks"] == 1
    with pytest.raises(alberti.DataError, match="Row 1 has 1"):
        alberti.evaluate(tuned("mask").output, [rows[0] | {"label": "new york"}])


@torch.no_grad()
def hidden_states(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder)
    return [model(**tokenizer(text, return_tensors="pt"))[0][0].numpy() for text in TEXTS]


def test_any_model_embeds(classifier):
    states = hidden_states(classifier)
    mean = alberti.load(classifier, task="embed").logits(TEXTS)
    first = alberti.load(classifier, task="embed", pooling="first").predict(TEXTS)
    np.testing.assert_allclose(mean, [rows.mean(0) for rows in states], atol=1e-4)
    np.testing.assert_allclose([a.embedding for a in first], [s[0] for s in states], atol=1e-4)


def test_a_sentence_transformers_folder_has_its_own_way(tmp_path):
    folder = shutil.copytree(support.hub(MINILM), tmp_path / "m")
    states = hidden_states(folder)

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def pool_by(mode):
        (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))

    model = alberti.load(folder)
    assert (model.task.max_length, model.task.truncate) == (256, True)
    np.testing.assert_allclose(model.logits(TEXTS), unit([s.mean(0) for s in states]), atol=1e-5)
    pool_by("cls_token")
    first = alberti.load(folder).logits(TEXTS)
    np.testing.assert_allclose(first, unit([rows[0] for rows in states]), atol=1e-5)
    pool_by("max_tokens")
    with pytest.raises(alberti.UsageError, match="max_tokens"):
        alberti.load(folder)
    assert alberti.load(folder, pooling="mean").logits(TEXTS).shape == (2, 384)
