"""What people call their columns."""

import re
import unicodedata
from collections.abc import Iterable


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A plain name settles the matter. The others do only if no other column is as likely.
PLAIN_TEXT = _words("text texts sentence sentences texta 文本 句子 texte texto")
TEXT = PLAIN_TEXT | _words(
    "review reviews content comment comments body message tweet utterance query question document "
    "article passage paragraph phrase feedback description input prompt abstract sms post "
    "评论 評論 内容 內容 正文 评价 評價 问题 問題 satz kommentar commentaire comentario"
)
PLAIN_LABEL = _words("label labels goldlabel 标签 標籤 標簽")
SCORE = _words("score similarity relatedness 分数 分數 得分")
LABEL = (PLAIN_LABEL | SCORE) | _words(
    "class category categories target sentiment polarity rating stars star intent topic emotion "
    "emotions tag tags y gold quality isduplicate 类别 類別 分类 分類 情感 评分 評分 星级 意图 "
    "kategorie klasse catégorie classe categoría etiqueta"
)
IDENTIFIER = _words("id idx index uuid guid key no nr row url 编号 編號 序号 序號")
_OTHER = _words("title subject headline summary answer date time author name source 标题 標題 日期")

_PAIRS = [
    ("text", "pair"),
    ("text", "textpair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
    ("前提", "假设"),
]
_PAIR_STEMS = TEXT | _words("string sent s q")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
LONGEST_NAME = 200


def words(name: str) -> list[str]:
    name = unicodedata.normalize("NFKC", name[:LONGEST_NAME])
    return _WORD.findall(_CAMEL_HUMP.sub(" ", name).casefold())


def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(words(name))


def ends_in(name: str, vocabulary: frozenset[str]) -> bool:
    """Whether a name is like `review_text` or `Star Rating`, whose last word says what it is."""
    parts = words(name)
    if not parts or len(parts) > 3:
        return False
    last = parts[-1]
    return last in vocabulary or (not last.isascii() and len(last) < 7 and last[-2:] in vocabulary)


def is_known(name: str) -> bool:
    """Whether this is a usual name for a column of any kind."""
    if any(mark in name for mark in ".!?。！？"):
        return False
    name = key(name)
    return (
        any(name in vocabulary for vocabulary in (TEXT, LABEL, IDENTIFIER, _OTHER))
        or any(name in pair for pair in _PAIRS)
        or (name[-1:] in ("1", "2", "a", "b") and name[:-1] in TEXT)
    )


def pairs(header: Iterable[str]) -> list[tuple[int, int]]:
    """The positions of columns whose names make a pair, like `sentence1` and `sentence2`."""
    positions = {key(name): position for position, name in enumerate(header)}
    numbered = [
        pair
        for stem in sorted(_PAIR_STEMS)
        for first, second in ("12", "ab")
        for pair in ((stem + first, stem + second), (first + stem, second + stem))
    ]
    return [
        (positions[first], positions[second])
        for first, second in numbered + _PAIRS
        if first in positions and second in positions
    ]
