"""The runtime's C sources, as files that build side by side in one folder with no flags."""

import os
import re
from pathlib import Path

HERE = Path(__file__).parent
RUNTIME = HERE.parent / "runtime"
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
# A function that a header declares for other files, or the table of a kernel.
SHARED_NAME = re.compile(
    r"^(?:(?!static|typedef|INLINE)[a-zA-Z][\w *]*[ *](\w+)\([^{;]*;|#define KERNEL (\w+))",
    re.MULTILINE,
)
PRELUDE = """\
// The library's own files include this first, so that they need no flags. Your code does not.

// Each product is rounded before it is added, as in the engine that made the model.
#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

// The names that these files share must not clash with those of your program.
"""


def runtime_files(suffix: str) -> list[Path]:
    return sorted(RUNTIME.rglob(f"*{suffix}"))


def c_sources() -> dict[str, str]:
    """The text of each file of a C export, by its name."""
    sources = {_flat_name(path): _flat_text(path) for path in runtime_files(".[ch]")}
    matches = (match for text in sources.values() for match in SHARED_NAME.findall(text))
    shared = {function or kernel for function, kernel in matches}
    private = sorted(name for name in shared if not name.startswith("alberti_"))
    prelude = PRELUDE + "".join(f"#define {name} alberti_private_{name}\n" for name in private)
    example = (HERE / "c/example.c").read_text("utf-8")
    return sources | {"prelude.h": prelude, "example.c": example}


def _flat_name(path: Path) -> str:
    """`ops/tile.h` becomes `ops_tile.h`."""
    return "_".join(Path(os.path.normpath(path)).relative_to(RUNTIME).parts)


def _flat_text(path: Path) -> str:
    text = INCLUDE.sub(
        lambda found: f'#include "{_flat_name(path.parent / found[1])}"', path.read_text("utf-8")
    )
    return f'#include "prelude.h"\n\n{text}' if path.suffix == ".c" else text
