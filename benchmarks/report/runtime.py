"""The figures of running a model: engines, exports, the server and large tables."""

from report.markdown import MODES, in_both_modes, number, percent, points, table
from report.reading import Reader

SETS = {"banking77": "Banking77", "sst2": "SST-2"}
IN_NODE = {
    "alberti": "The WebAssembly export",
    "transformers.js, wasm": "transformers.js, on WebAssembly",
    "transformers.js, native": "transformers.js, on native ONNX Runtime",
}
ONE_THREAD = {
    "exit 0": "Alberti, a whole answer from exit 0",
    "fastText": "fastText's `predict`",
    "tokenizers": "`tokenizers`, for the tokens alone",
    "any exit": "Alberti, on all the test texts",
}
ENCODERS = {"minilm": "MiniLM-L6", "build": "The SST-2 model from `build`, without its exits"}
SERVED = {
    "engine, in bulk": "The engine, called in bulk",
    "serve, 32 clients": "`serve`, with 32 clients",
    "engine, one at a time": "The engine, called for each text",
    "serve, one client": "`serve`, with one client",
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
        [title, *(number(1e6 / found["speeds"][key][mode]) for mode in MODES)]
        for key, title in ONE_THREAD.items()
    ]
    return (
        f"{table(['Microseconds a text', *MODES.values()], rows)}\n\nThe first three rows are for "
        f"the {percent(found['share_at_exit_0'])} of the test texts that leave at exit 0."
    )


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
    rows += [
        [title, f"{SETS[name]}, from `build`", number(own[key], 3), ""]
        for key, title in programs.items()
        for name, own in read("runtime", "time:c-start").items()
    ]
    return table(["Program", "Model", "Seconds", "Peak MB"], rows)


def node(read: Reader) -> str:
    rows = [
        [SETS[name], title, *in_both_modes(own[key]), points(own[key]["agreement"])]
        for name, own in read("runtime", "time:node").items()
        for key, title in IN_NODE.items()
    ]
    return table(["Model", "Texts a second", *MODES.values(), "Agreement with the engine"], rows)


def requests(read: Reader) -> str:
    rows = [
        [SETS[name], number(own["requests_per_second"]), number(own["p99_ms"])]
        for name, own in read("runtime", "time:requests").items()
    ]
    return table(["Model from `build`", "Requests a second", "99th percentile, ms"], rows)


def served_albert(read: Reader) -> str:
    found = read("runtime", "time:served-albert")
    return table(["", "Texts a second"], ([SERVED[key], number(found[key])] for key in found))


def overload(read: Reader) -> str:
    own = read("runtime", "time:overload")
    memory = own["megabytes_every_10_seconds"]
    counts = {
        "Answers": own["statuses"]["200"],
        "Answers that differ from the offline ones": own["unlike_offline"],
        "Refusals with 429": own["statuses"].get("429", 0),
        "MB after ten seconds": memory[0],
        "MB at the end": memory[-1],
        "Requests lost to SIGTERM": own["sigterm"]["lost"],
    }
    return table(["", "Count"], ([name, number(count, 0)] for name, count in counts.items()))


def large_table(read: Reader) -> str:
    rows = [
        [threads, *(number(own.get(key), 2) for key in ("engine", "parquet", "jsonl"))]
        for threads, own in read("runtime", "time:large-table").items()
    ]
    peaks = [
        f"{number(peak)} MB for {int(count):,} rows"
        for count, peak in read("runtime", "score:large-table").items()
    ]
    header = ["Threads", "The engine alone, s", "From Parquet to Parquet, s", "From JSON Lines, s"]
    return f"{table(header, rows)}\n\nThe command's memory peaks at {', and '.join(peaks)}."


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


BLOCKS = (albert, minilm, exit_zero, whole_pass, start, node)
BLOCKS += (requests, served_albert, overload, large_table, families)
