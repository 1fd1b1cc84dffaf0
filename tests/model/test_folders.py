import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tiny
import torch
import transformers
from support import hub

import alberti
from alberti import ModelError, checkpoint
from alberti.config import plan_passes

FFN = "albert.encoder.albert_layer_groups.0.albert_layers.0.ffn.weight"


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tmp_path / "model", ["no", "yes"])


def edit_config(folder, change):
    raw = json.loads((folder / "config.json").read_text())
    change(raw)
    (folder / "config.json").write_text(json.dumps(raw))


def edit_weights(folder, change):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("form", ["whole", "sharded", "bin", "old bin"])
def test_every_way_to_store_weights(folder, tmp_path, dtype, form):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).to(dtype)
    other = tmp_path / "other"
    model.save_pretrained(other, max_shard_size="8KB" if form == "sharded" else "1GB")
    shutil.copy(folder / "tokenizer.json", other)
    assert (other / "model.safetensors.index.json").exists() == (form == "sharded")
    if "bin" in form:
        (other / "model.safetensors").unlink()
        zipped = {"_use_new_zipfile_serialization": form == "bin"}
        torch.save(model.state_dict(), other / "pytorch_model.bin", **zipped)
    found = checkpoint.read(other).weights
    for name, array in checkpoint.read(folder).weights.items():
        np.testing.assert_array_equal(found[name], torch.tensor(array).to(dtype).float().numpy())


def test_a_pickle_that_would_run_code_is_refused(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder / "model.safetensors").unlink()
    for write in (torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))):
        write({"weight": Trap()}, folder / "pytorch_model.bin")
        with pytest.raises(ModelError, match=r"pytorch_model\.bin"):
            alberti.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: tensors.pop(FFN),
        lambda tensors: tensors.update({FFN: tensors[FFN][:5]}),
        lambda tensors: tensors.update({FFN: tensors[FFN] * np.nan}),
    ],
    ids=["missing", "misshapen", "nan"],
)
def test_a_bad_tensor_is_named(folder, change):
    edit_weights(folder, change)
    with pytest.raises(ModelError, match=FFN):
        alberti.load(folder)


def test_a_missing_head_is_never_made_up(folder):
    edit_weights(folder, lambda tensors: tensors.pop("classifier.weight"))
    with pytest.raises(ModelError, match="no trained head"):
        alberti.load(folder)


def test_a_newer_format_is_refused_by_name(folder):
    edit_config(folder, lambda raw: raw["alberti"].update(format=99))
    with pytest.raises(ModelError, match="format version 99"):
        alberti.load(folder)


@pytest.mark.parametrize(
    "field", ["hidden_size", "vocab_size", "num_hidden_layers", "inner_group_num"]
)
@pytest.mark.parametrize("value", [10**12, -1, "many", None, 1.5])
def test_absurd_sizes_are_refused(folder, field, value):
    edit_config(folder, lambda raw: (raw.pop("alberti"), raw.update({field: value})))
    with pytest.raises(ModelError, match=r"config\.json"):
        alberti.info(folder)


@pytest.mark.parametrize("shard", ["../outside.safetensors", "/outside.safetensors", "..\\x"])
def test_shards_cannot_leave_the_folder(folder, shard):
    (folder / "model.safetensors").rename(folder.parent / "outside.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {FFN: shard}}))
    with pytest.raises(ModelError, match="not a file in that folder"):
        alberti.load(folder)


def test_what_transformers_cannot_compute_makes_it_fail(tmp_path, classifier, reviews):
    half_shared = tiny.save(tmp_path / "half", ["a", "b"], passes=plan_passes(3, share="ffn"))
    int8 = alberti.quantize(classifier, reviews, tmp_path / "int8").output
    for folder in (half_shared, int8):
        for kind in (transformers.AutoModel, transformers.AlbertForSequenceClassification):
            with pytest.raises((ValueError, KeyError), match="alberti"):
                kind.from_pretrained(folder)


def test_a_cached_model_needs_no_network():
    hub("albert/albert-base-v2")
    code = (
        "import socket; socket.socket.connect = socket.getaddrinfo = None\n"
        "from alberti import checkpoint\n"
        "print(checkpoint.read('albert/albert-base-v2').config.parameters)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"11683584"


def test_labels_stay_text_in_the_card(tmp_path):
    card = (tiny.save(tmp_path / "m", ["<script>", "a|[b](c)"]) / "README.md").read_text()
    assert r"&lt;script&gt;, a\|\[b\](c)" in card
