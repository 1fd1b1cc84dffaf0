"""What a user gets from the source distribution, and from the wheel that is built from it."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

BINDING = "alberti/engine/native/binding/"  # Only the compiler needs these files.
BUILD_PRODUCTS = shutil.ignore_patterns("__pycache__", "*.egg-info", "*.so", "*.pyd", ".*")


def built(kind, source, output):
    """With no compiler, which is quick, and which an install must survive too."""
    code = f"from setuptools import build_meta; build_meta.build_{kind}({str(output)!r})"
    environment = os.environ | {"CC": "false", "ALBERTI_BUILD": ""}
    subprocess.run([sys.executable, "-c", code], cwd=source, env=environment, check=True)
    [archive] = output.iterdir()
    return archive


def files_under(folder):
    paths = (folder / "alberti").rglob("*")
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


@pytest.mark.slow
def test_the_sdist_and_the_wheel_have_every_file_of_the_package(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "src", checkout / "src", ignore=BUILD_PRODUCTS)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    sources = files_under(checkout / "src")

    shutil.unpack_archive(built("sdist", checkout, tmp_path / "sdist"), tmp_path / "unpacked")
    [unpacked] = (tmp_path / "unpacked").iterdir()
    assert files_under(unpacked / "src") == sources

    with zipfile.ZipFile(built("wheel", unpacked, tmp_path / "wheel")) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("alberti/")}
    assert shipped == {name for name in sources if not name.startswith(BINDING)}
    assert {"alberti/py.typed", "alberti/runtime/alberti.h"} <= shipped
