"""The settings that lie beside a vocabulary. Each means what it does to transformers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers

from alberti.text.specials import USUAL_TOKENS, UnsupportedSetting, token_text
from alberti.text.vocabularies import SPECIAL, is_stock_albert, normalizer_steps

FILES = ("special_tokens_map.json", "tokenizer_config.json", "added_tokens.json")
# sentence-transformers reads the first of these that has any settings, and writes only the first.
ENCODER_FILES = tuple(
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
# These classes take tokenizer.json as it is. The others rebuild its steps from the settings.
GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
KNOWN_CLASSES = tuple(
    f"{family}Tokenizer"
    for family in ("Albert", "Bert", "DistilBert", "Electra", "Roberta", "XLMRoberta")
)
BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
SWITCHES = (*BERT_OPTIONS, "keep_accents", "add_prefix_space", "lowercase_first")
TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")
CASED_SHARE = 0.02  # of tokens with a capital; an uncased vocabulary has only a few special ones


def read_settings(folder: Path) -> dict[str, Any]:
    special_tokens, settings, added = (_read(folder / name) for name in FILES)
    lowercases = encoder_settings(folder).get("do_lower_case")
    return special_tokens | settings | {"added_tokens": added, "lowercase_first": lowercases}


def encoder_settings(folder: Path) -> dict[str, Any]:
    return next(filter(None, (_read(folder / name) for name in ENCODER_FILES)), {})


def withholds_segments(folder: Path) -> bool:
    """Whether the tokenizer gives the model no segment ids, so that every token has the first."""
    inputs = read_settings(folder).get("model_input_names")
    return isinstance(inputs, list) and "token_type_ids" not in inputs


def check_settings(settings: Mapping[str, Any], path: Path) -> None:
    """Refuse by name what cannot be honoured. `path` is the vocabulary that is to be read."""
    for name in SWITCHES:
        if not isinstance(settings.get(name), bool | None):
            raise UnsupportedSetting(
                f"{name.replace('lowercase_first', 'do_lower_case')} must be true or false, not "
                f"{json.dumps(settings[name]):.60}"
            )
    refused = {"split_special_tokens": settings.get("split_special_tokens")}
    if path.name != "tokenizer.json":  # that file holds all of its steps itself
        kind = settings.get("tokenizer_class")
        refused |= {
            "tokenizer_class": kind and not kind.startswith(KNOWN_CLASSES + GENERIC_CLASSES),
            "do_basic_tokenize": settings.get("do_basic_tokenize") is False,
            "never_split": settings.get("never_split"),
        }
    for name, is_refused in refused.items():
        if is_refused:
            raise UnsupportedSetting(
                f"tokenizer_config.json sets {name} to {json.dumps(settings[name]):.60}, which "
                "Alberti cannot do. If the model does not need that, remove the setting"
            )


def truncation_side(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> str:
    """Which end of a long text is cut. The settings win over tokenizer.json's own truncation."""
    side = settings.get("truncation_side") or (tokenizer.truncation or {}).get("direction", "right")
    if side not in ("left", "right"):
        raise UnsupportedSetting(
            f"truncation_side must be left or right, not {json.dumps(side):.60}"
        )
    return str(side)


def apply_settings(tokenizer: Tokenizer, settings: Mapping[str, Any], path: Path) -> None:
    if path.name == "tokenizer.json":
        if not (settings.get("tokenizer_class") or "").startswith(GENERIC_CLASSES):
            _rebuild_steps(tokenizer, settings)
    elif "do_lower_case" not in settings and _lowercases(tokenizer) and _is_cased(tokenizer):
        # transformers would lowercase, and the model would never see most of its words.
        _rebuild_steps(tokenizer, {"do_lower_case": False})
    if settings["lowercase_first"] and not _lowercases(tokenizer):
        steps = [normalizers.Lowercase(), *normalizer_steps(tokenizer)]
        tokenizer.normalizer = normalizers.Sequence(steps)
    _add_tokens(tokenizer, settings)


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _lowercases(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.normalizer and tokenizer.normalizer.normalize_str("A").strip() == "a")


def _is_cased(tokenizer: Tokenizer) -> bool:
    tokens = tokenizer.get_vocab()
    capitals = sum(token != token.lower() and token[0] not in "[<" for token in tokens)
    return capitals > CASED_SHARE * len(tokens)


def _rebuild_steps(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> None:
    """Where the settings and tokenizer.json disagree, the settings win."""
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for name in BERT_OPTIONS.keys() & settings.keys():
            setattr(tokenizer.normalizer, BERT_OPTIONS[name], settings[name])
    splitter = tokenizer.pre_tokenizer
    if isinstance(splitter, pre_tokenizers.ByteLevel) and "add_prefix_space" in settings:
        splitter.add_prefix_space = bool(settings["add_prefix_space"])
    if is_stock_albert(tokenizer):
        if "do_lower_case" in settings:
            _switch_steps(tokenizer, [normalizers.Lowercase()], on=settings["do_lower_case"])
        if "keep_accents" in settings:
            steps = [normalizers.NFKD(), normalizers.StripAccents()]
            _switch_steps(tokenizer, steps, on=not settings["keep_accents"])


def _switch_steps(tokenizer: Tokenizer, steps: list[Any], *, on: bool) -> None:
    present, kinds = normalizer_steps(tokenizer), tuple(map(type, steps))
    others = [step for step in present if not isinstance(step, kinds)]
    if bool(on) != (len(others) < len(present)):
        tokenizer.normalizer = normalizers.Sequence(steps + others if on else others)


def _add_tokens(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> None:
    """Register the tokens that the settings list and the tokenizer does not yet keep whole."""
    extra = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    named = [*(extra.values() if isinstance(extra, Mapping) else extra)]
    named += [settings.get(f"{role}_token") for role in USUAL_TOKENS]
    special = {token_text(entry) for entry in named if entry} | set(SPECIAL)
    listed = {
        index: {"content": text, "special": text in special}
        for text, index in settings["added_tokens"].items()
    }
    listed |= {int(i): entry for i, entry in (settings.get("added_tokens_decoder") or {}).items()}
    for entry in filter(None, named):
        if (index := tokenizer.token_to_id(token_text(entry))) is not None:
            options = entry if isinstance(entry, Mapping) else {"content": entry}
            listed.setdefault(index, {**options, "special": True})
    whole = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for index, entry in sorted(listed.items()):
        text = entry["content"]
        if text in whole:
            continue
        options = {name: entry[name] for name in TOKEN_OPTIONS if name in entry}
        tokenizer.add_tokens([AddedToken(text, **options)])
        if (found := tokenizer.token_to_id(text)) != index:
            raise ValueError(f"the added token {text!r} has the id {index}, but falls at {found}")
