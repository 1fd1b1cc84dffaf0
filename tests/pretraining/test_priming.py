from dataclasses import replace

import numpy as np
import pytest
import torch

from alberti.nn import PretrainingModel
from alberti.presets import preset
from alberti.pretraining.priming import primed, word_vectors

TOKENS = np.random.default_rng(0).integers(0, 90, 3000).astype("<u2")


@pytest.mark.parametrize("shape", [{}, {"embedding_size": 256, "share": "none"}])
def test_the_first_heads_look_at_their_neighbours(shape):
    config = replace(preset("tiny", layers=2, **shape), vocab_size=100)
    model = PretrainingModel(config)
    model.set_weights(model.weights() | primed(config, TOKENS, 0))
    places = torch.arange(40)
    x = model.encoder.embeddings(torch.tensor(TOKENS[:40].astype(int)), places, 0 * places)
    for attention in model.encoder.attention:
        query, key = (part(x).view(40, 4, -1) for part in (attention.query, attention.key))
        shares = (torch.einsum("qhd,khd->hqk", query, key) / 8).softmax(2)
        for head, aim in zip(shares, (-1, 1, -2, 2), strict=True):
            assert head.diagonal(aim).mean() > 0.5  # of 40 tokens, most goes to that one


def test_words_that_keep_the_same_company_start_together():
    """Token t has the class t // 5, and the classes follow each other in a ring."""
    random = np.random.default_rng(0)
    tokens = np.arange(6000) % 8 * 5 + random.integers(0, 5, 6000)
    vectors = word_vectors(tokens, 50, 8, random)
    alike, classes = vectors[:40] @ vectors[:40].T / 8, np.arange(40) // 5
    same = classes[:, None] == classes
    assert alike[same].min() > 0.9
    assert alike[~same].max() < 0.6
    np.testing.assert_allclose(np.mean(vectors**2, 1), 1)  # those never seen too


@pytest.mark.parametrize("tokens", [[7], [7] * 50, [1, 2, 3]])
def test_next_to_no_text_still_gives_finite_weights(tokens):
    config = replace(preset("tiny"), vocab_size=10)
    weights = primed(config, np.array(tokens, "<u2"), 0)
    assert all(array.shape == config.shapes()[name] for name, array in weights.items())
    assert all(np.isfinite(array).all() for array in weights.values())
