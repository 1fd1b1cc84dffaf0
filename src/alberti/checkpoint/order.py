"""A pretrained model's sentence head, as a classifier of pairs."""

from dataclasses import replace

from alberti.checkpoint.folder import Checkpoint, read
from alberti.checkpoint.locate import Model
from alberti.config import DECODER, Head
from alberti.errors import ModelError

LABELS = {"sop": ["in order", "swapped"], "nsp": ["follows", "unrelated"]}


def read_for(model: Model, task: str | None) -> tuple[Checkpoint, str | None]:
    """The model, and the task to run it as. The task `order` is `classify` with that head."""
    stored = read(model)
    if task != "order":
        return stored, task
    if stored.task.get("labels") in LABELS.values():  # It was saved as that classifier already.
        return stored, None
    if not {"head.order.weight", "head.pooler.weight"} <= stored.weights.keys():
        raise ModelError(
            f"{model} has no trained head for sentence order. Train one first: "
            f"alberti pretrain CORPUS --base {model} -o DIR"
        )
    kind = stored.history.get("settings", {}).get("sentence_loss")
    labels = LABELS.get(kind) or LABELS["nsp" if stored.config.family == "bert" else "sop"]
    weights = {
        name.replace("head.order", "head.output"): array
        for name, array in stored.weights.items()
        if not name.startswith(("head.transform", "head.norm", "head.bias", DECODER))
    }
    length = stored.task.get("max_length", stored.config.max_positions)
    own = {"name": "classify", "labels": labels, "texts": 2, "truncate": True, "max_length": length}
    return replace(stored, head=Head("sequence", 2), task=own, weights=weights), None
