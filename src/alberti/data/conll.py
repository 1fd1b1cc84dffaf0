"""CoNLL files: a word a line, its tag last, and a blank line between sentences."""

from collections.abc import Iterator

from alberti.data.decoding import TextStream
from alberti.data.profile import is_most
from alberti.data.table import Row, Table
from alberti.data.tags import TAG, split_words
from alberti.errors import DataError

_SUFFIXES = (".conll", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_DOCUMENT = "-DOCSTART-"
_HEADINGS = ("tag", "tags", "label", "labels", "ner")


def looks_like_conll(text: TextStream) -> bool:
    if text.suffix in _SUFFIXES or text.head.lstrip().startswith(_DOCUMENT):
        return True
    lines = [line for line in text.head[:50_000].splitlines() if not line.startswith("# ")]
    rows = [fields for fields in map(split_words, lines) if fields]
    tags = [fields[-1] for fields in rows if len(fields) > 1 and TAG.fullmatch(fields[-1])]
    # A sentence followed by all of its tags is a table's row, and its width varies.
    width = len(rows[len(rows) // 2]) if rows else 0
    even = is_most(sum(len(fields) == width for fields in rows), len(rows))
    return is_most(len(tags), len(rows)) and even and any(tag != "O" for tag in tags)


def conll_table(text: TextStream) -> Table:
    """A row for each sentence, numbered by its first line."""
    return Table(
        name=text.name,
        format="conll",
        header=("tokens", "tags"),
        rows=_sentences(text),
        sample_size=1,
    )


def _sentences(text: TextStream) -> Iterator[Row]:
    words: list[str] = []
    tags: list[str | None] = []
    first = 0

    def sentence() -> Row:
        if any(tags) and None in tags:
            index = tags.index(None)
            raise DataError(
                f"{text.name}, row {first + index}: the word {words[index]!r} has no tag, so its "
                f"sentence has {len(words)} words and {len(words) - tags.count(None)} tags. "
                "Give it one, such as O."
            )
        return Row(first, (words, tags if any(tags) else None))

    for number, line in enumerate(text.lines(), 1):
        fields = split_words(line)
        if not fields or fields[0] == _DOCUMENT:
            if words:
                yield sentence()
            words, tags = [], []
            continue
        tagged = TAG.fullmatch(fields[-1])
        heading = number == 1 and len(fields) > 1 and fields[-1].casefold() in _HEADINGS
        if heading or (not words and line.startswith("# ") and not tagged):
            continue
        if len(fields) == 1 and tagged and line[0] in " \t":  # the word itself is a space
            fields = [" ", *fields]
        first = first if words else number
        words.append(fields[0])
        tags.append(fields[-1] if len(fields) > 1 else None)
    if words:
        yield sentence()
