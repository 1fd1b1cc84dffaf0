"""Run benchmarks, save their results, and rewrite the figures in the docs from those.

    python benchmarks/run.py headline                  # a whole suite; it resumes
    python benchmarks/run.py headline train            # each of its parts with this verb
    python benchmarks/run.py headline reviews          # each of its parts with this name
    python benchmarks/run.py headline time:reviews     # one part
    python benchmarks/run.py headline --list
    python benchmarks/run.py                           # only rewrite the docs

`train` fills the cache, on one core. `score` measures what does not depend on the clock. `time`
takes two cores, and needs a quiet machine. Any part first trains whatever the cache lacks.
A part that fails does not stop the others, and the same command then runs only what is left.
"""

import argparse
import json
import sys
import time
import traceback
import zlib
from collections.abc import Sequence

import report
import suites
from harness import results
from harness.paths import CACHE
from harness.timing import THREADS

VERBS = ("train", "score", "time")


def selected(parts: suites.Parts, words: Sequence[str]) -> list[str]:
    """The parts that the words stand for, in the order of the verbs. No words stand for all."""
    names = {part: {part, *part.split(":")} for part in parts}
    if unknown := set(words).difference(*names.values()):
        raise LookupError(f"There is no part {unknown.pop()}. The parts are {', '.join(parts)}.")
    chosen = [part for part in parts if not words or names[part].intersection(words)]
    return sorted(chosen, key=lambda part: VERBS.index(part.split(":")[0]))


def run(suite: str, parts: suites.Parts, chosen: list[str]) -> list[str]:
    """Run the chosen parts, and return those that failed. The same choice resumes until it ends."""
    import torch

    CACHE.mkdir(parents=True, exist_ok=True)
    journal = CACHE / f"unfinished-{suite}-{zlib.crc32(str(chosen).encode()):x}.txt"
    done, failed = journal.read_text().splitlines() if journal.exists() else [], []
    for part in [part for part in chosen if part not in done]:
        print(f"{time.strftime('%X')} {suite} {part}", flush=True)
        torch.set_num_threads(THREADS if part.startswith("time:") else 1)
        try:
            figures = parts[part]()
        except Exception:
            traceback.print_exc()
            failed.append(part)
            continue
        if not part.startswith("train:"):
            print(json.dumps(results.save(suite, part, figures)), flush=True)
        with journal.open("a") as file:
            print(part, file=file)
    if not failed:
        journal.unlink(missing_ok=True)
    return failed


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suite", nargs="?", choices=suites.MODULES)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--list", action="store_true", help="name the parts, and run none")
    given = parser.parse_args(arguments)
    if given.suite:
        parts = suites.parts(given.suite)
        try:
            chosen = selected(parts, given.parts)
        except LookupError as error:
            parser.error(str(error))
        if given.list:
            print(*chosen, sep="\n")
            return
        if failed := run(given.suite, parts, chosen):
            sys.exit(f"These parts failed, so the docs are left as they were: {' '.join(failed)}")
    try:
        report.write()
    except report.MixedMachines as error:
        sys.exit(f"The results are saved, but the docs are left as they were. {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
