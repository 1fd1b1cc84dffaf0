from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers

import alberti
from alberti import checkpoint
from alberti.config import Block, Head, plan_passes
from alberti.nn import Model
from alberti.publishing import save_model
from alberti.training.loop.schedule import batch_at, rate_factor

ROWS = list(range(13))


def gradients(stepper):
    stepper.backward(ROWS, step=3)
    return {name: p.grad.clone() for name, p in stepper.trainable.items()}


def kept_bytes(function):
    """What autograd holds for the backward pass, beyond the weights."""
    kept = {}

    def note(tensor):
        if not isinstance(tensor._base if tensor._base is not None else tensor, torch.nn.Parameter):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function()
    return sum(kept.values())


def test_packed_gradients_equal_those_of_padded_transformers(tmp_path):
    folder = tiny.save(tmp_path / "m", ["a", "b"])
    texts, labels = [text for text, _ in tiny.reviews(6)], torch.tensor([0, 1, 1, 0, 1, 0])
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, return_tensors="pt"
    )
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    theirs(**batch, labels=labels).loss.backward()
    ours, mask = Model.load(folder), batch.attention_mask.bool()
    logits = ours(batch.input_ids[mask], mask.sum(1))
    torch.nn.functional.cross_entropy(logits, labels).backward()
    wanted = dict(theirs.named_parameters())
    for name, p in ours.named_weights().items():
        stored = checkpoint.names.transformers_name(name, tiny.CONFIG, None)
        torch.testing.assert_close(p.grad, wanted[stored].grad, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("budget", [5, 30])
def test_micro_batches_give_the_whole_batchs_gradient(stepper, budget):
    whole = gradients(stepper(class_weights=True))
    parts = gradients(stepper(class_weights=True, max_batch_tokens=budget))
    torch.testing.assert_close(parts, whole, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("decay", [1.0, 0.7])
def test_checkpointing_keeps_the_gradients_under_dropout(stepper, decay):
    plain, lean = (
        stepper(dropout=0.2, layer_decay=decay, checkpointing=on) for on in (False, True)
    )
    torch.testing.assert_close(gradients(lean), gradients(plain), atol=1e-7, rtol=1e-5)
    assert kept_bytes(lambda: gradients(lean)) < kept_bytes(lambda: gradients(plain)) / 4


def test_layer_decay_weighs_each_pass_as_an_unrolled_copy_would(stepper, base, tmp_path):
    model = checkpoint.read(base)
    copies = {
        name.replace(".0.", f".{depth}."): array
        for name, array in model.weights.items()
        for depth in range(3)
    }
    config = replace(model.config, passes=plan_passes(3, share="none"))
    save_model(replace(model, config=config, weights=copies), tmp_path / "unrolled")
    apart = gradients(stepper(base=str(tmp_path / "unrolled")))
    for name, gradient in gradients(stepper(layer_decay=0.5)).items():
        terms = {name.replace(".0.", f".{depth}."): 0.5 ** (2 - depth) for depth in range(3)}
        wanted = sum(share * apart[key] for key, share in terms.items())
        torch.testing.assert_close(gradient, wanted, atol=1e-6, rtol=1e-4)


def test_layer_decay_gives_unshared_tensors_their_own_rates(stepper, tmp_path):
    grouped = tiny.save(tmp_path / "grouped", passes=plan_passes(4, groups=2))
    training = stepper(base=str(grouped), layer_decay=0.5, weight_decay=0.0)
    before = training.snapshot()
    training.step(ROWS, 0, rate=1e-3)
    # Adam's first step, with bias correction, moves a weight by its rate.
    moved = {name: float((p - before[name]).abs().max()) for name, p in training.snapshot().items()}
    for name, share in {"ffn.1.up": 1, "ffn.0.up": 0.25, "embeddings.word": 0.0625}.items():
        assert moved[f"{name}.weight"] == pytest.approx(1e-3 * share, rel=0.02)


def test_frozen_passes_keep_no_graph(stepper):
    frozen, full = (kept_bytes(lambda k=k: gradients(stepper(freeze_layers=k))) for k in (2, None))
    assert frozen < full / 3


@pytest.mark.slow
def test_a_model_with_frozen_passes_goes_all_the_way(cli, base, reviews, tmp_path, monkeypatch):
    # The frozen model would win on this toy, and be saved in place of the tuned one.
    monkeypatch.setattr("alberti.pipeline.selection.can_probe", lambda *_: False)
    options = ["--base", base, "--lr", 3e-3, "--epochs", 14, "--folds", 0, "--freeze-layers", 1]
    outcome = cli("fit", reviews, "-o", tmp_path / "m", *options)
    assert "larger than its base" in outcome.stderr
    assert f"{outcome.json['training']['trainable_parameters']:,} of" in outcome.stderr
    before, after = checkpoint.read(base).weights, checkpoint.read(tmp_path / "m")
    assert after.config.blocks == (Block(0, 0), Block(1, 1), Block(1, 1))
    assert all(np.array_equal(after.weights[name], array) for name, array in before.items())
    assert not np.array_equal(after.weights["ffn.1.up.weight"], before["ffn.0.up.weight"])
    small = alberti.quantize(tmp_path / "m", reviews, tmp_path / "int8").output
    assert alberti.evaluate(small, reviews)["accuracy"] > 0.9


@pytest.mark.parametrize("part", ["embeddings", "attention", "ffn"])
def test_freezing_by_part(stepper, part):
    training = stepper(freeze=(part,))
    before = training.model.weights()
    training.step(ROWS, 0, 1e-3)
    for name, array in training.model.weights().items():
        assert np.array_equal(array, before[name]) == name.startswith(part) or "key.bias" in name


@pytest.mark.parametrize("given", [{"freeze": ("encoder.layer.3",)}, {"freeze_layers": 4}])
def test_freezing_nothing_is_an_error(fit, given):
    with pytest.raises(alberti.UsageError, match="matches nothing"):
        fit(**given)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_follows_fp32(stepper, precision):
    exact, half = stepper(), stepper(precision)
    for training in (exact, half):
        assert training.step(ROWS, 0, 1e-3).applied
    assert half.scaler.is_enabled() == (precision == "fp16")
    assert not torch.equal(half.gradient, exact.gradient)
    assert (half.gradient - exact.gradient).norm() < 0.05 * exact.gradient.norm()


def test_fp16_stays_finite_on_a_constant_row_and_a_large_gelu():
    model = Model(tiny.CONFIG, Head("sequence", 2))
    with torch.no_grad():
        for name, p in model.named_weights().items():
            if name.startswith(("embeddings.projection", "attention.0.output")):
                p.fill_(3.0 * name.endswith("bias"))  # so the first norm gets a constant row
        model.encoder.ffn[0].up.bias.fill_(100)
    with torch.autocast("cpu", torch.float16):
        logits = model(torch.tensor([2, 9, 3]), torch.tensor([3]))
        hidden = model.encoder(torch.tensor([2, 9, 3]), torch.tensor([3]))
    assert logits.isfinite().all()
    assert hidden.dtype == torch.float32


def test_the_schedule_is_that_of_transformers():
    for decay in ("linear", "cosine"):
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
        [theirs] = transformers.get_scheduler(decay, optimizer, 10, 100).lr_lambdas
        wanted = [theirs(step + (step < 10)) for step in range(100)]  # ours skips the rate 0
        assert [rate_factor(step, 100, 0.1, decay) for step in range(100)] == pytest.approx(wanted)


def test_each_epoch_has_every_row_once_in_a_new_order():
    first, second = (
        [r for s in steps for r in batch_at(s, 21, 8, 0)] for steps in ((0, 1, 2), (3, 4, 5))
    )
    assert first != second
    assert sorted(first) == sorted(second) == list(range(21))
