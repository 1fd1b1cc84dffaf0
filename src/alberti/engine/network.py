"""The pass scheduler: packed tokens through the embeddings, each pass's graph, and the head."""

from collections.abc import Callable, Sequence

import numpy as np

from alberti.checkpoint import Weights
from alberti.config import Config, Head
from alberti.engine import graphs
from alberti.engine.graphs import Part
from alberti.tasks import Item
from alberti.text import Packed, batch_by_tokens, pack

# On a CPU, products reach full speed by here, and larger batches only fall out of the cache.
BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}

Observer = Callable[[str, np.ndarray], None]


class Network:
    """Holds each weight once, however many passes use it, and no state between calls.

    An `observer` is shown the input of every matrix product in the blocks.
    """

    def __init__(
        self,
        config: Config,
        head: Head,
        weights: Weights,
        *,
        threads: int,
        device: str = "cpu",
        observer: Observer | None = None,
    ) -> None:
        self.batch_tokens, self._observer = BATCH_TOKENS[device], observer
        self._heads = config.heads
        stages = _stages(config)
        distinct = dict.fromkeys(stages)
        # Every session has its own threads, and idle ones must not spin against working ones.
        spin = len(distinct) == 1 and observer is None
        sessions = {
            parts: graphs.BlockGraph(parts, config, weights, observer is not None).start(
                threads=threads, spin=spin, device=device
            )
            for parts in distinct
        }
        self._stages = [sessions[parts] for parts in stages]
        self._last = max(i for i, parts in enumerate(stages) if parts[0][0] == "attention")
        self._embed = graphs.embedding_graph(config, weights).start(device=device)
        self._head = graphs.head_graph(config, head, weights).start(device=device)

    def __call__(self, batch: Packed) -> np.ndarray:
        """Outputs `[R, C]` at the tokens that the batch reads."""
        [x] = self._embed(ids=batch.ids, positions=batch.positions, segments=batch.segments)
        everything = np.arange(len(x))
        slots, real = _pad(everything, batch.lengths)
        keys = self._by_head(slots, 1)
        mask = np.where(real, np.float32(0), np.float32(-np.inf))[:, None, None, :]
        layout = {"key": keys, "value": keys + self._heads, "mask": mask}
        layout |= self._queries(everything, batch.lengths)
        for index, stage in enumerate(self._stages):
            if index == self._last:  # from here on, only what is read is computed
                layout |= self._queries(batch.reads, batch.read_counts)
            x, *taps = stage(x=x, **layout)
            if self._observer:
                for name, values in zip(stage.outputs[1:], taps, strict=True):
                    self._observer(name, values)
        return self._head(x=x)[0]

    def outputs(self, items: Sequence[Item]) -> list[np.ndarray]:
        """`[item.reads, C]` for each item, in order, whatever order they were computed in."""
        sequences = [tokens for item in items for tokens in item.sequences]
        sizes = [len(tokens.ids) for tokens in sequences]
        found: dict[int, np.ndarray] = {}
        for indices in batch_by_tokens(range(len(sizes)), sizes, self.batch_tokens):
            batch = pack([sequences[index] for index in indices])
            found.update(
                zip(indices, np.split(self(batch), batch.read_counts.cumsum()[:-1]), strict=True)
            )
        order = iter(range(len(sequences)))
        return [np.concatenate([found.pop(next(order)) for _ in item.sequences]) for item in items]

    def _by_head(self, slots: np.ndarray, part: int) -> np.ndarray:
        """Tokens `[B, L]` as rows `[B, heads, L]` of the fused product: 0 queries, 1 keys."""
        return (3 * slots[:, None, :] + part) * self._heads + np.arange(self._heads)[:, None]

    def _queries(self, rows: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs that make a block compute these rows, `counts` of them a sequence."""
        slots, real = _pad(rows, counts)
        query = self._by_head(slots, 0)
        unpad = np.arange(query.size).reshape(query.shape).transpose(0, 2, 1)[real]
        return {"query": query, "unpad": unpad, "rows": rows}


def _stages(config: Config) -> list[tuple[Part, ...]]:
    """A graph is a whole block, unless blocks share a half, which would then be held twice."""
    paired = len(set(config.blocks)) == config.attention_count == config.ffn_count
    blocks = [tuple(block._asdict().items()) for block in config.blocks]
    return blocks if paired else [(part,) for block in blocks for part in block]


def _pad(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rows` as `[B, most]`, padded with each sequence's own last row; and which are real."""
    # At least two: a one-row product has its own kernel, which rounds in another order.
    columns = np.arange(max(2, counts.max()))
    places = (counts.cumsum() - counts)[:, None] + np.minimum(columns, counts[:, None] - 1)
    return rows[places], columns < counts[:, None]
