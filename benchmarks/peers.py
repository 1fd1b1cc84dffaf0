"""The stock ways to run a model, as functions from texts to logits."""

import hashlib
import json
from collections.abc import Callable, Sequence
from math import log2
from pathlib import Path
from typing import Any

import numpy as np

from alberti.files import atomic_file

from harness.paths import CACHE, SST2_ALBERT
from harness.timing import THREADS, by_length, by_turns, characters

Forward = Callable[[dict[str, np.ndarray]], np.ndarray]
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
WINDOW, OVERLAP = 384, 128  # for a question and its passage
BATCH_SIZES = (1, 4, 8, 24)
PRACTICE_CHARACTERS = 4000  # A batch of long texts keeps two cores busy long before it has 24.
STOCK_ALBERT = "stock ALBERT"


def _load(folder: Path, **options: Any) -> Any:
    import transformers

    kind = getattr(transformers, _architecture(folder))
    return kind.from_pretrained(folder, dtype="float32", **options).eval()


def _architecture(folder: Path) -> str:
    return json.loads((folder / "config.json").read_text())["architectures"][0]


def transformers_forward(folder: Path) -> Forward:
    import torch

    model = _load(folder)

    @torch.inference_mode()
    def forward(batch: dict[str, np.ndarray]) -> np.ndarray:
        return model(**{k: torch.from_numpy(v) for k, v in batch.items()})[0].numpy()

    return forward


def export(folder: Path, attention: str) -> Path:
    """PyTorch's own ONNX export, with either of transformers' attention implementations."""
    import torch

    weights = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()[:16]
    path = CACHE / f"stock-{weights}-{attention}.onnx"
    if not path.exists():
        ids = torch.randint(5, 1000, (3, 9))
        mask = (torch.arange(9) < torch.tensor([[9], [7], [4]])).long()
        example = dict(zip(INPUTS, (ids, mask, torch.zeros_like(ids)), strict=True))
        with atomic_file(path) as partial:
            torch.onnx.export(
                _load(folder, attn_implementation=attention),
                kwargs=example,
                f=partial,
                input_names=list(INPUTS),
                dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
                dynamo=False,
            )
    return path


def in_stock_int8(path: Path) -> Path:
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    quantized = path.with_suffix(".int8.onnx")
    if not quantized.exists():
        with atomic_file(quantized) as partial:
            quant_pre_process(path, partial, skip_symbolic_shape=True)  # finds the shared weights
            quantize_dynamic(partial, partial)
    return quantized


def onnx_forward(path: Path) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    names = [entry.name for entry in session.get_inputs()]  # DistilBERT has no token types
    return lambda batch: session.run(None, {name: batch[name] for name in names})[0]


class Peer:
    """Tokenises once, sorts by length, and pads each batch only to its longest text."""

    def __init__(
        self, folder: Path, forward: Forward, batch_size: int, *, windows: bool = False
    ) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.forward, self.batch_size = forward, batch_size
        if windows:
            self.tokenizer.enable_truncation(WINDOW, stride=OVERLAP, strategy="only_second")

    def __call__(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """The logits of each text or window. Unlike Alberti, it need not turn them into answers."""
        firsts = self.tokenizer.encode_batch_fast(list(texts))
        encoded = [window for first in firsts for window in (first, *first.overflowing)]
        order = np.argsort([*map(len, encoded)], kind="stable")
        found: list[np.ndarray] = []
        for start in range(0, len(order), self.batch_size):
            rows = [encoded[index] for index in order[start : start + self.batch_size]]
            batch = np.zeros((3, len(rows), len(rows[-1])), np.int64)
            for number, row in enumerate(rows):
                batch[:, number, : len(row)] = row.ids, row.attention_mask, row.type_ids
            found.extend(self.forward(dict(zip(INPUTS, batch, strict=True))))
        return [found[index] for index in np.argsort(order)]


def median_length(texts: Sequence[Any]) -> int:
    return characters(by_length(texts)[len(texts) // 2])


def fastest(
    folder: Path, forwards: Sequence[Forward], texts: Sequence[Any], *, windows: bool = False
) -> Peer:
    """The fastest of these at its best batch size, tried on some texts of the median length."""
    count = min(max(BATCH_SIZES), 1 + PRACTICE_CHARACTERS // median_length(texts))
    practice = by_length(texts)[(len(texts) - count) // 2 :][:count]
    sizes = {min(size, count) for size in BATCH_SIZES}
    tried = [Peer(folder, own, size, windows=windows) for own in forwards for size in sizes]
    for warm_up in tried[:: len(sizes)]:
        warm_up(practice[:2])
    turns = by_turns({peer: peer for peer in tried}, [practice])
    return min(tried, key=lambda peer: turns[peer].total)


_STOCK_EXPORTS: dict[tuple[Path, bool, int], Peer] = {}


def stock_export(folder: Path, texts: Sequence[Any], *, windows: bool = False) -> Peer:
    """The faster of the two fp32 exports, on ONNX Runtime.

    It is chosen once for all data sets whose median length is near the same power of two.
    """
    key = folder, windows, round(log2(median_length(texts)))
    if key not in _STOCK_EXPORTS:
        forwards = [onnx_forward(export(folder, kind)) for kind in ("eager", "sdpa")]
        _STOCK_EXPORTS[key] = fastest(folder, forwards, texts, windows=windows)
    return _STOCK_EXPORTS[key]


def stock_albert(texts: Sequence[Any], *, windows: bool = False) -> Peer:
    """Its speed does not depend on its head, so the model for SST-2 stands for every task's."""
    return stock_export(SST2_ALBERT, texts, windows=windows)
