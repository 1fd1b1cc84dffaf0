"""The names of the files that a model, an export or a run may have."""

import re
from dataclasses import dataclass
from pathlib import Path

from alberti.checkpoint import sentence_transformers, split_record
from alberti.checkpoint.hub import KNOWN_FILES
from alberti.text import settings


@dataclass(frozen=True)
class Contents:
    """The files of one kind of output. A folder that has `weights` and `manifest` holds one."""

    weights: str
    manifest: str
    parts: tuple[str, ...]  # the others that it cannot do without
    extras: tuple[str, ...] = ()  # those that it may have, and that may be the user's instead
    # Loaders obey these even beside our files, so none may be left from another model.
    settings: tuple[str, ...] = ()

    @property
    def essential(self) -> tuple[str, ...]:
        return (self.manifest, *self.parts, self.weights)

    @property
    def written(self) -> tuple[str, ...]:
        return (*self.essential, *self.extras)

    def paths(self, folder: Path) -> list[Path]:
        """Every file that one of this kind has or could have, whichever tool saved it."""
        names = dict.fromkeys((*self.written, *self.settings, *KNOWN_FILES, *OLDER_CONFIGS))
        return [*(folder / name for name in names), *sorted(folder.glob(SHARDS))]


TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
CARD, SPLIT, FRONTIER = "README.md", split_record.FILE, "frontier.png"
OLDER_CONFIGS = ("albert_config.json", "bert_config.json")
SHARDS = "*model-?????-of-?????.*"
MODEL = Contents(
    weights="model.safetensors",
    manifest="config.json",
    parts=TOKENIZER,
    extras=(*sentence_transformers.FILES, SPLIT, CARD, FRONTIER),
    settings=(
        *settings.FILES,
        *settings.ENCODER_FILES,
        *sentence_transformers.FILES,
        SPLIT,
        "2_Normalize/config.json",
        "adapter_config.json",
    ),
)
EXPORT = Contents(
    weights="model.onnx",
    manifest="task.json",
    parts=(*TOKENIZER, "labels.json", "config.json"),
    settings=settings.FILES,
)
# The files of a C or WebAssembly export. Which sources there are varies with the version.
STANDALONE_FILE = re.compile(r"\w+\.(alberti|c|h|mjs|wasm)")
RECORD = "alberti-files.json"  # lists the files that were written, with their hashes

# A run keeps its files in this folder, beside the model.
WORK = "training"
MARK, LOCK, STAGES = "alberti-run", "lock", "stages"
CHECKPOINT, STAGE_NOTES, SETTINGS = "checkpoint.safetensors", "notes.json", "settings.toml"
LOG, CURVE = "log.jsonl", "curve.png"
EVENTS = f"tensorboard/events.out.tfevents.*.{6 * '[0-9]'}"  # Only ours end in microseconds.
RUN_STATE = (CHECKPOINT, STAGES)  # These exist only until the run has finished.
STEPS = "*.step"
RUN_LOGS = (LOG, SETTINGS, CURVE, EVENTS)
