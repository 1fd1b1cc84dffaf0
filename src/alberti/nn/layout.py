"""Between packed rows `[T, H]` and the padded `[B, heads, L, size]` that attention needs."""

import torch
from torch import Tensor


class Layout:
    """Where each of T packed rows lies among B sequences padded to length L."""

    def __init__(self, lengths: Tensor) -> None:
        self.batch, self.length = len(lengths), int(lengths.max())
        real = torch.arange(self.length, device=lengths.device) < lengths[:, None]  # [B, L]
        self.real = real
        self.slots = real.flatten().nonzero().squeeze(1)  # [T]
        self.ragged = len(self.slots) < real.numel()
        self.mask = real[:, None, None, :] if self.ragged else None

    @property
    def positions(self) -> Tensor:
        return self.slots % self.length

    def select(self, rows: Tensor) -> "Layout":
        """The layout of some of the rows, given in rising order."""
        return Layout(torch.bincount(self.slots[rows] // self.length, minlength=self.batch))

    def pad(self, x: Tensor, heads: int) -> Tensor:
        if self.ragged:
            x = x.new_zeros(self.batch * self.length, x.shape[1]).index_copy_(0, self.slots, x)
        return x.view(self.batch, self.length, heads, -1).transpose(1, 2)

    def unpad(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2).reshape(self.batch * self.length, -1)
        return x.index_select(0, self.slots) if self.ragged else x
