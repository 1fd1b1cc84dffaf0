"""A C export's sources compile for the systems that this machine cannot run."""

import subprocess
from pathlib import Path

import pytest
import ziglang

from alberti.exporting.sources import c_sources

pytestmark = pytest.mark.slow

ZIG = Path(ziglang.__path__[0]) / "zig"
FLAGS = ["-O0", "-g0", "-fno-sanitize=undefined", "-Wall", "-Wextra", "-Werror"]
# Only these files ask what the processor is, so a system's second one needs no others.
BY_PROCESSOR = ("kernel.c", "kernels_arm_dot.c", "kernels_avx2.c", "pool.c")


@pytest.mark.parametrize(
    ("target", "names", "start"),
    [
        ("x86_64-windows-gnu", "", b"\x64\x86"),
        ("aarch64-macos", "", b"\xcf\xfa\xed\xfe\x0c"),
        ("aarch64-windows-gnu", BY_PROCESSOR, b"\x64\xaa"),
        ("x86_64-macos", BY_PROCESSOR, b"\xcf\xfa\xed\xfe\x07"),
        ("aarch64-linux-gnu", BY_PROCESSOR, b"\x7fELF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_sources_compile(tmp_path, target, names, start):
    """Linking is left out, because Zig would first spend a minute on the system's libraries."""
    sources = c_sources()
    for name, text in sources.items():
        (tmp_path / name).write_text(text, "utf-8")
    for name in sources:
        if name.endswith(".c") and name.startswith(names):
            command = [ZIG, "cc", "-target", target, *FLAGS, "-c", name, "-o", "object.o"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert (tmp_path / "object.o").read_bytes().startswith(start)
