"""One step of training, or one validation, over micro-batches and ranks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from alberti.text import batch_by_tokens
from alberti.training.loop.cluster import Cluster
from alberti.training.loop.hardware import autocast
from alberti.training.loop.lamb import Lamb
from alberti.training.loop.objective import Objective
from alberti.training.settings import LoopSettings

MAX_NORM = 1.0
FIRST_SCALE = 2.0**12


class Step(NamedTuple):
    loss: float
    norm: float  # of the gradient, before clipping

    @property
    def applied(self) -> bool:
        return math.isfinite(self.norm)


class Stepper:
    def __init__(
        self,
        objective: Objective,
        cluster: Cluster,
        settings: LoopSettings,
        *,
        precision: str,
        max_batch_tokens: int,
    ) -> None:
        self.objective, self.cluster, self.settings = objective, cluster, settings
        self.precision, self.max_batch_tokens = precision, max_batch_tokens
        self.model = objective.model
        self.trainable = {k: p for k, p in self.model.named_weights().items() if p.requires_grad}
        # All gradients are views of one buffer, to be summed over ranks in one call. Overlapping
        # that with the backward pass gains nothing: a shared gradient is complete only at its end.
        sizes = [p.numel() for p in self.trainable.values()]
        self.gradient = torch.zeros(sum(sizes), device=cluster.device)
        for p, view in zip(self.trainable.values(), self.gradient.split(sizes), strict=True):
            p.grad = view.view_as(p)
        self.restart()

    def reset(self) -> None:
        """Give the model its first weights, the same on every rank."""
        with autocast(self.cluster.device, self.precision):
            self.objective.reset()
        for p in self.trainable.values():
            self.cluster.copy_from_main(p.detach())

    def restart(self) -> None:
        """Forget the optimiser's moments and the loss scale."""
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, p in self.trainable.items():
            decay = self.settings.weight_decay if p.ndim > 1 else 0.0
            groups.setdefault((self.objective.rates[name], decay), []).append(p)
        tensors = [
            {"params": params, "share": share, "weight_decay": decay}
            for (share, decay), params in groups.items()
        ]
        self.optimizer = (
            Lamb(tensors)
            if self.objective.optimizer == "lamb"
            else torch.optim.AdamW(tensors, eps=1e-6, fused=True)
        )
        self.scaler = torch.amp.GradScaler(
            self.cluster.device.type, FIRST_SCALE, enabled=self.precision == "fp16"
        )

    def backward(self, rows: Sequence[int], step: int) -> float:
        """Compute this rank's part of the whole batch's gradient, and of its loss."""
        objective, cluster = self.objective, self.cluster
        total = sum(objective.weights[row] for row in rows) or 1.0
        mine = sorted(rows, key=objective.sizes.__getitem__)[cluster.rank :: cluster.size]
        # The seed and the step are the whole random state, so a checkpoint needs no other.
        seeds = np.random.SeedSequence([self.settings.seed, step, cluster.rank])
        _seed(int(seeds.generate_state(1)[0]), cluster.device)
        self.model.train()
        self.gradient.zero_()
        loss = torch.zeros((), device=cluster.device)
        self.scaler.scale(loss)  # The scaler sets itself up here, even on a rank with no rows.
        for batch in batch_by_tokens(mine, objective.sizes, self.max_batch_tokens):
            too_big = sum(objective.sizes[row] for row in batch) > self.max_batch_tokens
            checkpointing = self.settings.checkpointing or too_big
            with autocast(self.cluster.device, self.precision):
                part = objective.loss(batch, step, checkpointing=checkpointing) / total
            self.scaler.scale(part).backward()
            loss += part.detach()
        return float(loss)

    def step(self, rows: Sequence[int], step: int, rate: float) -> Step:
        """Learn from a batch, unless its gradient is not finite."""
        loss = torch.tensor(self.backward(rows, step), device=self.cluster.device)
        self.cluster.sum(loss)
        self.cluster.sum(self.gradient)
        self.scaler.unscale_(self.optimizer)
        norm = float(torch.nn.utils.clip_grad_norm_(self.trainable.values(), MAX_NORM))
        result = Step(float(loss), norm if loss.isfinite() else math.nan)
        if result.applied:
            for group in self.optimizer.param_groups:
                group["lr"] = rate * group["share"]
            self.optimizer.step()
        self.scaler.update()
        return result

    @property
    def seeking_scale(self) -> bool:
        """Whether the fp16 loss scale can still fall, so that an overflow is no sign of trouble."""
        return self.scaler.get_scale() > 1

    @torch.no_grad()
    def outputs(
        self, count: int, stop: Callable[[], bool] = lambda: False, of: Objective | None = None
    ) -> list[np.ndarray] | None:
        """Outputs for the first `count` validation rows; None if any rank was told to stop.

        `of` is an objective with the same model and other validation rows.
        """
        objective = of or self.objective
        self.model.eval()
        mine = range(self.cluster.rank, count, self.cluster.size)
        found: dict[int, np.ndarray] = {}
        for batch in batch_by_tokens(mine, objective.valid_sizes, self.max_batch_tokens):
            if stop():
                break
            with autocast(self.cluster.device, self.precision):
                found.update(zip(batch, objective.outputs(batch), strict=True))
        for others in self.cluster.gather(found):
            found.update(others)
        return [found[row] for row in range(count)] if len(found) == count else None

    def snapshot(self) -> dict[str, Tensor]:
        return {name: p.detach().to("cpu", copy=True) for name, p in self.trainable.items()}

    @torch.no_grad()
    def restore(self, weights: dict[str, Tensor]) -> None:
        for name, p in self.trainable.items():
            p.copy_(weights[name])

    def tensors(self) -> dict[str, Tensor]:
        """Weights and moments, for a checkpoint. Frozen weights are still the base's."""
        tensors = {f"weights/{name}": p.detach() for name, p in self.trainable.items()}
        for name, p in self.trainable.items():
            tensors |= {f"{kind}/{name}": v for kind, v in self.optimizer.state.get(p, {}).items()}
        return tensors

    def load(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        self.restore({name: tensors[f"weights/{name}"] for name in self.trainable})
        for name, p in self.trainable.items():
            if f"step/{name}" in tensors:
                self.optimizer.state[p] = {
                    kind: tensors[f"{kind}/{name}"].to(p.device, copy=True)
                    for kind in ("step", "exp_avg", "exp_avg_sq")
                }
        self.scaler.load_state_dict(scaler)


def _seed(seed: int, device: torch.device) -> None:
    """Seed the CPU and this device. `torch.manual_seed` formats a traceback for each idle one."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
