"""A preset's speed on this machine, with random weights."""

import time
from collections.abc import Callable

import torch

from alberti import machine
from alberti.config import Head
from alberti.engine.network import Network
from alberti.nn import Model
from alberti.presets import PRESETS
from alberti.text import Tokens, pack

TEXTS, LENGTH = 2, 128


def preset_speeds(name: str) -> dict[str, float]:
    config, head = PRESETS[name], Head("sequence", 2)
    model, batch = Model(config, head).train(), pack([Tokens(list(range(LENGTH)), LENGTH)] * TEXTS)
    ids, lengths = torch.as_tensor(batch.ids), torch.as_tensor(batch.lengths)
    model(ids[:2], lengths.new_tensor([2])).sum().backward()  # This allocates the gradients.
    training = _tokens_a_second(lambda: model(ids, lengths).sum().backward())
    network = Network(config, head, model.weights(), threads=machine.cpu_count())
    return {
        "parameters": config.parameters,
        "flops_per_token": config.flops_per_token(LENGTH),
        "training_tokens_per_second": training,
        "inference_tokens_per_second": _tokens_a_second(lambda: network(batch)),
    }


def _tokens_a_second(run: Callable[[], object]) -> float:
    count, clock = 0, time.perf_counter()
    while not count or time.perf_counter() - clock < 2:
        run()
        count += 1
    return count * TEXTS * LENGTH / (time.perf_counter() - clock)
