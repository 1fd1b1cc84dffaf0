"""Real models of each family: their logits against transformers', and int8's agreement."""

import json
from typing import Any

import numpy as np

import alberti
from alberti import checkpoint
from alberti.engine.network import Network
from alberti.text import pack

from harness import data
from harness.paths import CACHE, DISTILBERT, MULTILINGUAL

MODELS = {
    DISTILBERT: "classify",
    "distilbert/distilbert-base-cased-distilled-squad": "qa",
    "FacebookAI/roberta-base": "mask",
    "FacebookAI/xlm-roberta-base": "mask",
    MULTILINGUAL: "embed",
}
TEXTS = [
    ("It was, in 1999, a fine film.",),
    ("The capital of France is [MASK].",),
    ("Who met Zoë?", "John met Zoë at the Café Royal, and they “talked” 🙂"),
    ("这家酒店的房间很干净。",),
]
INT8_ROWS = 200  # about half calibrate, and the others check


def difference(name: str) -> dict[str, Any]:
    """The largest distance from transformers in float64: ours, and its own in float32.

    Each side tokenizes for itself.
    """
    import torch
    import transformers

    model = checkpoint.read(name)
    [architecture] = transformers.AutoConfig.from_pretrained(model.folder).architectures
    theirs = getattr(transformers, architecture).from_pretrained(model.folder).eval()
    words = transformers.AutoTokenizer.from_pretrained(model.folder)
    texts = [[text.replace("[MASK]", words.mask_token) for text in given] for given in TEXTS]

    @torch.no_grad()
    def through_transformers(dtype: torch.dtype) -> np.ndarray:
        theirs.to(dtype)
        found = [theirs(**words(*given, return_tensors="pt")) for given in texts]
        found = [torch.stack(f[:2], -1) if MODELS[name] == "qa" else f[0] for f in found]
        return torch.cat([rows.flatten(0, -2) for rows in found]).numpy()

    sequences = [model.tokenizer.join(*model.tokenizer.encode(given)) for given in texts]
    if not model.head.pooled:
        sequences = [tokens._replace(reads=range(len(tokens.ids))) for tokens in sequences]
    ours = Network.of(model, threads=1)(pack(sequences))
    rounded, exact = through_transformers(torch.float32), through_transformers(torch.float64)
    return {
        "same_tokens": [t.ids for t in sequences] == [words(*given).input_ids for given in texts],
        "difference": float(np.abs(ours - exact).max()),
        "transformers_in_float32": float(np.abs(rounded - exact).max()),
        "largest_output": float(np.abs(exact).max()),
    }


def short_rows(task: str) -> list[dict[str, str]]:
    if task != "qa":
        return [{"text": text} for text in data.texts(data.SST2.scored)[:INT8_ROWS]]
    articles = json.loads(data.SQUAD1.scored.read_text())["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    rows = [
        {"question": entry["question"], "context": passage["context"]}
        for passage in sorted(passages, key=lambda passage: len(passage["context"]))
        for entry in passage["qas"]
    ]
    return rows[:INT8_ROWS]


def agreement(name: str) -> dict[str, Any]:
    """What `quantize` reports with its default bar."""
    options = {"task": MODELS[name], "threads": 1, "overwrite": True}
    found = alberti.quantize(name, short_rows(MODELS[name]), CACHE / "family-int8", **options)
    shown = ("agreement", "examples", "per_token_scales", "float_products", "int8_megabytes")
    return {field: getattr(found, field) for field in shown}


def families() -> dict[str, Any]:
    return {name: difference(name) | agreement(name) for name in MODELS}


PARTS = {"score:families": families}
