"""What `fit` settles before it tunes: the folds, if rows are few, and the frozen model."""

import logging
import math
from dataclasses import asdict, dataclass
from typing import Any

import torch

from alberti.checkpoint import Weights
from alberti.pipeline.run import ResumeState
from alberti.training import bases, defaults
from alberti.training.finetune.probes import can_probe
from alberti.training.heads import frozen
from alberti.training.heads.designs import HeadInput
from alberti.training.heads.frozen import FrozenModel
from alberti.training.heads.scaling import InputScale
from alberti.training.heads.sink import Sink
from alberti.training.heads.states import FrozenEncoder
from alberti.training.loop.progress import duration
from alberti.training.reading import FEWEST_UNSEEN, TrainingData, rows_kept_in_training
from alberti.training.settings import FitSettings
from alberti.training.split import FOLDS, make_folds, wants_folds
from alberti.training.tune import FittedHead

log = logging.getLogger("alberti")

# The shares of a time budget that may go on encoding rows for the frozen model.
ENCODING_SHARE, ENCODING_SHARE_WITH_FOLDS = 0.12, 0.3
LONG_RUN_SECONDS = 15 * 60


@dataclass(frozen=True)
class TuningSetup:
    folds: list[list[int]]  # the rows that each holds out; no folds if there are validation rows
    frozen: FrozenModel | None


def set_up_tuning(
    prepared: TrainingData, settings: FitSettings, device: torch.device, state: ResumeState
) -> TuningSetup:
    """The result depends on timings, so it is stored, and a resumed run reads it back."""

    def compute() -> dict[str, Any]:
        record, tensors = _stored(_new_setup(prepared, settings, device))
        # An interruption may have left the tensors of an earlier attempt without their record.
        (state.folder / "heads.safetensors").unlink(missing_ok=True)
        state.load_or_compute_tensors("heads", lambda: tensors)
        return record

    record = state.get_or_compute("beginning", compute)
    return _restored(record, state.load_or_compute_tensors("heads", dict))


def _new_setup(prepared: TrainingData, settings: FitSettings, device: torch.device) -> TuningSetup:
    whole = prepared.with_all_rows()
    folds, has_valid = [], "validation_file" in prepared.facts
    if wants_folds(len(whole.train.items), prepared.task, settings, has_valid=has_valid):
        folds = _folds(whole, settings)
    encoder = FrozenEncoder(prepared.base, device, settings.precision)
    if settings.base == bases.DEFAULT_BASE and not settings.recipe:
        fewest_folds = len(folds) if settings.folds else min(1, len(folds))
        _mention_auto(prepared, encoder, settings, runs=fewest_folds + 1)
    if not can_probe(prepared.task, prepared.train.examples[0]):
        return TuningSetup(folds, None)
    budget = settings.budget_seconds or math.inf
    log.info("Fitting a head to the frozen encoder.")
    if folds:
        items, lacking = whole.train.items, "memory"
        if len(items) <= frozen.most_rows(whole.base.config):
            states, lacking = encoder.encode(items, ENCODING_SHARE_WITH_FOLDS * budget), "time"
            if len(states) == len(items):
                model = frozen.fit_with_folds(whole, states, folds, encoder, settings)
                return TuningSetup(folds, model)
        reason = f"Encoding every row for the folds would take too much {lacking}"
        if settings.folds:
            log.info(f"{reason}, so there is no frozen model.")
            return TuningSetup(folds, None)
        log.info(f"{reason}, so validation rows are held out instead.")
    model = frozen.fit_with_validation_rows(prepared, encoder, settings, ENCODING_SHARE * budget)
    return TuningSetup([], model)


def _folds(whole: TrainingData, settings: FitSettings) -> list[list[int]]:
    """Rows that trained the base are never held out, unless too few others are left to score."""
    task, examples = whole.task, whole.train.examples
    kept = rows_kept_in_training(task, examples, whole.base_split)
    if len(examples) - len(kept) < FEWEST_UNSEEN:
        kept = set()
    return make_folds(task, examples, settings.folds or FOLDS, settings.seed, kept)


def _mention_auto(
    prepared: TrainingData, encoder: FrozenEncoder, settings: FitSettings, runs: int
) -> None:
    train = prepared.train
    examples = defaults.examples_seen(len(train.items), prepared.task, settings)
    tokens = examples * train.tokens / len(train.items)
    seconds = runs * tokens * defaults.TRAINING_COST * encoder.seconds_per_token(train.items)
    if min(seconds, settings.budget_seconds or seconds) > LONG_RUN_SECONDS:
        log.info(
            f"Tuning ALBERT on this data can take {duration(seconds)} here. With --base auto, "
            "fit chooses an encoder that it can tune in 10 minutes."
        )


def _stored(setup: TuningSetup) -> tuple[dict[str, Any], Weights]:
    """As JSON and tensors."""
    if (model := setup.frozen) is None:
        return {"folds": setup.folds}, {}
    tensors = {"outputs": model.outputs} | {f"best/{k}": v for k, v in model.head.items()}
    for number, head in enumerate([*model.initial_heads_of_folds, model.initial_head]):
        tensors |= {f"start {number}/{name}": array for name, array in head.weights.items()}
        for scale in head.input_scales:
            tensors[f"mean {number}/{scale.layer}"] = scale.mean
            tensors[f"deviation {number}/{scale.layer}"] = scale.deviation
        if head.sink:
            tensors[f"sink {number}"] = head.sink.state
    designs = [asdict(model.design), asdict(model.tuned_design)]
    return {"folds": setup.folds, "designs": designs, "learned": model.has_learned}, tensors


def _restored(record: dict[str, Any], tensors: Weights) -> TuningSetup:
    if "designs" not in record:
        return TuningSetup(record["folds"], None)

    def group(name: str) -> Weights:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    def initial_head(number: int) -> FittedHead:
        means, deviations = group(f"mean {number}"), group(f"deviation {number}")
        input_scales = [
            InputScale(layer, means[layer], deviations[layer]) for layer in sorted(means)
        ]
        sink = Sink(tensors[key]) if (key := f"sink {number}") in tensors else None
        return FittedHead(group(f"start {number}"), input_scales, sink)

    best, tuned = (HeadInput(**fields) for fields in record["designs"])
    *of_folds, of_all_rows = map(initial_head, range(len(record["folds"]) + 1))
    model = FrozenModel(
        design=best,
        head=group("best"),
        outputs=tensors["outputs"],
        has_learned=record["learned"],
        tuned_design=tuned,
        initial_head=of_all_rows,
        initial_heads_of_folds=of_folds,
    )
    return TuningSetup(record["folds"], model)
