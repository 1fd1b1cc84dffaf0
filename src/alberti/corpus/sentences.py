"""Cutting a paragraph into sentences, in spaced scripts and in Chinese."""

import re

_END = re.compile(r"""[.!?]+["'”’)\]]*\s+|[。！？।]+[”’」』）]*\s*""")
_SHORT = "mr mrs ms dr prof st mt jr sr vs no inc ltd co gen lt col rev fig ca approx"
_ABBREVIATION = re.compile(rf"(?<![\w'’])([^\W\d]|{_SHORT.replace(' ', '|')})\.\s*$", re.IGNORECASE)


def sentences(paragraph: str) -> list[str]:
    """The paragraph's sentences. Only the spaces between them are lost."""
    cased, found, start = not paragraph.islower(), [], 0
    for end in _END.finditer(paragraph):
        goes_on = cased and end[0][0] in ".!?" and paragraph[end.end() : end.end() + 1].islower()
        if not goes_on and not _ABBREVIATION.search(paragraph, max(0, end.start() - 8), end.end()):
            found.append(paragraph[start : end.end()].strip())
            start = end.end()
    return [sentence for sentence in (*found, paragraph[start:].strip()) if sentence]
