"""Test Alberti on the oldest version of each dependency that pyproject.toml allows.

    python scripts/check_floors.py VENV [TEST ...]

VENV is made anew. Dependencies of dependencies get their newest versions, as they do for a user.
"""

import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The extra `teachers` is left out: transformers needs newer versions than Alberti's own floors.
EXTRAS = ("train", "serve", "tables", "export")
TOOLS = ("pytest", "httpx", "openai", "pandas", "playwright", "polars")
# Between them these use every dependency. The other tests compare against libraries, such as
# transformers, that need newer versions than Alberti does.
TESTS = (
    "tests/cli/test_commands.py",
    "tests/data/test_encodings.py",
    "tests/data/test_late_keys.py",
    "tests/data/test_writer.py",
    "tests/engine/test_arrow.py",
    "tests/engine/test_fork.py::test_a_forked_child_predicts_and_exits",
    "tests/exporting/test_standalone.py::test_the_example_answers_as_predict_does",
    "tests/formats/test_stored.py",
    "tests/model/test_checksums.py",
    "tests/model/test_hub.py",
    "tests/pretraining/test_corpus.py",
    "tests/serving/test_connections.py",
    "tests/serving/test_routes.py",
    "tests/test_outputs.py",
    "tests/test_sklearn.py",
    "tests/training/test_journal.py",
)


def floors() -> list[str]:
    """Each requirement pinned to its lower bound, and torch to the build that CI uses."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    pins = {}
    for requirement in [*project["dependencies"], *extras]:
        if not (found := re.match(r"([\w-]+)>=([\d.]+)", requirement)):
            sys.exit(f"pyproject.toml gives no lower bound in {requirement!r}. Add one with >=.")
        pins[found[1]] = found[2]
    # The default build of torch for Linux brings several gigabytes of CUDA libraries.
    [pins["torch"]] = re.findall(r"^torch==(\S+)", (ROOT / "constraints.txt").read_text(), re.M)
    return [f"{name}=={version}" for name, version in pins.items()]


def main(folder: str, *tests: str) -> int:
    target = Path(folder).resolve()
    if target.exists() and not (target / "pyvenv.cfg").is_file():
        sys.exit(f"{folder} is not a virtual environment, and would be lost. Give a new folder.")
    venv.create(target, clear=True, with_pip=True)
    python = [str(target / "bin/python"), "-m"]
    install = [*python, "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:"]
    subprocess.run([*install, *floors(), *TOOLS], check=True)
    subprocess.run([*install, "--no-deps", "--editable", str(ROOT)], check=True)
    return subprocess.run([*python, "pytest", *(tests or TESTS)], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
