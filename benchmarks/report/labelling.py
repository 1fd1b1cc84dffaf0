"""The figures of labelling, of the router, and of finding wrong labels."""

from statistics import fmean

from report.markdown import number, percent, points, table
from report.reading import Reader

WAYS = {"suggest": "`suggest`", "random": "At random"}


def no_labels(read: Reader) -> str:
    found, seconds = read("labelling", "score:banking77"), read("labelling", "time:round")
    row = ["Accuracy", *(points(fmean(draws)) for draws in found.values())]
    return (
        f"{table(['Rows labelled', *found], [row])}\n\nA round of `suggest` takes "
        f"{seconds['round'] / seconds['embedding']:.2f} times as long as embedding the pool."
    )


def suggested_rows(read: Reader) -> str:
    rows = [
        [f"Macro F1 after 150 rows: {name}", *(points(fmean(own[way])) for way in WAYS)]
        for name, own in read("labelling", "score:two-classes").items()
    ]
    rows += [
        [f"Side effects found after {count} rows", *(number(fmean(own[way]), 1) for way in WAYS)]
        for count, own in read("labelling", "score:rare-class").items()
    ]
    return table(["", *WAYS.values()], rows)


def router(read: Reader) -> str:
    rows = [
        [
            *(share, model, *(points(own[key]) for key in ("precision", "coverage"))),
            *(points(own["far_turned_away"]), number(own.get("mean_depth"))),
        ]
        for share, found in read("labelling", "score:router").items()
        for model, own in found.items()
    ]
    header = ["Strangers among the rows", "Router", "Precision", "Coverage"]
    return table([*header, "Far strangers turned away", "Layers run"], rows)


def audit(read: Reader) -> str:
    own = read("labelling", "score:audit")
    row = [f"{own['rows']:,}", str(own["flipped"]), ", ".join(map(percent, own["found"]))]
    return table(["Rows", "Given a wrong label", "Found, in each draw"], [row])


def explanations(read: Reader) -> str:
    found = read("labelling", "score:explanations")
    rows = [
        [key.split()[0], *(f"{own['fall']:.2f} ± {own['standard_error']:.2f}" for own in ways)]
        for key in found
        if key.endswith("removed") and (ways := found[key].values())
    ]
    return table(["Words removed", "The top words", "Random words"], rows)


BLOCKS = (no_labels, suggested_rows, router, audit, explanations)
