"""Exit 0 in standard ONNX operators. It follows `engine.ngrams` step by step."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from alberti.engine.ngrams import FEWEST_KNOWN, LEAST_KNOWN_SHARE, NgramExit
from alberti.engine.onnx.graphs import Layers, scalar
from alberti.text.ngrams import BIGRAM_BUCKETS, MULTIPLIER


def ngram_exit(
    g: Layers, ids: str, positions: str, sum_by_text: Callable[[str], str]
) -> tuple[str, str]:
    """Logits `[B, C]`, and whether enough of each text is known to trust them, `[B]`.

    `ids` and `positions` are packed, and `sum_by_text` takes `[T, N]` to `[B, N]`.
    """
    table = NgramExit(g.weights, g.config.vocab_size)
    zero, one, second_axis = np.array(0), np.array(1), np.array([1])
    places = g.op("Range", zero, g.op("Size", ids), one)
    previous = g.op("Gather", ids, g.op("Sub", places, g.op("Min", positions, one)))
    mixed = g.op("Add", g.op("Mul", previous, np.array(MULTIPLIER)), ids)
    bigrams = g.op(
        "Add", g.op("Mod", mixed, np.array(BIGRAM_BUCKETS)), np.array(g.config.vocab_size)
    )
    buckets = g.op("Concat", *(g.op("Unsqueeze", v, second_axis) for v in (ids, bigrams)), axis=1)
    rows = g.op(
        "Cast", g.op("Gather", table.row_of_bucket, buckets), to=TensorProto.INT64
    )  # [T, 2]

    def total(values: str) -> str:
        """`[T, 2, N]` to `[B, N]`."""
        return sum_by_text(g.op("ReduceSum", values, second_axis, keepdims=0))

    def floats(values: str) -> str:
        return g.op("Cast", values, to=TensorProto.FLOAT)

    levels = floats(g.op("Gather", table.levels, rows))
    sums = total(g.op("Mul", levels, g.op("Gather", table.scales[:, None], rows)))
    norms = g.op("Sqrt", total(g.op("Gather", table.squared_idf[:, None], rows)))
    columns = g.op("Unsqueeze", rows, np.array([2]))
    known = total(floats(g.op("Greater", columns, zero)))
    counts = total(floats(g.op("GreaterOrEqual", columns, zero)))
    needed = g.op("Max", g.op("Mul", counts, scalar(LEAST_KNOWN_SHARE)), scalar(FEWEST_KNOWN))
    has_coverage = g.op("Squeeze", g.op("GreaterOrEqual", known, needed), second_axis)
    return g.op("Add", g.op("Div", sums, norms), table.bias), has_coverage
