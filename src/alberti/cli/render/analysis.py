"""The results of `evaluate` and of the audit, as a person reads them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from alberti.analysis.abstaining import describe_coverage
from alberti.cli.render.results import print_records, print_result, print_title, spaced
from alberti.cli.render.table import print_lines, print_prose
from alberti.cli.render.values import cell

Record = Mapping[str, Any]

MOST_ROWS, MOST_LABELS, MOST_SUSPECTS = 10, 10, 20
PLOT_WIDTH, PLOT_HEIGHT = 61, 11
# Each outcome's title, and the answer that is left out because it only repeats the label.
FLIPS = {
    "broken": ("Rows that broke", "old"),
    "fixed": ("Rows that were fixed", "new"),
    None: ("The rows that moved most", None),
}
ABSTAINING = (
    *("target_precision", "min_score", "min_scores", "coverage", "precision", "precision_interval"),
    *("answered", "out_of_scope", "curve"),
)


def print_evaluation(found: Record) -> None:
    """What was asked for comes last, where it stays on the screen."""
    console, intervals = Console(), found["intervals"]
    print_records(
        console,
        [
            {"": spaced(name), "score": found[name], "95% interval": ends}
            for name, ends in intervals.items()
        ],
    )
    apart = [*intervals, *(f"{name}_interval" for name in intervals), "intervals", "against"]
    if "coverage" in found:
        apart += ABSTAINING
    if "coverage" in found or "against" in found:
        apart += ["labels", "confusions"]
    console.line()
    print_result({k: v for k, v in found.items() if k not in apart}, {}, sideways=False)
    if "curve" in found:
        _print_abstaining(console, found)
    elif "min_scores" in found:
        console.line()
        print_prose(console, cell(f"With its saved thresholds, {describe_coverage(found)}"))
    if "against" in found:
        _print_comparison(console, found["against"])


def print_suspects(suspects: Sequence[Record]) -> None:
    console = Console()
    print_title(console, "Labels that may be wrong")
    if not suspects:
        print_prose(console, cell("None: the other rows predict every row's label."))
    _print_first(console, suspects, MOST_SUSPECTS)


def _print_abstaining(console: Console, found: Record) -> None:
    print_title(console, "Coverage against precision")
    if curve := found["curve"]:
        rows = [
            {
                "min_score": str(point["min_score"]),  # Rounding would make it another threshold.
                "coverage": point["coverage"],
                "precision": point["precision"],
                "95% interval": point["precision_interval"],
                "": "<-" * (point["min_score"] == found["min_score"]),
            }
            for number, point in enumerate(reversed(curve))
            if number % 2 == 0 or point["min_score"] == found["min_score"]
        ]
        print_records(console, rows)
        console.line()
        print_lines(console, _plot(found, min(PLOT_WIDTH, console.width - 10)))
    if found["min_score"] is not None:
        console.line()
        print_prose(
            console, cell(f"With --min-score {found['min_score']}, {describe_coverage(found)}")
        )


def _plot(found: Record, width: int) -> list[Text]:
    """Precision upwards and coverage to the right. A line of dashes is the target."""
    curve, target = found["curve"], found.get("target_precision")
    floor = min(0.99, target or 1, *(point["precision"] for point in curve))
    floor = math.floor(100 * floor) / 100
    grid = [[" "] * width for _ in range(PLOT_HEIGHT)]

    def line(precision: float) -> int:
        return round((1 - precision) / (1 - floor) * (PLOT_HEIGHT - 1))

    if target:
        grid[line(target)] = ["-"] * width
    for point in sorted(curve, key=lambda point: point["min_score"] == found["min_score"]):
        mark = "X" if point["min_score"] == found["min_score"] else "*"
        grid[line(point["precision"])][round(point["coverage"] * (width - 1))] = mark
    ticks = {0: 1, PLOT_HEIGHT // 2: (1 + floor) / 2, PLOT_HEIGHT - 1: floor}
    lines = [
        f"{f'{ticks[number]:.3f}' if number in ticks else '':>5} |{''.join(row)}".rstrip()
        for number, row in enumerate(grid)
    ]
    axis = [f"      +{'-' * width}", f"       0{'coverage':^{width - 2}}1"]
    return [Text(text) for text in ("precision", *lines, *axis)]


def _print_comparison(console: Console, against: Record) -> None:
    print_title(console, f"Against {against['model']}")
    rows = [
        {
            "": spaced(name),
            **{k: row[k] for k in ("new", "old", "difference")},
            "95% interval": row["interval"],
        }
        for name, row in against["metrics"].items()
    ]
    print_records(console, [*rows, {"": "texts a second", **against["texts_per_second"]}])
    if against["labels"]:
        print_title(console, "The labels whose F1 changed most")
        _print_first(console, against["labels"], MOST_LABELS)
    for outcome, (title, right_answer) in FLIPS.items():
        rows = [
            {name: value for name, value in row.items() if name not in ("outcome", right_answer)}
            for row in against["flipped"]
            if row.get("outcome") == outcome
        ]
        if rows:
            print_title(console, title)
            _print_first(console, rows, MOST_ROWS)
    console.line()
    print_prose(console, cell(_comparison_in_words(against)))


def _comparison_in_words(against: Record) -> str:
    low, high = (100 * end for end in against["interval"])
    words = (
        f"{against['verdict'].capitalize()}: {against['metric']} changed by "
        f"{100 * against['difference']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )
    if "fixed" in against:
        words += (
            f" Answers that changed: {against['changed']:,}, of which {against['fixed']:,} were "
            f"fixed and {against['broken']:,} broken."
        )
    if against.get("passed"):
        words += f" That is within --max-drop {against['max_drop']:g}"
        words += "." if against["confirmed"] else ", though these rows are too few to confirm it."
    return words


def _print_first(console: Console, rows: Sequence[Record], most: int) -> None:
    if rows:
        print_records(console, rows[:most])
    if len(rows) > most:
        print_prose(console, cell(f"and {len(rows) - most:,} more, which --json lists", "dim"))
