"""The training step that `fit` runs, without the loop around it, so that it can be measured."""

from typing import Any

import torch
from common import BASE

from alberti.data import ReadOptions
from alberti.training.heads.start import InitialHead
from alberti.training.job import load_job
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.hardware import MAX_TOKENS
from alberti.training.loop.stepper import Stepper
from alberti.training.reading import Sources, read_split
from alberti.training.settings import FitSettings
from alberti.training.tune import for_tuning, make_objective


def stepper(rows: list[tuple[str, str]], **given: Any) -> Stepper:
    settings, cpu = FitSettings(**{"base": BASE, **given}), torch.device("cpu")
    job = load_job(read_split(Sources(rows, rows, None, ReadOptions()), settings), settings)
    objective = make_objective(*for_tuning(job.data(), settings, InitialHead()), settings, cpu)
    tokens = settings.max_batch_tokens or MAX_TOKENS["cpu"]
    return Stepper(objective, Cluster(cpu), settings, precision="fp32", max_batch_tokens=tokens)
