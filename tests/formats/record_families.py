"""Record the kinds of model that other families brought to format 2. Never redo a recorded one.

PYTHONPATH=tests python tests/formats/record_families.py
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import tiny
from families import saved, unigram

import alberti
from alberti import checkpoint
from alberti.config import Head
from alberti.publishing import save_model

FOLDER = Path(__file__).resolve().parent / "families-2"
PAIR, CLASSIFIER = ("who lives in paris?", "john"), "ForSequenceClassification"
SMALL = {"hidden_size": 16, "num_hidden_layers": 1}
# Each sample's family and head, its changes to the config and to the task, and an input.
SAMPLES = {
    "distilbert": ("DistilBert", CLASSIFIER, {}, {}, PAIR),
    "roberta": ("Roberta", CLASSIFIER, {}, {}, PAIR),
    "electra-ranker": ("Electra", CLASSIFIER, {"num_labels": 1}, {"sigmoid": True}, PAIR),
    "xlm-roberta-untied": (
        "XLMRoberta",
        "ForMaskedLM",
        {"tie_word_embeddings": False},
        {},
        "a [MASK]",
    ),
    "bert-prompted": (
        "Bert",
        "Model",
        {"words": unigram()},
        {"name": "embed", "prompt": "who "},
        "john",
    ),
}


def record(scratch):
    inputs = {name: sample[-1] for name, sample in SAMPLES.items()}
    for name, (family, head, changes, task, _) in SAMPLES.items():
        saved(scratch / name, family, head, **SMALL | changes)
        model = checkpoint.read(scratch / name)
        kind = model.head or Head("pool", model.config.hidden_size)
        save_model(replace(model, head=kind, task=model.task | task), FOLDER / name)
    texts = [{"text": text} for text, _ in tiny.reviews(80)]
    alberti.quantize(FOLDER / "distilbert", texts, FOLDER / "distilbert-int8", min_agreement=0)
    inputs["distilbert-int8"] = PAIR
    for card in FOLDER.glob("*/README.md"):
        card.unlink()
    answers = {
        name: [given, alberti.load(FOLDER / name).logits([given])[0].tolist()]
        for name, given in inputs.items()
    }
    (FOLDER / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
