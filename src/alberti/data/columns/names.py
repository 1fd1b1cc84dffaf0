"""What people call their columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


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
CLASS = _words(
    "class category categories cats intent topic tag tags 类别 類別 分类 分類 意图 "
    "kategorie klasse catégorie classe categoría"
)
LABEL = (PLAIN_LABEL | SCORE | CLASS) | _words(
    "target sentiment polarity rating stars star emotion emotions y gold quality isduplicate "
    "annotation 情感 评分 評分 星级 etiqueta"
)
GUESS = re.compile(  # a model's answers, but not the flag `is_suggestion`
    r"\b(suggested|pred|predicted|predictions?|预测)\b|(?<!is )\bsuggestions?( score| agent)?$"
)
SUGGESTED, AT_RANDOM = "suggested", "(random)"  # a column of `suggest`; its cells with --random
WORD = ("tokens", "words", "word", "token", "form")
WORD_TAG = ("nertags", "nertag", "ner", "tags", "tag", "labels", "label", "标签")
PART_OF_SPEECH = ("upos", "postags", "postag", "pos", "xpos", "词性")
QUESTION = ("question", "query", "问题", "問題")
PASSAGE = ("context", "article", "passage", "paragraph", "document", "文章", "段落", "上下文")
GROUPS = _words("patterns examples utterances")  # the rows that a label holds
RACE_KEYS = ("article", "questions", "options")
IDENTIFIER = _words("id idx index uuid guid key no nr row url 编号 編號 序号 序號")
_OTHER = _words("title subject headline summary answer date time author name source 标题 標題 日期")

_STEMS = sorted(TEXT | _words("string sent s q"))
_PAIRS = [
    *((stem + first, stem + second) for stem in _STEMS for first, second in ("12", "ab")),
    *((f"1{stem}", f"2{stem}") for stem in _STEMS),
    ("text", "pair"),
    ("text", "textpair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
    ("前提", "假设"),
]
_TELLING = TEXT | (LABEL - {"cats"}) | {name for pair in _PAIRS for name in pair if len(name) > 3}
_TELLING |= _words("context options choices entities spans tokens")
_MINOR = IDENTIFIER | _OTHER
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
LONGEST_NAME = 200
SENTENCE_ENDS = tuple(".!?。！？")


def words(name: str) -> list[str]:
    name = name[:LONGEST_NAME].removeprefix("data.")  # Label Studio's
    return _WORD.findall(_CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", name)).casefold())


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


def has_field(value: object, vocabulary: frozenset[str]) -> bool:
    """Whether an object, or one that it holds, has a field with such a name."""
    fields = value.items() if isinstance(value, dict) else ()
    return any(key(str(name)) in vocabulary or has_field(part, vocabulary) for name, part in fields)


def count_known(cells: Sequence[str], given: Sequence[str]) -> int:
    """How many cells are usual or given names. "No" or "time" alone may well be a text."""
    wanted = {name for name in map(key, given) if name and not name.isdigit()}
    keys = [key(cell) for cell in cells if not cell.endswith(SENTENCE_ENDS) or key(cell) in wanted]
    telling = sum(name in _TELLING or name in wanted for name in keys)
    telling += sum(_is_compound(cell) and key(cell) not in wanted for cell in cells)
    known = telling + sum(name in _MINOR and name not in wanted for name in keys)
    return known if telling or known > 2 else 0


def _is_compound(name: str) -> bool:
    """Like "Review Text" or "star_rating"."""
    parts = words(name)
    known = len(parts) == 2 and parts[0] != parts[1] and _TELLING.issuperset(parts)
    return known and key(name) not in _TELLING and not name.endswith(SENTENCE_ENDS)


def pairs(header: Iterable[str]) -> list[tuple[int, int]]:
    """The positions of columns whose names make a pair, like `sentence1` and `sentence2`."""
    positions = {key(name): position for position, name in enumerate(header)}
    return [
        (positions[first], positions[second])
        for first, second in _PAIRS
        if first in positions and second in positions
    ]
