"""The settings that the ALBERT paper tuned each benchmark with (Lan et al. 2020, table 14)."""

import re
from typing import Any, NamedTuple

from alberti.config import Config
from alberti.errors import UsageError


class Recipe(NamedTuple):
    task: str
    metric: str
    lr: float
    batch_size: int
    max_steps: int
    warmup_steps: int
    dropout: float = 0.0


RECIPES = {
    "cola": Recipe("classify", "matthews", 1e-5, 16, 5336, 320),
    "stsb": Recipe("regress", "spearman", 2e-5, 16, 3598, 214),
    "sst2": Recipe("classify", "accuracy", 1e-5, 32, 20_935, 1256),
    "mnli": Recipe("classify", "accuracy", 3e-5, 128, 10_000, 1000),
    "qnli": Recipe("classify", "accuracy", 1e-5, 32, 33_112, 1986),
    "qqp": Recipe("classify", "accuracy", 5e-5, 128, 14_000, 1000, 0.1),
    "rte": Recipe("classify", "accuracy", 3e-5, 32, 800, 200, 0.1),
    "mrpc": Recipe("classify", "accuracy", 2e-5, 32, 800, 200),
    "wnli": Recipe("classify", "accuracy", 2e-5, 16, 2000, 250, 0.1),
    "squad1": Recipe("qa", "f1", 5e-5, 48, 3649, 365),
    "squad2": Recipe("qa", "f1", 3e-5, 48, 8144, 814),
    "race": Recipe("choice", "accuracy", 1e-5, 32, 12_000, 1000),
}
FOR_V1 = {"race": RECIPES["race"]._replace(lr=2e-5, dropout=0.1)}
_SPELLINGS = {"squad": "squad1", "squad11": "squad1", "squad20": "squad2"}


def recipe_name(spelling: str) -> str:
    name = re.sub(r"[-_. ]|v(?=\d)", "", spelling.lower())
    if (name := _SPELLINGS.get(name, name)) not in RECIPES:
        raise UsageError(f"There is no recipe {spelling!r}. The recipes are {', '.join(RECIPES)}.")
    return name


def recipe_settings(name: str, base: Config) -> dict[str, Any]:
    """A recipe's settings for this base. ALBERT v1 is told from v2 by its dropout."""
    recipe = FOR_V1.get(name, RECIPES[name]) if base.dropout else RECIPES[name]
    settings = recipe._asdict()
    # As a share, so that it shrinks with --max-steps and --time-budget.
    settings["warmup"] = settings.pop("warmup_steps") / recipe.max_steps
    return settings | {"patience": 0}
