"""The paper's design studies, through `alberti.ablate`, on the tiny preset.

    python benchmarks/studies.py [STUDY ...]

Each takes 5 to 20 minutes on one core, and resumes. `equal-time` and `sizes` depend on the clock.
"""

import sys
from typing import Any

from common import CACHE, DATA, save

import alberti
from alberti.studies.grids import STUDIES

SHAPE = {"batch_size": 16, "max_length": 64}
STEPS, SECONDS = 200, 60


def study(name: str) -> list[dict[str, Any]]:
    options: dict[str, Any] = {}
    if name != "sizes":
        options = {"corpus": DATA / "corpus", "data": DATA / "banking77/train.csv", **SHAPE}
        options |= {"time_budget": f"{SECONDS}s"} if name == "equal-time" else {"max_steps": STEPS}
        options |= {"cache": str(CACHE / "corpora")}
    found = alberti.ablate(name, CACHE / f"study-{name}", **options)
    return found["results"]


if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        save("studies", {name: study(name)})
