"""The figures of running a model: engines, exports, the server and large tables."""

from functools import partial

from report.markdown import MODES, in_both_modes, number, paragraph, percent, points, span, table
from report.reading import Reader

SETS = {"banking77": "Banking77", "sst2": "SST-2"}
IN_NODE = {
    "alberti": "The WebAssembly export",
    "transformers.js, wasm": "transformers.js, on WebAssembly",
    "transformers.js, native": "transformers.js, on native ONNX Runtime",
}
ONE_THREAD = {
    "exit 0": "Alberti, on the {share} of the test texts that leave at exit 0",
    "fastText": "fastText's `predict`, on the same",
    "tokenizers": "`tokenizers`, for their tokens alone",
    "any exit": "Alberti, on all the test texts",
}
ENCODERS = {"minilm": "MiniLM-L6", "build": "The SST-2 model from `build`, without its exits"}
SERVED = {
    "serve, 32 clients": "`serve`, with 32 clients",
    "engine, in bulk": "The engine, called in bulk",
    "wrapper": "FastAPI around transformers' pipeline in fp32, with 32 clients",
}


def whole_encoder(read: Reader, name: str) -> str:
    accuracy = read("runtime", f"score:{name}")
    rows = [
        [key, *in_both_modes(own), points(accuracy.get(key))]
        for key, own in read("runtime", f"time:{name}").items()
    ]
    return table(["Texts a second", *MODES.values(), "Accuracy"], rows)


def albert(read: Reader) -> str:
    return whole_encoder(read, "albert")


def minilm(read: Reader) -> str:
    return whole_encoder(read, "minilm")


def exit_zero(read: Reader) -> str:
    found = read("runtime", "time:exit-0")
    rows = [
        [
            title.format(share=percent(found["share_at_exit_0"])),
            *(number(1e6 / found["speeds"][key][mode]) for mode in MODES),
            points(found.get("accuracy", {}).get(key)),
        ]
        for key, title in ONE_THREAD.items()
    ]
    return table(["Microseconds a text", *MODES.values(), "Accuracy"], rows)


def whole_pass(read: Reader) -> str:
    rows = [
        [
            ENCODERS[name],
            *(number(value) for value in own["milliseconds"].values()),
            *map(percent, own["share_of_peak"].values()),
        ]
        for name, own in read("runtime", "time:whole-pass").items()
    ]
    header = ["Encoder", "One thread, ms", "Two threads, ms", "Of the peak with 32-bit sums"]
    return table([*header, "With the narrowest sums"], rows)


def start(read: Reader) -> str:
    programs = {"predict": "`alberti predict`", "c": "The C export"}
    rows = [
        [f"{name}, from Python", "ALBERT", number(own["seconds"], 2), number(own["megabytes"])]
        for name, own in read("runtime", "time:python-start").items()
    ]
    built, in_seconds = read("runtime", "time:c-start").values(), partial(number, decimals=2)
    rows += [
        [title, " and ".join(SETS.values()), span([own[key] for own in built], in_seconds), ""]
        for key, title in programs.items()
    ]
    return table(["Program", "Model", "Seconds", "Peak MB"], rows)


def node(read: Reader) -> str:
    found = read("runtime", "time:node")
    header, rows = ["Texts a second"], {key: [title] for key, title in IN_NODE.items()}
    for name, title in SETS.items():
        header += [f"{title}, in bulk", MODES["single"], "Agreement"]
        for key, own in found[name].items():
            rows[key] += [*in_both_modes(own), points(own["agreement"])]
    return table(header, rows.values())


def serving(read: Reader) -> str:
    rows = [
        [
            *(f"{SETS[name]}, from `build`", "`serve`, with 32 clients from `wrk`"),
            *(number(own["requests_per_second"]), number(own["p99_ms"])),
        ]
        for name, own in read("runtime", "time:requests").items()
    ]
    found = read("runtime", "time:served-albert")
    rows += [["ALBERT", title, number(found[key]), ""] for key, title in SERVED.items()]
    header = ["Model", "Through", "Texts a second", "99th percentile, ms"]
    return f"{table(header, rows)}\n\n{overload(read)}"


def overload(read: Reader) -> str:
    own = read("runtime", "time:overload")
    memory, statuses = own["megabytes_every_10_seconds"], own["statuses"]
    return paragraph(
        "Sent five times what it can answer for a minute, ALBERT's server answers "
        f"{statuses['200']:,} requests and refuses {statuses.get('429', 0):,} with 429. Of the "
        f"answers, {own['unlike_offline']} differ from the offline ones. It holds {span(memory)} "
        f"MB. SIGTERM under 32 clients then loses {own['sigterm']['lost']} requests."
    )


def large_table(read: Reader) -> str:
    found, peaks = read("runtime", "time:large-table"), read("runtime", "score:large-table")
    engine, parquet, jsonl = (
        " and ".join(number(own[key], 2) for own in found.values())
        for key in ("engine", "parquet", "jsonl")
    )
    memory = ", and ".join(f"{number(peaks[rows])} MB for {int(rows):,} rows" for rows in peaks)
    return paragraph(
        f"On one thread and on two, they take {parquet} s from Parquet to Parquet, {jsonl} s from "
        f"JSON Lines, and {engine} s in the engine alone. The command's memory peaks at {memory}."
    )


def families(read: Reader) -> str:
    rows = [
        [
            *(f"`{name}`", f"{own['difference']:.1e}", f"{own['transformers_in_float32']:.1e}"),
            *(points(own["agreement"]), str(own["examples"])),
        ]
        for name, own in read("runtime", "score:families").items()
    ]
    header = ["Model", "Our difference", "That of transformers in float32", "int8's agreement"]
    return table([*header, "On rows"], rows)


BLOCKS = (albert, minilm, exit_zero, whole_pass, start, node, serving, large_table, families)
