"""The fields of `config.json` that transformers and Google's code have, in both directions."""

import json
from typing import Any

from alberti.checkpoint.families import Family, UnsupportedNetwork, family_named
from alberti.checkpoint.stored import built, typed
from alberti.config import Config, Head, HeadKind, plan_passes
from alberti.errors import UsageError

Fields = dict[str, Any]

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
REQUIRED = ("hidden_size", "heads", "ffn_size", "layers")
# With any other value, each of these keys describes a different network.
FIXED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "pruned_heads": {},
    "quantization_config": None,
}


def parse_fields(raw: Fields) -> tuple[Config, Head | None, Fields]:
    """The network, its head and its task."""
    if "ln_type" in raw:
        raise UsageError(
            "it has `ln_type`, so it is brightmart's albert_zh layout, a different network. "
            "Use a Google-layout model, such as voidful/albert_chinese_base."
        )
    family = _family_of(raw)
    for key, value in {**FIXED, **family.fixed}.items():
        if raw.get(key) is not None and raw[key] != value:
            raise UnsupportedNetwork(
                f"it sets {key} to {json.dumps(raw[key]):.60}, and Alberti runs only models "
                f"where that is {json.dumps(value)}. Choose another model."
            )
    kind = _head_kind(raw, pretrains_masks=family.pretrains_masks)
    config = _config(raw, family, tied_words=kind != "mask" or raw.get("tie_word_embeddings", True))
    if not _has_mask_activation(config, kind):
        raise UsageError(
            f"its mask head uses {family.mask_activation} and its blocks {config.activation}, "
            "but Alberti runs both with one activation. Choose another model."
        )
    return config, *_task(raw, kind, config)


def parse_head(raw: Fields, config: Config) -> tuple[Head | None, Fields]:
    """The head and the task of any family's model. `config` need not be its shape."""
    return _task(raw, _head_kind(raw), config)


def skipped_positions(raw: Fields) -> int:
    """The rows at the start of the position embedding that no token uses."""
    if not _family_of(raw).skips_positions:
        return 0
    if (pad := typed(raw.get("pad_token_id", 1), int, "pad_token_id")) < 0:
        raise UsageError(f"pad_token_id must be the id of a token, not {pad!r}.")
    return pad + 1


def can_render(config: Config, head: Head | None) -> bool:
    """Whether the family's fields can describe these blocks, embeddings and head."""
    family, layers, inner = family_named(config.family), len(config.passes), len(config.passes[0])
    if config.attention_count % inner or config.attention_count > layers * inner:
        return False
    if config.pooler_activation != family.pooler_activation:
        return False
    if not _has_mask_activation(config, head.kind if head else None):
        return False
    if not family.has_segments and (config.segments, config.norm_eps) != (1, Config.norm_eps):
        return False
    if not family.shares_blocks:
        projection = family.has_projection(config.embedding_size, config.hidden_size)
        unshared = plan_passes(layers, share="none")
        return config.projection == projection and config.passes == unshared
    groups = config.attention_count // inner
    # transformers finds a pass's group in floating point, which for a few shapes is off by one.
    exact = all(int(i / (layers / groups)) == i * groups // layers for i in range(layers))
    return exact and config.passes == plan_passes(layers, groups=groups, inner=inner)


def render_fields(config: Config, head: Head | None, task: Fields, pad: int) -> Fields:
    """`pad` is the id of the padding token."""
    family = family_named(config.family)
    raw: Fields = {
        "model_type": family.name,
        "architectures": [family.class_prefix + ARCHITECTURES[head.kind if head else "pool"]],
        "pad_token_id": pad,
        "dtype": "float32",
    }
    values = vars(config) | {
        "activation": ACTIVATIONS[config.activation],
        "layers": len(config.passes),
        "max_positions": config.max_positions + skipped_positions(raw),
    }
    raw |= {theirs: values[ours] for ours, theirs in family.keys.items()}
    if family.shares_blocks:
        inner = len(config.passes[0])
        raw |= {"num_hidden_groups": config.attention_count // inner, "inner_group_num": inner}
    if not config.tied_words:
        raw["tie_word_embeddings"] = False
    if labels := task.get("labels"):
        raw["id2label"] = {str(i): label for i, label in enumerate(labels)}
        raw["label2id"] = {label: i for i, label in enumerate(labels)}
    if task.get("name") in PROBLEMS:
        raw["problem_type"] = PROBLEMS[task["name"]]
    return raw


def _family_of(raw: Fields) -> Family:
    return family_named(raw.get("model_type", "albert" if "embedding_size" in raw else "bert"))


def _has_mask_activation(config: Config, kind: HeadKind | None) -> bool:
    wanted = family_named(config.family).mask_activation
    return kind != "mask" or wanted in (None, config.activation)


def _config(raw: Fields, family: Family, *, tied_words: bool) -> Config:
    fields = dict(family.defaults)
    fields |= {ours: raw[theirs] for ours, theirs in family.keys.items() if theirs in raw}
    fields |= {ours: raw[family.keys[ours]] for ours in REQUIRED}
    # In Google's configs, which have neither of these keys, gelu means the tanh form.
    from_google = "model_type" not in raw and "architectures" not in raw
    if fields["activation"] in TANH_FORMS or (from_google and fields["activation"] == "gelu"):
        fields["activation"] = "gelu_tanh"
    if isinstance(activation := fields["activation"], str) and activation not in ACTIVATIONS:
        raise UnsupportedNetwork(f"Alberti does not have its activation, {activation!r:.60}.")
    if fields.get("head_dropout") is None:
        fields["head_dropout"] = fields.get("dropout", 0.1)
    if skipped := skipped_positions(raw):
        fields["max_positions"] = fields.get("max_positions", Config.max_positions) - skipped
    layers = fields.pop("layers")
    if family.shares_blocks:
        groups, inner = raw.get("num_hidden_groups", 1), raw.get("inner_group_num", 1)
        passes = plan_passes(layers, groups=groups, inner=inner)
    else:
        passes = plan_passes(layers, share="none")
    narrow = fields.setdefault("embedding_size", fields["hidden_size"])
    fields["projection"] = family.has_projection(narrow, fields["hidden_size"])
    fields |= {"family": family.name, "pooler_activation": family.pooler_activation}
    return built(Config, fields | {"passes": passes, "tied_words": tied_words})


def _head_kind(raw: Fields, *, pretrains_masks: bool = False) -> HeadKind | None:
    architectures = typed(raw.get("architectures"), tuple[str, ...] | None, "architectures")
    architecture = architectures[0] if architectures else ""
    if pretrains_masks:
        architecture = architecture.replace("PreTraining", "MaskedLM")
    return next((kind for kind, end in ARCHITECTURES.items() if architecture.endswith(end)), None)


def _task(raw: Fields, kind: HeadKind | None, config: Config) -> tuple[Head | None, Fields]:
    if kind not in ("sequence", "token"):
        tasks: dict[HeadKind, tuple[str, int]] = {
            "choice": ("choice", 1),
            "span": ("qa", 2),
            "mask": ("mask", config.vocab_size),
        }
        if kind not in tasks:
            return None, {}
        return Head(kind, tasks[kind][1]), {"name": tasks[kind][0]}
    names = typed(raw.get("id2label"), dict[str, Any] | None, "id2label") or {}
    if not all(isinstance(label, str | int | float) for label in names.values()):
        raise UsageError("Each of id2label must be a string, a number, true or false.")
    if (problem := raw.get("problem_type")) not in (None, *PROBLEMS.values()):
        raise UsageError(f"problem_type is one of {', '.join(PROBLEMS.values())}, not {problem!r}.")
    count = len(names) or min(raw.get("num_labels", 2), config.vocab_size)
    labels = [str(names[str(i)]) if names else f"LABEL_{i}" for i in range(count)]
    name = next((name for name in PROBLEMS if PROBLEMS[name] == problem), None)
    if count == 1 and name != "multilabel":  # transformers may leave an earlier problem_type.
        name = "regress"
    if kind == "token":
        name = "tag"
    return Head(kind, count), {"name": name or "classify", "labels": labels}
