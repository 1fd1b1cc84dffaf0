"""A training checkpoint: tensors and JSON in one safetensors file, with a checksum."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from alberti.errors import ModelError

FORMAT = 2  # since version 2, `fit` may train exits, other passes than the base's, or every row


@dataclass(frozen=True)
class Saved:
    tensors: dict[str, Tensor]
    notes: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        with _opened(path) as (file, notes):
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if "crc32" in notes and notes["crc32"] != _checksum(tensors):
                raise ValueError("it does not match the checksum that was saved with it")
            return cls(tensors, notes)

    def write(self, path: Path, **more_notes: Any) -> None:
        notes = {"format": FORMAT, "crc32": _checksum(self.tensors)} | more_notes | self.notes
        try:
            safetensors.torch.save_file(self.tensors, path, {"alberti": json.dumps(notes)})
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def saved_identity(path: Path) -> dict[str, Any]:
    """The identity of the run that wrote this checkpoint. No tensor is read."""
    with _opened(path) as (_, notes):
        return notes["identity"]


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise ModelError(
            f"{path} has format version {found}, and this Alberti reads up to version {newest}. "
            "Upgrade Alberti."
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the file and its notes, and report any damage that the block meets."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()["alberti"])
            check_format(path, notes["format"], FORMAT)
            yield file, notes
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{path} is damaged ({error}). Start again with --overwrite.") from error


def _checksum(tensors: dict[str, Tensor]) -> int:
    total = 0
    for _, tensor in sorted(tensors.items()):
        total = zlib.crc32(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data, total)
    return total
