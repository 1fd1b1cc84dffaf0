"""Fine-tuning on a task, as an objective for the loop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from alberti.checkpoint import Weights
from alberti.config import Config
from alberti.nn import Model
from alberti.nn.heads import LinearHead
from alberti.nn.model import INITIAL_STD, OUTPUTS, without_output, without_pooler
from alberti.tasks import Item, Target
from alberti.tasks.base import Frame
from alberti.tasks.coverage import MULTILINGUAL
from alberti.text import pack
from alberti.training import defaults, layers, probe
from alberti.training.defaults import NEW_LAYER_RATE
from alberti.training.losses import LOSSES
from alberti.training.objective import Verdict
from alberti.training.preparation import Part, Prepared
from alberti.training.schedule import planned_steps
from alberti.training.settings import Settings


class FineTuning:
    optimizer = "adamw"

    def __init__(self, prepared: Prepared, settings: Settings, device: torch.device) -> None:
        self.prepared, self.seed, self.device = prepared, settings.seed, device
        self.task, self.train, self.valid = prepared.task, prepared.train, prepared.valid
        self.metric, self.max_length = str(self.task.metric), self.task.max_length
        self.epochs = defaults.epochs(
            len(self.train.items), len(self.task.labels), settings.batch_size
        )
        self.safe_lr = defaults.learning_rate(prepared.base.config)
        config, weights = self._start(settings)
        if settings.dropout is not None:
            config = replace(config, dropout=settings.dropout, attention_dropout=settings.dropout)
        self.model = self._build(config).to(device)
        self.model.encoder.layer_decay = settings.layer_decay
        layers.freeze(self.model, settings.freeze_layers, settings.freeze)
        if prepared.chosen_base == MULTILINGUAL:
            # Its 250,000 word vectors are four fifths of it, and the optimiser would visit all of
            # them in every step. Left as they are, they also stay aligned across languages.
            self.model.encoder.embeddings.word.requires_grad_(False)
        self.rates = layers.decayed_rates(self.model)
        self.new = [name for name in self.rates if name not in weights]
        self.rates |= {name: NEW_LAYER_RATE for name in self.new if name.startswith(OUTPUTS)}
        if prepared.base.history.get("primed") and "embeddings.word.weight" in self.rates:
            self.rates["embeddings.word.weight"] *= defaults.PRIMED_WORD_RATE
        frame = self.task.frame(self._with_labels().examples)
        shift, scale = frame if "head.output.weight" in self.new or frame.scale != 1 else Frame()
        self._shift, self._scale = np.asarray(shift, np.float32), scale or 1.0
        self._first_weights = _reframed(weights, -self._shift / self._scale, 1 / self._scale)
        self.targets = self._targets(settings)
        self.valid_targets = self._targets_of(self.valid, settings)
        self.sizes: Sequence[int] = [item.size for item in self.train.items]
        self.weights: Sequence[float] = [target.weight for target in self.targets]
        self.valid_sizes: Sequence[int] = [item.size for item in self.valid.items]
        self._probed = self._rows_to_probe(settings)
        self._probe_seconds = probe.TIME_SHARE * (settings.seconds("time_budget") or math.inf)
        self._set_first_weights()  # planning and pruning use the model before any `reset`

    def _start(self, settings: Settings) -> tuple[Config, Weights]:
        base, task = self.prepared.base, self.task
        same_labels = tuple(base.task.get("labels", ())) == task.labels
        same_task = base.task.get("name") == task.name and same_labels
        weights = base.weights if same_task and task.keeps_head else without_output(base.weights)
        if task.texts == 1 and not same_task:
            weights = without_pooler(weights)
        if settings.freeze_layers:
            return layers.untie(base.config, weights, settings.freeze_layers)
        return base.config, weights

    def _build(self, config: Config) -> Model:
        return Model(config, self.task.head(config))

    def _with_labels(self) -> Part:
        return self.train

    def _targets(self, settings: Settings) -> list[Target]:
        return self._targets_of(self._with_labels(), settings)

    def _targets_of(self, part: Part, settings: Settings) -> list[Target]:
        targets = self.task.targets(part.examples, part.items)
        return self.task.balanced(targets) if settings.class_weights else targets

    def _rows_to_probe(self, settings: Settings) -> list[int]:
        """Some rows to fit a new head to, for single texts; else none."""
        if self.task.texts != 1 or "head.pooler.weight" not in self.new:
            return []
        rows = len(self.sizes)
        trained = planned_steps(rows, settings, self.epochs)[0] * min(rows, settings.batch_size)
        return probe.choose_rows(rows, len(self.task.labels), trained, self.seed)

    def _set_first_weights(self) -> None:
        fresh = fresh_weights(self.model, self.new, self.seed)
        self.model.set_weights(self._first_weights | fresh)

    def reset(self) -> None:
        self._set_first_weights()
        features = probe.read(self._features, self._probed, self.sizes, self._probe_seconds)
        if len(features) >= probe.FEWEST_ROWS:
            targets = [self.targets[row] for row in self._probed[: len(features)]]
            loss, item = LOSSES[self.task.loss_kind], self.train.items[0]  # these losses ignore it
            with torch.autocast(self.device.type, enabled=False):
                head, frame = cast(LinearHead, self.model.head), Frame(self._shift, self._scale)
                both = cast(nn.Linear, head.pooler), head.output
                probe.fit_head(
                    both,
                    features,
                    targets,
                    lambda y, t: loss(y, t, item),
                    frame,
                    head.pooler_activation,
                )

    def _features(self, rows: list[int]) -> Sequence[Tensor]:
        items = [self.train.items[row] for row in rows]
        return self.model.eval().encoder(*self._inputs(items)).split([i.reads for i in items])

    def final_weights(self) -> Weights:
        """With the frame folded into the head, which then gives the real outputs by itself."""
        return _reframed(self.model.weights(), self._shift, self._scale)

    def loss(self, rows: Sequence[int], step: int) -> Tensor:
        items = [self.train.items[row] for row in rows]
        outputs = self._forward(items, self._noise(rows, step))
        with torch.autocast(self.device.type, enabled=False):
            return self._total(outputs, items, [self.targets[row] for row in rows])

    def _noise(self, rows: Sequence[int], step: int) -> Tensor:
        """The head's dropout, drawn for each example: the same however a batch is divided."""
        width, items = self.model.encoder.config.hidden_size, self.train.items
        noise = [
            np.random.default_rng([self.seed, step, row]).random(
                (items[row].reads, width), np.float32
            )
            for row in rows
        ]
        return self._tensor(np.concatenate(noise))

    def outputs(self, rows: Sequence[int]) -> list[np.ndarray]:
        return [part.cpu().numpy() for part in self._forward([self.valid.items[i] for i in rows])]

    def judge(self, outputs: Sequence[np.ndarray]) -> Verdict:
        valid, targets = self.valid.first(len(outputs)), self.valid_targets[: len(outputs)]
        rows = np.concatenate(outputs)
        if not np.isfinite(rows).all():
            return Verdict(-1.0, np.inf, np.inf, 0.0, True, {})
        task = self.task
        answers = task.fair_answers(valid.examples, valid.items, outputs)
        scores = task.score(valid.examples, answers)

        def mean_loss(values: Sequence[np.ndarray]) -> float:
            total = self._total([*map(self._tensor, values)], valid.items, targets)
            return float(total) / (sum(target.weight for target in targets) or 1)

        mean = rows.mean(0, keepdims=True)
        return Verdict(
            score=scores[str(task.metric)],
            loss=mean_loss(outputs),
            blind_loss=mean_loss([np.repeat(mean, len(part), 0) for part in outputs]),
            spread=float(rows.std(0).mean()),
            constant=task.is_constant(valid.examples, answers),
            metrics={name: scores[name] for name in task.metrics if name in scores},
        )

    def _forward(self, items: Sequence[Item], noise: Tensor | None = None) -> Sequence[Tensor]:
        outputs = self._framed(self.model(*self._inputs(items), noise))
        return outputs.split([item.reads for item in items])

    def _inputs(self, items: Sequence[Item]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        batch = pack([tokens for item in items for tokens in item.sequences])
        move = self._tensor
        return move(batch.ids), move(batch.lengths), move(batch.segments), move(batch.reads)

    def _framed(self, outputs: Tensor) -> Tensor:
        return outputs.float() * self._scale + self._tensor(self._shift)

    def _total(
        self, outputs: Sequence[Tensor], items: Sequence[Item], targets: Sequence[Target]
    ) -> Tensor:
        loss = LOSSES[self.task.loss_kind]
        terms = [
            target.weight * loss(part, self._tensor(target.values), item)
            for part, item, target in zip(outputs, items, targets, strict=True)
        ]
        return torch.stack(terms).sum() / self._scale**2  # as if targets were standard scores

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def fresh_weights(model: Model, names: Sequence[str], seed: int) -> Weights:
    """Drawn by NumPy, so that they are the same on any device."""
    random, tensors = np.random.default_rng(seed), model.named_weights()
    return {
        name: random.normal(0, INITIAL_STD * (tensors[name].ndim > 1), tensors[name].shape)
        + name.endswith("norm.weight")
        for name in names
    }


def _reframed(weights: Weights, shift: np.ndarray, scale: float) -> Weights:
    """With output layers that give `scale * output + shift`."""
    return weights | {
        name: array * scale + (shift if name.endswith("bias") else 0)
        for name, array in weights.items()
        if name.startswith(OUTPUTS)
    }
