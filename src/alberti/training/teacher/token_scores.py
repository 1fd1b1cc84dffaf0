"""A learned score for dropping tokens: how much the answer depends on each, told from its state.

Attention is a poor guide in the first passes, where it has yet to find the telling words.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from alberti.analysis.ridge import fit_ridge
from alberti.checkpoint import Checkpoint, Weights
from alberti.config import RANKING
from alberti.nn import Model
from alberti.nn.layout import Layout
from alberti.tasks import Item
from alberti.text import Packed, batch_by_tokens, pack

FEWEST_TOKENS, MOST_TOKENS = 2, 8  # to fit on, as multiples of the hidden size
BATCH_TOKENS = 512


def with_token_scores(model: Checkpoint, scores: Weights) -> Checkpoint:
    config = replace(model.config, ranked=model.config.ranked or bool(scores))
    return replace(model, config=config, weights=model.weights | scores)


def fit_token_scores(model: Checkpoint, items: Sequence[Item], seconds: float) -> Weights:
    """Fit a linear token score for each pass but the last. Empty if time or text is too short."""
    config = model.config
    if config.pattern != "full" or len(config.passes) == 1:
        return {}
    deadline = time.monotonic() + seconds
    network = Model.of(replace(model, config=replace(config, keep=1.0, ranked=False)))
    sequences = [tokens for item in items for tokens in item.sequences]
    sizes = [len(tokens.ids) for tokens in sequences]
    count = int(np.searchsorted(np.cumsum(sizes), MOST_TOKENS * config.hidden_size)) + 1
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for rows in batch_by_tokens(range(min(count, len(sizes))), sizes, BATCH_TOKENS):
        found.append(_saliency(network, pack([sequences[row] for row in rows])))
        if time.monotonic() > deadline:
            break
    states, saliency = map(np.concatenate, zip(*found, strict=True))
    if len(states) < FEWEST_TOKENS * config.hidden_size:
        return {}
    scores = [fit_ridge(states[:, d], saliency[:, [d]]).weight for d in range(states.shape[1])]
    return {RANKING: np.concatenate(scores)}


def _saliency(network: Model, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
    """The features and targets of the token scores, without `[CLS]` and the last pass.

    The state that enters a pass, `[T, passes, H]`; and the log size of the answer's gradient at
    the one that leaves it, `[T, passes]`, less its text's mean.
    """
    ids, lengths, segments = map(torch.as_tensor, (batch.ids, batch.lengths, batch.segments))
    encoder, positions = network.encoder, Layout(lengths).positions
    states = list(encoder.passes(ids, lengths, segments, None))
    depths = range(len(states)) if encoder.config.exits else [-1]
    total = torch.zeros(())
    for weight, depth in enumerate(depths, 1):
        outputs = network.head(states[depth][positions == 0], None, None, depth)
        if outputs.shape[1] > 1:  # a shift of all the logits would change no answer
            outputs = outputs - outputs.mean(1, keepdim=True)
        total = total + weight * outputs.square().sum()
    gradients = torch.autograd.grad(total, states[:-1])
    sizes = torch.stack([gradient.norm(dim=1) for gradient in gradients], 1).add(1e-20).log()
    texts: Sequence[Tensor] = sizes.split(lengths.tolist())
    saliency = torch.cat([text[1:] - text[1:].mean(0) for text in texts])
    entering = torch.stack([encoder.embeddings(ids, positions, segments), *states[:-2]], 1)
    return entering[positions > 0].detach().half().numpy(), saliency.numpy()
