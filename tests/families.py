"""Tiny random models of each family, saved by transformers with that family's kind of tokenizer."""

import json
from functools import cache

import tiny
import tokenizers
import torch
import transformers
from oracle import random_model

NEW_FAMILIES = ["DistilBert", "Roberta", "XLMRoberta", "Electra"]
ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
POSITIONS = 64


def wordpiece(words=tiny.VOCABULARY, **options):
    return transformers.BertTokenizer({word: i for i, word in enumerate(words)}, **options)


def byte_level(**options):
    trained = tokenizers.ByteLevelBPETokenizer()
    text = " ".join([*tiny.GOOD, *tiny.BAD, *tiny.FILLER, *tiny.NAMES])
    trained.train_from_iterator([f" {text}"], 400, 1, False, [*ROBERTA_SPECIAL, "<mask>"])
    model = json.loads(trained.to_str())["model"]
    mask = tokenizers.AddedToken("<mask>", lstrip=True, special=True)
    merges = [*map(tuple, model["merges"])]
    return transformers.RobertaTokenizer(model["vocab"], merges, mask_token=mask, **options)


def unigram(more=()):
    words = [f"▁{word}" for word in (*tiny.GOOD, *tiny.BAD, *tiny.FILLER, *tiny.NAMES)]
    pieces = dict.fromkeys([*words, *more, "▁", *tiny.LETTERS, *"JNY.,?!"], -5.0)
    specials = [(token, 0.0) for token in ROBERTA_SPECIAL]
    return transformers.XLMRobertaTokenizer([*specials, *pieces.items(), ("<mask>", 0.0)])


@cache
def tokenizer_of(family):
    if family == "DistilBert":
        return transformers.DistilBertTokenizer(wordpiece().get_vocab())
    return {"Roberta": byte_level, "XLMRoberta": unigram}.get(family, wordpiece)()


def saved(folder, family, head="Model", words=None, **changes):
    """Write a model with its tokenizer, and return the model."""
    words = words or tokenizer_of(family)
    shape = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    shape |= {"hidden_dim" if family == "DistilBert" else "intermediate_size": 48}
    shape |= {"vocab_size": len(words), "max_position_embeddings": POSITIONS}
    if "Roberta" in family:
        shape |= {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
    if family in ("Albert", "Electra"):
        shape["embedding_size"] = 16
    model = random_model(family + head, **shape | changes)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return model


@torch.no_grad()
def their_outputs(folder, *texts):
    """What transformers makes of a folder, by itself, for a text or a pair. Nothing is made up."""
    [architecture] = transformers.AutoConfig.from_pretrained(folder).architectures
    kind = getattr(transformers, architecture)
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not [name for name in report["missing_keys"] if "pooler" not in name]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    if "MultipleChoice" in architecture:
        inputs = {name: values[None] for name, values in inputs.items()}
    found = model.eval()(**inputs)
    if "start_logits" in found:
        return torch.stack([found.start_logits[0], found.end_logits[0]], -1).numpy()
    return found[0].flatten(0, -2).numpy()


def edit_json(path, **changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))
