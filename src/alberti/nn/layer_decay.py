"""Layer-wise decay for shared weights.

All depths share one tensor, which can have only one learning rate. So each use of the tensor
scales its gradient instead.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def with_gradient_scale(module: nn.Module, factor: float) -> Callable[..., Tensor]:
    """The module's function, with its weights' gradients from this use multiplied by `factor`."""
    if factor == 1 or not torch.is_grad_enabled():
        return module

    def call(*inputs: Any) -> Tensor:
        weights = {name: _ScaleGradient.apply(p, factor) for name, p in module.named_parameters()}
        return torch.func.functional_call(module, weights, inputs)

    return call


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None
