"""Check Alberti on a GPU against the CPU, and time its training beside transformers.

    python benchmarks/gpu.py FOLDER [PART ...] [--device cuda] [--output FILE] [--tiny]

FOLDER holds `models/sst2`, `data/sst2/train.tsv`, `data/sst2/dev.tsv` and `data/corpus`. Nothing is
downloaded. It is sized for under ten minutes, and starts no part after eight. It exits 1 if a part
fails its check, raises or is left out; a speed under the target is only reported.

Both sides are timed alike, by the median time between two steps of AdamW. `seconds` is the whole
call, which for Alberti includes validating and saving. `--tiny --device cpu` tests this script.
"""

import argparse
import gc
import json
import random
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch.optim.optimizer import register_optimizer_step_post_hook

import alberti
from alberti import checkpoint
from alberti.nn import Model

import gpu_peers
from gpu_peers import DTYPES, Work
from harness.data import Rows, labelled
from harness.paths import RESULTS
from harness.results import libraries, machine

TARGET = 1.5  # times transformers' speed
LAST_START = 8 * 60  # seconds
# The error that is allowed in the logits and in the gradient, as a share of their size on the CPU.
TOLERANCES = {"fp32": 0.002, "bf16": 0.15, "fp16": 0.03}
LEAST_AGREEMENT = 0.97  # between a model that was tuned on the GPU and one tuned on the CPU
MOST_DRIFT = 0.05  # of a resumed run, as a share of the distance that the weights travelled
MOST_LOST = 0.05  # of the teacher's accuracy, by `build` from the teacher's encoder
LOSS_SCALE = 256  # keeps small gradients within fp16
XXLARGE = {"hidden_size": 4096, "intermediate_size": 16_384, "num_attention_heads": 64}


@dataclass(frozen=True)
class Sizes:
    rows: int = 2000  # to train on
    held_out: int = 200
    batch_size: int = 32
    checked_steps: int = 12  # of a run that is compared with another
    built_steps: int = 120
    timed_steps: int = 60
    xxlarge_steps: int = 16
    length: int = 128  # of an example for pretraining
    corpus_characters: int = 1_500_000
    xxlarge_divisor: int = 1


TINY = Sizes(
    rows=64,
    held_out=32,
    batch_size=4,
    checked_steps=4,
    built_steps=40,
    timed_steps=4,
    xxlarge_steps=4,
    length=32,
    corpus_characters=30_000,
    xxlarge_divisor=64,
)


@dataclass(frozen=True)
class Setup:
    teacher: Path
    train: Rows
    valid: Rows
    corpus: Path
    device: str
    sizes: Sizes
    scratch: Path

    @property
    def texts(self) -> list[str]:
        return [text for text, _ in self.valid]

    def work(self, steps: int, precision: str | None = None) -> Work:
        """In the device's fastest precision, unless one is given."""
        fastest = "fp32"
        if self.device == "cuda":
            fastest = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return Work(self.device, precision or fastest, steps, self.sizes.batch_size)

    def fit(self, name: str, work: Work, base: Path | None = None, **options: Any) -> Any:
        options |= {"valid": self.valid, "base": base or self.teacher, "patience": 0}
        return alberti.fit(self.train, self.scratch / name, **asdict(work), **options)

    def pretrain(self, name: str, work: Work, **options: Any) -> Any:
        options |= {"base": self.teacher, "max_length": self.sizes.length}
        options |= {"cache": self.scratch / "corpora"}
        return alberti.pretrain(self.corpus, self.scratch / name, **asdict(work), **options)


# Checks against the CPU


def gradients(setup: Setup) -> dict[str, Any]:
    """One batch through `alberti.nn`, forward and backward, in each precision."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(setup.teacher)
    encoded = tokenizer(setup.texts[: setup.sizes.batch_size])["input_ids"]
    ids, lengths = torch.cat([*map(torch.tensor, encoded)]), torch.tensor([*map(len, encoded)])

    def run(work: Work) -> list[torch.Tensor]:
        model = Model.load(setup.teacher).to(work.device)
        with work.autocast():
            logits = model(ids.to(work.device), lengths.to(work.device)).float()
        # Half of these targets are wrong, so that the gradient is not mere rounding.
        targets = torch.arange(len(logits), device=work.device) % 2
        (LOSS_SCALE * F.cross_entropy(logits, targets)).backward()
        gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
        return [logits.detach().cpu(), gradient.cpu()]

    exact, found = run(replace(setup.work(1, "fp32"), device="cpu")), {}
    for precision, tolerance in TOLERANCES.items():
        logits, gradient = map(_relative_error, run(setup.work(1, precision)), exact)
        passed = logits <= tolerance and gradient <= tolerance
        found[precision] = {"logit_error": logits, "gradient_error": gradient, "passed": passed}
    return found | {"passed": all(entry["passed"] for entry in found.values())}


def precisions(setup: Setup) -> dict[str, Any]:
    """A short `fit` in each precision. The saved models all run on the CPU to be compared."""
    work = partial(setup.work, setup.sizes.checked_steps)
    on_cpu = setup.fit("cpu", replace(work("fp32"), device="cpu"), dropout=0.0)
    exact, found = alberti.load(on_cpu.output).logits(setup.texts), {}
    for precision in DTYPES:
        result = setup.fit(precision, work(precision), dropout=0.0)
        logits = alberti.load(result.output).logits(setup.texts)
        agreement = float(np.mean(logits.argmax(1) == exact.argmax(1)))
        skipped = result.training["skipped_steps"]
        found[precision] = {
            "accuracy": result.scores["accuracy"],
            "agreement": agreement,
            "logit_error": _relative_error(logits, exact),
            "skipped_steps": skipped,
            # A run that skipped its steps would agree too, since all start from the teacher.
            "passed": agreement >= LEAST_AGREEMENT and skipped < result.training["steps"] / 2,
        }
    passed = all(entry["passed"] for entry in found.values())
    return {"cpu_accuracy": on_cpu.scores["accuracy"], **found, "passed": passed}


def resuming(setup: Setup) -> dict[str, Any]:
    """Ctrl-C halfway. Some GPU kernels add in any order, so the weights may differ a little.

    Every command has the same loop. `pretrain` is taken because it surely moves the teacher.
    """
    steps = setup.sizes.checked_steps
    work = setup.work(steps, "fp32")
    whole = setup.pretrain("whole", work, dropout=0.1).output

    def interrupt(done: int) -> None:
        if done == steps // 2:
            signal.raise_signal(signal.SIGINT)

    with suppress(KeyboardInterrupt), _steps(setup.device, interrupt):
        setup.pretrain("resumed", work, dropout=0.1)
    with _steps(setup.device) as remaining:
        resumed = setup.pretrain("resumed", work, dropout=0.1, resume=True).output
    start, *ends = map(_encoder_weights, (setup.teacher, resumed, whole))
    drift = _relative_error(*(end - start for end in ends))
    passed = drift <= MOST_DRIFT and 0 < len(remaining) < steps
    return {"steps_after_resuming": len(remaining), "drift": drift, "passed": passed}


def build(setup: Setup) -> dict[str, Any]:
    """The whole pipeline: probes, heads, tuning and the cut on the device, then int8 and exits.

    It starts from the teacher's encoder without its head, since a base that knows the task is not
    cut. The saved model runs on the CPU, and must come close to the teacher.
    """
    base, work = setup.scratch / "encoder", setup.work(setup.sizes.built_steps)
    gpu_peers.save_encoder(setup.teacher, base)
    options = {"base": base, "valid": setup.valid, **asdict(work)}
    result = alberti.build(setup.train, setup.scratch / "built", **options)
    before, after = (checkpoint.read(folder) for folder in (base, result.output))
    teacher, built = (
        alberti.evaluate(folder, setup.valid)["accuracy"]
        for folder in (setup.teacher, result.output)
    )
    is_cut = after.config.ffn_size < before.config.ffn_size
    return {
        "accuracy": built,
        "teacher_accuracy": teacher,
        "kept": result.training.get("kept"),
        "cut": is_cut,
        "seconds": result.training["seconds"],
        "speedup": result.speedup,
        "passed": bool(after.int8)
        and result.training["steps"] > 0
        and built >= teacher - MOST_LOST,
    }


def prediction(setup: Setup) -> dict[str, Any]:
    """ONNX Runtime may use TF32 on CUDA, which is as exact as fp16."""
    try:
        model = alberti.load(setup.teacher, device=setup.device)
    except alberti.UsageError as error:
        return {"not_checked": str(error)}
    error = _relative_error(*(m.logits(setup.texts) for m in (model, alberti.load(setup.teacher))))
    return {"logit_error": error, "passed": error <= TOLERANCES["fp16"]}


# Speed and memory beside transformers


def fit(setup: Setup) -> dict[str, Any]:
    work = setup.work(setup.sizes.timed_steps)
    theirs = partial(gpu_peers.fit, setup.teacher, setup.train, work)
    return _race(partial(setup.fit, "timed", work), theirs, work)


def pretrain(setup: Setup) -> dict[str, Any]:
    work, length = setup.work(setup.sizes.timed_steps), setup.sizes.length
    text = setup.corpus.read_text(encoding="utf-8")
    theirs = partial(gpu_peers.pretrain, setup.teacher, text, length, work)
    return _race(partial(setup.pretrain, "pretrained", work), theirs, work)


def distill(setup: Setup) -> dict[str, Any]:
    """A student of half the passes, without what transformers' loop lacks, such as exits."""
    work = setup.work(setup.sizes.timed_steps)
    layers = transformers.AutoConfig.from_pretrained(setup.teacher).num_hidden_layers // 2
    options = {"layers": layers, "exits": False, "hidden_weight": 0.0, "augment": 0, "patience": 0}
    ours = partial(alberti.distill, setup.teacher, setup.train, setup.scratch / "student")
    theirs = partial(gpu_peers.distill, setup.teacher, setup.train, layers, work)
    return _race(partial(ours, valid=setup.valid, **options, **asdict(work)), theirs, work)


def xxlarge(setup: Setup) -> dict[str, Any]:
    """`fit` on random weights of that shape, which cost what trained ones do."""
    # At a usual rate such weights may collapse, and `fit` would then start again.
    work, base = replace(setup.work(setup.sizes.xxlarge_steps), lr=1e-8), setup.scratch / "xxlarge"
    shape = {name: size // setup.sizes.xxlarge_divisor for name, size in XXLARGE.items()}
    gpu_peers.save_random_model(setup.teacher, base, **shape)
    theirs = partial(gpu_peers.fit, base, setup.train, work)
    return _race(partial(setup.fit, "xxlarge-tuned", work, base), theirs, work)


def _race(ours: Callable[[], Any], theirs: Callable[[], Any], work: Work) -> dict[str, Any]:
    """On CUDA, transformers also runs without cuDNN's attention, and its better run counts."""
    own, peers = _measured(ours, work), {"transformers": _measured(theirs, work)}
    if work.device == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            peers["transformers, without cuDNN attention"] = _measured(theirs, work)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(True)
    ratio = own["examples_per_second"] / max(p["examples_per_second"] for p in peers.values())
    return {"work": asdict(work), "alberti": own, **peers, "ratio": ratio, "met": ratio >= TARGET}


def _measured(run: Callable[[], Any], work: Work) -> dict[str, Any]:
    on_cuda = work.device == "cuda"
    gc.collect()
    if on_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    clock = time.perf_counter()
    with _steps(work.device) as ends:
        run()
    seconds, between = time.perf_counter() - clock, np.diff(ends[-work.max_steps :])
    if not len(between):
        raise RuntimeError("The run took under two steps of AdamW, so it cannot be timed.")
    return {
        "examples_per_second": work.batch_size / float(np.median(between)),
        "seconds": seconds,
        "peak_megabytes": torch.cuda.max_memory_allocated() / 1e6 if on_cuda else None,
    }


@contextmanager
def _steps(device: str, after: Callable[[int], None] | None = None) -> Iterator[list[float]]:
    """The time at which each step of AdamW ends, whoever takes it."""
    ends: list[float] = []

    def record(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if isinstance(optimizer, torch.optim.AdamW):
            getattr(torch, device).synchronize()
            ends.append(time.perf_counter())
            if after:
                after(len(ends))

    with register_optimizer_step_post_hook(record):
        yield ends


def _encoder_weights(folder: Path) -> torch.Tensor:
    return torch.cat([p.detach().flatten() for p in Model.load(folder).encoder.parameters()])


def _relative_error(found: Any, exact: Any) -> float:
    found, exact = (np.asarray(values, np.float64) for values in (found, exact))
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


PARTS = (gradients, precisions, resuming, build, prediction, fit, pretrain, distill, xxlarge)


def set_up(folder: Path, device: str, sizes: Sizes, scratch: Path) -> Setup:
    def sample(name: str, count: int) -> Rows:
        return random.Random(0).sample(labelled(folder / "data/sst2" / name), count)

    largest = max((folder / "data/corpus").rglob("*.txt"), key=lambda path: path.stat().st_size)
    corpus = scratch / "corpus.txt"
    corpus.write_text(largest.read_text("utf-8")[: sizes.corpus_characters], "utf-8")
    train, valid = sample("train.tsv", sizes.rows), sample("dev.tsv", sizes.held_out)
    return Setup(folder / "models/sst2", train, valid, corpus, device, sizes, scratch)


def main(arguments: list[str]) -> int:
    known = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=[*known], help=", ".join(known))
    parser.add_argument("--device", choices=("cuda", "mps", "cpu"), default="cuda")
    parser.add_argument("--output", type=Path, default=RESULTS / "gpu.json")
    parser.add_argument("--tiny", action="store_true")
    given, started = parser.parse_args(arguments), time.monotonic()
    if unknown := set(given.parts) - set(known):
        parser.error(f"There is no part {unknown.pop()}. The parts are {', '.join(known)}.")
    if not getattr(torch, given.device).is_available():
        parser.error(f"PyTorch finds no {given.device} device here.")

    device = torch.cuda.get_device_name() if given.device == "cuda" else given.device
    results: dict[str, Any] = {"machine": machine(), "libraries": libraries(), "device": device}
    given.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        setup = set_up(given.folder, given.device, TINY if given.tiny else Sizes(), Path(scratch))
        for name in given.parts:
            results[name] = _outcome(known[name], setup, time.monotonic() - started)
            print(json.dumps({name: results[name]}, indent=2), flush=True)
            given.output.write_text(json.dumps(results, indent=2) + "\n")
    return int(any(not results[name].get("passed", True) for name in given.parts))


def _outcome(part: Callable[[Setup], Any], setup: Setup, spent: float) -> dict[str, Any]:
    """Time on a GPU is scarce, so one part's failure does not stop the others."""
    if spent > LAST_START:
        return {"passed": False, "error": "No time was left. Run this part on its own."}
    try:
        return part(setup)
    except Exception as error:
        traceback.print_exc()
        return {"passed": False, "error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
