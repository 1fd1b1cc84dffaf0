"""Whichever stored value is damaged, the folder is refused or answers as before."""

import json
import math
import random
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import families
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import alberti
from alberti.checkpoint.description import FORMAT
from alberti.engine.choice import why_not_built
from alberti.errors import ModelError, UsageError

FORMATS = Path(__file__).parents[1] / "formats"
MODELS, SHORTCUTS = FORMATS / f"model-{FORMAT}", FORMATS / f"shortcuts-{FORMAT}"
TEXTS = ["A Fine film in Paris , and très good", "the plot is dull and awful", "zq 77"]
LONG_LIST = 8  # Of a longer one, such as a vocabulary, some entries stand for all.


def damaged_values(value):
    """Of another type, or out of any range."""
    if isinstance(value, bool):
        return [str(not value).lower(), str(value).lower(), None]
    if isinstance(value, int | float):
        return [-1 - abs(value), 0, math.nan, math.inf, str(value), True, None]
    if isinstance(value, str):
        return ["nonsense", 5, None, [value]]
    if isinstance(value, list):
        return [value[:-1], value[:1] * len(value), "ab", None]
    return ["false", -1, math.nan] if value is None else [[], "ab", None]


def is_a_setting(path, value):
    """Whether a user may mean this edit, so that it should change the answer."""
    *_, parent, key = ("", *path)
    is_number = type(value) in (int, float) and math.isfinite(value)
    return (
        (parent in ("labels", "id2label") and value in ("nonsense", 5))
        or (parent == "exit_thresholds" and value == 0)
        or (key in ("thresholds", "exit_thresholds", "passes") and isinstance(value, list))
        or (key == "no_answer_threshold" and (is_number or value is None))
        or (key in ("ngrams", "pad_token_id") and value == 0)
        or (key in ("id2label", "problem_type") and value is None)
        or (key in ("normalizer", "pre_tokenizer") and value is None)  # another valid tokenizer
        or (key in ("normalizers", "pretokenizers") and isinstance(value, list))
        or (key, value)
        in (("continuing_subword_prefix", "nonsense"), ("max_input_chars_per_word", 0))
        or (key == "prompt" and value == "nonsense")
    )


def places(value, chance, path=()):
    keys = list(value if isinstance(value, dict) else range(len(value)))
    if len(keys) > LONG_LIST and path[-1:] in (("vocab",), ("merges",)):
        keys = chance.sample(keys, 2)
    for key in keys:
        yield (*path, key)
        if isinstance(value[key], dict | list):
            yield from places(value[key], chance, (*path, key))


def edited_settings(file, chance):
    """Write each damaged form of a JSON file in turn, and say what it is."""
    content = file.read_text()
    for *parents, key in places(json.loads(content), chance):
        whole = json.loads(content)
        holder = reduce(getitem, parents, whole)
        values = [
            v for v in damaged_values(holder[key]) if json.dumps(v) != json.dumps(holder[key])
        ]
        if "history" in parents[:-1]:  # Only cards read so deep into it.
            values = values[:1] if chance.random() < 0.1 else []
        for value in values:
            if not is_a_setting((*parents, key), value):
                holder[key] = value
                file.write_text(json.dumps(whole))
                yield file.name, *parents, key, value
    file.write_text(content)


def edited_tensors(file, chance):
    """The same for a file of weights, which the safetensors library saves without a checksum."""
    tensors = load_file(file)
    for name, array in tensors.items():
        values = [math.nan, -math.inf] if array.dtype.kind == "f" else []
        values += [0, -1] if name.endswith((".scale", ".smooth", ".step", ".idf")) else []
        values += [-1, 2**30, array[-1]] if name.endswith(".bucket") else []
        other_type = np.float32 if array.dtype.kind == "i" else chance.choice([np.int8, np.int32])
        edits = {"cut": array[:-1], "retyped": array.astype(other_type), "missing": None}
        for value in values:
            edits[value] = array.copy()
            edits[value].flat[chance.randrange(max(1, array.size - 1))] = value
        for what, edited in edits.items():
            save_file({k: v for k, v in (tensors | {name: edited}).items() if v is not None}, file)
            yield name, what
    save_file(tensors, file)


def assert_honest(folder, inputs, files):
    """After no edit may the folder load and answer otherwise, or fail without a clear error."""
    chance, found, count = random.Random(0), [], 0
    is_native = alberti.load(folder).int8 and not why_not_built()
    engines = ["onnx", "native"] if is_native else ["onnx"]

    def answers(engine):
        model = alberti.load(folder, engine=engine, threads=1)
        return [answer.to_dict() for answer in model.predict(inputs)]

    wanted = {engine: answers(engine) for engine in engines}
    for name in files:
        edits = edited_settings if name.endswith(".json") else edited_tensors
        for edit in edits(folder / name, chance):
            count += 1
            for engine in engines:
                try:
                    if answers(engine) != wanted[engine]:
                        found.append((*edit, engine))
                except (ModelError, UsageError):
                    pass
                except Exception as error:
                    found.append((*edit, engine, repr(error)))
    assert count > 10
    assert not found, "\n".join(map(str, found))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("classify", ["config.json", "tokenizer.json", "tokenizer_config.json"]),
        ("int8", ["config.json", "model.safetensors"]),
        ("mask", ["model.safetensors"]),
        ("embed", ["config.json", "modules.json", "1_Pooling/config.json"]),
        ("embed", ["sentence_bert_config.json", "config_sentence_transformers.json"]),
        *((name, ["config.json"]) for name in ("regress", "multilabel", "tag", "qa", "choice")),
    ],
)
def test_a_model_for_each_task(name, files, tmp_path):
    given = json.loads((MODELS / "answers.json").read_text())[name][0]
    inputs = [given] if name in ("qa", "choice", "mask", "embed") else [given, *TEXTS]
    assert_honest(shutil.copytree(MODELS / name, tmp_path / name), inputs, files)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["taught", "exits", "projected"])
def test_a_compressed_model(name, tmp_path):
    folder = shutil.copytree(SHORTCUTS / name, tmp_path / name)
    assert_honest(folder, TEXTS, ["config.json", "model.safetensors"])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_a_model_from_elsewhere(family, tmp_path):
    families.saved(tmp_path, family, "ForSequenceClassification", id2label={0: "no", 1: "yes"})
    assert_honest(tmp_path, TEXTS, ["config.json", "tokenizer_config.json"])


@pytest.mark.parametrize("labels", [(False, True), (0.0, 0.5)])
def test_labels_from_elsewhere_may_be_booleans_or_fractions(labels, tmp_path):
    families.saved(tmp_path, "Bert", "ForSequenceClassification")
    families.edit_json(tmp_path / "config.json", id2label=dict(enumerate(labels)))
    assert alberti.load(tmp_path).task.labels == tuple(map(str, labels))


def test_labels_that_are_renamed_by_hand_keep_their_calibration(tmp_path):
    folder = shutil.copytree(MODELS / "multilabel", tmp_path / "model")
    before = alberti.load(folder).task
    families.edit_json(folder / "config.json", id2label={"0": "a", "1": "b", "2": "c"})
    after = alberti.load(folder).task
    assert after.labels == ("a", "b", "c")
    assert (after.thresholds, after.temperature) == (before.thresholds, before.temperature)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("classify", "temperature", -1),
        ("tag", "temperature", 0),
        ("multilabel", "thresholds", [0.5, 7, 0.5]),
        ("qa", "answer_tokens", -3),
        ("regress", "sigmoid", "false"),
    ],
)
def test_a_refusal_names_the_setting(name, setting, value, tmp_path):
    path = shutil.copytree(MODELS / name, tmp_path / name) / "config.json"
    config = json.loads(path.read_text())
    config["alberti"]["task"][setting] = value
    path.write_text(json.dumps(config))
    with pytest.raises(ModelError, match=f"{setting} must be"):
        alberti.load(path.parent)
