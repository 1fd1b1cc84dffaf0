"""The library by itself, under AddressSanitizer and UBSan, which also finds its leaks.

ALBERTI_FUZZ_ROUNDS makes the run on damaged models longer.
"""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from native.tasks import CASES, assert_same, inputs, loaded, saved
from support import ROOT, unavailable

from alberti.exporting.model_bytes import model_bytes
from alberti.text import Tokenizer

pytestmark = pytest.mark.slow

RUNTIME = ROOT / "src/alberti/runtime"
ROUNDS = int(os.environ.get("ALBERTI_FUZZ_ROUNDS", "300"))
FLAGS = "-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
SOME = ["exits", "ranked", "pairs", "sets", "scores", "means", "bioes"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("cc"):
        unavailable("a C compiler")
    path = tmp_path_factory.mktemp("fuzz") / "fuzz"
    sources = {*RUNTIME.glob("*.c"), *RUNTIME.glob("system/*.c")} - {RUNTIME / "kernel.c"}
    sources |= {RUNTIME / "kernels/plain.c", Path(__file__).with_name("fuzz.c")}
    options = [*FLAGS.split(), "-DALBERTI_MAY_ALLOCATE=may_allocate", f"-I{RUNTIME}", "-o", path]
    subprocess.run(["cc", *options, *sources, "-lm", "-pthread"], check=True)
    return path


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A model's folder, with its bytes beside it. The small tables of characters save time."""

    @cache
    def make(case):
        folder, sections = saved(case, tmp_path_factory.mktemp("case")), Tokenizer.sections
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Tokenizer, "sections", lambda self, complete: sections(self))
            folder.with_suffix(".alberti").write_bytes(model_bytes(loaded(folder)))
        return folder

    return make


def run(program, mode, folder, *arguments, given=b""):
    command = [program, mode, folder.with_suffix(".alberti"), *map(str, arguments)]
    done = subprocess.run(command, input=given, capture_output=True, env={}, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return [*map(json.loads, done.stdout.split(b"\n")[:-1])]


@pytest.mark.parametrize("case", CASES)
def test_c_alone_prints_the_answers_that_python_gives(program, stored, case, monkeypatch):
    monkeypatch.setenv("ALBERTI_KERNEL", "plain")
    model = loaded(stored(case))
    given = inputs(model.task, 30)
    lines = [each if isinstance(each, str) else "\x1f".join(each) for each in given]
    found = run(program, "answer", stored(case), given="\x1e".join([*lines, ""]).encode())
    both = zip(found, model.predict(given, top_k=2), strict=True)
    certain = [[ours, theirs.to_dict()] for ours, theirs in both if ours is not None]
    assert len(certain) > len(given) / 2
    for pair in certain:
        assert_same(*pair)


def test_a_missing_pair_is_an_error(program, stored):
    [message] = run(program, "answer", stored("pairs"), given=b"a film\x1e")
    assert "takes a pair" in message


@pytest.mark.parametrize("case", ["exits", "bio"])
def test_ten_megabytes_and_bytes_that_are_not_text_get_an_answer(program, stored, case):
    """Most of it makes few tokens, so that the reference kernel has little to do."""
    huge = (b"x" * 50_000 + b" " * 30_000 + b"\0" * 20_000 + b" good film ") * 100
    found = run(program, "answer", stored(case), given=huge + b"\x1e\xff\0a\xc3\x1e\x1e")
    assert [type(answer) for answer in found] == [dict] * 3


@pytest.mark.parametrize("case", SOME)
def test_any_allocation_may_fail(program, stored, case):
    [refused] = run(program, "starve", stored(case))
    assert refused > 100


@pytest.mark.parametrize("case", SOME)
def test_a_damaged_model_gives_an_error_or_answers(program, stored, case):
    [answered] = run(program, "damage", stored(case), SOME.index(case), ROUNDS)
    assert ROUNDS / 10 < answered < ROUNDS * 9 / 10
