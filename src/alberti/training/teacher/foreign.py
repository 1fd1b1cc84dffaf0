"""A teacher that only transformers can run, or sentence-transformers if it is an embedder.

It reads each text as those libraries do. Its outputs are then given in the shape that our task
expects, so that nothing after this knows the difference.
"""

import hashlib
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from alberti.analysis.timing import WARM_UP_ROWS
from alberti.data import Example
from alberti.text import batch_by_tokens
from alberti.training.data import EncodedRows
from alberti.training.running import CPU
from alberti.training.teacher.interface import Teacher, TeacherOutput, pooled_outputs

BATCH_TOKENS, BATCH_TEXTS = 1024, 16


@dataclass(frozen=True, kw_only=True)
class ForeignTeacher(Teacher):
    network: Any  # a module of torch
    their_tokenizer: Any
    max_length: int  # in tokens. The task's is that of a student.

    @abstractmethod
    def _outputs(self, rows: EncodedRows) -> list[np.ndarray]: ...

    def digest(self) -> str:
        total = hashlib.sha256()
        for parameter in self.network.parameters():
            total.update(parameter.detach().cpu().numpy().tobytes())
        return total.hexdigest()

    def outputs(self, rows: EncodedRows, device: torch.device = CPU) -> list[np.ndarray]:
        self.network.to(device)
        with torch.no_grad():
            return self._outputs(rows)

    def soft_targets(self, rows: EncodedRows, device: torch.device) -> list[TeacherOutput]:
        found = zip(rows.items, self.outputs(rows, device), strict=True)
        return [TeacherOutput(pooled_outputs(self.task, item, own)) for item, own in found]

    def texts_per_second(self, examples: Sequence[Example]) -> float:
        rows = self.encode(examples)
        self.outputs(rows.first(WARM_UP_ROWS))
        clock = time.perf_counter()
        self.outputs(rows)
        return len(rows) / (time.perf_counter() - clock)

    def _logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """The logits of each encoded input, as if it were given alone."""
        tokenizer, sizes = self.their_tokenizer, [len(each["input_ids"]) for each in inputs]
        pad = tokenizer.pad_token_id
        # Padding on the left moves the positions, and a model without a mask reads it as text.
        can_pad = (
            pad is not None
            and pad == getattr(self.network.config, "pad_token_id", None)
            and tokenizer.padding_side == "right"
            and "attention_mask" in tokenizer.model_input_names
        )
        found: dict[int, np.ndarray] = {}
        most_tokens = BATCH_TOKENS if can_pad else 0  # At 0, each input is a batch of its own.
        for rows in batch_by_tokens(range(len(inputs)), sizes, most_tokens):
            batch = [inputs[row] for row in rows]
            padded = tokenizer.pad(batch, padding=can_pad, return_tensors="pt")
            logits = self.network(**padded.to(self.network.device)).logits
            found.update(zip(rows, logits.cpu().numpy(), strict=True))
        return [found[row] for row in range(len(inputs))]


class ForeignClassifier(ForeignTeacher):
    """A classifier, scorer or reranker. It truncates long texts, so all windows get one answer."""

    def _outputs(self, rows: EncodedRows) -> list[np.ndarray]:
        encode = partial(self.their_tokenizer, truncation=True, max_length=self.max_length)
        # A decoder adds no special tokens, and cannot run on none at all.
        inputs = [encode(row.text or " ", row.pair) for row in rows.examples]
        found = zip(rows.items, self._logits(inputs), strict=True)
        return [np.tile(logits, (item.reads, 1)) for item, logits in found]


class ForeignTagger(ForeignTeacher):
    """A tagger. It reads the task's windows, with its own special tokens around them."""

    def _outputs(self, rows: EncodedRows) -> list[np.ndarray]:
        sample = self.their_tokenizer("a", return_special_tokens_mask=True)
        ids, special = sample["input_ids"], sample["special_tokens_mask"]
        # The special tokens on each side of this sample go around every window.
        before, after = ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
        windows = [tokens for item in rows.items for tokens in item.sequences]
        inputs = [{"input_ids": before + (each.ids[1:-1] or ids[:1]) + after} for each in windows]
        logits = self._logits(inputs)
        read = (
            own[np.array(tokens.reads) + len(before) - 1]
            for tokens, own in zip(windows, logits, strict=True)
        )
        return [np.concatenate([next(read) for _ in item.sequences]) for item in rows.items]


class ForeignEmbedder(ForeignTeacher):
    """An embedder. Each token gets its text's vector, so that mean pooling returns that vector."""

    def _outputs(self, rows: EncodedRows) -> list[np.ndarray]:
        parts = (text for row in rows.examples for text in (row.text, row.pair))
        texts = list(dict.fromkeys(text for text in parts if text is not None))
        found = self.network.encode(texts, batch_size=BATCH_TEXTS, show_progress_bar=False)
        vectors = dict[str | None, np.ndarray](zip(texts, found, strict=True))
        return [
            np.stack(
                [vectors[row.text if n < item.layout else row.pair] for n in range(item.reads)]
            )
            for row, item in zip(rows.examples, rows.items, strict=True)
        ]
