"""Tagging: entities in a text, from a tag for each of its units."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, Self

import numpy as np

from alberti.data import Dataset, Example, LabelKind, Span
from alberti.data.examples.tags import join_words, plain_prefix, tagged_runs
from alberti.errors import DataError
from alberti.tasks import entity_scores, metrics
from alberti.tasks.calibration import Tempered, softmax, softmax_temperature
from alberti.tasks.dictionary import tagged_by_dictionary
from alberti.tasks.labels import listed, sorted_labels
from alberti.tasks.parts.answering import Answer, AnswerOptions, Item
from alberti.tasks.parts.scoring import Scores
from alberti.tasks.parts.supervision import OutputScale, Target
from alberti.tasks.task import Task
from alberti.tasks.units import BREAK, EMOJI_RUN, UNIT, Place, Unit, grouped, in_windows
from alberti.text import Tokenizer


@dataclass(frozen=True)
class Entity:
    text: str
    label: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, repr=False)
class Entities(Answer):
    entities: list[Entity]
    depth: int | None = None  # the passes that it took, if the model has early exits


@dataclass(frozen=True, kw_only=True)
class Tag(Task, Tempered):
    name = "tag"
    title = "Entity tagger"
    label_kind = LabelKind.ENTITIES
    head_kind = "token"
    loss_kind = "token"
    metrics = ("f1", "macro_f1", "precision", "recall")
    expected_metrics = ("f1",)
    fixed_shape = False
    answers_are_labels = True
    ignores = ("top_k",)

    texts: int | None = 1
    # The types that the training rows give to a lone emoji, and to text on several lines.
    emoji_types: tuple[str, ...] = ()
    multiline_types: tuple[str, ...] = ()

    @property
    def known_labels(self) -> tuple[str, ...]:
        return sorted_labels(run.label for tag in self.labels for run in tagged_runs([tag]))

    @cached_property
    def prefixed_labels(self) -> tuple[str, ...]:
        """The tags, with a prefix added if they have none, as parts of speech do not."""
        prefix = "" if "O" in self.labels else plain_prefix(self.labels)
        return tuple(prefix + tag for tag in self.labels)

    def subject(self) -> str:
        return listed([*dict.fromkeys(run.label for run in tagged_runs(self.prefixed_labels))])

    def example(self, value: Any, row: int) -> Example:
        """A text, or a list of its words."""
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            text, words = join_words(value)
            return Example(text, row=row, words=words)
        return super().example(value, row)

    def for_data(self, dataset: Dataset) -> Self:
        types = sorted_labels(span.label for example in dataset.examples for span in example.spans)
        if not types:
            raise DataError(f"{dataset.name} marks no entity at all. Tag some, to learn from.")
        tags = ("O", *(f"{place}-{kind}" for kind in types for place in "BI"))
        marked = [(e.text[s.start : s.end], s.label) for e in dataset.examples for s in e.spans]
        emoji = sorted_labels(kind for text, kind in marked if EMOJI_RUN.fullmatch(text))
        multiline = sorted_labels(kind for text, kind in marked if BREAK.search(text))
        return replace(self, labels=tags, emoji_types=emoji, multiline_types=multiline)

    def strata(self, examples: Sequence[Example]) -> Sequence[Hashable]:
        """Each row's rarest type of entity."""
        counts = Counter(name for example in examples for name in self.label_names(example))
        types = map(self.label_names, examples)
        return [min(found, key=counts.__getitem__, default=None) for found in types]

    def output_scale(self, examples: Sequence[Example]) -> OutputScale:
        """Start from each tag's frequency, or the first steps would all go to learning O."""
        units = ([match.span() for match in UNIT.finditer(e.text)] for e in examples)
        tags = np.concatenate([*map(self._tags, examples, units)])
        counts = np.bincount(tags, minlength=len(self.labels)) + 1
        return OutputScale(np.log(counts / counts.max()))

    def targets(self, examples: Sequence[Example], items: Sequence[Item]) -> list[Target]:
        targets = []
        for example, item in zip(examples, items, strict=True):
            tags = self._tags(example, [unit[:2] for unit in item.layout])
            targets.append(Target(tags if len(tags) else np.zeros(1, np.int64), len(tags)))
        return targets

    def _tags(self, example: Example, units: Sequence[Place]) -> np.ndarray:
        tags = np.full(len(units), self.labels.index("O") if "O" in self.labels else 0)
        starts, ends = ([unit[side] for unit in units] for side in (0, 1))
        for span in example.spans:
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            if first < stop:
                tags[first:stop] = self._tag_index("IM", span.label)
                tags[stop - 1] = self._tag_index("ELI", span.label)
                tags[first] = self._tag_index("B" if stop - first > 1 else "SUB", span.label)
        return tags

    def _tag_index(self, prefixes: str, kind: str) -> int:
        """The index of this type's tag, with the first of these `prefixes` that the model has.

        A model from elsewhere may use BIOES, BILOU or BMES, so each place has several letters.
        """
        tags = [f"{prefix}{mark}{kind}" for prefix in f"{prefixes}IBS" for mark in "-_"]
        return next(self.labels.index(tag) for tag in (*tags, kind) if tag in self.labels)

    def baselines(
        self, train: Sequence[Example], valid: Sequence[Example]
    ) -> dict[str, Sequence[Answer]]:
        texts = [example.text for example in valid]
        answers = [
            Entities([Entity(text[start:end], kind, start, end, 1.0) for start, end, kind in spans])
            for text, spans in zip(texts, tagged_by_dictionary(train, texts), strict=True)
        ]
        return {"dictionary": answers}

    def calibrated(
        self, examples: Sequence[Example], items: Sequence[Item], outputs: Sequence[np.ndarray]
    ) -> Self:
        tags = np.concatenate([target.values for target in self.targets(examples, items)])
        return replace(self, temperature=softmax_temperature(np.concatenate(outputs), tags))

    def encode(self, examples: Sequence[Example], tokenizer: Tokenizer) -> list[Item]:
        texts = [example.text for example in examples]
        pairs = zip(texts, tokenizer.pieces(texts), strict=True)
        return [
            in_windows(*pair, tokenizer, self.max_length, truncate=self.truncate) for pair in pairs
        ]

    def answer(
        self, example: Example, item: Item, outputs: np.ndarray, options: AnswerOptions
    ) -> Entities:
        places = [unit[:2] for unit in item.layout]
        words = grouped(places, example.words or places)  # a given word takes its first unit's tag
        scores = softmax(outputs[[word.first for word in words]] / self.temperature)
        tags = [self.prefixed_labels[number] for number in scores.argmax(1)]
        entities = []
        for first, stop, kind in tagged_runs(tags):
            for line in self._lines(range(first, stop), kind, words, item):
                # Emoji at an entity's ends are trimmed, and few types may consist of them alone.
                kept = [at for at in line if not EMOJI_RUN.fullmatch(example.text, *words[at][:2])]
                if not kept and "O" in self.labels and kind not in self.emoji_types:
                    continue
                head, last = (kept or line)[0], (kept or line)[-1]
                start, end = words[head].start, words[last].end
                score = float(scores[head : last + 1].max(1).mean())
                entities.append(Entity(example.text[start:end], kind, start, end, score))
        least = self.least_score(options) or 0
        return Entities([entity for entity in entities if entity.score >= least])

    def _lines(self, run: range, kind: str, words: Sequence[Unit], item: Item) -> list[range]:
        """A run of words, split at each line break unless its type may have several lines."""
        if kind in self.multiline_types:
            return [run]
        breaks = [at for at in run[1:] if item.layout[words[at].first].after_break]
        return [range(*ends) for ends in pairwise([run.start, *breaks, run.stop])]

    def score(self, examples: Sequence[Example], answers: Sequence[Entities]) -> Scores:
        found, actual = [*map(self.decision, answers)], [*map(self.truth, examples)]
        scores = entity_scores.by_type(found, actual)
        if self.seen:
            scores |= entity_scores.of_unseen(examples, found, self.seen)
        return scores

    def memorable(self, examples: Sequence[Example]) -> set[str]:
        return entity_scores.name_keys(examples)

    def caveats(self, scores: Scores) -> list[str]:
        return entity_scores.caveats(scores)

    def decision(self, answer: Entities) -> frozenset[Span]:
        return frozenset(Span(entity.start, entity.end, entity.label) for entity in answer.entities)

    def truth(self, example: Example) -> frozenset[Span]:
        return frozenset(example.spans)

    def with_labels(self, labels: Sequence[str]) -> Self:
        return replace(self, labels=tuple(dict.fromkeys((*self.labels, *labels))), metric=None)

    def labelled(self, example: Example, answer: Entities) -> Example:
        return replace(example, spans=tuple(sorted(self.decision(answer))))

    def label_names(self, example: Example) -> Sequence[str]:
        return [span.label for span in example.spans]

    def shown_truth(self, example: Example) -> Any:
        return [{"text": example.text[s.start : s.end], **s._asdict()} for s in example.spans]

    def change_costs(
        self,
        examples: Sequence[Example],
        items: Sequence[Item],
        own: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
    ) -> np.ndarray:
        """An entity adds to F1 by as much as its probability is over half of the F1."""
        probabilities = [softmax(outputs / self.temperature) for outputs in own]
        before, after = ([*map(self._likelihoods, probabilities, side)] for side in (own, new))
        given = [likelihood for row in before for likelihood in row]
        half = fmean(given or [1]) / 2
        worth = np.array([[sum(row) - half * len(row) for row in side] for side in (before, after)])
        return (worth[0] - worth[1]) * len(own) / (len(given) + 1)

    def _likelihoods(self, probabilities: np.ndarray, outputs: np.ndarray) -> list[float]:
        """How likely each entity in `outputs` is: as its least likely tag, or its ending there."""
        tags, found = outputs.argmax(1), []
        for first, stop, kind in tagged_runs([self.prefixed_labels[tag] for tag in tags]):
            goes_on = probabilities[stop, self._tag_index("IM", kind)] if stop < len(tags) else 0
            found.append(
                float(min(1 - goes_on, *probabilities[range(first, stop), tags[first:stop]]))
            )
        return found

    def agreement(self, first: Sequence[Entities], second: Sequence[Entities]) -> float:
        return fmean(map(metrics.overlap, map(self.decision, first), map(self.decision, second)))
