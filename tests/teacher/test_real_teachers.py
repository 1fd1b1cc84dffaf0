"""MPNet and ModernBERT on their real weights, each teaching the real MiniLM for a moment."""

import numpy as np
import pytest
import sentence_transformers
import tiny
import torch
import transformers
from support import hub, unavailable

import alberti

pytestmark = pytest.mark.slow

STUDENT = "sentence-transformers/all-MiniLM-L6-v2"
MPNET, MODERNBERT = "sentence-transformers/all-mpnet-base-v2", "answerdotai/ModernBERT-base"
QUICK = {"augment": 0, "layers": 2, "exits": False, "threads": 1, "batch_size": 8}
TEXTS, LABELS = map(list, zip(*tiny.reviews(24, seed=9), strict=True))


def fetched(load, name, **options):
    try:
        return load(name, **options)
    except OSError as error:
        unavailable(str(error))


def test_mpnet_teaches_an_embedder(tmp_path):
    theirs = fetched(sentence_transformers.SentenceTransformer, MPNET).encode(TEXTS)
    texts = [text for text, _ in tiny.reviews(96)]
    alberti.distill(MPNET, texts, tmp_path, student=str(hub(STUDENT)), max_steps=16, **QUICK)
    ours = alberti.load(tmp_path).logits(TEXTS)
    assert np.linalg.norm(ours, axis=1) == pytest.approx(1, abs=1e-4)
    assert np.square(ours - theirs).mean() < 0.8 * theirs.var(0).mean()


def test_modernbert_teaches_a_classifier(tmp_path):
    """Its first four layers have both of its kinds of attention, and are quick to tune."""
    kinds = ["full_attention", "sliding_attention", "sliding_attention", "full_attention"]
    shape = {"num_hidden_layers": 4, "layer_types": kinds, "id2label": {0: "pos", 1: "neg"}}
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification
    model = fetched(kind.from_pretrained, MODERNBERT, **shape)
    words = transformers.AutoTokenizer.from_pretrained(MODERNBERT)
    texts, labels = map(list, zip(*(rows := tiny.reviews(96)), strict=True))
    features = []
    hook = model.classifier.register_forward_pre_hook(lambda _, given: features.extend(given))
    with torch.no_grad():
        model(**words(texts, padding=True, return_tensors="pt"))
    hook.remove()
    wanted = torch.tensor([int(label == "neg") for label in labels])
    optimiser = torch.optim.Adam(model.classifier.parameters(), 1e-2)
    for _ in range(300):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.classifier(features[0]), wanted).backward()
        optimiser.step()
    model.save_pretrained(tmp_path / "teacher")
    words.save_pretrained(tmp_path / "teacher")
    with torch.no_grad():
        given = model(**words(TEXTS, padding=True, return_tensors="pt")).logits.argmax(1)
    accuracy = np.mean(np.array(["pos", "neg"])[given] == LABELS)

    # With an alpha of 1 the student learns from the teacher alone.
    options = {"student": str(hub(STUDENT)), "alpha": 1, "max_steps": 40, "lr": 5e-4, **QUICK}
    valid = list(zip(TEXTS, LABELS, strict=True))
    result = alberti.distill(tmp_path / "teacher", rows, tmp_path / "m", valid=valid, **options)
    assert result.baselines["teacher"]["accuracy"] == pytest.approx(accuracy)
    assert min(accuracy, alberti.evaluate(tmp_path / "m", valid)["accuracy"]) >= 0.8
