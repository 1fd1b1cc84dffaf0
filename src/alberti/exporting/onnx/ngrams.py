"""Exit 0 in standard ONNX operators. It follows `engine.ngrams` step by step."""

from collections.abc import Callable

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
    places = g.op("Range", 0, g.op("Size", ids), 1)
    previous = g.op("Gather", ids, g.op("Sub", places, g.op("Min", positions, 1)))
    mixed = g.op("Add", g.op("Mul", previous, MULTIPLIER), ids)
    bigrams = g.op("Add", g.op("Mod", mixed, BIGRAM_BUCKETS), g.config.vocab_size)
    buckets = g.op("Concat", *(g.op("Unsqueeze", v, [1]) for v in (ids, bigrams)), axis=1)
    rows = g.ints(g.op("Gather", table.row_of_bucket, buckets))  # [T, 2]

    def total(values: str) -> str:
        """`[T, 2, N]` to `[B, N]`."""
        return sum_by_text(g.op("ReduceSum", values, [1], keepdims=0))

    levels = g.floats(g.op("Gather", table.levels, rows))
    sums = total(g.op("Mul", levels, g.op("Gather", table.scales[:, None], rows)))
    norms = g.op("Sqrt", total(g.op("Gather", table.squared_idf[:, None], rows)))
    columns = g.op("Unsqueeze", rows, [2])
    known = total(g.floats(g.op("Greater", columns, 0)))
    counts = total(g.floats(g.op("GreaterOrEqual", columns, 0)))
    needed = g.op("Max", g.op("Mul", counts, scalar(LEAST_KNOWN_SHARE)), scalar(FEWEST_KNOWN))
    has_coverage = g.op("Squeeze", g.op("GreaterOrEqual", known, needed), [1])
    return g.op("Add", g.op("Div", sums, norms), table.bias), has_coverage
