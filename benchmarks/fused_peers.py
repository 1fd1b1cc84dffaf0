"""The fastest int8 that ONNX Runtime's and OpenVINO's own tools make of a BERT classifier.

OpenVINO comes with the `peers` extra.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from alberti import checkpoint
from alberti.config import QKV
from alberti.files import atomic_file

import peers
from harness.paths import CACHE
from harness.timing import THREADS, evenly

FUSED = ("EmbedLayerNormalization", "Attention", "SkipLayerNormalization", "BiasGelu")
CALIBRATION_TEXTS, CALIBRATION_BATCH = 96, 4

# Both OpenVINO and NNCF would otherwise send usage reports.
sys.modules["openvino_telemetry"] = None
os.environ["NNCF_CI"] = "1"


def fused_graph(model: checkpoint.Checkpoint) -> onnx.ModelProto:
    """The graph of fused operators that ONNX Runtime's transformer optimizer aims at.

    It is written out here because that optimizer finds no attention in transformers 5's exports.
    """
    config, weights = model.config, model.weights
    nodes, constants = [], []

    def constant(array: np.ndarray) -> str:
        constants.append(numpy_helper.from_array(array, f"constant_{len(constants)}"))
        return constants[-1].name

    def op(kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        name, domain = f"{kind}_{len(nodes)}", "com.microsoft" if kind in FUSED else None
        nodes.append(helper.make_node(kind, names, [name], name, domain=domain, **attributes))
        return name

    def layer(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[f"{name}.weight"].T, weights[f"{name}.bias"]

    def add_and_norm(x: str, inner: str, part: str, product: str) -> str:
        matrix, bias = layer(f"{part}.{product}")
        operands = op("MatMul", inner, matrix), x, *layer(f"{part}.norm"), bias
        return op("SkipLayerNormalization", *operands, epsilon=config.norm_eps)

    ids, mask, segments = (op("Cast", name, to=TensorProto.INT32) for name in peers.INPUTS)
    tables = [weights[f"embeddings.{table}.weight"] for table in ("word", "position", "segment")]
    operands = ids, segments, *tables, *layer("embeddings.norm"), mask
    x = op("EmbedLayerNormalization", *operands, epsilon=config.norm_eps)
    nodes[-1].output.append("lengths")
    for block in config.blocks:
        attention, ffn = f"attention.{block.attention}", f"ffn.{block.ffn}"
        qkv = map(np.hstack, zip(*(layer(f"{attention}.{part}") for part in QKV), strict=True))
        context = op("Attention", x, *qkv, "lengths", num_heads=config.heads)
        x = add_and_norm(x, context, attention, "output")
        matrix, bias = layer(f"{ffn}.up")
        x = add_and_norm(x, op("BiasGelu", op("MatMul", x, matrix), bias), ffn, "down")
    x = op("Tanh", op("Gemm", op("Gather", x, np.array(0), axis=1), *layer("head.pooler")))
    logits = op("Gemm", x, *layer("head.output"))

    inputs = [helper.make_tensor_value_info(k, TensorProto.INT64, ["B", "L"]) for k in peers.INPUTS]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, None)]
    return helper.make_model(
        helper.make_graph(nodes, "fused", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )


def onnx_runtime(folder: Path, texts: list[str]) -> peers.Peer:
    """The fused graph through ONNX Runtime's own dynamic quantizer."""
    model = checkpoint.read(folder)
    if not (path := CACHE / f"fused-{model.digest()[:16]}.int8.onnx").exists():
        options = {"DefaultTensorType": TensorProto.FLOAT}
        with atomic_file(path) as partial:
            quantize_dynamic(fused_graph(model), partial, extra_options=options)
    return peers.fastest(folder, [peers.onnx_forward(path)], texts)


def openvino(folder: Path, texts: list[str]) -> peers.Peer:
    """NNCF calibrates fixed scales on the texts, with its preset for transformers."""
    import nncf
    import openvino as ov

    core, exported = ov.Core(), peers.export(folder, "sdpa")
    if not (path := exported.with_suffix(".openvino-int8.xml")).exists():
        batches = []

        def record(batch: dict[str, np.ndarray]) -> np.ndarray:
            batches.append(batch)
            return batch["input_ids"]

        peers.Peer(folder, record, CALIBRATION_BATCH)(evenly(texts, CALIBRATION_TEXTS))
        kind = nncf.ModelType.TRANSFORMER
        model = nncf.quantize(core.read_model(exported), nncf.Dataset(batches), model_type=kind)
        ov.save_model(model, path, compress_to_fp16=False)
    settings = {"INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    compiled = core.compile_model(path, "CPU", settings)
    return peers.fastest(folder, [lambda batch: compiled(batch)[0]], texts)
