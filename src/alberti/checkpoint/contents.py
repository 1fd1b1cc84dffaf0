"""Which files in a folder belong to a model, to an export or to a run. The rest are the user's."""

from dataclasses import dataclass
from pathlib import Path

from alberti.checkpoint import sentence_transformers
from alberti.checkpoint.hub import KNOWN_FILES


@dataclass(frozen=True)
class Contents:
    """The files of one kind of output. A folder that has `weights` and `manifest` holds one."""

    weights: str
    manifest: str
    others: tuple[str, ...]
    # Patterns for the files that other tools save with this kind, and that a loader would read.
    foreign: tuple[str, ...] = ()

    @property
    def written(self) -> tuple[str, ...]:
        return (self.weights, *self.others, self.manifest)

    def paths(self, folder: Path) -> list[Path]:
        """Every file that this kind has, or could have, in the folder. The manifest is first."""
        paths = [folder / name for name in reversed(self.written)]
        for pattern in self.foreign:
            paths += sorted(folder.glob(pattern)) if "?" in pattern else [folder / pattern]
        return list(dict.fromkeys(paths))


TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
MODEL = Contents(
    weights="model.safetensors",
    manifest="config.json",
    others=(*TOKENIZER, *sentence_transformers.FILES, "split.json", "README.md", "frontier.png"),
    foreign=(
        *KNOWN_FILES,
        "model-?????-of-?????.safetensors",
        "pytorch_model-?????-of-?????.bin",
        "albert_config.json",
        "bert_config.json",
        "2_Normalize/config.json",
    ),
)
EXPORT = Contents(
    weights="model.onnx", manifest="task.json", others=(*TOKENIZER, "labels.json", "config.json")
)

# A run keeps its files in this folder, beside the model.
WORK = "training"
MARK, LOCK, STAGES = "alberti-run", "lock", "stages"
RUN_STATE = ("checkpoint.safetensors", STAGES)  # These exist only until the run has finished.
RUN_LOGS = ("log.jsonl", "settings.toml", "curve.png", "tensorboard")
