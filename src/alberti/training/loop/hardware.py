"""The device, its precision, and how many tokens it can hold."""

import logging
import os
from contextlib import AbstractContextManager
from typing import Any

import psutil
import torch

from alberti import machine
from alberti.config import Config
from alberti.errors import UsageError

log = logging.getLogger("alberti")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Matrix products are at full speed well below these sizes, so more would only take memory.
MAX_TOKENS = {"cpu": 2048, "mps": 8192, "cuda": 32_768}
# A CPU compiles a bf16 kernel for each new shape, which takes longer than a narrow model's step.
NARROWEST_IN_BF16 = 256


def choose_device(name: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available() and "RANK" not in os.environ,
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, found in available.items() if found)
    if not available[name]:
        raise UsageError(f"PyTorch finds no {name} device here. Use --device cpu.")
    if name != "cuda":
        return torch.device(name)
    device = torch.device(name, int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    torch.cuda.set_device(device)
    return device


def choose_threads(threads: int | None) -> int:
    """The threads for this rank: those given, or else its share of the machine's cores."""
    share = max(1, machine.cpu_count() // _local_ranks())
    return threads or (share if "RANK" in os.environ else min(share, torch.get_num_threads()))


def choose_precision(name: str, device: torch.device, config: Config) -> str:
    if device.type == "cuda":
        fastest = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:
        fastest = "bf16" if device.type == "cpu" and _cpu_has_bf16() else "fp32"
    if device.type == "cpu" and name not in ("auto", "fp32", fastest):
        log.warning("This CPU may have to emulate %s, which is far slower than fp32.", name)
    if device.type == "cpu" and config.hidden_size < NARROWEST_IN_BF16:
        fastest = "fp32"
    return fastest if name == "auto" else name


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    # With the cache, all passes would share one half-precision copy of a weight,
    # and their gradients would be summed in half precision.
    half = precision != "fp32"
    dtype = DTYPES[precision] if half else None
    return torch.autocast(device.type, dtype, enabled=half, cache_enabled=False)


def limit_kernel_caches() -> None:
    """Limit oneDNN's cache, which keeps a bf16 kernel for each shape. Every batch has its own."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")  # read at the first such product


def max_batch_tokens(config: Config, device: torch.device, length: int, checkpointing: bool) -> int:
    """The tokens of a micro-batch that fit in half of the spare memory.

    Gradients, the optimiser's moments and the best weights are subtracted first.
    """
    spare = _free_memory(device) - 4 * 4 * config.parameters
    tokens = spare // 2 // config.activation_bytes_per_token(length, checkpointing=checkpointing)
    # A power of two, so that a little more or less free memory gives the same rounding.
    return min(MAX_TOKENS[device.type], 1 << (max(128, tokens).bit_length() - 1))


def _free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    if (limit := machine.memory_limit()) is not None:
        free = min(free, limit - psutil.Process().memory_info().rss * _local_ranks())
    return free // _local_ranks()


def _local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _cpu_has_bf16() -> bool:
    # oneDNN also "supports" bf16 on any AVX-512 core, by emulation, so ask for the instructions.
    return bool(torch.cpu._is_avx512_bf16_supported())
