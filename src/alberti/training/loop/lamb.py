"""LAMB, as ALBERT was pretrained with (You et al. 2020)."""

from collections.abc import Iterable
from typing import Any

import torch


class Lamb(torch.optim.Optimizer):
    """Adam without bias correction, whose update is scaled to the size of each matrix.

    Norms and biases get no such trust ratio. Q, K and V are tensors of their own in the model,
    and so each has its own.
    """

    def __init__(self, groups: Iterable[Any], lr: float = 1e-3, eps: float = 1e-6) -> None:
        super().__init__(groups, {"lr": lr, "betas": (0.9, 0.999), "eps": eps, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                if not state:
                    state["step"] = torch.zeros((), device=p.device)
                    state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(p), torch.zeros_like(p)
                state["step"] += 1
                mean = state["exp_avg"].lerp_(p.grad, 1 - beta1)
                square = state["exp_avg_sq"].mul_(beta2).addcmul_(p.grad, p.grad, value=1 - beta2)
                update = mean / square.sqrt().add_(group["eps"])
                update.add_(p, alpha=group["weight_decay"])
                if p.ndim > 1:
                    norm, update_norm = p.norm(), update.norm()
                    update *= torch.where((norm > 0) & (update_norm > 0), norm / update_norm, 1)
                p.sub_(update, alpha=group["lr"])
