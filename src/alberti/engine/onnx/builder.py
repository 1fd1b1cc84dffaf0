"""Writing an ONNX graph node by node, and starting ONNX Runtime on it."""

import logging
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import ModelProto, TensorProto, helper, numpy_helper

from alberti.engine.onnx import forks
from alberti.errors import UsageError

log = logging.getLogger("alberti")

# The variable comes too late for a program that imported ONNX Runtime before Alberti, and ONNX
# Runtime's older builds for Windows do not read it.
if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    ort.disable_telemetry_events()

OPSET, IR_VERSION = 20, 9
FUSED = {"FastGelu", "MatMulIntegerToFloat", "FusedMatMul"}
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
INLINE_BYTES = 4096

Value = str | np.ndarray | int | list[int]  # a node's output, or a constant; plain ints are int64


class Graph:
    """An ONNX graph under construction. A value is known by its name, which `op` returns."""

    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.empty: dict[str, np.ndarray] = {}  # an array of no rows for each non-scalar input
        self.nodes: list[Any] = []
        self.outputs: list[str] = []
        self.constants: dict[str, np.ndarray] = {}

    def input(self, name: str, dtype: type, *shape: str | int) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        if shape:
            sizes = (size if isinstance(size, int) else 1 for size in shape[1:])
            self.empty[name] = np.empty((0, *sizes), dtype)
        return name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        names = [
            v if isinstance(v, str) else self._constant(np.asarray(v, order="C")) for v in inputs
        ]
        domain = "com.microsoft" if kind in FUSED else None
        self.nodes.append(helper.make_node(kind, names, [name], name, domain=domain, **attributes))
        return name

    def floats(self, value: Value) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT)

    def ints(self, value: Value) -> str:
        return self.op("Cast", value, to=TensorProto.INT64)

    def output(self, name: str, value: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(name)

    def proto(self, tensors: list[TensorProto], shapes: Mapping[str, Any]) -> ModelProto:
        """The graph as an ONNX model, with `tensors` as constants and any known output `shapes`."""
        outputs = [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, shapes.get(k)) for k in self.outputs
        ]
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain for node in self.nodes):
            opsets.append(helper.make_opsetid("com.microsoft", 1))
        graph = helper.make_graph(self.nodes, "alberti", self.inputs, outputs, tensors)
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="alberti"
        )

    def start(self, *, threads: int = 1, spin: bool = True, device: str = "cpu") -> "Session":
        """Start an ONNX Runtime session for the graph.

        `spin` keeps its threads awake between runs, which is faster unless other sessions need the
        cores.
        """
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.add_session_config_entry("session.force_spinning_stop", "0" if spin else "1")
        # Weights go in beside the protobuf, which would copy them twice and is limited to 2 GB.
        large = {k: v for k, v in self.constants.items() if v.nbytes > INLINE_BYTES}
        values = [ort.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
        options.add_external_initializers(list(large), values)
        tensors = [
            _placeholder(name, array) if name in large else numpy_helper.from_array(array, name)
            for name, array in self.constants.items()
        ]
        model = self.proto(tensors, {})
        with forks.postponed():
            session = ort.InferenceSession(model.SerializeToString(), options, [PROVIDERS[device]])
        forks.register(session)
        if PROVIDERS[device] not in session.get_providers():
            raise UsageError(f"ONNX Runtime could not start on {device}. Use --device cpu.")
        return Session(session, self, threads, device)

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = array
        return name


class Session:
    """A running graph. Any number of threads may call it at once, and so may a forked child."""

    def __init__(
        self, session: ort.InferenceSession, graph: Graph, threads: int, device: str
    ) -> None:
        self._session, self._inputs = session, [entry.name for entry in graph.inputs]
        self.outputs, self.empty = graph.outputs, graph.empty
        self._threads, self._device, self._process = threads, device, os.getpid()

    def __call__(self, **values: np.ndarray) -> list[np.ndarray]:
        """Run the graph. Any `values` that are not among its inputs are ignored."""
        if os.getpid() != self._process:
            self._check_inherited()
        with forks.postponed():
            return self._session.run(self.outputs, {name: values[name] for name in self._inputs})

    def _check_inherited(self) -> None:
        if self._device != "cpu":
            raise UsageError("CUDA does not survive a fork. Load the model in each worker process.")
        if self._threads > 1:
            _warn_of_lost_threads(os.getpid())


def available_device(name: str) -> str:
    present = [device for device, p in PROVIDERS.items() if p in ort.get_available_providers()]
    if name == "auto":
        return present[-1]
    if name not in PROVIDERS:
        raise UsageError(f"--device must be auto, cpu or cuda for prediction, not {name!r}.")
    if name not in present:
        raise UsageError(
            f"This ONNX Runtime has no {name} provider. Install onnxruntime-gpu in place of "
            "onnxruntime, or use --device cpu."
        )
    return name


@cache
def _warn_of_lost_threads(process: int) -> None:
    log.warning(
        f"The model was loaded before process {process} was forked, so it runs there on one "
        "thread. Load it with threads=1, or load it after the fork to use more."
    )


def _placeholder(name: str, array: np.ndarray) -> TensorProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, data_type=kind, dims=array.shape)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="memory")
    return tensor
