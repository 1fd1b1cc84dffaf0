"""Masked tokens and sentence order, as an objective for the loop."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from alberti.checkpoint import Checkpoint
from alberti.corpus.masking import Masked, Masker
from alberti.corpus.pairs import Pairs
from alberti.corpus.store import Store
from alberti.nn import PretrainingModel
from alberti.pretraining import order_head
from alberti.pretraining.priming import primed
from alberti.text import Tokens, pack
from alberti.training import defaults
from alberti.training.bases import SMALL_WIDTH
from alberti.training.loop.objective import NOT_FINITE, ValidationResult
from alberti.training.loop.schedule import planned_steps
from alberti.training.objective import fresh_weights
from alberti.training.settings import LoopSettings

EPOCHS = 3
VALID_ROWS = (16, 500)  # the fewest and the most; between them, a fortieth of those trained on
PROBE_BATCH = 4
SCORES = ("mlm_loss", "mlm_accuracy", "unigram_loss", "sop_accuracy", "nsp_accuracy")
IGNORED = -100  # the label that `cross_entropy` skips


class MaskedExample(NamedTuple):
    """One example. Its `tokens` read `[CLS]`, and then the masked places."""

    tokens: Tokens
    hidden: list[int]  # the true tokens at those places
    label: int | None  # of the sentence loss


class PretrainingObjective:
    """An example's loss is its mean MLM loss, plus that of its sentence label if it has one."""

    metric = "mlm_accuracy"
    epochs = EPOCHS

    def __init__(
        self,
        start: Checkpoint,
        store: Store,
        settings: LoopSettings,
        device: torch.device,
        *,
        sentence_loss: str,
        optimizer: str,
        prime: bool = False,
    ) -> None:
        self.sentence_loss, self.optimizer, self.device = sentence_loss, optimizer, device
        self.start, self.seed = start, settings.seed
        config = start.config
        self.max_length = min(settings.max_length or config.max_positions, config.max_positions)
        if settings.dropout is not None:
            config = replace(config, dropout=settings.dropout, attention_dropout=settings.dropout)
        self.model = PretrainingModel(config).to(device)
        self.rates = dict.fromkeys(self.model.named_weights(), 1.0)
        self.new = [name for name in self.rates if name not in start.weights]
        self.safe_lr = _default_rate(start, self.optimizer)
        if start.weights and self.optimizer == "adamw":
            self.rates |= dict.fromkeys(self.new, defaults.NEW_LAYER_RATE)
        self._masker = Masker(start.tokenizer)
        specials = start.tokenizer.special_count(pair=True)
        self._train, self._valid = (
            Pairs(side, self.max_length, specials) for side in (store.train, store.valid)
        )
        counts = np.ones(config.vocab_size)
        counts[: len(store.counts)] += store.counts
        self._unigram = np.log(counts / counts.sum())
        self.sizes: Sequence[int] = [self._train.size] * self._train.count
        self.weights: Sequence[float] = [1.0] * self._train.count
        trained = planned_steps(self._train.count, settings, EPOCHS)[0] * settings.batch_size
        # A held-out row runs three times: masked, and as each kind of pair.
        valid_rows = int(np.clip(trained // 40, *VALID_ROWS))
        self.valid_sizes: Sequence[int] = [3 * self._valid.size] * valid_rows
        self._probed: list[int] = []
        if self.base_lacks_order_head and sentence_loss != "none":
            self._probed = order_head.choose_rows(len(self.sizes), trained, self.seed)
        self._probe_seconds = order_head.TIME_SHARE * (settings.budget_seconds or math.inf)
        self.primed = primed(config, store.train.tokens, self.seed) if prime else {}
        self.set_first_weights()

    @property
    def base_lacks_order_head(self) -> bool:
        return bool(self.start.weights) and "head.order.bias" in self.new

    def set_first_weights(self) -> None:
        fresh = fresh_weights(self.model, self.new, self.seed)
        if "head.bias" in fresh:  # A new head starts by predicting each token's frequency.
            fresh["head.bias"] = self._unigram - self._unigram.mean()
        self.model.set_weights(self.start.weights | fresh | self.primed)

    def reset(self) -> None:
        """The hub's ALBERTs know sentence order and lack only its head, so that is fitted first."""
        self.set_first_weights()
        drawn = (self.draw(row, -1) for row in self._probed)
        pairs = [example for example in drawn if example.label is not None]
        firsts: list[Tensor] = []
        deadline = time.monotonic() + self._probe_seconds
        while (rest := pairs[len(firsts) :]) and time.monotonic() < deadline:
            tokens = [pair.tokens._replace(reads=[0]) for pair in rest[:PROBE_BATCH]]
            with torch.no_grad():
                firsts += self.model.eval().encoder(*self._inputs(tokens)).unbind()
        if firsts:
            labels = [int(bool(pair.label)) for pair in pairs[: len(firsts)]]
            with torch.autocast(self.device.type, enabled=False):
                order_head.fit_order_head(self.model.head, torch.stack(firsts), labels)

    def draw(self, row: int, step: int) -> MaskedExample:
        rng = random.Random(f"{self.seed} {step} {row}")
        return self._example(self._train, row, self.sentence_loss, rng)

    def loss(self, rows: Sequence[int], step: int, *, checkpointing: bool = False) -> Tensor:
        drawn = [self.draw(row, step) for row in rows]
        words, order = self._forward(drawn, checkpointing=checkpointing)
        shares = [1 / len(example.hidden) for example in drawn for _ in example.hidden]
        labels = self._tensor([IGNORED if each.label is None else each.label for each in drawn])
        losses = F.cross_entropy(words, self._hidden(drawn), reduction="none")
        total = (losses * self._tensor(shares, torch.float32)).sum()
        return total + F.cross_entropy(order, labels, reduction="sum")

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        """For each row, `[SCORES, 2]`: the sum and the count of each score's terms."""
        sums = [
            *self._masked_sums(rows),
            self._pair_sums(rows, "sop"),
            self._pair_sums(rows, "nsp"),
        ]
        return list(np.stack(sums, 1, dtype=np.float64))

    def _masked_sums(self, rows: Sequence[int]) -> list[np.ndarray]:
        """The MLM loss, the MLM hits and the unigram's loss, each as `[rows, 2]`."""
        drawn = [self._held_out(row) for row in rows]
        (words, _), truth = self._forward(drawn), self._hidden(drawn)
        losses = F.cross_entropy(words, truth, reduction="none").cpu().numpy()  # [masks]
        hits = (words.argmax(1) == truth).cpu().numpy()
        unigram_losses = -self._unigram[truth.cpu().numpy()]
        counts = [len(example.hidden) for example in drawn]
        row_of_mask = np.arange(len(rows)).repeat(counts)
        return [
            np.stack([np.bincount(row_of_mask, terms, len(rows)), counts], 1)
            for terms in (losses, hits, unigram_losses)
        ]

    def _pair_sums(self, rows: Sequence[int], kind: str) -> np.ndarray:
        """`[rows, 2]`: whether a pair of this kind was told right, and whether the row had one."""
        pairs = [self._held_out(row, kind) for row in rows]
        _, order = self._forward(pairs)
        guesses = zip(order.argmax(1).tolist(), pairs, strict=True)
        return np.array([(guess == pair.label, pair.label is not None) for guess, pair in guesses])

    def evaluate(self, outputs: Sequence[np.ndarray]) -> ValidationResult:
        """A new model ignores its input at first, so only a non-finite loss is a collapse."""
        totals = zip(SCORES, np.sum(outputs, 0).tolist(), strict=True)
        metrics = {name: total / count for name, (total, count) in totals if count}
        loss = metrics.get("mlm_loss", np.nan)
        if not np.isfinite(loss):
            return NOT_FINITE
        return ValidationResult(
            score=-loss,
            loss=loss,
            constant_loss=metrics["unigram_loss"],
            spread=1.0,
            constant=False,
            metrics=metrics,
        )

    def _held_out(self, row: int, kind: str = "") -> MaskedExample:
        """An unmasked pair of this `kind`, or else a masked text. The seed does not change it."""
        rng = random.Random(f"{row} {kind}")
        number = rng.randrange(self._valid.count)
        return self._example(self._valid, number, kind or "none", rng, masked=not kind)

    def _example(
        self, pairs: Pairs, number: int, kind: str, rng: random.Random, masked: bool = True
    ) -> MaskedExample:
        first, second, label = pairs.draw(number, kind, rng)
        tokens = self.start.tokenizer.join(first, second)
        ids, places, hidden = (
            self._masker(tokens.ids, rng) if masked else Masked(tokens.ids, [], [])
        )
        return MaskedExample(Tokens(ids, tokens.second, [0, *places]), hidden, label)

    def _forward(
        self, drawn: Sequence[MaskedExample], *, checkpointing: bool = False
    ) -> tuple[Tensor, Tensor]:
        inputs = self._inputs([example.tokens for example in drawn])
        words, order = self.model.predictions(*inputs, checkpointing=checkpointing)
        return words.float(), order.float()

    def _inputs(self, sequences: Sequence[Tokens]) -> list[Tensor]:
        batch = pack(sequences)
        return [*map(self._tensor, (batch.ids, batch.lengths, batch.segments, batch.reads))]

    def _hidden(self, drawn: Sequence[MaskedExample]) -> Tensor:
        return self._tensor([token for example in drawn for token in example.hidden])

    def _tensor(self, values: object, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)


def _default_rate(start: Checkpoint, optimizer: str) -> float:
    """A wide base gets a multiple of its tuning rate, and any other model a far higher one.

    LAMB's rates are higher, since they are the share by which a step changes each matrix.
    """
    if start.weights and start.config.hidden_size > SMALL_WIDTH:
        return defaults.learning_rate(start.config) * (20 if optimizer == "lamb" else 2)
    return (6e-3 if optimizer == "lamb" else 1e-3) * min(1, (256 / start.config.hidden_size) ** 0.5)
