"""What `fit` gives the loop, made without a run."""

import torch

from alberti.data import ReadOptions
from alberti.training.heads.start import InitialHead
from alberti.training.job import load_job
from alberti.training.reading import Sources, read_rows, split_rows
from alberti.training.tune import for_tuning, make_objective


def objective_for(rows, settings):
    read = read_rows(Sources(rows, None, None, ReadOptions()), settings)
    job = load_job(split_rows(read, settings), settings)
    start = for_tuning(job.data(), settings, InitialHead())
    return make_objective(*start, settings, torch.device("cpu"))
