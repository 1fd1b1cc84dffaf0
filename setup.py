"""The native engine's C extension. pyproject.toml has the rest of the build."""

import os
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("src/alberti/engine/native/csrc")
FLAGS = [
    "-std=gnu11",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    "-fno-math-errno",
    "-ffp-contract=off",  # A row must round alike in tiles of every height.
    "-pthread",
    "-Wall",
    "-Wextra",
]
# For a user, a missing compiler or a new warning must not fail the install. For us, it must.
STRICT = bool(os.environ.get("ALBERTI_STRICT_BUILD"))

core = Extension(
    "alberti.engine.native._core",
    sources=sorted(path.as_posix() for path in SOURCES.rglob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.rglob("*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
    extra_compile_args=[*FLAGS, "-Werror"] if STRICT else FLAGS,
    extra_link_args=["-pthread"],
    libraries=["m"],
    optional=not STRICT,
)

setup(ext_modules=[core], options={"bdist_wheel": {"py_limited_api": "cp311"}})
