"""The whole model as one ONNX graph of standard operators, for runtimes without Python.

It takes padded batches `[B, L]`, and packs them itself. As in the engine, finished rows leave
and idle tokens are dropped between passes; once all have left, the rest runs on empty tensors.
"""

import hashlib
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from alberti.checkpoint import Weights
from alberti.config import GATE, QKV, RANKING, Config, Head
from alberti.engine.exits import ExitRule
from alberti.engine.onnx import graphs
from alberti.engine.onnx.builder import Value
from alberti.engine.onnx.graphs import scalar
from alberti.exporting.onnx.ngrams import ngram_exit
from alberti.tasks import Task
from alberti.text.dropping import FEWEST
from alberti.text.patterns import head_shifts

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
GIVEN = "given"  # the output that only a calibrated model has
MASKED = -1e30


class PortableGraph(graphs.Layers):
    """The graph of a model and its task, in which B counts the texts that are left.

    As the graph is built, three values describe how the packed rows `[T, H]` lie at that point.
    `_real` `[B, L]` marks the tokens among the padding, `_slots` `[B, L]` has each one's packed
    row, and `_places` `[T]` has each row's place in the flattened `[B, L]`.
    """

    def __init__(self, config: Config, weights: Weights, task: Task) -> None:
        head, multilabel = task.head(config), task.loss_kind == "sigmoid"
        config = head.usable(config)
        super().__init__(config, weights)
        self._exit_rule = ExitRule(config.thresholds, multilabel, config.exit_floors)
        self._halves_floats = weights["embeddings.word.weight"].dtype == np.int8
        self._shapes: dict[str, tuple[str | int, ...]] = {}
        ids, mask, segments = (self.input(name, np.int64, "batch", "length") for name in INPUTS)
        self._lay_out(self.op("Greater", mask, 0))
        positions = self.op("CumSum", mask, 1, exclusive=1)
        self._pattern = None if config.pattern == "full" else self._allowed(mask, segments, head)
        ids, positions, segments = map(self._packed, (ids, positions, segments))
        x = self.embed(ids, positions, segments)
        if head.pooled:
            exit_zero = None
            if config.ngrams and self._exit_rule.is_open(0):
                exit_zero = ngram_exit(self, ids, positions, self._sums)
            lengths = self.op("ReduceSum", mask, [1], keepdims=0)
            logits = self._pooled_logits(x, head, lengths, exit_zero)
            self._add_output("logits", logits, head.outputs)
            if task.classifies and (task.min_score or task.min_scores):
                self._add_output(GIVEN, self._given(logits, task), head.outputs)
        else:
            for depth in range(1, len(config.passes) + 1):
                x, _ = self._pass(x, depth)
            self._answer_by_token(self.head(x, head), head, task.settings())

    def model(self) -> ModelProto:
        tensors = [numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        return self.proto(tensors, self._shapes)

    # Standard forms of what the engine takes from ONNX Runtime's own operators

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        if kind == "FastGelu":
            return super().op("Gelu", *inputs, approximate="tanh")
        if kind != "MatMulIntegerToFloat":
            return super().op(kind, *inputs, **attributes)
        levels, matrix, step, scales, zero, _, *bias = inputs
        product = self.floats(self.op("MatMulInteger", levels, matrix, zero))
        product = self.op("Mul", product, self.op("Mul", step, scales))
        return self.op("Add", product, *bias) if bias else product

    def matrix(self, name: str) -> Value:
        """Left as it is stored, since the word embedding is also the mask head's matrix."""
        stored: Value = self.weights[f"{name}.weight"]
        if f"{name}.scale" in self.weights:
            stored = self.floats(stored)
            stored = self.op("Mul", stored, self.weights[f"{name}.scale"][:, None])
        return self.op("Transpose", stored)

    def _constant(self, array: np.ndarray) -> str:
        """Add a constant, named by its content so that what every pass uses is stored once.

        Beside int8 words, a large matrix is stored in float16 if that loses nothing.
        """
        is_large_matrix = array.dtype == np.float32 and array.ndim == 2 and array.size > 4096
        if self._halves_floats and is_large_matrix:
            with np.errstate(over="ignore"):
                half = array.astype(np.float16)
            if np.array_equal(half, array):
                return self.floats(half)
        content = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        name = f"constant_{content.hexdigest()[:12]}"
        self.constants[name] = array
        return name

    # Between padded and packed

    def _lay_out(self, real: str) -> None:
        """Set `_real`, and derive `_places` and `_slots` from it."""
        self._real = real
        flat = self.op("Flatten", real, axis=0)  # [1, B * L]
        self._places = self.op("Gather", self.op("NonZero", flat), 1)  # [T]
        before = self.op("CumSum", self.ints(flat), 1)
        slots = self.op("Reshape", before, self.op("Shape", real), allowzero=1)
        self._slots = self.op("Max", self.op("Sub", slots, 1), 0)

    def _packed(self, padded: str) -> str:
        """`[B, L]` to `[T]`."""
        return self.op(
            "Gather", self.op("Squeeze", self.op("Flatten", padded, axis=0), [0]), self._places
        )

    def _firsts(self, x: str) -> str:
        return self.op("Gather", x, self.op("Gather", self._slots, 0, axis=1))

    def _sums(self, rows: str) -> str:
        """`[T, N]` to each text's sum, `[B, N]`."""
        real = self.op("Unsqueeze", self.floats(self._real), [2])
        padded = self.op("Mul", self.op("Gather", rows, self._slots), real)
        return self.op("ReduceSum", padded, [1], keepdims=0)

    def _means(self, rows: str) -> str:
        counts = self.op("ReduceSum", self.floats(self._real), [1])
        return self.op("Div", self._sums(rows), counts)

    def _keep_tokens(self, x: str, slots: str, real: str) -> str:
        """Keep the rows of `x` that `slots` `[B, L]` names where `real` is true."""
        self._lay_out(real)
        return self.op("Gather", x, self._packed(slots))

    def _keep_texts(self, going_on: str, x: str, *by_text: str) -> list[str]:
        """The tokens `x`, and each array `[B]`, for the texts that go on."""
        stay = self.op("Gather", self.op("NonZero", going_on), 0)
        slots, real, *kept = (
            self.op("Gather", v, stay) for v in (self._slots, self._real, *by_text)
        )
        if self._pattern:
            self._pattern = self.op("Gather", self._pattern, stay)
        return [self._keep_tokens(x, slots, real), *kept]

    def _pass(self, x: str, depth: int, *, first_only: bool = False) -> tuple[str, str]:
        """The new rows, and the first block's attention weights `[B, heads, L, L]`.

        With `first_only`, the last block computes only each text's first token.
        """
        blocks, attention_by_block = self.config.passes[depth - 1], []
        for index, block in enumerate(blocks, 1):
            is_cut = first_only and index == len(blocks)
            x, attention = self._attention(x, f"attention.{block.attention}", is_cut)
            x = self.ffn(x, f"ffn.{block.ffn}")
            attention_by_block.append(attention)
        return x, attention_by_block[0]

    def _attention(self, x: str, name: str, first_only: bool) -> tuple[str, str]:
        config = self.config
        fused = self.op("Gather", self.product(x, [f"{name}.{part}" for part in QKV]), self._slots)
        fused = self.op("Reshape", fused, [0, 0, 3, config.heads, config.head_size])
        fused = self.op("Transpose", fused, perm=[2, 0, 3, 1, 4])  # [3, B, heads, L, size]
        query, key, value = (self.op("Gather", fused, part) for part in range(3))
        query = self.op("Gather", query, [0], axis=2) if first_only else query
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2]))
        scores = self.op("Mul", scores, scalar(config.head_size**-0.5))
        allowed = self.op("Unsqueeze", self._real, [1, 2])
        if self._pattern and not first_only:
            allowed = self.op("And", allowed, self._pattern)
        mask = self.op("Where", allowed, scalar(0), scalar(MASKED))
        attention = self.op("Softmax", self.op("Add", scores, mask))
        context = self.op("Transpose", self.op("MatMul", attention, value), perm=[0, 2, 1, 3])
        context = self.op("Flatten", context, axis=2)  # [B * L, width], or [B, width]
        if first_only:
            x = self._firsts(x)
        else:
            context = self.op("Gather", context, self._places)
        return self.add_and_norm(x, self.product(context, [f"{name}.output"]), name), attention

    def _allowed(self, mask: str, segments: str, head: Head) -> str:
        """The rule of `text.patterns` as a mask `[B, heads or 1, L, L]`, which saves no work."""
        config = self.config
        places = self.op("Range", 0, self.op("Gather", self.op("Shape", mask), 1), 1)
        last = self.op("Sub", self.op("ReduceSum", mask, [1]), 1)  # [B, 1]
        second_length = self.op("ReduceSum", self.op("Mul", mask, segments), [1])
        middle = self.op("Sub", last, second_length)  # the last token of the first segment
        is_global = self.op("LessOrEqual" if head.kind == "span" else "Equal", places, middle)
        for place in (0, last):
            is_global = self.op("Or", is_global, self.op("Equal", places, place))
        if config.pattern == "sparse":
            distance = self.op("Abs", self.op("Sub", self.op("Unsqueeze", places, [1]), places))
            near = self.op("LessOrEqual", distance, config.span)
        else:
            blocks, final = (self.op("Div", v, config.span) for v in (places, last))
            shifted = self.op(
                "Add", self.op("Unsqueeze", blocks, [1]), head_shifts(config.heads)[:, None, None]
            )
            seen = self.op("Min", self.op("Max", shifted, 0), self.op("Unsqueeze", final, [2, 3]))
            near = self.op("Equal", seen, blocks)
        as_query, as_key = (self.op("Unsqueeze", is_global, [1, axis]) for axis in (3, 2))
        return self.op("Or", near, self.op("Or", as_key, as_query))

    # Answers

    def _add_output(self, name: str, value: str, *shape: str | int) -> None:
        self.output(name, value)
        self._shapes[name] = ("batch", *shape)

    def _pooled_logits(
        self, x: str, head: Head, lengths: str, exit_zero: tuple[str, str] | None
    ) -> str:
        """`[B, C]`, each from the exit that its text takes. `exit_zero` is `ngram_exit`'s."""
        config, last, logits = self.config, len(self.config.passes), None
        alive = self.op("CumSum", self.op("Min", lengths, 1), 0, exclusive=1)  # 0, 1, ..., B - 1
        read = self._means if config.pooling == "mean" else self._firsts
        if exit_zero:
            exit_logits, has_coverage = exit_zero
            logits = self._reported(exit_logits, 0)
            going_on = self.op("Or", self.op("Not", has_coverage), self._is_unsure(exit_logits, 0))
            x, alive, lengths = self._keep_texts(going_on, x, alive, lengths)
        for depth in range(1, last + 1):
            entering, first_only = x, depth == last and config.pooling == "first"
            x, attention = self._pass(x, depth, first_only=first_only)
            if config.keep < 1 and depth < last:
                ranks = self._ranks(entering, attention, depth)
                x = self._keep_tokens(x, *self._strongest(ranks, lengths, depth))
            if depth < last and not self._exit_rule.is_open(depth):
                continue
            states = x if first_only else read(x)
            exit_logits = self.head(states, head, depth)
            places, reported = self.op("Unsqueeze", alive, [1]), self._reported(exit_logits, depth)
            logits = reported if logits is None else self.op("ScatterND", logits, places, reported)
            if depth < last:
                going_on = self._is_unsure(exit_logits, depth)
                if config.gated:
                    going_on = self.op("Or", going_on, self._is_held_back(states, depth))
                x, alive, lengths = self._keep_texts(going_on, x, alive, lengths)
        assert logits
        return logits

    def _reported(self, logits: str, depth: int) -> str:
        """The logits that the exit at this depth answers with."""
        if depth == len(self.config.passes):
            return logits
        return self.op("Div", logits, scalar(self.config.exit_temperature))

    def _given(self, logits: str, task: Task) -> str:
        """`[B, C]`: 1 for each label that passes its saved threshold. A class must be the best."""
        tempered = self.op("Div", logits, scalar(task.settings()["temperature"]))
        scores = self.op("Sigmoid" if self._exit_rule.multilabel else "Softmax", tempered)
        passed = self.floats(self.op("GreaterOrEqual", scores, task.limits().astype(np.float32)))
        if self._exit_rule.multilabel:
            return passed
        return self.op("Mul", passed, self.op("Hardmax", logits))

    def _is_unsure(self, logits: str, depth: int) -> str:
        """`[B]`, by the rule of `engine.exits`."""
        rule = self._exit_rule
        if rule.multilabel:
            each = self.op("Sigmoid", self.op("Abs", logits))
            confidence = self.op("ReduceProd", each, [1], keepdims=0)
        else:
            confidence = self.op("ReduceMax", self.op("Softmax", logits), [1], keepdims=0)
        needed: Value = scalar(rule.thresholds[depth])
        if rule.floors:
            by_label = np.maximum(rule.thresholds[depth], rule.floors, dtype=np.float32)
            needed = self.op("Gather", by_label, self.op("ArgMax", logits, axis=1, keepdims=0))
        return self.op("Less", confidence, needed)

    def _is_held_back(self, states: str, depth: int) -> str:
        """`[B]`, by the rule of `engine.gates`."""
        gate = self.op("Gather", self.linear(states, f"{GATE}.{depth - 1}"), 0, axis=1)
        return self.op("Greater", gate, scalar(0))

    def _ranks(self, entering: str, attention: str, depth: int) -> str:
        """`[B, L]`: each token's learned score, or the attention that it receives."""
        if self.config.ranked:
            scores = self.op("MatMul", entering, self.weights[RANKING][depth - 1])
            return self.op("Gather", scores, self._slots)
        is_query = self.op("Unsqueeze", self.floats(self._real), [1, 3])
        return self.op("ReduceSum", self.op("Mul", attention, is_query), [1, 2], keepdims=0)

    def _strongest(self, received: str, lengths: str, depth: int) -> tuple[str, str]:
        """The slots and the mask of the tokens that go on, by the rule of `text.dropping`."""
        width = self.op("Gather", self.op("Shape", received), 1)
        columns = self.op("Range", 0, width, 1)
        received = self.op("Where", self._real, received, scalar(MASKED))
        received = self.op("Where", self.op("Equal", columns, 0), scalar(-MASKED), received)
        share = self.op(
            "Mul",
            self.op("Cast", lengths, to=TensorProto.DOUBLE),
            np.array(self.config.keep**depth),
        )
        wanted = self.ints(self.op("Ceil", share))
        wanted = self.op("Max", wanted, self.op("Min", lengths, FEWEST))
        most = self.op("ReduceMax", self.op("Concat", wanted, [1], axis=0))  # [1]
        order = f"order_{depth}"
        # Add a spare row: once all texts have left, TopK of none crashes ONNX Runtime up to 1.30.
        spared = self.op("Pad", received, [0, 0, 1, 0])
        self.nodes.append(helper.make_node("TopK", [spared, most], [f"ranks_{depth}", order]))
        order = self.op("Slice", order, [0], [-1])
        columns = self.op("Slice", columns, [0], most)
        real = self.op("Less", columns, self.op("Unsqueeze", wanted, [1]))
        return self.op("GatherElements", self._slots, order, axis=1), real

    def _answer_by_token(self, rows: str, head: Head, task: dict[str, Any]) -> None:
        padded = self.op("Gather", rows, self._slots)  # [B, L, C]
        if head.kind == "span":
            for index, name in enumerate(("start_logits", "end_logits")):
                self._add_output(name, self.op("Gather", padded, index, axis=2), "length")
        elif head.kind != "pool":
            self._add_output("logits", padded, "length", head.outputs)
        else:
            vector = self._firsts(rows) if task["pooling"] == "first" else self._means(rows)
            vector = self.op("LpNormalization", vector) if task["normalize"] else vector
            self._add_output("embedding", vector, head.outputs)
