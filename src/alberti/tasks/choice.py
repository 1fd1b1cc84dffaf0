"""Multiple choice: the best of a question's options, each of which is scored on its own."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from alberti.config import Config, Head
from alberti.data import Dataset, Example, LabelKind
from alberti.errors import DataError
from alberti.tasks.calibration import Tempered, log_odds, softmax, softmax_temperature
from alberti.tasks.parts.answering import Answer, AnswerOptions, Explainable, Item, WordWeight
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.task import Task
from alberti.text import Tokenizer, fit_pair

_GAP = re.compile(r"(?<![^\W_])_+(?![^\W_])")  # not the underscore in a name


@dataclass(frozen=True)
class Option:
    index: int
    text: str
    score: float


@dataclass(frozen=True, repr=False)
class Choice(Answer):
    index: int | None  # from 0; None if the best score is under `min_score`
    text: str | None
    score: float
    top: list[Option] | None = None
    explanation: list[WordWeight] | None = None
    pair_explanation: list[WordWeight] | None = None
    explanation_note: str | None = None


@dataclass(frozen=True, kw_only=True)
class MultipleChoice(Task, Tempered, Explainable):
    name = "choice"
    title = "Multiple-choice model"
    label_kind = LabelKind.OPTION
    head_kind = "choice"
    loss_kind = "choice"
    metrics = ("accuracy",)
    fixed_shape = False
    abstains = True

    def sample_input(self) -> str:
        return '{"question": "Which?", "options": ["this", "that"]}'

    def head(self, config: Config) -> Head:
        return Head("choice", 1)

    def example(self, value: Any, row: int) -> Example:
        if isinstance(value, str | tuple | list):
            raise DataError(
                f"Input {row} has no options. Give a dict with 'question', 'options' and perhaps "
                "'context'."
            )
        return super().example(value, row)

    def for_data(self, dataset: Dataset) -> Self:
        return self  # some rows may have a passage, and others none

    def leak_key(self, example: Example) -> Example:
        if example.pair:
            return replace(example, group=example.group or example.pair)
        return replace(example, pair="\n".join(example.options))  # "Which is true?" comes often

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        return [Target(np.array(self.truth(example))) for example in examples]

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        place = Counter(map(self.truth, train)).most_common(1)[0][0]
        longest = (int(np.argmax([*map(len, example.options)])) for example in valid)
        return {
            "commonest place": [Choice(place, None, 1.0)] * len(valid),
            "longest option": [Choice(index, None, 1.0) for index in longest],
        }

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        logits = np.full((len(outputs), max(map(len, outputs))), -np.inf)
        for row, found in zip(logits, outputs, strict=True):
            row[: len(found)] = self.logits(found)
        truth = np.array([*map(self.truth, examples)])
        return replace(self, temperature=softmax_temperature(logits, truth))

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        """One sequence an option: passage and question with option, or else question and option."""
        items, room = [], self.max_length - tokenizer.special_count(pair=True)
        firsts = tokenizer.encode([example.pair or example.text for example in examples])
        for example, first in zip(examples, firsts, strict=True):
            question = example.text if example.pair else ""
            seconds = tokenizer.encode([_filled(question, o) for o in example.options or [""]])
            longest = max(map(len, seconds))
            kept, most = fit_pair(len(first), longest, room)  # all options see the same passage
            passage = tokenizer.truncated(first, kept)
            sequences = [tokenizer.join(passage, tokenizer.truncated(s, most)) for s in seconds]
            items.append(Item(sequences, truncated=len(first) + longest > room))
        return items

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(self.logits(outputs) / self.temperature)

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Choice:
        if not example.options:
            return Choice(None, None, 0.0, [] if options.top_k else None)
        scores = self.probabilities(outputs)
        order = np.argsort(-scores, kind="stable")[: options.top_k or 1].tolist()
        top = [Option(i, example.options[i], float(scores[i])) for i in order]
        best, shown = top[0], top if options.top_k else None
        if best.score < (self.least_score(options) or 0):
            return Choice(None, None, best.score, shown)
        return Choice(best.index, best.text, best.score, shown)

    def support(self, outputs: np.ndarray, variants: Sequence[np.ndarray]) -> np.ndarray:
        logits = np.stack([*map(self.logits, variants)]) / self.temperature
        return log_odds(logits, int(self.logits(outputs).argmax()))

    def score(self, examples: Sequence[Example], answers: Sequence[Choice]) -> Scores:
        return {"accuracy": sum(map(self.is_right, examples, answers)) / len(examples)}

    def decision(self, answer: Choice) -> Hashable:
        return answer.index

    def truth(self, example: Example) -> int:
        return int(example.label or 0)


def _filled(question: str, option: str) -> str:
    """The option goes in the question's gap, or else after it."""
    filled, gaps = _GAP.subn(lambda _: option, question, count=1)
    return filled if gaps else f"{question} {option}"
