"""The figures of the main job."""

from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any

from harness.data import SMALL_ENGLISH
from peers import STOCK_ALBERT
from report.markdown import MODES, in_both_modes, number, paragraph, points, ratios, span, table
from report.reading import Reader

OURS, UNLABELLED = "build", "with unlabelled text"
MODELS = {
    OURS: "**`alberti build`**",
    UNLABELLED: "**The same, with unlabelled text**",
    "plain recipe": "e5-small-v2, tuned whole",
    "model2vec": "model2vec",
    "TF-IDF": "TF-IDF and a linear SVM",
    "fastText": "fastText",
}
OTHERS = {
    "german": "German counterfactuals",
    "sst2": "SST-2 dev",
    "banking77": "Banking77 test",
    "demo": "The demo's 80 test rows, five seeds",
}

Figures = dict[str, Any]


def models(read: Reader, name: str) -> dict[str, Figures]:
    """Each model's scores on a set, with its speeds as multiples of stock ALBERT's."""
    speeds, scores = read("headline", f"time:{name}"), read("headline", f"score:{name}")
    return {key: own | ratios(speeds, key, STOCK_ALBERT) for key, own in scores.items()}


def english_means(read: Reader) -> dict[str, Figures]:
    sets = [models(read, name) for name in SMALL_ENGLISH]
    kinds = dict.fromkeys(("accuracy", "macro_f1", "training_seconds"), fmean)
    kinds |= dict.fromkeys(MODES, geometric_mean)
    return {
        key: {
            figure: mean([own[key][figure] for own in sets])
            for figure, mean in kinds.items()
            if all(figure in own[key] for own in sets)
        }
        for key in MODELS
    }


def summary(read: Reader) -> str:
    rows = [
        [
            *(MODELS[key], points(own["macro_f1"]), points(own["accuracy"])),
            *(*in_both_modes(own), number(own["training_seconds"])),
        ]
        for key, own in english_means(read).items()
    ]
    header = ["Model", "Macro F1", "Accuracy", *MODES.values(), "Training, s"]
    found = table(header, [["ALBERT, as a stock ONNX export", "", "", "1", "1", ""], *rows])
    ours, theirs = map(models(read, "reviews").get, (OURS, "SetFit"))
    return (
        f"{found}\n\nSetFit is measured on one file, the reviews. Its macro F1 is "
        f"{points(theirs['macro_f1'])} and its speed {number(theirs['bulk'])}, against "
        f"{points(ours['macro_f1'])} and {number(ours['bulk'])} for `build`."
    )


def highlights(read: Reader) -> str:
    """The README's other figures."""
    banking, albert = models(read, "banking77")[OURS], read("runtime", "score:albert")
    labelled = {rows: fmean(own) for rows, own in read("labelling", "score:banking77").items()}
    return (
        f"With all 10,003 rows of Banking77, `build` scores {points(banking['accuracy'])} at "
        f"{number(banking['bulk'])} times the speed. From the labels' names alone it scores "
        f"{points(labelled['0'])},\nand with 300 rows that [`suggest`](docs/labelling.md) picks, "
        f"{points(labelled['300'])}. Stock int8 drops an ALBERT for SST-2 from "
        f"{points(albert[STOCK_ALBERT])} to {points(albert['stock ALBERT in stock int8'])},\nwhere "
        f"Alberti's scores {points(albert['Alberti in int8'])}."
    )


def encoder(own: Figures) -> str:
    return own["encoder"].partition("@")[0].rpartition("/")[2]


def files(read: Reader) -> str:
    def row(name: str) -> list[str]:
        ours, unlabelled, plain = map(models(read, name).get, (OURS, UNLABELLED, "plain recipe"))
        return [
            *(name, encoder(ours), f"{ours['mean_depth']:.1f} of {ours['layers']}"),
            *(points(own[metric]) for metric in ("macro_f1", "accuracy") for own in (ours, plain)),
            *(number(own.get("bulk")) for own in (ours, unlabelled)),
            number(ours["megabytes"], 1),
        ]

    header = ["File", "Encoder", "Layers run", "Macro F1", "Tuned whole", "Accuracy", "Tuned whole"]
    return table([*header, "In bulk", "With unlabelled text", "MB"], map(row, SMALL_ENGLISH))


def other_files(read: Reader) -> str:
    def row(name: str) -> list[str]:
        found = models(read, name)
        ours = [own for key, own in found.items() if key.startswith(OURS)]
        rivals = [
            f"{points(own['accuracy'])}, {key}" for key, own in found.items() if own not in ours
        ]

        def over_seeds(figure: str, shown: Callable[[float], str] = number) -> str:
            return span([own[figure] for own in ours], shown)

        sizes = over_seeds("megabytes", partial(number, decimals=1))
        return [
            *(OTHERS[name], encoder(ours[0]), over_seeds("mean_depth")),
            over_seeds("accuracy", points),
            *("; ".join(rivals), *map(over_seeds, MODES), sizes, over_seeds("training_seconds")),
        ]

    header = ["Data", "Encoder", "Layers run", "Accuracy", "Rivals", *MODES.values(), "MB"]
    return table([*header, "Training, s"], map(row, OTHERS))


def promises(read: Reader) -> str:
    scores = [read("headline", f"score:{name}") for name in SMALL_ENGLISH]
    ours = [own[key] for own in scores for key in (OURS, UNLABELLED)]

    def shown(values: list[float]) -> str:
        return f"{points(fmean(values))} ({span(values, points)})"

    expected = [own["expected_drop"] / 100 for own in ours]
    caused = [own["at_full_depth"]["macro_f1"] - own["macro_f1"] for own in ours]
    recall = [own["rarest_recall"][0] - own["rarest_recall"][1] for own in ours]
    flattery = [own["own_score"] - own["macro_f1"] for own in ours if own["own_score"] is not None]
    return paragraph(
        "The exits' thresholds are chosen on one fold of 160 rows, for a model that then trains on "
        f"all rows. As the mean and range of the {len(ours)} models, `build` expected to lose "
        f"{shown(expected)} points of macro F1. On the test rows the exits cost {shown(caused)}, "
        f"and {shown(recall)} of the rarest label's recall. The score that `build` reported, less "
        f"the test score, is {shown(flattery)}."
    )


BLOCKS = (summary, highlights, files, other_files, promises)
