"""Prediction speed and accuracy on SST-2 dev, against transformers and its ONNX export.

Run it on a quiet machine; it takes about five minutes. Peers are tuned on training sentences.
"""

import subprocess
import sys
import time

import numpy as np
import peers
from common import TEACHER, THREADS, save, sst2, teacher_int8

import alberti
from alberti.checkpoint import megabytes

STARTS = 3

COLD_START = """
import time
{code}
print(time.time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
TRANSFORMERS = f"""
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
model = AutoModelForSequenceClassification.from_pretrained({str(TEACHER)!r})
with torch.inference_mode():
    model(**AutoTokenizer.from_pretrained({str(TEACHER)!r})("a fine film", return_tensors="pt"))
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
    small = teacher_int8()
    words = alberti.load(TEACHER).tokenizer
    dev = sorted(sst2("dev.tsv"), key=lambda row: len(words.encode([row[0]])[0]))
    texts, labels = zip(*dev, strict=True)
    practice = peers.practice([text for text, _ in sst2("train.tsv")], len(texts))
    tuned = peers.stock(TEACHER, practice)
    tuned["onnx export, stock int8"] = peers.in_stock_int8(TEACHER, practice)
    runtimes: dict[str, peers.Runtime] = {
        **tuned,
        "alberti fp32": alberti.load(TEACHER, threads=THREADS).logits,
        "alberti int8": alberti.load(small, threads=THREADS).logits,
    }
    rows, logits = peers.race(runtimes, texts)
    answers = {name: np.argmax(found, 1) for name, found in logits.items()}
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
        "alberti fp32": cold_start(ours.format(str(TEACHER))),
        "alberti int8": cold_start(ours.format(str(small))),
    }
    size = megabytes(small)
    save("inference", {"texts_per_second": rows, "first_answer": starts, "int8_megabytes": size})


if __name__ == "__main__":
    main()
