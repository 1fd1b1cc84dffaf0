"""`pytorch_model.bin` read as weights only, without torch.

The file is a pickle, which may name any function. This one can name only tensors.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from alberti.errors import ModelError

STORAGES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "BoolStorage": "bool",
}


class _View(NamedTuple):
    """A tensor: a strided view of a storage, counted in elements."""

    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _TensorsOnly(pickle.Unpickler):
    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file)
        self.path = path
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in STORAGES:
            return STORAGES[name]
        allowed: dict[str, Callable[..., Any]] = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *fields: _View(*fields[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        }
        if f"{module}.{name}" not in allowed:
            raise ModelError(
                f"{self.path} holds more than weights (it calls {module}.{name}), so it was not "
                "loaded. Ask for the model as safetensors."
            )
        return allowed[f"{module}.{name}"]

    def persistent_load(self, reference: Any) -> str:
        import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)

        _, dtype, key, *_ = reference
        self.dtypes[key] = np.dtype(dtype)
        return str(key)


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        views, storages = (_read_zip if zipped else _read_legacy)(file, path)
    return {
        name: _materialise(view, storages[view.key])
        for name, view in views.items()
        if isinstance(view, _View)
    }


def _read_zip(file: IO[bytes], path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        # torch never compresses, so contents larger than the file are not its work.
        if sum(entry.file_size for entry in archive.infolist()) > 4 * path.stat().st_size:
            raise ValueError("it unpacks to far more than its size")
        root = archive.namelist()[0].split("/")[0]
        reader = _TensorsOnly(archive.open(f"{root}/data.pkl"), path)
        views = reader.load()
        return views, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in reader.dtypes.items()
        }


def _read_legacy(file: IO[bytes], path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The format before torch 1.6, in which the first ALBERT checkpoints were published."""
    for _ in ("magic number", "protocol", "system"):
        _TensorsOnly(file, path).load()
    reader = _TensorsOnly(file, path)
    views = reader.load()
    storages = {}
    for key in _TensorsOnly(file, path).load():
        dtype = reader.dtypes[key]
        size = int.from_bytes(file.read(8), "little") * dtype.itemsize
        if size > path.stat().st_size - file.tell():
            raise EOFError("it ends inside a tensor")
        storages[key] = np.frombuffer(file.read(size), dtype)
    return views, storages


def _materialise(view: _View, storage: np.ndarray) -> np.ndarray:
    # This constructor, unlike as_strided, checks that the view lies inside the buffer.
    width = storage.itemsize
    strides = [stride * width for stride in view.strides]
    array = np.ndarray(view.shape, storage.dtype, storage.view("u1"), view.offset * width, strides)
    if array.size > storage.size:
        raise ValueError("a tensor is larger than its storage")
    return array.copy()
