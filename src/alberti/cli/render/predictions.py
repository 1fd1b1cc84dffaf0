"""The table of `predict`: each answer, and beside it the input that it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from rich.console import Console
from rich.text import Text

from alberti.cli.render.inputs import explanation_legend, input_lines
from alberti.cli.render.table import GAP, Columns, print_lines, print_prose, widest_line
from alberti.cli.render.values import cell
from alberti.data import Example
from alberti.tasks import Answer
from alberti.tasks.choice import Choice
from alberti.tasks.classify import Classification
from alberti.tasks.embed import Embedding
from alberti.tasks.mask import Masks
from alberti.tasks.multilabel import Labels
from alberti.tasks.qa import Extract
from alberti.tasks.tag import Entities

MEASURED_ANSWERS = 200  # The widths of the columns are those that the first answers need.
NAME_WIDTH = 20  # at least, if there may be more answers than were measured
NUMBER_WIDTH = 6  # as in -0.123
INPUT_SHARE = 0.45  # of the terminal's width, at least
SHOWN_DIMENSIONS = 3
NUMERIC = ("score", "value", "depth", "similarity", "size", "mask", "start", "end")

Line = dict[str, Text]  # cells by the titles of their columns


@dataclass(frozen=True)
class Prediction:
    example: Example
    answer: Answer
    lines: list[Line]


def print_predictions(answered: Iterable[tuple[Example, Answer]], *, live: bool) -> None:
    console = Console()
    predictions = (Prediction(example, answer, _lines(answer)) for example, answer in answered)
    first = list(islice(predictions, 1 if live else MEASURED_ANSWERS))
    if not first:
        return
    titles = list(first[0].lines[0])
    numeric = [number for number, title in enumerate(titles) if title in NUMERIC]
    more_to_come = live or len(first) == MEASURED_ANSWERS
    columns = Columns(_widths(titles, first, console.width, more_to_come), numeric)
    answer_width = sum(columns.widths) + GAP * (len(titles) - 1)
    whole = Columns([answer_width, max(10, console.width - answer_width - GAP)])

    if legend := _legend(first[0].answer):
        print_prose(console, legend + "\n")
    asked = "question" if isinstance(first[0].answer, Choice | Extract) else "text"
    heading = Text("\n").join(columns.heading(titles))
    print_lines(console, whole.lines([heading, Text(asked, "bold")]))
    is_tall = False
    for prediction in chain(first, predictions):
        rows = ([line.get(title, Text()) for title in titles] for line in prediction.lines)
        left = [line for row in rows for line in columns.lines(row)]
        right = input_lines(prediction.example, prediction.answer, whole.widths[1])
        lines = [whole.joined(pair) for pair in zip_longest(left, right, fillvalue=Text())]
        # A blank line separates an answer of several lines from the next one.
        print_lines(console, [Text(), *lines] if is_tall else lines)
        is_tall = len(lines) > 1


def _legend(answer: Answer) -> Text | None:
    if getattr(answer, "explanation", None) is not None:
        return explanation_legend(answer)
    if isinstance(answer, Embedding):
        return Text("These are the first numbers. For whole vectors, add --json or -o FILE.", "dim")
    return None


def _widths(
    titles: Sequence[str], first: Sequence[Prediction], room: int, more_to_come: bool
) -> list[int]:
    lines = [line for prediction in first for line in prediction.lines]
    widths = {}
    for title in titles:
        least = NUMBER_WIDTH if title in NUMERIC else NAME_WIDTH
        seen = (widest_line(line[title]) for line in lines if title in line)
        widths[title] = max(len(title), least if more_to_come else 0, *seen)
    names = [title for title in titles if title not in NUMERIC]
    excess = sum(widths.values()) + GAP * len(titles) - int(room * (1 - INPUT_SHARE))
    for _ in range(excess if names else 0):
        widest = max(names, key=widths.__getitem__)
        widths[widest] = max(len(widest), widths[widest] - 1)
    return list(widths.values())


def _lines(answer: Answer) -> list[Line]:
    """The first line has every column. The answers that were not chosen are dimmed."""
    match answer:
        case Classification():
            others = [(each.label, each.score) for each in answer.top or ()]
            lines = _best_first("label", answer.label, answer.score, others)
        case Choice():
            others = [(each.text, each.score) for each in answer.top or ()]
            lines = _best_first("option", answer.text, answer.score, others)
        case Extract():
            others = [(each.answer, each.score) for each in answer.top or ()]
            lines = _best_first("answer", answer.answer, answer.score, others)
        case Labels():
            lines = [_line(label=each.label, score=each.score) for each in answer.labels]
            lines = lines or [_line(label="(none)", score="")]
            rest = (each for each in answer.top or () if each not in answer.labels)
            lines += [_line("dim", label=each.label, score=each.score) for each in rest]
        case Entities():
            lines = [_line(entity=e.text, label=e.label, score=e.score) for e in answer.entities]
            lines = lines or [_line(entity="(none)", label="", score="")]
        case Masks():
            lines = [
                _line("dim" if rank else "", mask="" if rank else number, **vars(filler))
                for number, fillers in enumerate(answer.masks, 1)
                for rank, filler in enumerate(fillers)
            ] or [_line(mask="", token="(no mask)", score="")]
        case Embedding():
            start = " ".join(f"{x:6.3f}" for x in answer.embedding[:SHOWN_DIMENSIONS])
            alike: Any = {} if answer.similarity is None else {"similarity": answer.similarity}
            lines = [_line(**alike, size=len(answer.embedding), embedding=f"{start} …")]
        case _:
            fields = answer.to_dict().items()
            lines = [{name: cell(item) for name, item in fields if "explanation" not in name}]
    if (depth := getattr(answer, "depth", None)) is not None:
        lines[0]["depth"] = cell(depth)
    return lines


def _best_first(
    title: str, chosen: str | None, score: float, top: Sequence[tuple[str, float]]
) -> list[Line]:
    first = {title: cell("(abstains)" if chosen is None else chosen), "score": cell(score)}
    others = top if chosen is None else top[1:]
    return [first, *({title: cell(name, "dim"), "score": cell(p, "dim")} for name, p in others)]


def _line(style: str = "", /, **values: Any) -> Line:
    return {title: cell(value, style) for title, value in values.items()}
