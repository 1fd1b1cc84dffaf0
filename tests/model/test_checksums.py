"""Damage that leaves a file of weights well formed."""

from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
import tiny
import torch

import alberti
from alberti.checkpoint.weights import read_tensors, write_tensors
from alberti.training.loop.folder import RunFolder
from alberti.training.loop.saved import Saved


def zero_the_tail(path):
    path.write_bytes(path.read_bytes()[:-16] + bytes(16))


def test_weights_with_a_zeroed_tail_are_refused(tmp_path):
    folder = tiny.save(tmp_path / "m", ["a", "b"])
    zero_the_tail(folder / "model.safetensors")
    with pytest.raises(alberti.ModelError, match=r"model\.safetensors .* checksum"):
        alberti.load(folder)


@pytest.mark.parametrize("keeps_metadata", [False, True])
def test_weights_that_another_tool_has_changed_still_open(tmp_path, keeps_metadata):
    folder = tiny.save(tmp_path / "m", ["a", "b"])
    path, before = folder / "model.safetensors", alberti.load(folder).logits(["good"])
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    assert metadata["format"] == "pt"
    tensors = safetensors.numpy.load(path.read_bytes())
    tensors["classifier.bias"] = tensors["classifier.bias"] + 1
    safetensors.numpy.save_file(tensors, path, metadata if keeps_metadata else None)
    np.testing.assert_allclose(alberti.load(folder).logits(["good"]), before + 1, atol=1e-5)


def test_a_training_checkpoint_with_a_zeroed_tail_is_refused(tmp_path):
    tensors = {"step": torch.tensor(3.0), "weight": torch.ones(4, 4, dtype=torch.bfloat16)}
    with closing(RunFolder(tmp_path, resume=True, overwrite=False)) as run:
        run.open({})
        run.begin("")
        run.save(Saved(tensors, {}))
        assert torch.equal(run.saved().tensors["weight"], tensors["weight"])
        zero_the_tail(run.checkpoint)
        with pytest.raises(alberti.ModelError, match="checksum"):
            run.saved()


@pytest.mark.parametrize("damage", [lambda data: data[:-40] + bytes(40), lambda data: data[:5]])
def test_the_arrays_of_an_unfinished_run_are_checked(tmp_path, damage):
    path, kept = tmp_path / "stage.safetensors", {"x": np.ones(50), "flag": np.array(True)}
    write_tensors(kept, path)
    np.testing.assert_equal(read_tensors(path), kept)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(alberti.ModelError, match="Start again with --overwrite"):
        read_tensors(path)
