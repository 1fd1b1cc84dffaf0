"""The figures of tuning ALBERT with `fit`."""

from statistics import fmean, stdev

from report.markdown import best_rival, number, points, table, with_interval
from report.reading import Reader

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
    summary = [points(figure(own["accuracy"])) for figure in (fmean, stdev, min)]
    header = ["Seeds", "Mean accuracy", "Standard deviation", "Lowest", "Collapses"]
    return table(header, [[str(len(own["accuracy"])), *summary, str(own["collapses"])]])


def tuning_speed(read: Reader) -> str:
    rates = read("training", "time:tuning")
    peer = rates["transformers' Trainer"]
    rows = [[name, number(rate, 1), number(rate / peer)] for name, rate in rates.items()]
    return table(["", "Examples a second", "Ratio"], rows)


def tuning_memory(read: Reader) -> str:
    rows = [[name, number(rise)] for name, rise in read("training", "score:memory").items()]
    rows.append(["The whole `fit` command on xxlarge", number(read("training", "score:xxlarge"))])
    return table(["", "MB"], rows)


BLOCKS = (long_runs, seeds, tuning_speed, tuning_memory)
