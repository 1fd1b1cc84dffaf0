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

__all__ = ["FAMILIES", "Family", "family_named"]

FAMILIES = {
    family.name: family for family in (ALBERT, BERT, DISTILBERT, ELECTRA, ROBERTA, XLM_ROBERTA)
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        *others, last = (family.title for family in FAMILIES.values())
        raise UsageError(
            f"its family is {name!r}. Alberti runs {', '.join(others)} and {last}: choose a "
            "model of one of those."
        )
    return FAMILIES[name]
