"""transformers' side of `gpu.py`: plain loops, which are leaner than its Trainer.

Each tokenises before it starts, pads a batch only to its longest text, and uses fused AdamW.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers

from harness.data import Rows

Batch = dict[str, torch.Tensor]

RATE = 1e-5
MASKED, IGNORED = 0.15, -100
ALPHA, TEMPERATURE = 0.7, 2.0
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Work:
    """What both sides are asked to do. The fields are options of Alberti's too."""

    device: str
    precision: str
    max_steps: int
    batch_size: int
    lr: float = RATE

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device, DTYPES[self.precision], self.precision != "fp32")


def fit(base: Path, rows: Rows, work: Work) -> None:
    _train(_classifier(base), _labelled_batches(base, rows, work), work)


def distill(teacher: Path, rows: Rows, layers: int, work: Work) -> None:
    """The teacher answers before the first step, as it does for Alberti."""
    batches, model = _labelled_batches(teacher, rows, work), _classifier(teacher).to(work.device)
    with torch.no_grad(), work.autocast():
        for batch in batches:
            batch["teacher"] = model(**_moved(batch, work)).logits.float().cpu()
    del model

    def loss(student: Any, batch: Batch) -> torch.Tensor:
        wanted = (batch.pop("teacher") / TEMPERATURE).softmax(-1)
        found = student(**batch)
        soft = F.cross_entropy(found.logits / TEMPERATURE, wanted) * TEMPERATURE**2
        return ALPHA * soft + (1 - ALPHA) * found.loss

    _train(_classifier(teacher, num_hidden_layers=layers), batches, work, loss)


def pretrain(base: Path, text: str, length: int, work: Work) -> None:
    """Masked words and sentence order. Random weights and orders cost what real ones do."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    ids = torch.tensor([*chain(*tokenizer(text.splitlines())["input_ids"])])
    blocks = ids[: len(ids) // length * length].view(-1, length)
    batches = []
    for _ in range(work.max_steps):
        drawn = blocks[torch.randint(len(blocks), (work.batch_size,))]
        masked = torch.rand(drawn.shape) < MASKED
        batches.append(
            {
                "input_ids": drawn.masked_fill(masked, tokenizer.mask_token_id),
                "labels": drawn.masked_fill(~masked, IGNORED),
                "sentence_order_label": torch.randint(2, (work.batch_size,)),
            }
        )
    config = transformers.AutoConfig.from_pretrained(base)
    _train(transformers.AlbertForPreTraining(config), batches, work)


def save_random_model(teacher: Path, folder: Path, **shape: int) -> None:
    """The teacher's tokenizer and labels, with random weights of another shape."""
    config = transformers.AutoConfig.from_pretrained(teacher)
    kept = ("vocab_size", "max_position_embeddings", "id2label")
    config = transformers.AlbertConfig(**{name: getattr(config, name) for name in kept}, **shape)
    transformers.AlbertForSequenceClassification(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(teacher).save_pretrained(folder)


def save_encoder(teacher: Path, folder: Path) -> None:
    """The teacher without its head."""
    for kind in (transformers.AutoModel, transformers.AutoTokenizer):
        kind.from_pretrained(teacher).save_pretrained(folder)


def _classifier(folder: Path, **changes: Any) -> Any:
    kind = transformers.AutoModelForSequenceClassification
    return kind.from_pretrained(folder, dtype="float32", **changes)


def _labelled_batches(folder: Path, rows: Rows, work: Work) -> list[Batch]:
    tokenizer, chance = transformers.AutoTokenizer.from_pretrained(folder), random.Random(0)
    names, batches = sorted({label for _, label in rows}), []
    for _ in range(work.max_steps):
        texts, labels = zip(*chance.sample(rows, work.batch_size), strict=True)
        inputs = tokenizer(list(texts), padding=True, return_tensors="pt")
        batches.append({**inputs, "labels": torch.tensor([*map(names.index, labels)])})
    return batches


def _moved(batch: Batch, work: Work) -> Batch:
    return {name: tensor.to(work.device, non_blocking=True) for name, tensor in batch.items()}


def _own_loss(model: Any, batch: Batch) -> torch.Tensor:
    return model(**batch).loss


def _train(
    model: Any,
    batches: list[Batch],
    work: Work,
    loss: Callable[[Any, Batch], torch.Tensor] = _own_loss,
) -> None:
    model.to(work.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), work.lr, fused=True)
    scaler = torch.amp.GradScaler(work.device, enabled=work.precision == "fp16")
    for batch in batches:
        optimizer.zero_grad()
        with work.autocast():
            value = loss(model, _moved(batch, work))
        scaler.scale(value).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
