"""The model families: one network, under the names, heads and defaults that transformers has.

To add a family, add a file with its `Family`, and list that here.
"""

from alberti.checkpoint.families.albert import ALBERT
from alberti.checkpoint.families.bert import BERT
from alberti.checkpoint.families.distilbert import DISTILBERT
from alberti.checkpoint.families.electra import ELECTRA
from alberti.checkpoint.families.family import Family
from alberti.checkpoint.families.roberta import ROBERTA, XLM_ROBERTA
from alberti.errors import UsageError

__all__ = ["AS_TEACHER", "FAMILIES", "Family", "UnsupportedNetwork", "family_named"]

FAMILIES = {
    family.name: family for family in (ALBERT, BERT, DISTILBERT, ELECTRA, ROBERTA, XLM_ROBERTA)
}
AS_TEACHER = (
    "If this one is tuned, it can teach a fast model: alberti compress MODEL --data FILE -o DIR."
)


class UnsupportedNetwork(UsageError):
    """The config is sound, but describes a network that only transformers can run."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} {AS_TEACHER}")


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        *others, last = (family.title for family in FAMILIES.values())
        raise UnsupportedNetwork(
            f"its family is {name!r}. Alberti runs {', '.join(others)} and {last}: choose a "
            "model of one of those."
        )
    return FAMILIES[name]
