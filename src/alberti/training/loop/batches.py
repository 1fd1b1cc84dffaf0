"""Moving a batch to the device, in as few copies as possible."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from alberti.tasks import Item
from alberti.text import pack


def encoder_inputs(
    items: Sequence[Item], device: torch.device
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Packed ids, lengths, segments and reads."""
    batch = pack([tokens for item in items for tokens in item.sequences])
    arrays = [batch.ids, batch.lengths, batch.segments, batch.reads]
    ids, lengths, segments, reads = to_device(arrays, device)
    return ids, lengths, segments, reads


def to_device(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Move arrays of one dtype to the device in one copy. Empty ones may have any dtype."""
    flat = np.concatenate([array.ravel() for array in arrays if array.size] or [np.empty(0)])
    parts = torch.as_tensor(flat, device=device).split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]
