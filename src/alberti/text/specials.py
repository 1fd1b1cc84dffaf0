"""A tokenizer's special tokens, and the template in which they frame one text or two."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any

import tokenizers
from tokenizers import pre_tokenizers, processors

# A role's token is the one that the settings name, or else the first of these in the vocabulary.
USUAL_TOKENS = {
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "unk": ("<unk>", "[UNK]"),
    "mask": ("[MASK]", "<mask>"),
    "pad": ("<pad>", "[PAD]"),
}
ANY_MASK = re.compile("|".join(map(re.escape, USUAL_TOKENS["mask"])))  # each serves for any model


class UnsupportedSetting(ValueError):
    """The files can be read, but ask for something that Alberti does not do."""


@dataclass(frozen=True)
class Template:
    """`cls A sep` for one text. A pair has `separators` times `sep` between A and B."""

    cls: int
    sep: int
    separators: int = 1
    has_segments: bool = True  # whether B has a segment id of its own

    def processor(self, backend: tokenizers.Tokenizer) -> Any:
        """The step by which the tokenizers library applies this template."""
        cls, sep = ((str(backend.id_to_token(index)), index) for index in (self.cls, self.sep))
        splitter, second = backend.pre_tokenizer, int(self.has_segments)
        if isinstance(splitter, pre_tokenizers.ByteLevel) and (self.separators, second) == (2, 0):
            # This one also keeps a word's leading space out of its offsets.
            return processors.RobertaProcessing(sep, cls, True, splitter.add_prefix_space)
        between = " ".join([sep[0]] * self.separators)
        return processors.TemplateProcessing(
            single=f"{cls[0]} $A {sep[0]}",
            pair=f"{cls[0]} $A {between} $B:{second} {sep[0]}:{second}",
            special_tokens=[cls, sep],
        )


def token_text(entry: Any) -> Any:
    """transformers saves a token as its text, or as a record with options."""
    return entry["content"] if isinstance(entry, Mapping) else entry


def find_roles(backend: tokenizers.Tokenizer, settings: Mapping[str, Any]) -> dict[str, int]:
    """The id of each role that the vocabulary has a token for."""
    roles = {}
    for role, usual in USUAL_TOKENS.items():
        named = token_text(settings.get(f"{role}_token"))
        for token in (named, *usual) if named else usual:
            if (index := backend.token_to_id(token)) is not None:
                roles[role] = int(index)
                break
    return roles


def required_role(roles: Mapping[str, int], role: str) -> int:
    if role not in roles:
        raise ValueError(f"it has no {' or '.join(USUAL_TOKENS[role])} token")
    return roles[role]


def find_template(backend: tokenizers.Tokenizer, roles: Mapping[str, int]) -> Template:
    """The tokenizer's own template. If it has none, that of BERT or of RoBERTa, by its tokens."""
    if backend.post_processor:
        _check_processor(backend)
    if not backend.num_special_tokens_to_add(True):
        cls, sep = required_role(roles, "cls"), required_role(roles, "sep")
        return (
            Template(cls, sep, 2, False)
            if backend.id_to_token(cls) == "<s>"
            else Template(cls, sep)
        )
    single, pair = backend.encode("a"), backend.encode("a", "a")
    special = compress(zip(pair.tokens, pair.ids, strict=True), pair.special_tokens_mask)
    if any(backend.token_to_id(token) != index for token, index in special):
        raise ValueError("its post_processor gives a special token another id than the vocabulary")
    separators = backend.num_special_tokens_to_add(True) - 2
    template = Template(pair.ids[0], pair.ids[-1], separators, any(pair.type_ids))
    start, end, second = (template.cls, 0), (template.sep, 0), int(template.has_segments)
    wanted_pair = [
        start,
        ("text", 0),
        *[end] * separators,
        ("text", second),
        (template.sep, second),
    ]
    if _outline(single) != [start, ("text", 0), end] or _outline(pair) != wanted_pair:
        raise UnsupportedSetting(
            f"its post_processor frames a pair as `{' '.join(pair.tokens)}`, with the segments "
            f"{pair.type_ids}. Alberti needs one special token before the texts, and a "
            "separator after each"
        )
    return template


def _check_processor(backend: tokenizers.Tokenizer) -> None:
    """The library loads a template that names an undefined token, and panics as it applies it."""
    whole = json.loads(backend.post_processor.__getstate__())
    for step in whole.get("processors", [whole]):
        for piece in [*step.get("single", ()), *step.get("pair", ())]:
            if (token := piece.get("SpecialToken")) and token["id"] not in step["special_tokens"]:
                raise ValueError(f"its post_processor does not define {token['id']!r}")


def _outline(encoding: tokenizers.Encoding) -> list[tuple[int | str, int]]:
    """Each special token's id, and "text" for each run of other tokens; both with their segment."""
    outline: list[tuple[int | str, int]] = []
    tokens = zip(encoding.special_tokens_mask, encoding.ids, encoding.type_ids, strict=True)
    for is_special, run in groupby(tokens, key=lambda token: token[0]):
        entries = [(index, segment) for _, index, segment in run]
        outline += entries if is_special else [("text", entries[0][1])]
    return outline
