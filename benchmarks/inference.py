"""Prediction speed and accuracy on SST-2 dev, against transformers and its ONNX export.

Run it on a quiet machine; it takes about five minutes. Peers are tuned on training sentences.
Runtimes take turns on small parts of the sorted texts, so that all meet the same noise.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import peers
from common import CACHE, DATA, SHARED, THREADS, save, sst2

import alberti
from alberti.checkpoint import megabytes

MODEL, INT8 = SHARED / "models/sst2", CACHE / "teacher-int8"
PARTS, SINGLES, STARTS = 9, 16, 3  # SINGLES texts of each part are also run one at a time
Runtime = Callable[[Sequence[str]], np.ndarray]

COLD_START = """
import time
{code}
print(time.time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
TRANSFORMERS = f"""
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
model = AutoModelForSequenceClassification.from_pretrained({str(MODEL)!r})
with torch.inference_mode():
    model(**AutoTokenizer.from_pretrained({str(MODEL)!r})("a fine film", return_tensors="pt"))
"""


def cold_start(code: str) -> dict[str, float]:
    runs = []
    for _ in range(STARTS):
        began = time.time()
        command = [sys.executable, "-c", COLD_START.format(code=code)]
        answered, kilobytes = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
        runs.append((float(answered) - began, int(kilobytes) * 1024 / 1e6))
    return dict(zip(("seconds", "peak_megabytes"), np.median(runs, 0).tolist(), strict=True))


def main() -> None:
    if not INT8.exists():
        alberti.quantize(MODEL, DATA / "sst2/train.tsv", INT8, threads=THREADS)
    words = alberti.load(MODEL).tokenizer
    dev = sorted(sst2("dev.tsv"), key=lambda row: len(words.encode([row[0]])[0]))
    texts, labels = zip(*dev, strict=True)
    practice = peers.practice([text for text, _ in sst2("train.tsv")], len(texts))
    exports = [peers.export(MODEL, attention) for attention in ("eager", "sdpa")]
    tuned = {
        "transformers": peers.tuned(MODEL, [peers.transformers_forward(MODEL)], practice),
        "onnx export": peers.tuned(MODEL, [peers.onnx_forward(path) for path in exports], practice),
        "onnx export, stock int8": peers.tuned(
            MODEL, [peers.onnx_forward(peers.stock_int8(exports[0]))], practice
        ),
    }
    runtimes: dict[str, Runtime] = {
        **tuned,
        "alberti fp32": alberti.load(MODEL, threads=THREADS).logits,
        "alberti int8": alberti.load(INT8, threads=THREADS).logits,
    }
    spent = {name: np.zeros(2) for name in runtimes}
    found: dict[str, list[np.ndarray]] = {name: [] for name in runtimes}
    for part in map(np.ndarray.tolist, np.array_split(texts, PARTS)):
        some = part[:: len(part) // SINGLES][:SINGLES]
        for name, run in runtimes.items():
            seconds, logits = peers.timed(partial(run, part))
            alone, _ = peers.timed(lambda run=run, some=some: [run([text]) for text in some])
            spent[name] += seconds, alone
            found[name].append(logits.argmax(1))
    answers = {name: np.concatenate(parts) for name, parts in found.items()}
    rows = {
        name: {"bulk": len(texts) / bulk, "single": PARTS * SINGLES / single}
        for name, (bulk, single) in spent.items()
    }
    for name, row in rows.items():
        for mode in ("bulk", "single"):
            best = max(rows[peer][mode] for peer in ("transformers", "onnx export"))
            row[f"{mode}_ratio"] = row[mode] / best
        row["accuracy"] = float((answers[name] == np.array(labels, int)).mean())
        row["agreement"] = float((answers[name] == answers["transformers"]).mean())
        if name in tuned:
            row["batch_size"] = tuned[name].batch_size
    ours = "import alberti; alberti.load({!r}).predict(['a fine film'])"
    starts = {
        "transformers": cold_start(TRANSFORMERS),
        "alberti fp32": cold_start(ours.format(str(MODEL))),
        "alberti int8": cold_start(ours.format(str(INT8))),
    }
    size = megabytes(INT8)
    save("inference", {"texts_per_second": rows, "first_answer": starts, "int8_megabytes": size})


if __name__ == "__main__":
    main()
