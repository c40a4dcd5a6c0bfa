"""The matmuls of a forward pass in ONNX Runtime, with 8-bit weights and activations like predictor's."""

import time
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from predictor import Model

QUANTIZATION_BLOCK_SIZE = 32
INT8_ACCURACY_LEVEL = 4  # the `accuracy_level` at which MatMulNBits quantizes activations to int8


class OnnxMatmuls:
    """An ONNX graph with one MatMulNBits node for each weight matrix of `model`.

    Each node has its own random weights. The QKV and gate/up projections are fused, as in predictor.
    """

    def __init__(self, model: Model) -> None:
        self._shapes = _list_matrix_shapes(model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = model.threads
        self._session = onnxruntime.InferenceSession(
            _build_graph(self._shapes), options, ["CPUExecutionProvider"]
        )
        self._bindings: dict[int, Any] = {}  # by row count

    def time_matmuls(self, row_count: int) -> float:
        """Return the seconds that all the matmuls take on a batch of `row_count` rows."""
        if row_count not in self._bindings:
            self._bindings[row_count] = self._bind_buffers(row_count)
        start_time = time.perf_counter()
        self._session.run_with_iobinding(self._bindings[row_count])
        return time.perf_counter() - start_time

    def _bind_buffers(self, row_count: int) -> Any:
        """Return an I/O binding of buffers for `row_count` rows, so that no allocation or copy is timed."""
        rng = np.random.default_rng(0)
        binding = self._session.io_binding()
        allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type
        for input_size in {input_size for _, input_size in self._shapes}:
            binding.bind_cpu_input(f"x{input_size}", rng.standard_normal((row_count, input_size), np.float32))
        outputs = {
            output_size: allocate((row_count, output_size), np.float32) for output_size, _ in self._shapes
        }
        for i, (output_size, _) in enumerate(self._shapes):
            binding.bind_ortvalue_output(f"y{i}", outputs[output_size])
        return binding


def _list_matrix_shapes(model: Model) -> list[tuple[int, int]]:
    """Return (output size, input size) for each matmul in a pass of `model`, including the output head."""
    shape = model.shape
    query_size, key_size = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    layer_shapes = [
        (query_size + 2 * key_size, shape.dim),
        (shape.dim, query_size),
        (2 * shape.hidden, shape.dim),
        (shape.dim, shape.hidden),
    ]
    return [*layer_shapes * shape.layers, (shape.vocab, shape.dim)]


def _build_graph(shapes: list[tuple[int, int]]) -> bytes:
    """Return a serialized ONNX model with an independent matmul for each of `shapes`."""

    def describe_tensor(name: str, width: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])

    rng = np.random.default_rng(0)
    nodes, initializers = [], []
    for i, (output_size, input_size) in enumerate(shapes):
        scales_shape = (output_size, input_size // QUANTIZATION_BLOCK_SIZE)
        weights = rng.integers(256, size=(*scales_shape, QUANTIZATION_BLOCK_SIZE), dtype=np.uint8)
        scales = rng.uniform(0.001, 0.002, scales_shape).astype(np.float32)
        initializers += [numpy_helper.from_array(weights, f"w{i}"), numpy_helper.from_array(scales, f"s{i}")]
        nodes.append(
            helper.make_node(
                "MatMulNBits",
                [f"x{input_size}", f"w{i}", f"s{i}"],
                [f"y{i}"],
                domain="com.microsoft",
                K=input_size,
                N=output_size,
                bits=8,
                block_size=QUANTIZATION_BLOCK_SIZE,
                accuracy_level=INT8_ACCURACY_LEVEL,
            )
        )
    graph = helper.make_graph(
        nodes,
        "matmuls",
        [describe_tensor(f"x{size}", size) for size in {input_size for _, input_size in shapes}],
        [describe_tensor(f"y{i}", output_size) for i, (output_size, _) in enumerate(shapes)],
        initializers,
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
