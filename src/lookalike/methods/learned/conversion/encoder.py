"""The transformer encoder of DINOv2 and SigLIP, reparameterized for int8 quantization.

A few outlier channels of the residual stream would take up the whole int8 range. The stream is therefore
kept centered and multiplied by a fixed rotation, which spreads them over all channels. Layer
normalization becomes RMS normalization, and the rotation, gains and shifts fold into the adjacent
weights. The result is the same in exact arithmetic, at no extra cost.
"""

from typing import Any

import numpy as np

from lookalike.methods.learned.conversion.checkpoint import Checkpoint
from lookalike.methods.learned.conversion.graph import Affine, Graph

_ACTIVATIONS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu"}
# A layer's tensor names: its two norms, and the output, query, key and value projections of its attention.
_LAYER_TENSORS = {
    "dinov2": ["norm1", "norm2", "attention.output.dense"]
    + [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "siglip": ["layer_norm1", "layer_norm2"] + [f"self_attn.{part}_proj" for part in ("out", "q", "k", "v")],
}


class Encoder(Graph):
    """A graph of a checkpoint's transformer layers. `stream` always names the rotated residual stream."""

    def __init__(self, source: Checkpoint, config: dict[str, Any], dtype: type, shape: list[int]) -> None:
        super().__init__(dtype, shape)
        self._source, self._config = source, config
        # RandomState, unlike Generator, promises the same numbers in every release of NumPy.
        gaussian = np.random.RandomState(0).standard_normal((config["hidden_size"],) * 2)
        self._rotation = np.linalg.qr(gaussian)[0].astype(np.float32)
        self.input_transform = self._rotation - self._rotation.mean(axis=0)
        """Centers and rotates a value before it is added to the stream."""

    def add_patch_embedding(self, name: str, positions: np.ndarray) -> str:
        """Embed the input's patches. The model's pixel normalization is folded into the weights."""
        kernels, preprocessor = self._source[f"{name}.weight"], self._source.preprocessor
        width, _, patch, _ = kernels.shape
        grid = round(len(positions) ** 0.5)
        mean, deviation = (np.tile(preprocessor[key], patch**2) for key in ("image_mean", "image_std"))
        weight = kernels.transpose(2, 3, 1, 0).reshape(-1, width) / deviation[:, None]
        embedding = Affine(weight / 255, positions + self._source[f"{name}.bias"] - mean @ weight)
        strips = self.add_op("Reshape", self.input, [grid, patch, grid, patch * 3])
        rows = self.add_op("Reshape", self.add_op("Transpose", strips, perm=[0, 2, 1, 3]), [1, grid**2, -1])
        rows = self.add_op("CastLike", rows, np.float32(0))
        return self.add_exact_linear(rows, embedding.compose_with(self.input_transform))

    def add_layers(self, stream: str, prefix: str, output_token: int | None = None) -> str:
        """Add all layers whose names start with `prefix`. The last computes only `output_token`, if given."""
        source, layer_count = self._source, self._config["num_hidden_layers"]
        for index in range(layer_count):
            layer, names = f"{prefix}.{index}", _LAYER_TENSORS[source.config["model_type"]]
            attention_norm, mlp_norm, output, *inputs = (f"{layer}.{name}" for name in names)
            projections = Affine.concatenate([source.read_linear(name) for name in inputs])
            projected = self.add_norm_and_linear(stream, attention_norm, projections)
            query, key, value = self.add_split(projected, 3)
            if output_token is not None and index == layer_count - 1:
                query, stream = (self.add_op("Gather", x, [output_token], axis=1) for x in (query, stream))
            output_layer = self._read_branch_output(output, f"{layer}.layer_scale1.lambda1")
            attended = self.add_linear(self.add_attention(query, key, value), output_layer)
            stream = self.add_op("Add", stream, attended)
            output_layer = self._read_branch_output(f"{layer}.mlp.fc2", f"{layer}.layer_scale2.lambda1")
            mlp_output = self.add_mlp(stream, mlp_norm, f"{layer}.mlp.fc1", output_layer)
            stream = self.add_op("Add", stream, mlp_output)
        return stream

    def _read_branch_output(self, name: str, scale_name: str) -> Affine:
        """Read a linear layer whose output is added to the stream. DINOv2 multiplies it by a LayerScale."""
        layer = self._source.read_linear(name)
        if self._source.config["model_type"] == "dinov2":
            layer = Affine(layer.weight * self._source[scale_name], layer.bias * self._source[scale_name])
        return layer.compose_with(self.input_transform)

    def add_attention(self, query: str | np.ndarray, key: str, value: str) -> str:
        head_count = self._config["num_attention_heads"]
        return self.add_op("MultiHeadAttention", query, key, value, num_heads=head_count)

    def add_mlp(self, stream: str, norm_name: str, input_name: str, output_layer: Affine) -> str:
        hidden = self.add_norm_and_linear(stream, norm_name, self._source.read_linear(input_name))
        activated = self.add_op(_ACTIVATIONS[self._config["hidden_act"]], hidden)
        return self.add_linear_after_gelu(activated, output_layer)

    def add_norm_and_linear(self, stream: str, norm_name: str, layer: Affine, exact: bool = False) -> str:
        """Add the layer normalization `norm_name` of `stream`, followed by the linear `layer`."""
        gain, shift = self._source[f"{norm_name}.weight"], self._source[f"{norm_name}.bias"]
        folded = Affine(self._rotation.T @ (gain[:, None] * layer.weight), layer.bias + shift @ layer.weight)
        epsilon = self._config["layer_norm_eps"]
        normalized = self.add_op("SimplifiedLayerNormalization", stream, np.ones_like(gain), epsilon=epsilon)
        return (self.add_exact_linear if exact else self.add_linear)(normalized, folded)
