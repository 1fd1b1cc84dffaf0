"""Fail unless the installed Alberti has its native engine, which answers as ONNX Runtime does.

An install succeeds without the engine, so cibuildwheel runs this on each wheel.
"""

from pathlib import Path

import numpy as np

import alberti
from alberti.exporting.sources import c_sources

MODEL = Path(__file__).resolve().parents[1] / "tests/formats/model-1/int8"
TEXTS = ["a fine film", "the plot is dull , and the cast is bad"] * 100

native = alberti.load(MODEL, engine="native", threads=2)
expected = alberti.load(MODEL, engine="onnx").logits(TEXTS)
np.testing.assert_allclose(native.logits(TEXTS), expected, atol=0.06)
assert "alberti.h" in c_sources(), "The wheel lacks the sources that exports need."
print(f"The native engine works, with the kernel {native.kernel}.")
