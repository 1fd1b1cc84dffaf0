"""Access to the real data and models that some tests need."""

import os
from pathlib import Path

import pytest

from alberti import ModelError
from alberti.checkpoint import locate

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("ALBERTI_SHARED", ROOT.parent / "shared"))


def unavailable(reason):
    """Skip on a developer's machine; fail in CI, where everything must run."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        unavailable(f"{path} is absent; set ALBERTI_SHARED to the folder of public test data")
    return path


def hub(name):
    """The folder of a public model, downloaded if need be."""
    try:
        return locate(name)
    except ModelError as error:
        unavailable(str(error))
