"""SQuAD's measures of an answer and, for Chinese, those of CMRC 2018."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

_PUNCTUATION = dict.fromkeys(map(ord, string.punctuation))
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_CHINESE = re.compile(r"[\u3400-\u9fff\U00020000-\U0003ffff]")


def words(answer: str) -> list[str]:
    """An answer's words, without case, punctuation or articles. A Chinese character is a word."""
    answer = _ARTICLES.sub(" ", answer.lower().translate(_PUNCTUATION))
    if _CHINESE.search(answer):
        kept = (c for c in answer if not unicodedata.category(c).startswith("P"))
        answer = _CHINESE.sub(r" \g<0> ", "".join(kept))
    return answer.split()


def match_and_f1(answer: str | None, truths: Sequence[str]) -> tuple[float, float]:
    """Exact match and F1 against the best true answer. With none, only abstaining is right."""
    return _match_and_f1(answer or "", *truths)


@lru_cache(maxsize=2**16)  # The bootstrap scores each row some 200 times.
def _match_and_f1(answer: str, *truths: str) -> tuple[float, float]:
    given = words(answer)
    wanted = [found for truth in truths if (found := words(truth))] or [[]]
    return float(given in wanted), max(_f1(given, truth) for truth in wanted)


def _f1(given: list[str], truth: list[str]) -> float:
    """SQuAD counts the shared words in any order. CMRC counts the longest shared run of them."""
    if any(map(_CHINESE.match, given + truth)):
        shared = SequenceMatcher(None, given, truth, autojunk=False).find_longest_match().size
    else:
        shared = (Counter(given) & Counter(truth)).total()
    return 2 * shared / (len(given) + len(truth)) if given or truth else 1.0
