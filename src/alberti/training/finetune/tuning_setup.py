"""What `fit` settles before it tunes: the folds, if rows are few, and the frozen model."""

import logging
import math
from dataclasses import asdict, dataclass
from typing import Any

import torch

from alberti.checkpoint import Weights
from alberti.data.holdout import fingerprint
from alberti.training import bases, defaults
from alberti.training.finetune import frozen
from alberti.training.finetune.designs import Design
from alberti.training.finetune.folds import FOLDS, make_folds, wants_folds
from alberti.training.finetune.frozen import FrozenModel
from alberti.training.finetune.probes import can_probe
from alberti.training.finetune.scaling import InputScale
from alberti.training.finetune.start import FittedHead
from alberti.training.finetune.states import FrozenEncoder
from alberti.training.loop.progress import duration
from alberti.training.preparation import FEWEST_UNSEEN, Prepared
from alberti.training.run.stages import ResumeState
from alberti.training.settings import FitSettings

log = logging.getLogger("alberti")

READING_SHARE, READING_SHARE_OF_FEW = 0.12, 0.3  # of a time budget
LONG_RUN_SECONDS = 15 * 60


@dataclass(frozen=True)
class Beginning:
    folds: list[list[int]]  # of all the rows; none if validation rows are held out
    frozen: FrozenModel | None


def begin(
    prepared: Prepared, settings: FitSettings, device: torch.device, state: ResumeState
) -> Beginning:
    """A resumed run gets what it had, since this depends on the clock."""

    def compute() -> dict[str, Any]:
        record, tensors = _stored(_work_out(prepared, settings, device))
        (state.folder / "heads.safetensors").unlink(missing_ok=True)
        state.recall_tensors("heads", lambda: tensors)
        return record

    return _restored(state.recall("beginning", compute), state.recall_tensors("heads", dict))


def _work_out(prepared: Prepared, settings: FitSettings, device: torch.device) -> Beginning:
    whole = prepared.with_all_rows()
    folds, has_valid = [], "validation_file" in prepared.facts
    if wants_folds(len(whole.train.items), prepared.task, settings, has_valid=has_valid):
        folds = _folds(whole, settings)
    encoder = FrozenEncoder(prepared.base, device, settings.precision)
    if settings.base == bases.DEFAULT_BASE and not settings.recipe:
        _mention_auto(prepared, encoder, settings, runs=2 if folds else 1)
    if not can_probe(prepared.task, prepared.train.examples[0]):
        return Beginning(folds, None)
    budget = settings.budget_seconds or math.inf
    log.info("Fitting a head to the frozen encoder.")
    if folds:
        seconds = math.inf if settings.folds else READING_SHARE_OF_FEW * budget
        states = encoder.read(whole.train.items, seconds)
        if len(states) == len(whole.train.items):
            return Beginning(folds, frozen.fit_with_folds(whole, states, folds, encoder, settings))
        log.info("There is no time to cross-validate, so validation rows are held out.")
    seconds = READING_SHARE * budget
    return Beginning([], frozen.fit_with_validation_rows(prepared, encoder, settings, seconds))


def _folds(whole: Prepared, settings: FitSettings) -> list[list[int]]:
    """Rows that trained the base are in no fold, if enough others are left to score by."""
    task, examples, known = whole.task, whole.train.examples, whole.base_split.get("train", ())
    seen = {row for row, example in enumerate(examples) if fingerprint(example) in known}
    strata = task.strata(examples)
    unseen = [stratum for row, stratum in enumerate(strata) if row not in seen]
    if len(unseen) < FEWEST_UNSEEN or len(set(unseen)) < min(2, len(set(strata))):
        seen = set()
    return make_folds(task, examples, settings.folds or FOLDS, settings.seed, seen)


def _mention_auto(
    prepared: Prepared, encoder: FrozenEncoder, settings: FitSettings, runs: int
) -> None:
    train = prepared.train
    tokens = (
        defaults.visits(len(train.items), prepared.task, settings) * train.tokens / len(train.items)
    )
    seconds = runs * tokens * defaults.TRAINING_COST * encoder.seconds_per_token(train.items)
    if min(seconds, settings.budget_seconds or seconds) > LONG_RUN_SECONDS:
        log.info(
            f"Tuning ALBERT on this data can take {duration(seconds)} here. With --base auto, "
            "fit chooses an encoder that it can tune in 10 minutes."
        )


def _stored(beginning: Beginning) -> tuple[dict[str, Any], Weights]:
    """As JSON and tensors."""
    if (model := beginning.frozen) is None:
        return {"folds": beginning.folds}, {}
    tensors = {"outputs": model.outputs} | {f"best/{k}": v for k, v in model.head.items()}
    for number, start in enumerate(model.starts):
        tensors |= {f"start {number}/{name}": array for name, array in start.weights.items()}
        tensors |= {f"mean {number}/{scale.layer}": scale.mean for scale in start.input_scales}
        tensors |= {
            f"deviation {number}/{scale.layer}": scale.deviation for scale in start.input_scales
        }
    designs = [asdict(model.design), asdict(model.tuned_design)]
    return {"folds": beginning.folds, "designs": designs, "learned": model.has_learned}, tensors


def _restored(record: dict[str, Any], tensors: Weights) -> Beginning:
    if "designs" not in record:
        return Beginning(record["folds"], None)

    def group(name: str) -> Weights:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    def start(number: int) -> FittedHead:
        means, deviations = group(f"mean {number}"), group(f"deviation {number}")
        input_scales = [
            InputScale(layer, means[layer], deviations[layer]) for layer in sorted(means)
        ]
        return FittedHead(group(f"start {number}"), input_scales)

    best, tuned = (Design(**fields) for fields in record["designs"])
    starts = [*map(start, range(len(record["folds"]) + 1))]
    model = FrozenModel(best, group("best"), tensors["outputs"], record["learned"], tuned, starts)
    return Beginning(record["folds"], model)
