"""What a user might train instead of `build`. Each takes labelled rows and gives a predictor.

SetFit, model2vec and fastText come with the [peers] extra.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from harness.paths import CACHE, E5, MINILM, MULTILINGUAL

Predict = Callable[[Sequence[str]], Sequence[str]]

SETFIT_STEPS = 100
RATE, EPOCHS, BATCH_SIZE = 1e-4, 4, 16  # of the plain recipe


def tf_idf(texts: list[str], labels: list[str]) -> Predict:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(vectorizer, LinearSVC(class_weight="balanced")).fit(texts, labels).predict


class FastText:
    """It has no pretrained vectors. A model does not pickle, so it is kept as its file's bytes."""

    def __init__(self, texts: list[str], labels: list[str]) -> None:
        import fasttext

        self.labels, self.model = sorted(set(labels)), None
        lines = [
            f"__label__{self.labels.index(label)} {self._cleaned(text)}\n"
            for text, label in zip(texts, labels, strict=True)
        ]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rows").write_text("".join(lines), encoding="utf-8")
            options = {"epoch": 50, "lr": 1.0, "wordNgrams": 2, "bucket": 50_000, "dim": 50}
            model = fasttext.train_supervised(f"{folder}/rows", thread=1, verbose=0, **options)
            model.save_model(f"{folder}/model")
            self.stored = Path(folder, "model").read_bytes()

    def __call__(self, texts: Sequence[str]) -> list[str]:
        if self.model is None:
            import fasttext

            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(self.stored)
                self.model = fasttext.load_model(file.name)
        found, _ = self.model.predict([*map(self._cleaned, texts)])
        return [self.labels[int(label.removeprefix("__label__"))] for (label,) in found]

    @staticmethod
    def _cleaned(text: str) -> str:
        return " ".join(text.lower().split())


@dataclass
class Embedded:
    encoder: Any  # or the folder of a sentence transformer
    head: Any

    def __call__(self, texts: Sequence[str]) -> Sequence[str]:
        if isinstance(self.encoder, str):
            from sentence_transformers import SentenceTransformer

            self.encoder = SentenceTransformer(self.encoder)
        return self.head.predict(self.encoder.encode(list(texts)))


def with_logistic_head(encoder: Any, texts: list[str], labels: list[str]) -> Embedded:
    """Logistic regression on the encoder's vectors, with a cross-validated penalty."""
    head = LogisticRegressionCV(Cs=np.logspace(-3, 0, 4), cv=3, max_iter=300)
    return Embedded(
        encoder, make_pipeline(StandardScaler(), head).fit(encoder.encode(texts), labels)
    )


def model2vec(texts: list[str], labels: list[str]) -> Predict:
    """Distilled from MiniLM by the first call, whose training time includes that."""
    from model2vec import StaticModel
    from model2vec.distill import distill

    if not (folder := CACHE / "model2vec").exists():
        distill(MINILM).save_pretrained(folder)
    return with_logistic_head(StaticModel.from_pretrained(folder), texts, labels)


def frozen_multilingual(texts: list[str], labels: list[str]) -> Predict:
    from sentence_transformers import SentenceTransformer

    return with_logistic_head(SentenceTransformer(MULTILINGUAL), texts, labels)


def setfit(texts: list[str], labels: list[str]) -> Predict:
    """On MiniLM, for `SETFIT_STEPS` steps."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM)
    arguments = TrainingArguments(
        output_dir=str(CACHE / "setfit"),
        max_steps=SETFIT_STEPS,
        num_iterations=2,
        save_strategy="no",
        report_to="none",
        show_progress_bar=False,
    )
    Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
    model.model_body.save(folder := tempfile.mkdtemp(dir=CACHE))  # Once run, it does not pickle.
    return Embedded(folder, model.model_head)


class PlainRecipe:
    """e5-small-v2, tuned on all rows in transformers, with frozen word vectors and no dropout.

    A tenth of the tokens are left out, and labels are smoothed by 0.05. A linear exit reads the
    standardised mean state after every layer. The exits start at zero and learn ten times as fast.
    The last has half of the loss, and the rest is shared by depth.
    """

    def __init__(self, texts: list[str], labels: list[str]) -> None:
        import torch
        import transformers

        torch.manual_seed(0)
        self.labels, generator = sorted(set(labels)), np.random.default_rng(0)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(E5)
        self.encoder = transformers.AutoModel.from_pretrained(E5).eval()
        self.encoder.embeddings.word_embeddings.requires_grad_(False)
        ids = self.tokenizer(texts, truncation=True).input_ids
        classes = [*map(self.labels.index, labels)]
        with torch.no_grad():
            states = self._states(ids[:128])
        self.mean, self.deviation = states.mean(1, keepdim=True), states.std(1, keepdim=True)
        self.weight = torch.zeros(
            len(states), states.shape[2], len(self.labels), requires_grad=True
        )
        self.bias = torch.zeros(len(states), 1, len(self.labels), requires_grad=True)
        exits, depths = [self.weight, self.bias], torch.arange(1, len(states))
        shares = torch.cat([depths / depths.sum(), torch.ones(1)]) / 2
        groups = [{"params": self.encoder.parameters()}, {"params": exits, "lr": 10 * RATE}]
        optimizer = torch.optim.AdamW(groups, RATE, fused=True)
        order = np.concatenate([generator.permutation(len(ids)) for _ in range(EPOCHS)])
        batches = np.array_split(order, len(order) // BATCH_SIZE)
        schedule = transformers.get_linear_schedule_with_warmup(
            optimizer, len(batches) // 10, len(batches)
        )

        def thinned(row: list[int]) -> list[int]:
            return [row[0], *(token for token in row[1:-1] if generator.random() > 0.1), row[-1]]

        for batch in batches:
            kept = [thinned(ids[row]) for row in batch]
            logits = self._logits(kept).permute(1, 2, 0)  # [rows, labels, exits]
            wanted = torch.tensor([classes[row] for row in batch])[:, None].expand(-1, len(shares))
            losses = torch.nn.functional.cross_entropy(
                logits, wanted, reduction="none", label_smoothing=0.05
            )
            (losses.mean(0) @ shares).backward()
            torch.nn.utils.clip_grad_norm_([*self.encoder.parameters(), *exits], 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()

    def __call__(self, texts: Sequence[str]) -> list[str]:
        import torch

        with torch.no_grad():
            logits = self._logits(self.tokenizer(list(texts), truncation=True).input_ids, 32)
        return [self.labels[number] for number in logits[-1].argmax(1)]

    def _logits(self, ids: list[list[int]], together: int = 8) -> Any:
        return (self._states(ids, together) - self.mean) / self.deviation @ self.weight + self.bias

    def _states(self, ids: list[list[int]], together: int = 8) -> Any:
        """`[layers, texts, H]`. Texts of like lengths go `together`, to spare padding."""
        import torch

        order, parts = np.argsort([*map(len, ids)]), []
        for start in range(0, len(ids), together):
            rows = {"input_ids": [ids[row] for row in order[start : start + together]]}
            batch = self.tokenizer.pad(rows, return_tensors="pt")
            hidden = torch.stack(self.encoder(**batch, output_hidden_states=True).hidden_states[1:])
            mask = batch.attention_mask[..., None]
            parts.append((hidden * mask).sum(2) / mask.sum(1))
        return torch.cat(parts, 1)[:, np.argsort(order)]
