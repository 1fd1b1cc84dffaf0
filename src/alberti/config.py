"""The architecture: its shape, which block each pass runs, its tensors and their costs."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from alberti.errors import UsageError

Sharing = Literal["all", "attention", "ffn", "none"]
Shapes = dict[str, tuple[int, ...]]

ACTIVATIONS = ("gelu", "gelu_tanh", "relu")
POOLER_ACTIVATIONS = ("tanh", "relu", "gelu")
QKV = ("query", "key", "value")
GATE = "head.gate"  # the layers that keep out-of-scope text from leaving early
NGRAMS = "head.ngrams"  # the tensors of exit 0
DECODER = "head.decoder"  # the mask head's own output matrix, if it has one
MAX_NGRAMS = 65_535
RANKING = "ranking.weight"  # a row for each pass but the last, to score the tokens that enter it

# Far above any real encoder, and low enough that a damaged config is refused at once.
MAX_PASSES = 1024
MAX_PARAMETERS = 20_000_000_000
LIMITS = {
    "vocab_size": 5_000_000,
    "embedding_size": 65_536,
    "hidden_size": 65_536,
    "heads": 4096,
    "ffn_size": 262_144,
    "max_positions": 1_048_576,
    "segments": 1024,
    "span": 4096,
}


class Block(NamedTuple):
    """A Transformer block, as the numbers of the attention and the FFN weights that it uses."""

    attention: int
    ffn: int


Passes = tuple[tuple[Block, ...], ...]


def plan_passes(layers: int, *, share: Sharing = "all", groups: int = 1, inner: int = 1) -> Passes:
    """Say which blocks each pass runs. A shared part has one copy for each group of passes.

    Any other part has one for each pass. `inner` is the number of blocks in a pass.
    """
    for name, value in (("layers", layers), ("groups", groups), ("inner groups", inner)):
        _check_count(name, value, MAX_PASSES)
    _check_count("layers x inner groups", layers * inner, MAX_PASSES)
    if groups > layers:
        raise UsageError(f"{groups} groups need at least as many layers, not {layers}.")
    if share not in ("all", "attention", "ffn", "none"):
        raise UsageError(f"Sharing is all, attention, ffn or none, not {share!r}.")
    passes = []
    for depth in range(layers):
        group = depth * groups // layers
        attention = group if share in ("all", "attention") else depth
        ffn = group if share in ("all", "ffn") else depth
        passes.append(tuple(Block(attention * inner + i, ffn * inner + i) for i in range(inner)))
    return tuple(passes)


@dataclass(frozen=True, kw_only=True)
class Config:
    """An encoder. BERT is the case with nothing shared and nothing factorised."""

    hidden_size: int
    heads: int
    ffn_size: int
    passes: Passes
    embedding_size: int = 128
    projection: bool = True  # from embedding_size to hidden_size
    vocab_size: int = 30_000
    max_positions: int = 512
    segments: int = 2
    activation: str = "gelu_tanh"
    norm_eps: float = 1e-12
    dropout: float = 0.0
    attention_dropout: float = 0.0
    head_dropout: float = 0.1
    family: str = "albert"  # which of `checkpoint.families` it is saved as
    pattern: str = "full"  # of attention: full, block or sparse
    span: int = 128  # a block's tokens, or how far a window reaches each way
    attention_size: int | None = None  # of all heads together, once some are pruned
    exits: bool = False  # whether the head can answer after every pass
    gated: bool = False  # whether each of those exits has a gate against out-of-scope text
    exit_threshold: float | None = None  # a text leaves once its best class is this likely
    keep: float = 1.0  # the share of its tokens that a pass hands on, where only [CLS] is read
    ranked: bool = False  # whether a learned score picks those, or else the attention they receive
    pooling: str = "first"  # a text's head reads [CLS] through the pooler, or else the "mean" state
    ngrams: int = 0  # the n-grams in the table of exit 0; with 0 there is no such exit
    exit_thresholds: tuple[float, ...] = ()  # one for each exit from 0, if they differ
    exit_floors: tuple[float, ...] = ()  # for each label, the least confidence to leave early with
    exit_temperature: float = 1.0  # divides a text's logits once it has left by an early exit
    vector_size: int | None = None  # of an embedding, if it is projected to a teacher's space
    word_bits: int = 8  # of each number in the word embedding, once the model is int8
    pooler_activation: str = "tanh"
    tied_words: bool = True  # whether the mask head's output matrix is the word embedding

    def __post_init__(self) -> None:
        self._check_shape()
        self._check_layers()
        self._check_shortcuts()
        _check_count("the number of parameters", self.parameters, MAX_PARAMETERS)

    def _check_shape(self) -> None:
        for name, limit in LIMITS.items():
            _check_count(name, getattr(self, name), limit)
        _check_count("the number of blocks run", len(self.blocks), MAX_PASSES)
        if self.attention_size is not None:
            _check_count("attention_size", self.attention_size, self.hidden_size)
        if self.vector_size is not None:
            _check_count("vector_size", self.vector_size, LIMITS["hidden_size"])
        if self.attention_width % self.heads:
            raise UsageError(f"{self.heads} heads do not divide a width of {self.hidden_size}.")
        if not self.projection and self.embedding_size != self.hidden_size:
            raise UsageError("Embeddings narrower or wider than the blocks need a projection.")
        for part in Block._fields:
            numbers = {getattr(block, part) for block in self.blocks}
            if numbers != set(range(len(numbers))) or not all(self.passes):
                raise UsageError("Every pass needs a block, and blocks are numbered 0, 1, 2, ...")

    def _check_layers(self) -> None:
        if self.pattern not in ("full", "block", "sparse"):
            raise UsageError(f"--attention is full, block or sparse, not {self.pattern!r}.")
        if self.pooling not in ("first", "mean"):
            raise UsageError(f"A head's pooling is first or mean, not {self.pooling!r}.")
        if self.word_bits not in range(2, 9):
            raise UsageError(f"word_bits must be from 2 to 8, not {self.word_bits!r}.")
        if self.activation not in ACTIVATIONS:
            raise UsageError(f"The activation {self.activation!r} is not one of {ACTIVATIONS}.")
        if self.pooler_activation not in POOLER_ACTIVATIONS:
            raise UsageError(f"The pooler's activation must be one of {POOLER_ACTIVATIONS}.")
        if not 0 < self.norm_eps < 1:
            raise UsageError(f"norm_eps must be more than 0 and under 1, not {self.norm_eps!r}.")
        for name in ("dropout", "attention_dropout", "head_dropout"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise UsageError(f"{name} must be at least 0 and under 1, not {value!r}.")

    def _check_shortcuts(self) -> None:
        """Check the settings of token dropping and of early exits."""
        shares = {"--keep-tokens": self.keep, "--exit-threshold": self.exit_threshold}
        for name, share in shares.items():
            if share is not None and not 0 < share <= 1:
                raise UsageError(f"{name} must be more than 0 and at most 1, not {share!r}.")
        if self.pattern != "full" and self.keep < 1:
            raise UsageError("--keep-tokens needs full attention, to rank the tokens by.")
        if (self.thresholds or self.gated) and not self.exits:
            raise UsageError("A model without exits can have no exit threshold and no gates.")
        if len(self.thresholds) not in (0, len(self.passes)):
            raise UsageError("There must be one exit threshold for each pass.")
        if not all(0 <= threshold <= 1 for threshold in (*self.thresholds, *self.exit_floors)):
            raise UsageError("Exit thresholds must be from 0 to 1.")
        if not 1 <= self.exit_temperature <= 1000:
            raise UsageError(f"exit_temperature must be 1 to 1,000, not {self.exit_temperature}.")
        if self.ngrams:
            _check_count("ngrams", self.ngrams, MAX_NGRAMS)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """Every block that a token goes through, in order, repeats included."""
        return tuple(block for blocks in self.passes for block in blocks)

    @property
    def attention_count(self) -> int:
        return len({block.attention for block in self.blocks})

    @property
    def ffn_count(self) -> int:
        return len({block.ffn for block in self.blocks})

    @property
    def attention_width(self) -> int:
        return self.attention_size or self.hidden_size

    @property
    def head_size(self) -> int:
        return self.attention_width // self.heads

    @property
    def mask_matrix(self) -> str:
        """The layer whose weight turns a masked token's state into a score for each word."""
        return "embeddings.word" if self.tied_words else DECODER

    @property
    def thresholds(self) -> tuple[float, ...]:
        """How sure a text must be to leave at exit 0, after pass 1, and so on; or none at all."""
        if self.exit_threshold:
            return (self.exit_threshold,) * len(self.passes)
        return self.exit_thresholds

    def without_early_exits(self) -> "Config":
        """The exits stay, but no text takes them."""
        return replace(
            self, exit_threshold=None, exit_thresholds=(), exit_floors=(), exit_temperature=1.0
        )

    def plain(self) -> "Config":
        """The same encoder, with no shortcut through it, and ready for a new head."""
        whole = replace(self.without_early_exits(), keep=1.0, ranked=False, gated=False)
        return replace(whole, exits=False, ngrams=0, pooling="first", vector_size=None, word_bits=8)

    def shapes(self) -> Shapes:
        """The name and shape of every tensor of the encoder."""
        narrow, wide = self.embedding_size, self.hidden_size
        shapes: Shapes = {
            "embeddings.word.weight": (self.vocab_size, narrow),
            "embeddings.position.weight": (self.max_positions, narrow),
            "embeddings.segment.weight": (self.segments, narrow),
            **layer_shapes("embeddings.norm", narrow),
        }
        if self.projection:
            shapes |= layer_shapes("embeddings.projection", wide, narrow)
        for i in range(self.attention_count):
            for part in QKV:
                shapes |= layer_shapes(f"attention.{i}.{part}", self.attention_width, wide)
            shapes |= layer_shapes(f"attention.{i}.output", wide, self.attention_width)
            shapes |= layer_shapes(f"attention.{i}.norm", wide)
        for i in range(self.ffn_count):
            shapes |= layer_shapes(f"ffn.{i}.up", self.ffn_size, wide)
            shapes |= layer_shapes(f"ffn.{i}.down", wide, self.ffn_size)
            shapes |= layer_shapes(f"ffn.{i}.norm", wide)
        if self.ranked:
            shapes[RANKING] = len(self.passes) - 1, wide
        return shapes

    @property
    def parameters(self) -> int:
        """The encoder and its pooler, as the paper counts them."""
        pooler = self.hidden_size * (self.hidden_size + 1)
        return pooler + sum(math.prod(shape) for shape in self.shapes().values())

    def _keys_per_query(self, length: int) -> int:
        reach = {"full": length, "block": self.span, "sparse": 3 * self.span}[self.pattern]
        return min(length, reach)

    def flops_per_token(self, length: int) -> int:
        """Forward cost in a text of `length` tokens. Sharing does not lower it."""
        wide, inner = self.hidden_size, self.attention_width
        matrices = 4 * wide * inner + 2 * wide * self.ffn_size
        attention = 2 * self._keys_per_query(length) * inner
        projection = self.embedding_size * wide if self.projection else 0
        return 2 * (len(self.blocks) * (matrices + attention) + projection)  # multiply and add

    def activation_bytes_per_token(self, length: int, *, checkpointing: bool = False) -> int:
        """An estimate of what fp32 training keeps for the backward pass, in every pass."""
        floats = 9 * self.hidden_size + 2 * self.ffn_size
        if self.attention_dropout:  # the fused CPU kernel has no dropout, so scores are kept
            floats += 3 * self.heads * self._keys_per_query(length)
        if checkpointing:
            widest = max(map(len, self.passes))
            return 4 * (2 * len(self.passes) * self.hidden_size + widest * floats)
        return 4 * len(self.blocks) * floats


HeadKind = Literal["sequence", "choice", "token", "span", "mask", "pool"]


@dataclass(frozen=True)
class Head:
    """What turns a token's last hidden state into `outputs` numbers."""

    kind: HeadKind
    outputs: int

    def shapes(self, config: Config) -> Shapes:
        narrow, wide = config.embedding_size, config.hidden_size
        if self.kind == "pool":
            return (
                layer_shapes("head.output", config.vector_size, wide) if config.vector_size else {}
            )
        if self.kind == "mask":
            return {
                **({} if config.tied_words else {f"{DECODER}.weight": (config.vocab_size, narrow)}),
                **layer_shapes("head.transform", narrow, wide),
                **layer_shapes("head.norm", narrow),
                "head.bias": (config.vocab_size,),
            }
        shapes = layer_shapes("head.pooler", wide, wide) if self.has_pooler(config) else {}
        if config.ngrams:
            shapes |= {f"{NGRAMS}.{leaf}": (config.ngrams,) for leaf in ("bucket", "idf", "scale")}
            shapes[f"{NGRAMS}.weight"] = config.ngrams, self.outputs
            shapes[f"{NGRAMS}.bias"] = (self.outputs,)
        for depth in range(len(config.passes) - 1 if config.exits else 0):
            shapes |= layer_shapes(f"head.exit.{depth}", self.outputs, wide)
            shapes |= layer_shapes(f"{GATE}.{depth}", 1, wide) if config.gated else {}
        return shapes | layer_shapes("head.output", self.outputs, wide)

    @property
    def pooled(self) -> bool:
        """Whether it gives one answer for a whole sequence."""
        return self.kind in ("sequence", "choice")

    @property
    def can_exit(self) -> bool:
        """Whether it can have an exit of its own after every pass."""
        return self.kind not in ("pool", "mask")

    def has_pooler(self, config: Config) -> bool:
        return self.pooled and config.pooling == "first"

    def usable(self, config: Config) -> Config:
        """The config without the early exits and token dropping that this head cannot use."""
        if self.kind != "sequence":
            config = replace(config, ngrams=0, gated=False)
        if self.kind not in ("sequence", "token"):
            config = config.without_early_exits()
        return config if self.pooled else replace(config, keep=1.0, pooling="first")


def layer_shapes(name: str, *shape: int) -> Shapes:
    """The weight and the bias of a linear layer or a LayerNorm."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _check_count(name: str, value: object, limit: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not 1 <= value <= limit:
        raise UsageError(f"{name} must be a whole number from 1 to {limit:,}, not {value!r}.")
