"""`config.json`: our own block in it, beside the fields of transformers."""

import json
import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from alberti.checkpoint import foreign
from alberti.checkpoint.families import family_named
from alberti.checkpoint.migration import migrated
from alberti.checkpoint.stored import built, typed
from alberti.config import Config, Head
from alberti.errors import ModelError, UsageError
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

FORMAT = 3
# Fields of the config that transformers cannot compute, with their usual values.
ONLY_IN_ALBERTI = {
    "pooling": "first",
    "ngrams": 0,
    "exit_thresholds": (),
    "vector_size": None,
    "word_bits": 8,
}
MAX_BYTES = 16 * 2**20


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that a model folder says of itself."""

    config: Config
    head: Head | None = None
    task: dict[str, Any] = field(default_factory=dict)  # its name and its settings
    int8: bool = False
    history: dict[str, Any] = field(default_factory=dict)  # how it was made, for the card
    sources: tuple[str, ...] = ()  # the models that its weights came from, the earliest first
    # The unused rows at the start of the position embedding, in the file that was read.
    skipped_positions: int = 0
    # Some weights of the head as Alberti saved it, if transformers has saved the model since.
    head_sample: tuple[float, ...] = ()

    @property
    def interchangeable(self) -> bool:
        """Whether transformers can compute it. Only then is it stored under their names."""
        config = self.config
        altered = config.attention_size or config.pattern != "full" or self.int8
        is_ours = any(getattr(config, name) != usual for name, usual in ONLY_IN_ALBERTI.items())
        if altered or config.exit_threshold or config.keep < 1 or is_ours:
            return False
        return foreign.can_render(config, self.head)


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ModelError(
            f"{path} is over {MAX_BYTES >> 20} MB, far too large for a model's settings."
        )
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Copy it again.") from error


def parse(path: Path, name: str | None = None) -> Description:
    """`name` is what errors call the file, if not its path."""
    raw, name = read_json(path), name or str(path)
    try:
        if "alberti" not in raw:
            return _parse_foreign(raw)
        ours = _parse_ours(raw["alberti"], name)
        return _reconciled(ours, raw, name) if ours.interchangeable else ours
    except UsageError as error:
        raise ModelError(f"{name} describes no usable model: {error}") from error
    except KeyError as error:
        raise ModelError(f"{name} lacks the field {error}. Is it a model's config?") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise ModelError(f"{name} has a field of the wrong kind ({error}).") from error


def render(description: Description, tokenizer: Tokenizer, head_sample: list[float]) -> str:
    config, head, task = description.config, description.head, description.task
    if head is None or head.kind != "mask":  # Only a mask head has a matrix to untie.
        config = replace(config, tied_words=True)
    ours = {
        "format": FORMAT,
        "task": task,
        "int8": description.int8,
        "config": asdict(config),
        "head": head and asdict(head),
        "history": description.history,
        "sources": description.sources,
        "head_sample": head_sample,
    }
    # transformers must refuse a model that it cannot compute. For an unknown `model_type` it may
    # only warn, and make up the missing weights, but an unknown activation stops it.
    activation = family_named(config.family).keys["activation"]
    theirs = {"model_type": "alberti", activation: "this model runs only in alberti"}
    if description.interchangeable:
        theirs = foreign.render_fields(config, head, task, tokenizer.pad)
    return json.dumps({**theirs, "alberti": ours}, indent=2, ensure_ascii=False) + "\n"


def _parse_ours(ours: dict[str, Any], name: str) -> Description:
    if typed(ours["format"], int, "format") > FORMAT:
        raise ModelError(
            f"{name} has format version {ours['format']}, and this Alberti reads up to version "
            f"{FORMAT}. Upgrade Alberti."
        )
    ours = migrated(ours)
    config = built(Config, ours["config"])
    family_named(config.family)
    head = None if ours["head"] is None else built(Head, ours["head"])
    rest = {key: ours[key] for key in ("task", "int8", "history")}
    found = built(
        Description, rest | {"config": config, "head": head, "sources": ours.get("sources", ())}
    )
    for part in ("data", "settings", "training"):  # The other parts are only shown in the card.
        typed(found.history.get(part, {}), dict[str, Any], f"history.{part}")
    return found


def _parse_foreign(raw: dict[str, Any]) -> Description:
    config, head, task = foreign.parse_fields(raw)
    skipped = foreign.skipped_positions(raw)
    return Description(config=config, head=head, task=task, skipped_positions=skipped)


def _reconciled(ours: Description, raw: dict[str, Any], name: str) -> Description:
    """transformers copies our block unread when it saves a model, so its own fields are newer."""
    theirs = _parse_foreign(raw)
    # This is what those fields said when Alberti saved the model.
    written = _parse_foreign(foreign.render_fields(ours.config, ours.head, ours.task, pad=0))
    is_resaved = "transformers_version" in raw
    if not is_resaved:
        if (theirs.head, theirs.task.get("name")) != (written.head, written.task.get("name")):
            raise UsageError(
                "its `alberti` block has another head or task than its other fields. Undo the "
                "edit, or remove the block to go by the other fields alone."
            )
        if theirs.task != written.task:  # Labels that were renamed by hand keep their calibration.
            ours = replace(ours, task=ours.task | theirs.task)
    elif (theirs.head, theirs.task) != (written.head, written.task):
        log.info(
            f"In {name}, the head or its labels have changed since Alberti saved the model, so "
            "its earlier task settings, calibration and scores are not used."
        )
        return replace(theirs, sources=ours.sources)
    else:
        sample = typed(raw["alberti"].get("head_sample", ()), tuple[float, ...], "head_sample")
        ours = replace(ours, head_sample=sample)
    # A model that transformers saved has only the tensors that it knows, and so no exits.
    is_untouched = not is_resaved and theirs.config == written.config
    config = ours.config if is_untouched else theirs.config
    return replace(ours, config=config, skipped_positions=theirs.skipped_positions)
