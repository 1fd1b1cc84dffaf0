"""Between packed rows `[T, H]` and the padded `[B, heads, L, size]` that attention needs."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from alberti.text.patterns import attention_groups, gathering

# From Hopper on, torch prefers cuDNN's kernel. That builds a plan for each new shape, which can
# take longer than a whole step, and nearly every packed batch has a new shape.
GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    """Torch's fused kernel. On a CPU it is up to three times slower in bf16, so it gets fp32."""
    fused = partial(F.scaled_dot_product_attention, attn_mask=allowed, dropout_p=dropout)
    if query.is_mps and dropout:  # Its kernel refuses dropout in a frozen layer.
        return attend_unfused(query, key, value, allowed, dropout)
    if not query.is_cpu:
        with sdpa_kernel(GPU_KERNELS):
            return fused(query, key, value)
    with torch.autocast("cpu", enabled=False):
        return fused(query.float(), key.float(), value.float()).to(query.dtype)


def attend_unfused(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    scores = ((query * query.shape[-1] ** -0.5) @ key.mT).float()  # [B, heads, queries, keys]
    if allowed is not None:
        scores = scores.masked_fill(~allowed, torch.finfo(scores.dtype).min)
    return F.dropout(scores.softmax(-1), dropout).to(value.dtype) @ value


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

    def means(self, x: Tensor) -> Tensor:
        """Each sequence's mean row, `[B, H]`."""
        sums = x.new_zeros(self.batch, x.shape[1]).index_add_(0, self.slots // self.length, x)
        return sums / self.real.sum(1, keepdim=True)

    def pad(self, x: Tensor, heads: int) -> Tensor:
        if self.ragged:  # torch 2.6 has no `index_copy_` on MPS.
            x = x.new_zeros(self.batch * self.length, x.shape[1]).index_put_((self.slots,), x)
        return x.view(self.batch, self.length, heads, -1).transpose(1, 2)

    def unpad(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2).reshape(self.batch * self.length, -1)
        return x.index_select(0, self.slots) if self.ragged else x


class PatternLayout(Layout):
    """For block or sparse attention. `shape` is the pattern, its span and the heads."""

    def __init__(self, lengths: Tensor, marks: np.ndarray, shape: tuple[str, int, int]) -> None:
        super().__init__(lengths)
        self._groups = partial(attention_groups, lengths.cpu().numpy(), marks, shape)
        _, _, self._heads = shape
        self._whole = self._indices(None)

    def attend(self, qkv: list[Tensor], reads: Tensor | None, dropout: float) -> Tensor:
        """From queries, keys and values `[T, width]` to the context of `reads`, or of all."""
        heads = self._heads
        groups, places = self._whole if reads is None else self._indices(reads.cpu().numpy())
        query, key, value = (x.reshape(len(x) * heads, -1) for x in qkv)  # a row for each head
        contexts = [
            attend(
                F.embedding(queries, query),
                F.embedding(keys, key),
                F.embedding(keys, value),
                allowed,
                dropout,
            ).flatten(0, 2)
            for queries, keys, allowed in groups
        ]
        wanted = places if reads is None else places[reads]
        return F.embedding(wanted, torch.cat(contexts)).flatten(1)

    def _indices(self, reads: np.ndarray | None) -> tuple[list[list[Tensor]], Tensor]:
        groups, heads = self._groups(reads), self._heads
        each = np.arange(heads)[:, None]
        arrays = [
            (g.queries[:, None] * heads + each, g.keys * heads + each, g.allowed) for g in groups
        ]
        moved = [[torch.as_tensor(a, device=self.slots.device) for a in group] for group in arrays]
        return moved, torch.as_tensor(
            gathering(groups, heads, len(self.slots)), device=self.slots.device
        )
