"""The stock ways to run a classifier, each as a function from texts to logits."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE, THREADS

Forward = Callable[[dict[str, np.ndarray]], np.ndarray]
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def _load(folder: Path, **options: Any) -> Any:
    import torch
    from transformers import AutoModelForSequenceClassification

    torch.set_num_threads(THREADS)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype="float32", **options)
    return model.eval()


def transformers_forward(folder: Path) -> Forward:
    import torch

    model = _load(folder)

    @torch.inference_mode()
    def forward(batch: dict[str, np.ndarray]) -> np.ndarray:
        return model(**{k: torch.from_numpy(v) for k, v in batch.items()}).logits.numpy()

    return forward


def export(folder: Path, attention: str) -> Path:
    """PyTorch's own ONNX export, with either of transformers' attention implementations."""
    import torch

    path = CACHE / f"stock-{folder.name}-{attention}.onnx"
    if not path.exists():
        ids = torch.randint(5, 1000, (3, 9))
        mask = (torch.arange(9) < torch.tensor([[9], [7], [4]])).long()
        example = dict(zip(INPUTS, (ids, mask, torch.zeros_like(ids)), strict=True))
        torch.onnx.export(
            _load(folder, attn_implementation=attention),
            kwargs=example,
            f=path,
            input_names=list(INPUTS),
            dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
            dynamo=False,
        )
    return path


def stock_int8(path: Path) -> Path:
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    quantized = path.with_suffix(".int8.onnx")
    if not quantized.exists():
        quant_pre_process(path, quantized, skip_symbolic_shape=True)  # finds the shared weights
        quantize_dynamic(quantized, quantized)
    return quantized


def onnx_forward(path: Path) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, batch)[0]


class Peer:
    """Tokenises once, sorts by length, and pads each batch only to its longest text."""

    def __init__(self, folder: Path, forward: Forward, batch_size: int) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.forward, self.batch_size = forward, batch_size

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        encoded = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))]
        order = np.argsort([len(ids) for ids in encoded], kind="stable")
        parts = []
        for start in range(0, len(order), self.batch_size):
            rows = [encoded[index] for index in order[start : start + self.batch_size]]
            ids, mask, segments = np.zeros((3, len(rows), len(rows[-1])), np.int64)
            for number, row in enumerate(rows):
                ids[number, : len(row)], mask[number, : len(row)] = row, 1
            parts.append(self.forward(dict(zip(INPUTS, (ids, mask, segments), strict=True))))
        return np.concatenate(parts)[np.argsort(order)]


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.3)  # the last runtime's threads stop spinning
    clock = time.perf_counter()
    result = function()
    return time.perf_counter() - clock, result


def practice(train: list[str], scored: int) -> list[str]:
    """Training texts that are neighbours in length, as in a sorted set of `scored` texts."""
    middle = min(scored, len(train)) // 2
    return sorted(train[:scored], key=len)[middle - 48 : middle + 48]


def tuned(folder: Path, forwards: list[Forward], texts: list[str]) -> Peer:
    """The fastest of these, at its best batch size."""
    candidates = [Peer(folder, f, size) for f in forwards for size in (4, 8, 16, 32)]
    for candidate in candidates[::4]:
        candidate(texts[:16])
    return min(candidates, key=lambda candidate: timed(lambda: candidate(texts))[0])
