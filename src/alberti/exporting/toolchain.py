"""Compiling the runtime to a program or a WebAssembly module. Neither depends on the model."""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from alberti.corpus.store import default_cache, made_once
from alberti.errors import CheckFailed, require
from alberti.exporting.sources import HERE, c_sources, runtime_files

log = logging.getLogger("alberti")

PROGRAM = "a.exe" if os.name == "nt" else "a.out"
# The module uses only the headers of WASI's libc, and wasm/libc.c says why.
WASM_FLAGS = (
    *("-target", "wasm32-wasi", "-msimd128", "-mbulk-memory", "-mnontrapping-fptoint"),
    *("-O3", "-ffp-contract=off", "-fvisibility=hidden", "-s"),
    *("-nostdlib", "-Wl,--no-entry", "-Wl,-z,stack-size=1048576"),
)


def zig_cc() -> list[str]:
    require("ziglang", "export")
    return [sys.executable, "-m", "ziglang", "cc"]


def c_program() -> Path:
    """A C export's example, built as its user would, or with Zig if there is no `cc`."""
    sources = c_sources()
    compiler = ["cc"] if shutil.which("cc") else zig_cc()
    command = [*compiler, "-O2", *(name for name in sources if name.endswith(".c")), "-lm"]

    def fill(folder: Path) -> None:
        with TemporaryDirectory() as work:
            for name, text in sources.items():
                Path(work, name).write_text(text, "utf-8")
            _compile([*command, "-pthread", "-o", str(folder.absolute() / PROGRAM)], Path(work))

    parts = [sysconfig.get_platform(), *command, *sources.values()]
    return made_once(_cache_folder(parts), fill) / PROGRAM


def wasm_module() -> Path:
    """The runtime as WebAssembly, built with Zig."""
    sources = [*runtime_files(".c"), *sorted((HERE / "wasm").glob("*.c"))]
    headers = Path(require("ziglang", "export").__path__[0], "lib/libc/include")
    includes = [f"-isystem{headers / name}" for name in ("wasm-wasi-musl", "generic-musl")]
    command = [*zig_cc(), *WASM_FLAGS, *includes, *map(str, sources)]
    parts = [*command, *(path.read_text("utf-8") for path in [*sources, *runtime_files(".h")])]
    name = "alberti.wasm"
    return made_once(_cache_folder(parts), lambda to: _compile([*command, "-o", name], to)) / name


def _cache_folder(parts: Iterable[str]) -> Path:
    """A folder of its own for each command and each version of the sources."""
    key = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]
    return default_cache().with_name("compiled") / key


def _compile(command: Sequence[str], folder: Path) -> None:
    log.info("Compiling the runtime. Later exports will reuse it.")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CheckFailed(
            "The runtime did not compile, so nothing was written. It needs GCC 11, Clang 12 or "
            f"later, with the headers of libc. The compiler said:\n{done.stderr[-2000:]}"
        )
