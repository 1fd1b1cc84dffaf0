"""The figures of labelling, of the router, and of finding wrong labels."""

from statistics import fmean

from report.markdown import bullets, number, paragraph, percent, points, span, table
from report.reading import Reader

WAYS = {"suggest": "`suggest`", "random": "At random"}
TOP_SCORES = {
    "mean": "Mean top score",
    "over 0.5": "Texts over 0.5",
    "over 0.8": "Over 0.8",
    "over 0.9": "Over 0.9",
}


def no_labels(read: Reader) -> str:
    found, seconds = read("labelling", "score:banking77"), read("labelling", "time:round")
    none, some, more = (points(fmean(found[rows])) for rows in ("0", "300", "600"))
    return paragraph(
        f"The accuracy is {none} with no labelled rows, {some} with 300 and {more} with 600. A "
        f"round takes {seconds['round'] / seconds['embedding']:.2f} times as long as embedding the "
        "pool."
    )


def suggested_rows(read: Reader) -> str:
    scores, found = (read("labelling", f"score:{name}") for name in ("two-classes", "rare-class"))
    rows = [
        [
            title,
            *(points(fmean(own[way])) for own in scores.values()),
            *(number(fmean(own[way]), 1) for own in found.values()),
        ]
        for way, title in WAYS.items()
    ]
    return table(["", *scores, *(f"Found in {count}" for count in found)], rows)


def router(read: Reader) -> str:
    rows = [
        [
            *(share, model, *(points(own[key]) for key in ("precision", "coverage"))),
            *(points(own["far_turned_away"]), number(own["mean_depth"])),
        ]
        for share, found in read("labelling", "score:router").items()
        for model, own in found.items()
    ]
    header = ["Strangers among the rows", "Router", "Precision", "Coverage"]
    return table([*header, "Far strangers turned away", "Layers run"], rows)


def sureness(read: Reader) -> str:
    def row(case: str, models: dict[str, dict[str, float]]) -> list[str]:
        built, whole = models["as built"], models["at full depth"]
        return [case, *(f"{percent(built[key])} / {percent(whole[key])}" for key in TOP_SCORES)]

    found = read("labelling", "score:sureness")
    header = ["As built / at full depth", *TOP_SCORES.values()]
    return table(header, (row(case, models) for case, models in found.items()))


def audit(read: Reader) -> str:
    own = read("labelling", "score:audit")
    return (
        f"Of {own['rows']:,} training rows of 20 Banking77 intents, {own['flipped']} get a random "
        f"other label. As many of the first suspects of `inspect --audit` hold "
        f"{span(own['found'], percent)} of them, in three draws. A mistake between two similar "
        "labels is harder to find."
    )


def explanations(read: Reader) -> str:
    found = read("labelling", "score:explanations")

    def fall(removed: int, way: str) -> str:
        return "{fall:.2f} ± {standard_error:.2f}".format(**found[f"{removed} removed"][way])

    return (
        f"On {found['sentences']} SST-2 sentences, with ALBERT in int8, removing an explanation's "
        f"top word lowers the answer's score by {fall(1, 'top')} (one standard error), and its top "
        f"three by {fall(3, 'top')}. As many random words lower it by {fall(1, 'random')} and "
        f"{fall(3, 'random')}."
    )


def analysis(read: Reader) -> str:
    return bullets(audit(read), explanations(read))


BLOCKS = (no_labels, suggested_rows, router, sureness, analysis)
