"""Question answering: the part of a passage that answers a question, or none."""

import logging
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from alberti.config import Config, Head
from alberti.data import Dataset, Example, LabelKind, Span
from alberti.errors import DataError, UsageError
from alberti.tasks.calibration import sigmoid, softmax
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import Target
from alberti.tasks.passages import FEW_ROWS, MOST_SAFE_FOCUS, Sentences, choose_focus
from alberti.tasks.spans import Passage, PassageWindows, SpanLogits
from alberti.tasks.squad import match_and_f1, words
from alberti.tasks.task import Task
from alberti.text import Tokenizer

log = logging.getLogger("alberti")

QUESTION_TOKENS, ANSWER_TOKENS = 64, 30
THRESHOLD_BLUR = 0.5  # in logits: the threshold goes to a broad peak, not to a lucky row
LEAST_ANSWERED = 0.1  # where most questions have no answer, never answering scores well
MATCH_WEIGHTS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0)


@dataclass(frozen=True)
class Candidate:
    answer: str
    start: int
    end: int
    score: float


@dataclass(frozen=True)
class Extract(Answer):
    answer: str | None  # None to abstain
    start: int | None
    end: int | None
    score: float
    top: list[Candidate] | None = None


@dataclass(frozen=True, kw_only=True)
class QuestionAnswering(Task):
    name = "qa"
    title = "Question-answering model"
    label_kind = LabelKind.SPAN
    abstains = True
    head_kind = "span"
    loss_kind = "span"
    metrics = ("f1", "exact_match")
    expected_metrics = ("f1",)
    fixed_shape = False
    fits_decisions = True
    transfers = True
    trains_exits = False  # They cannot tell when they are sure of a span, and would cost accuracy.
    is_slow_to_score = True
    has_global_text = True

    max_length: int = 384
    texts: int | None = 2
    answer_tokens: int = ANSWER_TOKENS
    # It abstains if "no answer" leads the best span by more than this. With None it never does.
    no_answer_threshold: float | None = None
    # A sentence is read only if it matches the question at least this well, against the best one.
    focus: float = 0.0
    match_weight: float = 0.0  # the logits that a span loses if its sentence does not match at all

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.isfinite(self.no_answer_threshold or 0):
            raise UsageError("--no-answer-threshold must be a finite number.")
        if self.answer_tokens < 1:
            raise UsageError(f"answer_tokens must be at least 1, not {self.answer_tokens}.")
        if not (0 <= self.focus <= 1 and 0 <= self.match_weight < np.inf):
            raise UsageError("focus must be from 0 to 1, and match_weight at least 0.")

    def shortcut(self) -> str | None:
        if not self.focus:
            return None
        return (
            "It passes over the sentences that share few words with the question, and misses any "
            "answer there. The scores count those misses."
        )

    def without_shortcut(self) -> Self:
        return replace(self, focus=0.0)

    def sample_input(self) -> str:
        return '{"question": "Who?", "context": "A passage."}'

    def head(self, config: Config) -> Head:
        return Head("span", 2)

    def for_data(self, dataset: Dataset) -> Self:
        lengths = [len(words(example.label)) for example in dataset.examples if example.label]
        if not lengths:
            raise DataError(f"No question in {dataset.name} has an answer. Add some that do.")
        if unanswerable := len(dataset.examples) - len(lengths):
            log.info(f"{unanswerable:,} questions have no answer, so the model learns to abstain.")
        longest = max(ANSWER_TOKENS, round(1.25 * np.percentile(lengths, 99)))
        return replace(self, answer_tokens=longest, no_answer_threshold=0 if unanswerable else None)

    def for_base(self, settings: Mapping[str, Any]) -> Self:
        """A base that was tuned on short passages goes on with them."""
        return replace(self, focus=settings.get("focus", 0.0))

    def for_speed(self, train: Sequence[Example], *, is_asked: bool, base_knows_it: bool) -> Self:
        if not (is_asked or self.focus):
            return self
        is_new_to_task = not base_knows_it or self.focus > MOST_SAFE_FOCUS
        learns_from_few_rows = is_new_to_task and len(train) < FEW_ROWS
        return replace(self, focus=choose_focus(train, learns_from_few_rows=learns_from_few_rows))

    def check(self, dataset: Dataset) -> None:
        if self.no_answer_threshold is None and not all(e.spans for e in dataset.examples):
            log.warning(
                f"Some questions in {dataset.name} have no answer, and this model never abstains. "
                "If it was trained to, give --no-answer-threshold 0."
            )

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        return [bool(example.spans) for example in examples]

    def leak_key(self, example: Example) -> Example:
        return replace(example, group=example.group or example.pair)

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        return [
            Target(item.layout.ends_of(next(iter(example.spans), None)), len(item.sequences))
            for example, item in zip(examples, items, strict=True)
        ]

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        found: dict[str, Sequence[Answer]] = {"best-matching sentence": [*map(_sentence, valid)]}
        if self.no_answer_threshold is not None:
            found["always abstain"] = [Extract(None, None, None, 1.0)] * len(valid)
        return found

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        task = self._with_match_weight(examples, items, outputs) if self.focus else self
        return task._with_threshold(examples, items, outputs)

    def _with_match_weight(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        def total_f1(weight: float) -> float:
            task = replace(self, match_weight=weight, no_answer_threshold=None)
            pairs = zip(examples, task.answers(examples, items, outputs), strict=True)
            return sum(_measure(example, answer.answer)[1] for example, answer in pairs)

        return replace(self, match_weight=max(MATCH_WEIGHTS, key=total_f1))

    def _with_threshold(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        if self.no_answer_threshold is None or len({bool(e.spans) for e in examples}) < 2:
            return self
        leads = []  # the logit of "no answer", less that of the best span
        gains = []  # the F1 of answering, less that of abstaining
        for example, item, logits in zip(examples, items, outputs, strict=True):
            spans, null = self._spans(item.layout, logits)
            if spans:
                (start, end), best = next(iter(spans.items()))
                answered = _measure(example, (example.pair or "")[start:end])[1]
                leads.append(null - best)
                gains.append(answered - _measure(example, None)[1])
        if not leads:
            return self
        trials = np.linspace(np.quantile(leads, LEAST_ANSWERED), max(leads) + 2, 200)
        totals = sigmoid((trials[:, None] - leads) / THRESHOLD_BLUR) @ np.array(gains)
        return replace(self, no_answer_threshold=round(float(trials[totals.argmax()]), 3))

    @property
    def refits(self) -> bool:
        return self.no_answer_threshold is not None

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        texts = list(dict.fromkeys(example.pair or "" for example in examples))
        passages = {
            text: Passage.of(text, pieces, by_sentence=bool(self.focus))
            for text, pieces in zip(texts, tokenizer.pieces(texts), strict=True)
        }
        questions = tokenizer.encode([example.text for example in examples])
        return [
            self._item(example, question, passages[example.pair or ""], tokenizer)
            for example, question in zip(examples, questions, strict=True)
        ]

    def _item(
        self, example: Example, whole_question: list[int], passage: Passage, tokenizer: Tokenizer
    ) -> Item:
        question = tokenizer.truncated(whole_question, min(QUESTION_TOKENS, self.max_length // 3))
        overhead = len(question) + tokenizer.special_count(pair=True)
        layout = passage.windows(example.text, self.focus, room=self.max_length - overhead)
        is_cut = self.truncate and len(layout.starts) > 1
        if is_cut:
            layout = layout._replace(starts=tokenizer.truncated(layout.starts, 1))
        first = overhead - 1  # Only one special token follows the passage.
        reads = [0, *range(first, first + layout.width)]
        ids = passage.ids[layout.places].tolist()
        windows = [
            tokenizer.join(question, ids[start : start + layout.width])._replace(reads=reads)
            for start in layout.starts
        ]
        return Item(
            windows, is_cut or len(question) < len(whole_question), len(windows) > 1, layout
        )

    def _spans(self, layout: PassageWindows, outputs: np.ndarray) -> tuple[SpanLogits, float]:
        return layout.spans(outputs, self.answer_tokens, self.match_weight)

    def _null_logit(self, raw: float) -> float:
        """The logit with which "no answer" competes against the spans."""
        return -np.inf if self.no_answer_threshold is None else raw - self.no_answer_threshold

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Extract:
        spans, null = self._spans(item.layout, outputs)
        if not spans:
            return Extract(None, None, None, 0.0, [] if options.top_k else None)
        *scores, null_score = softmax(np.array([*spans.values(), self._null_logit(null)])).tolist()
        top = [
            Candidate((example.pair or "")[start:end], start, end, score)
            for (start, end), score in zip(spans, scores[: options.top_k or 1], strict=False)
        ]
        best, shown = top[0], top if options.top_k else None
        if null_score > best.score:
            return Extract(None, None, None, null_score, shown)
        if best.score < (self.least_score(options) or 0):
            return Extract(None, None, None, best.score, shown)
        return Extract(best.answer, best.start, best.end, best.score, shown)

    def score(self, examples: Sequence[Example], answers: Sequence[Extract]) -> Scores:
        table = np.array([_measure(e, a.answer) for e, a in zip(examples, answers, strict=True)])
        abstained = np.array([answer.answer is None for answer in answers])
        answerable = np.array([bool(example.spans) for example in examples])

        def summary(rows: np.ndarray) -> Scores:
            match, f1 = table[rows].mean(0).tolist()
            return {"exact_match": match, "f1": f1, "abstained": float(abstained[rows].mean())}

        scores = summary(np.ones(len(table), bool))
        if not answerable.all() or abstained.any():
            scores["always_abstains"] = bool(abstained.all())
            for name, rows in (("answerable", answerable), ("unanswerable", ~answerable)):
                if rows.any():
                    scores[name] = {"examples": int(rows.sum()), **summary(rows)}
        return scores

    def decision(self, answer: Extract) -> Hashable:
        return answer.answer

    def truth(self, example: Example) -> Hashable:
        return example.label or None

    def labelled(self, example: Example, answer: Extract) -> Example:
        found = Span(answer.start or 0, answer.end or 0, answer.answer or "")
        return replace(example, label=found.label, spans=(found,) if found.label else ())

    def shown_truth(self, example: Example) -> Any:
        return list(dict.fromkeys(span.label for span in example.spans))

    def is_right(self, example: Example, answer: Extract) -> bool:
        return _measure(example, answer.answer)[0] == 1

    def fidelity(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        exact: Sequence[np.ndarray],
        rounded: Sequence[np.ndarray],
    ) -> float:
        """The agreement of int8 with fp32, in which a near tie hardly counts.

        Among thousands of spans some always nearly tie, and any rounding at all tips those. So a
        changed answer costs its lack of overlap, times how much less likely fp32 finds it.
        """
        changes = self._changes(examples, items, exact, rounded)
        return 1 - fmean(lack * (1 - after / before) for lack, before, after in changes)

    def change_costs(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        own: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
    ) -> np.ndarray:
        changes = self._changes(examples, items, own, new)
        return np.array([lack * (before - after) for lack, before, after in changes])

    def _changes(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        own: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
    ) -> Iterator[tuple[float, float, float]]:
        """How little each row's two answers overlap, and the probability that `own` gives each."""
        first, second = (self.answers(examples, items, side) for side in (own, new))
        for item, outputs, a, b in zip(items, own, first, second, strict=True):
            spans, null = self._spans(item.layout, outputs)
            logits: dict[Any, float] = {
                **spans,
                (None, None): self._null_logit(null) if spans else 0,
            }
            shares = dict(zip(logits, softmax(np.array([*logits.values()])), strict=True))
            lack = 1 - self.agreement([a], [b])
            yield lack, max(shares.values()), shares.get((b.start, b.end), 0)

    def agreement(self, first: Sequence[Extract], second: Sequence[Extract]) -> float:
        """The F1 of one model's answers against the other's."""
        pairs = zip(first, second, strict=True)
        return fmean(match_and_f1(b.answer, [a.answer or ""])[1] for a, b in pairs)


def _sentence(example: Example) -> Extract:
    """The baseline's answer: the sentence that best matches the question."""
    sentences = Sentences.of(passage := example.pair or "")
    best = sentences.matches(example.text).argmax()
    start, end = sentences.bounds[best : best + 2].tolist()
    return Extract(passage[start:end], start, end, 1.0)


def _measure(example: Example, answer: str | None) -> tuple[float, float]:
    """The answer's exact match and F1."""
    return match_and_f1(answer, [span.label for span in example.spans])
