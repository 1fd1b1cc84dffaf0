"""The native engine's C extension. pyproject.toml has the rest of the build."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

RUNTIME = Path("src/alberti/runtime")
FOLDERS = [RUNTIME, Path("src/alberti/engine/native/binding")]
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
# For a user, a missing compiler or a new warning must not fail the install. The Makefile asks for
# one of these builds, which do fail.
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
BUILDS = {"strict": ["-Werror"], "sanitized": ["-O1", "-g1", "-fno-wrapv", *SANITIZERS]}
EXTRA_FLAGS = BUILDS.get(os.environ.get("ALBERTI_BUILD", ""), [])
# A free-threaded Python has no stable ABI, so there the extension is built for that one version.
IS_STABLE = not sysconfig.get_config_var("Py_GIL_DISABLED")

core = Extension(
    "alberti.engine.native._core",
    sources=sorted(path.as_posix() for folder in FOLDERS for path in folder.rglob("*.c")),
    depends=sorted(path.as_posix() for folder in FOLDERS for path in folder.rglob("*.h")),
    include_dirs=[RUNTIME.as_posix()],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if IS_STABLE else [],
    py_limited_api=IS_STABLE,
    extra_compile_args=[*FLAGS, *EXTRA_FLAGS],
    extra_link_args=["-pthread", *EXTRA_FLAGS],
    libraries=["m"],
    optional=not EXTRA_FLAGS,
)


class BuildWithZig(build_ext):
    """For Windows, where Microsoft's compiler lacks the vector notation of the kernels."""

    def build_extension(self, extension: Extension) -> None:
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        processor = "aarch64" if self.plat_name == "win-arm64" else "x86_64"
        python = "python3" if IS_STABLE else f"python{sysconfig.get_config_var('VERSION')}t"
        command = [sys.executable, "-m", "ziglang", "cc", "-target", f"{processor}-windows-gnu"]
        command += ["-shared", "-s", *extension.extra_compile_args]
        command += ["-DMS_WIN64="]  # Older Pythons define it for Microsoft's compiler alone.
        command += [] if IS_STABLE else ["-DPy_GIL_DISABLED=1"]
        command += [f"-D{name}={value}" for name, value in extension.define_macros]
        command += [f"-I{folder}" for folder in (*extension.include_dirs, *self.include_dirs)]
        command += [f"-L{Path(sys.base_exec_prefix, 'libs')}", f"-l{python}"]
        self.spawn([*command, *extension.sources, "-o", str(target)])


setup(
    ext_modules=[core],
    cmdclass={"build_ext": BuildWithZig} if os.name == "nt" else {},
    options={"bdist_wheel": {"py_limited_api": "cp311"} if IS_STABLE else {}},
)
