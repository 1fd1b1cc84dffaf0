"""An input as `predict` shows it: its entities or its answer marked, or its words coloured."""

from collections.abc import Iterable, Sequence

from rich.text import Text

from alberti.cli.render.table import wrap
from alberti.data import Example
from alberti.tasks import Answer
from alberti.tasks.parts.answering import WordWeight
from alberti.tasks.qa import Extract
from alberti.tasks.regress import Regression
from alberti.tasks.tag import Entities
from alberti.terminal import printable, words

MOST_LINES = 3  # of a text in which nothing is marked
LEAD = 30  # characters of a passage that are shown before its answer
LISTED_WORDS = 3
MARKED = "bold underline"
# Blue and orange, which colour-blind readers can tell apart, from weak to strong. Each sets its
# own text colour, so that it can be read on a dark terminal and on a light one.
SUPPORTS = ("color(16) on color(195)", "color(16) on color(153)", "color(16) on color(75)")
OPPOSES = ("color(16) on color(230)", "color(16) on color(223)", "color(16) on color(214)")

Span = tuple[int, int, str]  # a start, an end and a style


def explanation_legend(answer: Answer) -> Text:
    """What the two colours of an explanation mean."""
    up, down, subject = "support", "oppose", "answer"
    if isinstance(answer, Regression):
        up, down, subject = "raise", "lower", "value"
    return Text.assemble(
        "Words that ", (up, SUPPORTS[-1]), " and ", (down, OPPOSES[-1]), f" the {subject}."
    )


def input_lines(example: Example, answer: Answer, width: int) -> list[Text]:
    if getattr(answer, "explanation", None) is not None:
        return _explained(example, answer, width)
    if isinstance(answer, Entities):
        spans = [(entity.start, entity.end, MARKED) for entity in answer.entities]
        return wrap(_styled(example.text, spans), width)
    lines = _first_lines(example.text, [], width)
    if isinstance(answer, Extract) and answer.start is not None and answer.end is not None:
        lines += _around(example.pair or "", answer.start, answer.end, width)
    elif example.pair is not None:
        lines += _first_lines(f"+ {example.pair}", [], width)
    return lines


def _explained(example: Example, answer: Answer, width: int) -> list[Text]:
    """The strongest words are listed too, for their figures and for a terminal without colours."""
    first: Sequence[WordWeight] = getattr(answer, "explanation", ())
    second: Sequence[WordWeight] = getattr(answer, "pair_explanation", None) or ()
    lines = wrap(_styled(example.text, _shades(first)), width)
    if example.pair is not None:
        lines += wrap(Text("+ ") + _styled(example.pair, _shades(second)), width)
    strongest = sorted([*first, *second], key=lambda word: -word.strength)[:LISTED_WORDS]
    listed = [  # A no-break space keeps each word beside its weight.
        f"{printable(_shortened(word.text))}\xa0{word.weight:+.3g}"
        for word in strongest
        if word.strength
    ]
    summary = "  ".join([*listed, getattr(answer, "explanation_note", None) or ""])
    return lines + wrap(Text(summary, "dim"), width)


def _shades(weights: Iterable[WordWeight]) -> Iterable[Span]:
    for word in weights:
        if word.strength:
            shades = SUPPORTS if word.weight > 0 else OPPOSES
            yield word.start, word.end, shades[int(word.strength * (len(shades) - 1) + 0.5)]


def _shortened(phrase: str) -> str:
    return phrase if len(phrase) <= LEAD else f"{phrase[:LEAD]}…"


def _around(passage: str, start: int, end: int, width: int) -> list[Text]:
    """A passage from a few words before its answer."""
    before = passage[:start]
    if start > LEAD:
        before = "…" + "".join(words(before[-LEAD:])[1:])
    before = f"+ {before}"
    span = (len(before), len(before) + end - start, MARKED)
    return _first_lines(before + passage[start:], [span], width)


def _first_lines(text: str, spans: Sequence[Span], width: int) -> list[Text]:
    limit = max([end for _, end, _ in spans], default=0) + 2 * MOST_LINES * width
    lines = wrap(_styled(text[:limit], spans), width)
    if len(lines) <= MOST_LINES and len(text) <= limit:
        return lines
    *whole, last = lines[:MOST_LINES]
    return [*whole, wrap(last, width - 1)[0] + "…"]


def _styled(text: str, spans: Iterable[Span]) -> Text:
    """The spans are in order. Escapes would move their offsets, so each part is escaped apart."""
    styled, place = Text(), 0
    for start, end, style in spans:
        styled.append(printable(text[place:start]))
        styled.append(printable(text[start:end]), style)
        place = end
    return styled.append(printable(text[place:]))
