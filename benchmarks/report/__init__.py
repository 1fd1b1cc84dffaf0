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
SECTION_START = re.compile(r"^(?=## )", re.MULTILINE)
BLOCKS = {
    block.__name__: block
    for module in (headline, tasks, labelling, runtime, training, research)
    for block in module.BLOCKS
}


def rewritten(page: str) -> str:
    return "".join(map(_rewritten_section, SECTION_START.split(page)))


def _rewritten_section(section: str) -> str:
    readers = {name: Reader() for name in MARKED.findall(section)}
    texts = {name: BLOCKS[name](reader) for name, reader in readers.items()}
    for name, reader in readers.items():
        if texts[name].startswith("|"):
            reader.refuse_mixed_speeds()
    for name, caption in _captions(readers).items():
        texts[name] += f"\n\n{caption}"
    return MARKED.sub(
        lambda at: f"<!-- figures: {at[1]} -->\n{texts[at[1]]}\n<!-- end -->", section
    )


def _captions(readers: dict[str, Reader]) -> dict[str, str]:
    """Each block of a section names its machine. If all have the same one, only the first does."""
    machines = {machine for reader in readers.values() for machine in reader.machines.values()}
    if len(readers) > 1 and len(machines) == 1:
        return {next(iter(readers)): f"*All of this section is measured on {machines.pop()}.*"}
    return {name: reader.caption() for name, reader in readers.items()}


def write() -> None:
    """Rewrite every page and the plot, or none of them if one table cannot be written."""
    from report.plot import plot_speed

    pages = {path: rewritten(path.read_text(encoding="utf-8")) for path in PAGES}
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
    plot_speed(ROOT / "docs/speed.png")
