"""transformers is the oracle for the PyTorch model and for the engine."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers
from oracle import ragged, random_model, through_engine, through_torch, through_transformers
from support import hub

from alberti import checkpoint
from alberti.config import Block, Head, plan_passes
from alberti.publishing import save_model

SHAPE = {
    "vocab_size": len(tiny.VOCABULARY),
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "max_position_embeddings": 40,
}
HEADS = ["SequenceClassification", "TokenClassification", "QuestionAnswering", "MaskedLM"]


def saved(model, folder):
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    return folder


def expected(model, sequences):
    rows = []
    for tokens in sequences:
        found = through_transformers(model, tokens)
        if "start_logits" in found:
            found["logits"] = torch.stack([found.start_logits, found.end_logits], -1)
        rows.append(found["logits"].flatten(0, -2))
    return torch.cat(rows).numpy()


@pytest.mark.parametrize("run", [through_torch, through_engine])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"num_hidden_groups": 2},
        {"num_hidden_groups": 3, "num_hidden_layers": 7},
        {"inner_group_num": 2, "num_hidden_groups": 2},
        {"hidden_act": "relu"},
        {"hidden_act": "gelu"},
        {"hidden_size": 78, "num_attention_heads": 3},
        {"embedding_size": 32},
    ],
    ids=str,
)
def test_random_shapes(tmp_path, run, shape):
    model = random_model("AlbertForSequenceClassification", **SHAPE | {"embedding_size": 8} | shape)
    sequences = ragged(SHAPE["vocab_size"])
    found = run(saved(model, tmp_path), sequences)
    np.testing.assert_allclose(found, expected(model, sequences), atol=1e-4, rtol=0)


def assert_same_weights(first, second):
    """Exactly. Their logits may still differ in the last bit, with the tensors' alignment."""
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("family", ["Albert", "Bert"])
@pytest.mark.parametrize("head", HEADS)
def test_each_head_comes_from_transformers_and_goes_back(tmp_path, family, head):
    model = random_model(f"{family}For{head}", **SHAPE)
    sequences = ragged(SHAPE["vocab_size"], reads_all=head != "SequenceClassification")
    wanted, folder = expected(model, sequences), saved(model, tmp_path / "theirs")
    for run in (through_torch, through_engine):
        np.testing.assert_allclose(run(folder, sequences), wanted, atol=1e-4, rtol=0)
    save_model(checkpoint.read(folder), tmp_path / "ours")
    back, report = type(model).from_pretrained(tmp_path / "ours", output_loading_info=True)
    assert not report["missing_keys"]
    assert_same_weights(back, model)
    np.testing.assert_allclose(expected(back.eval(), sequences), wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", ["Albert", "Bert"])
def test_the_choice_head_comes_from_transformers_and_goes_back(tmp_path, family):
    model = random_model(f"{family}ForMultipleChoice", **SHAPE)
    options = [t._replace(second=7) for t in ragged(SHAPE["vocab_size"], (7, 7, 7))]
    ids = torch.tensor([[tokens.ids for tokens in options]])
    wanted, folder = model(ids).logits.detach().numpy(), saved(model, tmp_path / "theirs")
    for run in (through_torch, through_engine):
        np.testing.assert_allclose(run(folder, options).T, wanted, atol=1e-4, rtol=0)
    save_model(checkpoint.read(folder), tmp_path / "ours")
    back = type(model).from_pretrained(tmp_path / "ours").eval()
    assert_same_weights(back, model)
    np.testing.assert_allclose(back(ids).logits.detach().numpy(), wanted, atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["albert/albert-base-v2", "albert/albert-base-v1", "google-bert/bert-base-uncased"]
)
def test_pretrained_models(name):
    folder = hub(name)
    words = checkpoint.read(folder).tokenizer
    texts = words.encode(
        ["The capital of France is [MASK].", "It was, in 1999, a fine film.", "Hi"]
    )
    joined = [words.join(texts[0]), words.join(texts[1], texts[2])]
    sequences = [tokens._replace(reads=range(len(tokens.ids))) for tokens in joined]
    # In float64, so that the oracle's own rounding does not count against us.
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float64).eval()
    if "albert" in name:  # the hub's files hold the trained bias, and zeros that transformers uses
        model.predictions.decoder.bias = model.predictions.bias
    for run in (through_torch, through_engine):
        found = run(folder, sequences)
        np.testing.assert_allclose(found, expected(model, sequences), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "passes",
    [
        plan_passes(3, share="attention"),
        plan_passes(4, share="ffn", groups=2, inner=2),
        ((Block(0, 0),),) * 5 + ((Block(1, 1),),) * 2,
    ],
    ids=["attention", "ffn", "uneven"],
)
def test_any_map_of_passes_equals_its_unrolled_copy(tmp_path, passes):
    folder = tiny.save(tmp_path / "shared", ["a", "b"], passes=passes)
    model = checkpoint.read(folder)
    weights = {k: v for k, v in model.weights.items() if not k.startswith(Block._fields)}
    for depth, block in enumerate(model.config.blocks):
        for part, number in block._asdict().items():
            for name, array in model.weights.items():
                if name.startswith(prefix := f"{part}.{number}."):
                    weights[f"{part}.{depth}.{name.removeprefix(prefix)}"] = array
    config = replace(model.config, passes=plan_passes(len(model.config.blocks), share="none"))
    save_model(replace(model, config=config, weights=weights), tmp_path / "unrolled")
    unrolled = transformers.AlbertForSequenceClassification.from_pretrained(tmp_path / "unrolled")
    sequences = ragged(config.vocab_size)
    for run in (through_torch, through_engine):
        found = run(folder, sequences, None)
        np.testing.assert_allclose(found, expected(unrolled, sequences), atol=1e-4, rtol=0)


def test_a_model_without_a_projection_opens_in_transformers(tmp_path):
    folder = tiny.save(tmp_path / "m", ["a", "b"], embedding_size=32, projection=False)
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    sequences = ragged(len(tiny.VOCABULARY))
    found = through_engine(folder, sequences, Head("sequence", 2))
    np.testing.assert_allclose(found, expected(theirs, sequences), atol=1e-4, rtol=0)
