"""The stock ways to run a model, as functions from texts to logits, and a fair way to time any."""

import gc
import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE, THREADS

Forward = Callable[[dict[str, np.ndarray]], np.ndarray]
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
WINDOW, OVERLAP = 384, 128  # for a question and its passage
PARTS = 9
Runtime = Callable[[Sequence[Any]], Any]


def _load(folder: Path, **options: Any) -> Any:
    import torch
    import transformers

    torch.set_num_threads(THREADS)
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
        torch.onnx.export(
            _load(folder, attn_implementation=attention),
            kwargs=example,
            f=path,
            input_names=list(INPUTS),
            dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
            dynamo=False,
        )
    return path


def _quantized(path: Path) -> Path:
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
        if windows or _architecture(folder).endswith("QuestionAnswering"):
            self.tokenizer.enable_truncation(WINDOW, stride=OVERLAP, strategy="only_second")

    def __call__(self, texts: Sequence[Any]) -> list[np.ndarray]:
        """The logits of each text or window. It is spared making answers of them."""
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


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.3)  # the last runtime's threads stop spinning
    clock = time.perf_counter()
    result = function()
    return time.perf_counter() - clock, result


def race(
    runtimes: Mapping[str, Runtime],
    texts: Sequence[Any],
    singles: int = 16,
    parts: int = PARTS,
    every: Mapping[str, int] | None = None,
) -> tuple[dict[str, dict[str, float]], dict[str, list[Any]]]:
    """Each runtime's texts a second, in bulk and one at a time; and its answers.

    They take turns on parts of the texts, so that all meet the same noise. Give the texts sorted
    by length, or the peers would pad more than they do on the whole set. `singles` texts of each
    part are also run alone. A slow runtime may be given only `every` nth text.
    """
    spent = {name: np.zeros(2) for name in runtimes}
    answers: dict[str, list[Any]] = {name: [] for name in runtimes}
    counts = dict.fromkeys(runtimes, 0)
    for run in runtimes.values():
        run(texts[:2])  # warm up
    # A full collection walks every object of torch and transformers, in whichever turn it falls.
    gc.freeze()
    for number in range(parts):
        part = texts[number * len(texts) // parts : (number + 1) * len(texts) // parts]
        some = part[:: len(part) // singles][:singles]
        for name, run in runtimes.items():
            own = part[:: (every or {}).get(name, 1)]
            seconds, found = timed(partial(run, own))
            alone, _ = timed(lambda run=run, some=some: [run([text]) for text in some])
            spent[name] += seconds, alone
            counts[name] += len(own)
            answers[name].extend(found)
    speeds = {
        name: {"bulk": counts[name] / bulk, "single": parts * singles / single}
        for name, (bulk, single) in spent.items()
    }
    return speeds, answers


def with_ratios(speeds: dict[str, dict[str, float]], peer: str) -> dict[str, dict[str, float]]:
    """A race's speeds, each also as a multiple of the peer's."""
    return {
        name: own | {f"{mode}_ratio": speed / speeds[peer][mode] for mode, speed in own.items()}
        for name, own in speeds.items()
    }


def practice(train: list[Any], scored: int, count: int = 96) -> list[Any]:
    """Training texts that are neighbours in length, as in a sorted set of `scored` texts."""
    start = (min(scored, len(train)) - count) // 2
    return sorted(train[:scored], key=lambda text: len("".join(text)))[start : start + count]


def tuned(folder: Path, forwards: list[Forward], texts: list[Any], **how: bool) -> Peer:
    """The fastest of these, at its best batch size."""
    sizes = [len(texts) // part for part in (24, 12, 6, 3)]
    candidates = [Peer(folder, forward, size, **how) for forward in forwards for size in sizes]
    for candidate in candidates[::4]:
        candidate(texts[: sizes[2]])
    return min(candidates, key=lambda candidate: timed(lambda: candidate(texts))[0])


def stock(folder: Path, texts: list[Any]) -> dict[str, Peer]:
    """transformers and its ONNX export, each tuned on these texts."""
    return {
        "transformers": tuned(folder, [transformers_forward(folder)], texts),
        "onnx export": stock_export(folder, texts),
    }


def stock_export(folder: Path, texts: list[Any], **how: bool) -> Peer:
    forwards = [onnx_forward(export(folder, kind)) for kind in ("eager", "sdpa")]
    return tuned(folder, forwards, texts, **how)


def in_stock_int8(folder: Path, texts: list[Any]) -> Peer:
    return tuned(folder, [onnx_forward(_quantized(export(folder, "eager")))], texts)
