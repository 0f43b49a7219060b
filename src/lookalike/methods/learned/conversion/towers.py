"""The graphs of DINOv2 and of SigLIP's two towers, bound to the tensors of a checkpoint."""

import cv2
import numpy as np

from lookalike.methods.learned.conversion.checkpoint import Checkpoint
from lookalike.methods.learned.conversion.encoder import Encoder
from lookalike.methods.learned.conversion.graph import Affine

DINOV2_GRID = 11  # patches per side: 154 px, which is under half the work of the usual 224 px
_SIGLIP_DEFAULTS = {  # the defaults of transformers for keys that config.json omits
    "hidden_act": "gelu_pytorch_tanh",
    "hidden_size": 768,
    "image_size": 224,
    "layer_norm_eps": 1e-6,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
}


def build_dinov2(source: Checkpoint) -> bytes:
    """Build the graph from square pixels to the class token."""
    width, side = source.config["hidden_size"], DINOV2_GRID * source.config["patch_size"]
    graph = Encoder(source, source.config, np.uint8, [side, side, 3])
    class_position, *patch_positions = source["embeddings.position_embeddings"][0]
    trained_grid = round(len(patch_positions) ** 0.5)
    planes = np.transpose(patch_positions).reshape(width, trained_grid, trained_grid)
    resized = [cv2.resize(plane, (DINOV2_GRID,) * 2, interpolation=cv2.INTER_CUBIC) for plane in planes]
    positions = np.reshape(resized, (width, -1)).T
    patches = graph.add_patch_embedding("embeddings.patch_embeddings.projection", positions)
    class_token = (source["embeddings.cls_token"] + class_position) @ graph.input_transform
    stream = graph.add_op("Concat", class_token, patches, axis=1)
    stream = graph.add_layers(stream, "encoder.layer", output_token=0)
    identity = Affine(np.eye(width, dtype=np.float32), np.zeros(width, np.float32))
    return graph.serialize_model(graph.add_norm_and_linear(stream, "layernorm", identity, exact=True))


def build_siglip_image(source: Checkpoint) -> bytes:
    """Build the graph from square pixels to the attention-pooled embedding."""
    config = _SIGLIP_DEFAULTS | source.config["vision_config"]
    graph = Encoder(source, config, np.uint8, [config["image_size"], config["image_size"], 3])
    positions = source["vision_model.embeddings.position_embedding.weight"]
    stream = graph.add_patch_embedding("vision_model.embeddings.patch_embedding", positions)
    stream = graph.add_layers(stream, "vision_model.encoder.layers")

    head = "vision_model.head"
    weights, biases = (np.split(source[f"{head}.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    query, key, value = (Affine(weight.T, bias) for weight, bias in zip(weights, biases, strict=True))
    projections = Affine.concatenate([key, value])
    projected = graph.add_norm_and_linear(stream, "vision_model.post_layernorm", projections)
    probe = source[f"{head}.probe"] @ query.weight + query.bias
    attended = graph.add_attention(probe, *graph.add_split(projected, 2))
    pooled = graph.add_exact_linear(attended, source.read_linear(f"{head}.attention.out_proj"))
    stream = graph.add_op("MatMul", pooled, graph.input_transform)
    output_layer = source.read_linear(f"{head}.mlp.fc2")
    mlp_output = graph.add_mlp(stream, f"{head}.layernorm", f"{head}.mlp.fc1", output_layer)
    return graph.serialize_model(graph.add_op("Add", pooled, mlp_output))


def build_siglip_text(source: Checkpoint) -> bytes:
    """Build the graph from padded token embeddings, without the token table, to the text embedding."""
    config = _SIGLIP_DEFAULTS | source.config["text_config"]
    positions = source["text_model.embeddings.position_embedding.weight"]
    graph = Encoder(source, config, np.float32, list(positions.shape))
    stream = graph.add_op("MatMul", graph.add_op("Add", graph.input, positions[None]), graph.input_transform)
    stream = graph.add_layers(stream, "text_model.encoder.layers", output_token=-1)
    head = source.read_linear("text_model.head")
    return graph.serialize_model(
        graph.add_norm_and_linear(stream, "text_model.final_layer_norm", head, exact=True)
    )
