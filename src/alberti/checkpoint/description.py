"""`config.json` in both directions: ours, that of transformers, and Google's."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from alberti.config import Block, Config, Head, HeadKind, plan_passes
from alberti.errors import ModelError, UsageError

FORMAT = 2
# Only a model that uses one of these needs version 2. Any other is written as version 1.
SINCE_FORMAT_2 = {
    "pooling": "first",
    "ngrams": 0,
    "exit_thresholds": (),
    "vector_size": None,
    "word_bits": 8,
}
MAX_BYTES = 16 * 2**20

ARCHITECTURES: dict[HeadKind, str] = {
    "sequence": "ForSequenceClassification",
    "choice": "ForMultipleChoice",
    "token": "ForTokenClassification",
    "span": "ForQuestionAnswering",
    "mask": "ForMaskedLM",
    "pool": "Model",
}
PROBLEMS = {
    "classify": "single_label_classification",
    "regress": "regression",
    "multilabel": "multi_label_classification",
}
ACTIVATIONS = {"gelu": "gelu", "gelu_tanh": "gelu_new", "relu": "relu"}
TANH_FORMS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate")
FIELDS = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "heads": "num_attention_heads",
    "ffn_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "norm_eps": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that a model folder says of itself."""

    config: Config
    head: Head | None = None
    task: dict[str, Any] = field(default_factory=dict)  # its name and its settings
    int8: bool = False
    history: dict[str, Any] = field(default_factory=dict)  # how it was made, for the card

    @property
    def interchangeable(self) -> bool:
        """Whether transformers can compute it. Only then is it stored under their names."""
        config = self.config
        layers, inner = len(config.passes), len(config.passes[0])
        altered = config.attention_size or config.pattern != "full"
        if altered or config.exit_threshold or config.keep < 1 or _needs_format_2(config):
            return False
        if self.int8 or config.attention_count % inner or config.attention_count > layers * inner:
            return False
        if config.family == "bert":
            return not config.projection and config.passes == plan_passes(layers, share="none")
        groups = config.attention_count // inner
        # transformers finds a pass's group in floating point, which for a few shapes is off by one.
        exact = all(int(i / (layers / groups)) == i * groups // layers for i in range(layers))
        return exact and config.passes == plan_passes(layers, groups=groups, inner=inner)


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ModelError(
            f"{path} is over {MAX_BYTES >> 20} MB, far too large for a model's settings."
        )
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Copy it again.") from error


def parse(path: Path) -> Description:
    raw = read_json(path)
    try:
        return _parse_ours(raw["alberti"], path) if "alberti" in raw else _parse_foreign(raw, path)
    except UsageError as error:
        raise ModelError(f"{path} describes no usable model: {error}") from error
    except KeyError as error:
        raise ModelError(f"{path} lacks the field {error}. Is it an ALBERT or BERT?") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise ModelError(f"{path} has a field of the wrong kind ({error}).") from error


def render(description: Description) -> str:
    version = FORMAT if _needs_format_2(description.config) else 1
    ours: dict[str, Any] = {"format": version, "task": description.task, "int8": description.int8}
    ours["config"] = {
        name: value
        for name, value in asdict(description.config).items()
        if version > 1 or name not in SINCE_FORMAT_2
    }
    ours["head"] = description.head and asdict(description.head)
    ours["history"] = description.history
    # Given a type that it does not know, AlbertModel.from_pretrained only warns, then makes up
    # the weights that it misses. An activation that it does not know stops it.
    refusal = {"model_type": "alberti", "hidden_act": "this model runs only in alberti"}
    theirs = _for_transformers(description) if description.interchangeable else refusal
    return json.dumps({**theirs, "alberti": ours}, indent=2, ensure_ascii=False) + "\n"


def _needs_format_2(config: Config) -> bool:
    return any(getattr(config, name) != usual for name, usual in SINCE_FORMAT_2.items())


def _parse_ours(ours: dict[str, Any], path: Path) -> Description:
    if ours["format"] > FORMAT:
        raise ModelError(
            f"{path} has format version {ours['format']}, and this Alberti reads up to version "
            f"{FORMAT}. Upgrade Alberti."
        )
    passes = tuple(tuple(Block(*block) for block in blocks) for blocks in ours["config"]["passes"])
    thresholds = tuple(ours["config"].get("exit_thresholds", ()))
    return Description(
        config=Config(**{**ours["config"], "passes": passes, "exit_thresholds": thresholds}),
        head=ours["head"] and Head(**ours["head"]),
        task=dict(ours["task"]),
        int8=ours["int8"],
        history=dict(ours["history"]),
    )


def _parse_foreign(raw: dict[str, Any], path: Path) -> Description:
    if "ln_type" in raw:
        raise ModelError(
            f"{path} has `ln_type`, so it is brightmart's albert_zh layout, a different network. "
            "Use a Google-layout model, such as voidful/albert_chinese_base."
        )
    family = raw.get("model_type", "albert" if "embedding_size" in raw else "bert")
    if family not in ("albert", "bert"):
        raise ModelError(f"{path} describes a {family!r} model. Alberti runs ALBERT and BERT.")
    if raw.get("position_embedding_type", "absolute") != "absolute" or raw.get("is_decoder"):
        raise ModelError(f"{path} has relative positions or is a decoder; Alberti runs neither.")
    activation = raw.get("hidden_act", "gelu_new" if family == "albert" else "gelu")
    from_google = not {"model_type", "architectures"} & raw.keys()  # where gelu is the tanh form
    if activation in TANH_FORMS or (from_google and activation == "gelu"):
        activation = "gelu_tanh"
    fields = {ours: raw[theirs] for ours, theirs in FIELDS.items() if theirs in raw}
    fields |= {ours: raw[FIELDS[ours]] for ours in ("hidden_size", "heads", "ffn_size")}  # required
    layers = raw["num_hidden_layers"]
    if family == "albert":
        groups, inner = raw.get("num_hidden_groups", 1), raw.get("inner_group_num", 1)
        fields["passes"] = plan_passes(layers, groups=groups, inner=inner)
        fields["embedding_size"] = raw.get("embedding_size", 128)
        fields["head_dropout"] = raw.get("classifier_dropout_prob", 0.1)
    else:
        fields["passes"] = plan_passes(layers, share="none")
        fields |= {"embedding_size": raw["hidden_size"], "projection": False}
        fields["head_dropout"] = raw.get("classifier_dropout") or raw.get(
            "hidden_dropout_prob", 0.1
        )
    config = Config(family=family, activation=activation, **fields)
    head, task = _foreign_task(raw, config)
    return Description(config=config, head=head, task=task)


def _foreign_task(raw: dict[str, Any], config: Config) -> tuple[Head | None, dict[str, Any]]:
    architecture = (raw.get("architectures") or [""])[0].replace("PreTraining", "MaskedLM")
    kind = next((kind for kind, end in ARCHITECTURES.items() if architecture.endswith(end)), None)
    if kind not in ("sequence", "token"):
        tasks: dict[HeadKind, tuple[str, int]] = {
            "choice": ("choice", 1),
            "span": ("qa", 2),
            "mask": ("mask", config.vocab_size),
        }
        if kind not in tasks:
            return None, {}
        return Head(kind, tasks[kind][1]), {"name": tasks[kind][0]}
    names = raw.get("id2label") or {}
    count = len(names) or min(raw.get("num_labels", 2), config.vocab_size)
    labels = [str(names[str(i)]) if names else f"LABEL_{i}" for i in range(count)]
    name = {problem: name for name, problem in PROBLEMS.items()}.get(raw.get("problem_type", ""))
    name = "tag" if kind == "token" else name or ("regress" if count == 1 else "classify")
    return Head(kind, count), {"name": name, "labels": labels}


def _for_transformers(description: Description) -> dict[str, Any]:
    config, head, task = description.config, description.head, description.task
    raw: dict[str, Any] = {
        "model_type": config.family,
        "architectures": [config.family.title() + ARCHITECTURES[head.kind if head else "pool"]],
        **{theirs: getattr(config, ours) for ours, theirs in FIELDS.items()},
        "hidden_act": ACTIVATIONS[config.activation],
        "num_hidden_layers": len(config.passes),
        "dtype": "float32",
    }
    if config.family == "albert":
        inner = len(config.passes[0])
        raw["embedding_size"] = config.embedding_size
        raw["num_hidden_groups"] = config.attention_count // inner
        raw["inner_group_num"] = inner
        raw["classifier_dropout_prob"] = config.head_dropout
    else:
        raw["classifier_dropout"] = config.head_dropout
    if labels := task.get("labels"):
        raw["id2label"] = {str(i): label for i, label in enumerate(labels)}
        raw["label2id"] = {label: i for i, label in enumerate(labels)}
    if task.get("name") in PROBLEMS:
        raw["problem_type"] = PROBLEMS[task["name"]]
    return raw
