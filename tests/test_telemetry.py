"""Nothing reports on the user, unless the user has asked for that."""

import os
import subprocess
import sys

SWITCHES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")


def run(code, *arguments, **variables):
    """Only these variables are passed on, since ONNX Runtime also keeps quiet where CI is set."""
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), **variables}
    return subprocess.check_output([sys.executable, "-c", code, *arguments], env=environment)


def test_predicting_leaves_no_device_id(classifier, tmp_path):
    code = f"""
import os, sys, alberti
assert "onnxruntime" not in sys.modules and "huggingface_hub" not in sys.modules
assert [os.environ[name] for name in {SWITCHES}] == ["1", "1"]
alberti.export(sys.argv[1], sys.argv[2], threads=1)
"""
    (tmp_path / "home").mkdir()
    run(code, classifier, tmp_path / "web", HOME=tmp_path / "home", TMPDIR=tmp_path / "home")
    assert not list((tmp_path / "home").iterdir())


def test_the_users_own_choice_stands():
    code = f"import os, alberti; print(*map(os.environ.get, {SWITCHES}))"
    assert run(code, **dict.fromkeys(SWITCHES, "0")).split() == [b"0", b"0"]
