"""Writing the figures in the docs from the saved results, so that none is copied by hand.

A page marks each place with `<!-- figures: NAME -->` and `<!-- end -->`. NAME is a function in one
of the modules below, which takes the results and returns Markdown.
"""

import re

from harness.paths import ROOT
from report import headline, labelling, research, runtime, tasks, training
from report.reading import MixedMachines, Reader

__all__ = ["BLOCKS", "MARKED", "PAGES", "MixedMachines", "rewritten", "write"]

PAGES = [ROOT / "README.md", ROOT / "docs/benchmarks.md", ROOT / "docs/studies.md"]
MARKED = re.compile(r"<!-- figures: (\S+) -->\n.*?<!-- end -->", re.DOTALL)
BLOCKS = {
    block.__name__: block
    for module in (headline, tasks, labelling, runtime, training, research)
    for block in module.BLOCKS
}


def rewritten(page: str) -> str:
    def filled(found: re.Match[str]) -> str:
        reader = Reader()
        text = BLOCKS[found[1]](reader)
        if text.startswith("|"):  # A table names its machine.
            text += f"\n\n{reader.caption()}"
        return f"<!-- figures: {found[1]} -->\n{text}\n<!-- end -->"

    return MARKED.sub(filled, page)


def write() -> None:
    """Rewrite every page and the plot, or none of them if one table cannot be written."""
    from report.plot import plot_speed

    pages = {path: rewritten(path.read_text(encoding="utf-8")) for path in PAGES}
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
    plot_speed(ROOT / "docs/speed.png")
