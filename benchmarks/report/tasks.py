"""The figures of the other tasks, and of teachers from elsewhere."""

from peers import STOCK_ALBERT
from report.headline import OURS
from report.markdown import (
    MODES,
    best_rival,
    in_both_modes,
    number,
    points,
    ratios,
    table,
    with_interval,
)
from report.reading import Reader

TASKS = {
    "wnut17": "WNUT-17, F1",
    "mrpc": "MRPC, accuracy",
    "stsb": "STS-B, Spearman",
    "goemotions": "GoEmotions, micro F1",
    "squad1": "SQuAD 1.1, F1",
    "cola": "CoLA, Matthews",
    "sst2-albert": "SST-2 on ALBERT, accuracy",
    "chnsenticorp": "ChnSentiCorp, accuracy",
    "lcqmc": "LCQMC, accuracy",
    "cmrc": "CMRC, F1",
}
TEACHERS = {
    "distilbert": "DistilBERT for SST-2, accuracy",
    "mpnet": "all-mpnet-base-v2, Spearman on STS-B",
}


def tasks(read: Reader) -> str:
    rows = [
        [
            *(title, own["model"].replace(" in int8", ""), with_interval(own), best_rival(own)),
            *in_both_modes(ratios(read("tasks", f"time:{name}"), OURS, STOCK_ALBERT)),
            *(number(own["megabytes"], 1), number(own["training_seconds"] / 60, 0)),
        ]
        for name, title in TASKS.items()
        if (own := read("tasks", f"score:{name}"))
    ]
    header = ["Data, metric", "Model", "Score", "Simple rival", *MODES.values(), "MB"]
    return table([*header, "Training, min"], rows)


def teachers(read: Reader) -> str:
    rows = [
        [
            *(title, own["model"], points(own["teacher"]), points(own["result"])),
            *in_both_modes(ratios(read("tasks", f"time:{name}"), "result", "teacher")),
            *(number(own["megabytes"], 1), number(own.get("cosine_to_teacher"), 2)),
        ]
        for name, title in TEACHERS.items()
        if (own := read("tasks", f"score:{name}"))
    ]
    header = ["Teacher", "Result", "Teacher's score", "Result's", *MODES.values(), "MB"]
    return table([*header, "Cosine to the teacher"], rows)


BLOCKS = (tasks, teachers)
