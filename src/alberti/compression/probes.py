"""How much a frozen encoder knows of the labels after each layer, as told by a linear probe."""

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from alberti.checkpoint import Checkpoint
from alberti.distillation.data import TeacherData
from alberti.engine.network import Network

FEWEST_ROWS, ROWS_PER_LABEL, MOST_ROWS = 64, 12, 1200
PENALTIES = np.logspace(1, 4, 7)


def probe_scores(student: Checkpoint, data: TeacherData, tokens: float) -> np.ndarray:
    """`[layers]`: the share of the labels' variance that a ridge regression explains.

    Each training row is left out in turn. The rows that will give the verdict play no part.
    """
    wanted = max(tokens / data.row_tokens(), FEWEST_ROWS, ROWS_PER_LABEL * len(data.task.labels))
    rows = data.train[: int(min(wanted, MOST_ROWS))]
    task = data.task_for(student.config)
    items = task.encode(rows, student.tokenizer)
    targets = np.stack([target.values for target in task.targets(rows, items)])
    if task.loss_kind == "softmax":
        targets = targets[:, None] == np.unique(targets)
    elif task.loss_kind == "sigmoid":
        targets = targets[:, 0]  # the other half holds weights
    targets = targets.astype(np.float64)
    if not (variance := targets.var(0).mean()):
        return np.zeros(len(student.config.passes))
    network = Network.of(student, threads=torch.get_num_threads())
    states = np.stack([windows.mean(0) for windows in network.trace(items)], 1)  # [layers, rows, H]
    probes = (RidgeCV(PENALTIES).fit(scale(layer.astype(np.float64)), targets) for layer in states)
    return 1 + np.array([probe.best_score_ for probe in probes]) / variance  # each is -MSE
