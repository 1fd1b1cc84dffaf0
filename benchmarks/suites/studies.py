"""The paper's design studies, through `alberti.ablate`, on the tiny preset. Each resumes."""

from typing import Any

import alberti
from alberti.studies.grids import STUDIES

from harness.data import BANKING77
from harness.paths import CACHE
from suites import for_each
from suites.pretraining import CORPUS, STORES

TIMED = ("equal-time", "sizes")
STEPS, SECONDS = 200, 60


def study(name: str) -> list[dict[str, Any]]:
    options: dict[str, Any] = {}
    if name != "sizes":
        options = {"corpus": CORPUS, "data": BANKING77.train, "cache": str(STORES), "threads": 1}
        options |= {"batch_size": 16, "max_length": 64}
        options |= {"time_budget": SECONDS} if name == "equal-time" else {"max_steps": STEPS}
    return alberti.ablate(name, CACHE / f"study-{name}", **options)["results"]


PARTS = for_each([name for name in STUDIES if name not in TIMED], score=study)
PARTS |= for_each(TIMED, time=study)
