"""Tensor files to NumPy arrays, and back."""

import json
import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from alberti.checkpoint.torch_file import read_torch_file
from alberti.errors import ModelError

Weights = dict[str, np.ndarray]

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
NATIVE = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I8": "i1"}
EXTENDED = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
# Our safetensors header begins with a CRC-32 of the rest of the file. The safetensors library
# writes JSON without these spaces, so a tool that saves other weights and copies the metadata does
# not leave a checksum that counts.
HEADER_START = '{{"__metadata__": {{"format": "pt", "crc32": "{:08x}"}}, '
CHECKSUM = re.compile(rb'{"__metadata__": {"format": "pt", "crc32": "([0-9a-f]{8})"}, ')
LENGTH_BYTES = 8  # of the number that precedes the header, which is padded to a multiple of it


def read_weights(folder: Path) -> Weights:
    """Every tensor in a folder under its stored name, with floats of any type as float32."""
    name = next((name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if name is None:
        raise ModelError(f"{folder} has no weights: expected one of {', '.join(WEIGHT_FILES)}.")
    weights: Weights = {}
    for shard in shard_names(folder, name):
        path = folder / shard
        try:
            found = _read_safetensors(path) if ".safetensors" in name else read_torch_file(path)
        except ModelError:
            raise
        except Exception as error:  # a damaged file fails wherever its parser happens to be
            raise ModelError(
                f"{path} is missing, truncated or damaged ({error}). Copy or download it again."
            ) from error
        for key, array in found.items():
            weights[key] = array if array.dtype.kind in "iub" else np.asarray(array, np.float32)
    return weights


def write_weights(weights: Weights, path: Path) -> None:
    write_tensors({name: np.ascontiguousarray(array) for name, array in weights.items()}, path)


def read_tensors(path: Path) -> Weights:
    """The arrays that an unfinished run has kept, as `write_tensors` was given them."""
    content = path.read_bytes()
    if _matches_checksum(content):
        with suppress(safetensors.SafetensorError):
            return safetensors.numpy.load(content)
    raise ModelError(f"{path} is truncated or damaged. Start again with --overwrite.")


def write_tensors(tensors: Weights, path: Path) -> None:
    """Write contiguous arrays as a safetensors file with a checksum, which reading checks."""
    content = memoryview(safetensors.numpy.save(tensors))
    if not tensors:  # the header would have no entry to follow the checksum
        path.write_bytes(content)
        return
    end = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES], "little")
    entries, data = bytes(content[LENGTH_BYTES:end]).removeprefix(b"{"), content[end:]
    entries += b" " * (-(len(HEADER_START.format(0)) + len(entries)) % LENGTH_BYTES)
    header = HEADER_START.format(zlib.crc32(data, zlib.crc32(entries))).encode() + entries
    with path.open("wb") as file:
        file.writelines([len(header).to_bytes(LENGTH_BYTES, "little"), header, data])


def shard_names(folder: Path, name: str) -> list[str]:
    """The files that hold the tensors: those that an index lists, or else the file itself."""
    if not name.endswith(".json"):
        return [name]
    try:
        shards = sorted(set(json.loads((folder / name).read_bytes())["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(f"{folder / name} is not an index of shards. Copy it again.") from error
    for shard in shards:
        if not isinstance(shard, str) or shard in ("", "..") or set(shard) & set("/\\:\0"):
            raise ModelError(
                f"{folder / name} names the shard {shard!r}, which is not a file in that folder. "
                "Shards must lie beside their index."
            )
    return shards


def _matches_checksum(content: bytes) -> bool:
    """True too for a file that has none."""
    recorded = CHECKSUM.match(content, LENGTH_BYTES)
    return not recorded or int(recorded[1], 16) == zlib.crc32(memoryview(content)[recorded.end() :])


def _read_safetensors(path: Path) -> Weights:
    content, weights = path.read_bytes(), {}
    if not _matches_checksum(content):
        raise ModelError(
            f"{path} is truncated or damaged: it does not match the checksum that was saved with "
            "it. Copy or download it again."
        )
    for name, tensor in safetensors.deserialize(content):
        kind = tensor["dtype"]
        if kind in EXTENDED:
            import ml_dtypes

            dtype = getattr(ml_dtypes, EXTENDED[kind])
        elif kind in NATIVE:
            dtype = NATIVE[kind]
        else:  # no weight has such a type; if one is needed, it is reported as missing
            continue
        weights[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return weights
