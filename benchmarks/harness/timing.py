"""The one way to time: by turns, so that all that are compared meet the same noise."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple, TypeVar

THREADS = 2
SETTLING_SECONDS = 0.3  # for the threads of the last job to stop spinning
SLICES = 3

Key = TypeVar("Key")
Runtime = Callable[[Sequence[Any]], Any]  # from texts to their answers


class Turns(NamedTuple):
    """What one job took and what it returned, in each turn."""

    seconds: list[float]
    returned: list[Any]

    @property
    def total(self) -> float:
        return sum(self.seconds)

    @property
    def median(self) -> float:
        return median(self.seconds)


def by_turns(jobs: Mapping[Key, Callable[[Any], Any]], inputs: Sequence[Any]) -> dict[Key, Turns]:
    """Give the first input to every job, then the second, and so on."""
    # A full collection walks every object of torch and transformers, in whichever turn it falls.
    gc.freeze()
    found = {name: Turns([], []) for name in jobs}
    for given in inputs:
        for name, job in jobs.items():
            time.sleep(SETTLING_SECONDS)
            clock = time.perf_counter()
            found[name].returned.append(job(given))
            found[name].seconds.append(time.perf_counter() - clock)
    return found


def race(
    runtimes: Mapping[str, Runtime],
    texts: Sequence[Any],
    *,
    singles: int = 4,
    every: Mapping[str, int] | None = None,
) -> dict[str, dict[str, float]]:
    """Each runtime's texts a second, in `bulk` and in a `single` call for each text.

    A turn is a slice of the texts. Sort them `by_length` if a runtime pads, or it would pad more
    than on the whole set. `singles` texts of each slice also run alone. In bulk, a slow runtime
    may be given only `every` nth text.
    """

    def in_bulk(name: str, part: Sequence[Any]) -> int:
        runtimes[name](own := part[:: (every or {}).get(name, 1)])
        return len(own)

    def singly(name: str, part: Sequence[Any]) -> int:
        return len([runtimes[name]([text]) for text in evenly(part, singles)])

    for warm_up in runtimes.values():
        warm_up(texts[:2])
    modes = {"bulk": in_bulk, "single": singly}
    jobs = {(name, mode): partial(job, name) for name in runtimes for mode, job in modes.items()}
    turns = by_turns(jobs, slices(texts, SLICES))
    rates = {key: sum(own.returned) / own.total for key, own in turns.items()}
    return {name: {mode: rates[name, mode] for mode in modes} for name in runtimes}


def characters(text: str | tuple[str, str]) -> int:
    """The length of a text, or of a pair of texts."""
    return len("".join(text))


def by_length(texts: Sequence[Any]) -> list[Any]:
    return sorted(texts, key=characters)


def evenly(items: Sequence[Any], count: int) -> list[Any]:
    """So many items at even steps through the sequence. Items repeat if there are too few."""
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


def slices(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    return [items[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count)]
