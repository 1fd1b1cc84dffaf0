"""Named arrays as one flat block of bytes. `runtime/sections.h` gives the layout, and reads it."""

import struct
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

VERSION = 1
TYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i4", "<u4", "<u8", "<f4", "<f8")]
HEADER, ENTRY = struct.Struct("<8sIIQ"), struct.Struct("<46sxBQQ")

Sections = dict[str, np.ndarray]


def numbers(prefix: str = "", /, **settings: float) -> Sections:
    return {prefix + name: np.array([value], np.float64) for name, value in settings.items()}


def floats(values: ArrayLike) -> np.ndarray:
    return np.require(values, np.float32, ["C_CONTIGUOUS", "ALIGNED"])


def write_sections(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Serialize named arrays. Shapes are not kept, only the items in C order."""
    offset = HEADER.size + len(arrays) * ENTRY.size
    entries, contents = [], []
    for name, array in sorted(arrays.items()):
        assert len(name) <= 46, name
        entries.append(ENTRY.pack(name.encode(), TYPES.index(array.dtype), offset, array.size))
        contents.append(array.ravel().data)
        offset += array.nbytes
    return b"".join([HEADER.pack(b"ALBERTI", VERSION, len(arrays), offset), *entries, *contents])
