from dataclasses import replace
from functools import cache

import pytest
import tiny

from alberti import checkpoint
from alberti.compression import exits
from alberti.pipeline import student
from alberti.publishing import save_model
from alberti.text import Tokenizer
from alberti.training import bases, defaults


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Narrower BERTs with other tokens, which stand in for the hub's students."""

    @cache
    def save(layers, words=tuple(w for w in tiny.VOCABULARY[::-1] if w != "plot")):
        folder = tmp_path_factory.mktemp("encoder")
        (folder / "vocab.txt").write_text("\n".join(words))
        shape = {"hidden_size": 16, "embedding_size": 16, "ffn_size": 24, "projection": False}
        passes = tiny.plan_passes(layers, share="none")
        tokenizer = Tokenizer.from_folder(folder)
        tiny.save(folder / "random", words=tokenizer, passes=passes, family="bert", **shape)
        model = checkpoint.read(folder / "random")
        # Its embeddings will be frozen, so its words must stand out, as pretrained ones do.
        words = {"embeddings.word.weight": 5 * model.weights["embeddings.word.weight"]}
        save_model(replace(model, weights=model.weights | words), folder / "small")
        return str(folder / "small")

    return save


@pytest.fixture
def listed(monkeypatch, encoders):
    """Make them the lists that `--student auto` chooses from."""
    for name in ("SMALL_ENCODERS", "RERANKERS"):
        monkeypatch.setattr(bases, name, [encoders(3), encoders(1)])
    monkeypatch.setattr(bases, "SMALL_WIDTH", 16)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    """Stages end by their steps, not by the clock. Random students need a high rate."""
    monkeypatch.setattr(student, "MOST_COPIES", 1)
    monkeypatch.setattr(defaults, "MAX_EPOCHS", 2)
    monkeypatch.setattr(exits, "NEW_TEXTS", 300)
    monkeypatch.setattr(defaults, "learning_rate", lambda config: 1e-2)
