"""Building an ONNX graph of linear layers and attention, with int8 weights."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

# ONNX Runtime's own operators. Using them directly avoids operator fusion at every start.
_CONTRIB_OPS = {"DynamicQuantizeMatMul", "FastGelu", "Gelu", "MultiHeadAttention"}
_PAGE_SIZE = 4096
_GELU_MIN_MAGNITUDE = np.float32(0.17)  # GELU never falls below minus this


class Affine(NamedTuple):
    """x ↦ x @ weight + bias."""

    weight: np.ndarray
    bias: np.ndarray

    def compose_with(self, matrix: np.ndarray) -> Self:
        return type(self)(self.weight @ matrix, self.bias @ matrix)

    @classmethod
    def concatenate(cls, maps: list[Self]) -> Self:
        """Return one map whose output is the concatenated outputs of `maps`."""
        return cls(np.hstack([affine.weight for affine in maps]), np.hstack([affine.bias for affine in maps]))


def quantize_int8(matrix: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Quantize symmetrically along `axis`. Return the int8 values and the scales that dequantize them."""
    scale = np.maximum(np.abs(matrix).max(axis), 1e-12).astype(np.float32) / 127
    return np.rint(matrix / np.expand_dims(scale, axis)).astype(np.int8), scale


class Graph:
    """An ONNX graph with batch size 1, so that no result depends on other inputs. Strings name its values."""

    input = "input"

    def __init__(self, dtype: type, shape: list[int]) -> None:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        inputs = [helper.make_tensor_value_info(self.input, element_type, shape)]
        graph = helper.make_graph([], "tower", inputs, [])
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        self._model = helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def add_op(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator and return its output's name. An input that is not a string becomes a constant."""
        return self._add_node(op_type, inputs, 1, **attributes)[0]

    def add_split(self, x: str, count: int) -> list[str]:
        return self._add_node("Split", (x,), count, axis=-1, num_outputs=count)

    def add_exact_linear(self, x: str, layer: Affine) -> str:
        return self.add_op("Add", self.add_op("MatMul", x, layer.weight), layer.bias)

    def add_linear(self, x: str, layer: Affine) -> str:
        """Add a linear layer. The weights have a scale per output, and the input has a single scale."""
        return self.add_op("DynamicQuantizeMatMul", x, *quantize_int8(layer.weight, 0), "", layer.bias)

    def add_linear_after_gelu(self, x: str, layer: Affine) -> str:
        """Add a linear layer whose input has a scale per token.

        After GELU a few tokens have outlier values, and a single scale would round the others to zero.
        """
        peak = self.add_op("Max", self.add_op("ReduceMax", x, [-1]), _GELU_MIN_MAGNITUDE)
        normalized = self.add_op("Mul", x, self.add_op("Reciprocal", peak))
        product = self.add_op("DynamicQuantizeMatMul", normalized, *quantize_int8(layer.weight, 0))
        return self.add_op("Add", self.add_op("Mul", product, peak), layer.bias)

    def serialize_model(self, output: str) -> bytes:
        """Return the model file, with `output` flattened as its result."""
        flat = self.add_op("Reshape", output, [-1])
        self._model.graph.output.append(helper.make_tensor_value_info(flat, onnx.TensorProto.FLOAT, [None]))
        return self._model.SerializeToString()

    def _add_node(self, op_type: str, inputs: tuple, output_count: int, **attributes: Any) -> list[str]:
        nodes = self._model.graph.node
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        outputs = [f"{op_type}{len(nodes)}.{i}" for i in range(output_count)]
        domain = "com.microsoft" if op_type in _CONTRIB_OPS else ""
        nodes.append(helper.make_node(op_type, names, outputs, domain=domain, **attributes))
        return outputs

    def _add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        constants = self._model.graph.initializer
        constants.append(numpy_helper.from_array(array, f"constant{len(constants)}"))
        return constants[-1].name


def save_graph(graph: bytes, path: Path) -> None:
    """Write `graph` to `path`, with its large tensors as external data in a `.tensors` file.

    ONNX Runtime memory-maps that file. Loading embedded tensors takes twice the time and 1.5 times the RAM.
    """
    model, tensor_path = onnx.load_from_string(graph), path.with_suffix(".tensors")
    with tensor_path.open("wb") as file:
        for tensor in model.graph.initializer:
            if len(data := tensor.raw_data) >= _PAGE_SIZE:
                file.write(bytes(-file.tell() % _PAGE_SIZE))
                external_data_helper.set_external_data(tensor, tensor_path.name, file.tell(), len(data))
                file.write(data)
                tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())


def build_probe(width: int = 64) -> bytes:
    """Build a graph that averages each row with the largest int8 products, to detect saturation."""
    graph = Graph(np.float32, [width, width])
    row_mean = Affine(np.full((width, width), 1 / width), np.zeros(width))
    return graph.serialize_model(graph.add_linear(graph.input, row_mean))
