"""A tagger's simple rival: it marks the phrases that the training rows mostly mark."""

from collections import Counter
from collections.abc import Iterator, Sequence

from alberti.data import Example, Span
from alberti.tasks.units import UNIT

MOST_UNITS = 12  # of a phrase


def tagged_by_dictionary(train: Sequence[Example], texts: Sequence[str]) -> list[list[Span]]:
    """Tag the texts with the training rows' entities, by leftmost longest match of units."""
    marked = Counter((e.text[s.start : s.end], s.label) for e in train for s in e.spans)
    labels = {phrase: label for (phrase, label), _ in reversed(marked.most_common())}

    def found(text: str) -> Iterator[Span]:
        units, taken = [match.span() for match in UNIT.finditer(text)], 0
        for first, (start, _) in enumerate(units):
            ends = [
                end for _, end in units[first : first + MOST_UNITS] if text[start:end] in labels
            ]
            if ends and start >= taken:
                taken = ends[-1]
                yield Span(start, taken, labels[text[start:taken]])

    occurrences = Counter(e.text[s.start : s.end] for e in train for s in found(e.text))
    labels = {
        phrase: label
        for phrase, label in labels.items()
        if 2 * marked[phrase, label] >= occurrences[phrase]
    }
    return [list(found(text)) for text in texts]
