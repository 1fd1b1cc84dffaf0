"""The figures of tuning ALBERT with `fit`."""

from statistics import fmean, stdev

from report.markdown import best_rival, number, paragraph, points, table, with_interval
from report.reading import Reader

TRAINER = "transformers' Trainer"
RUNS = {"banking77": "Banking77, accuracy", "squad2": "SQuAD 2.0, F1", "race": "RACE, accuracy"}


def long_runs(read: Reader) -> str:
    rows = [
        [title, with_interval(own), best_rival(own), f"{own['steps']:,}"]
        for name, title in RUNS.items()
        if (own := read("training", f"score:{name}"))
    ]
    return table(["Data, metric", "Score", "Simple rival", "Steps"], rows)


def seeds(read: Reader) -> str:
    own = read("training", "score:seeds")
    mean, deviation, lowest = (points(figure(own["accuracy"])) for figure in (fmean, stdev, min))
    return paragraph(
        f"At the defaults, on the same 300 SST-2 sentences, {len(own['accuracy'])} seeds score a "
        f"mean accuracy of {mean}, with a standard deviation of {deviation}. The lowest is "
        f"{lowest}, and {own['collapses']} runs collapse. These scores are not blind."
    )


def tuning_cost(read: Reader) -> str:
    rates, rises = read("training", "time:tuning"), read("training", "score:memory")
    rises[TRAINER] = rises.pop("transformers")
    best_peer = max(rate for name, rate in rates.items() if "Trainer" in name)
    multiples = {name: rate / best_peer for name, rate in rates.items()}
    rows = [
        [name, number(rates.get(name), 1), number(multiples.get(name)), number(rises.get(name))]
        for name in rates | rises
    ]
    return (
        f"{table(['', 'Examples a second', 'Ratio', 'MB'], rows)}\n\nThe whole `fit` command peaks "
        f"at {number(read('training', 'score:xxlarge'))} MB on xxlarge, for one step on 512 tokens "
        "with random weights and `--checkpointing`."
    )


BLOCKS = (long_runs, seeds, tuning_cost)
