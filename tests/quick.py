"""The plugin of `make test-quick`, which skips a test as it begins slow work.

That is reading the public data, training a model of its own, or starting another Python. Fixtures
that several tests share may train, so `fit`, `build` and `pretrain` still run.
"""

import subprocess
import sys

import pytest
import support

from alberti.training.loop.folder import RunFolder


def pytest_configure():
    support.shared = lambda relative: pytest.skip("It reads the public data.")


@pytest.fixture(autouse=True)
def skip_slow_work(tmp_path):
    open_run, start_process = RunFolder.open, subprocess.Popen.__init__

    def open_unless_own(run, identity):
        if run.folder.resolve().is_relative_to(tmp_path):
            pytest.skip("It trains a model of its own.")
        open_run(run, identity)

    def start_unless_python(process, args, *others, **options):
        if isinstance(args, list | tuple) and args[0] == sys.executable:
            pytest.skip("It starts another Python.")
        start_process(process, args, *others, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunFolder, "open", open_unless_own)
        patch.setattr(subprocess.Popen, "__init__", start_unless_python)
        yield
