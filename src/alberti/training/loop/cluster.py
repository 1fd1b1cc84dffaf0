"""The processes of a run: one, or as many as `torchrun` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from alberti.errors import AlbertiError

T = TypeVar("T")

# The main rank may work alone for hours, as when it labels a transfer set, and NCCL gives up after
# ten minutes. So ranks wait for each other on gloo, which still notices at once if one has died.
LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Cluster:
    device: torch.device
    rank: int = 0
    size: int = 1
    waiting_group: Any = None  # carries Python objects; tensors go by the default group

    @property
    def is_main(self) -> bool:
        """Only this rank touches the output folder, so machines need share no disk."""
        return self.rank == 0

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def copy_from_main(self, tensor: torch.Tensor) -> None:
        if self.size > 1:
            dist.broadcast(tensor, 0)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.waiting_group)
        return values

    def from_main(self, function: Callable[[], T]) -> T:
        """Call on the main rank alone. Every rank gets its result, or raises its error."""
        if self.size == 1:
            return function()
        outcome: list[Any] = [None]
        if self.is_main:
            try:
                outcome[0] = function()
            except AlbertiError as error:
                outcome[0] = error
        dist.broadcast_object_list(outcome, group=self.waiting_group)
        if isinstance(outcome[0], AlbertiError):
            raise outcome[0]
        return outcome[0]


@contextmanager
def join_cluster(device: torch.device) -> Iterator[Cluster]:
    ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    if not dist.is_initialized():
        yield Cluster(device)
        return
    group = dist.new_group(backend="gloo", timeout=LONGEST_WAIT)
    try:
        yield Cluster(device, dist.get_rank(), dist.get_world_size(), group)
    finally:
        dist.destroy_process_group(None if ours else group)
