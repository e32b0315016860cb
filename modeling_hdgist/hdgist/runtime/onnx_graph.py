"""Write a checkpoint as an ONNX graph of ONNX Runtime's fused operators, with int8 weights."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from tqdm import tqdm

from ..loading.bases import EMBEDDINGS, GIST_EMBEDDINGS, HEAD, Weights
from ..loading.checkpoint import Checkpoint
from .geometry import EMBEDDING_FILE, GRAPH_FILE, Geometry

# Activations are quantised in the same blocks. One scale for a whole row loses accuracy to outliers.
BLOCK_SIZES = (128, 64, 32, 16)
_INT8_ARITHMETIC = 4  # MatMulNBits' accuracy_level
_ROWS_AT_ONCE = 4096


def build_graph(checkpoint: Checkpoint, folder: Path) -> None:
    geometry, weights = Geometry.of(checkpoint.decoder_config), checkpoint.weights()
    table = weights[EMBEDDINGS].astype(np.float16)
    table[checkpoint.vocabulary.learned_ids] = weights[GIST_EMBEDDINGS]
    np.save(folder / EMBEDDING_FILE, table)
    model = _Graph(geometry, weights).build()
    onnx.save(model, folder / GRAPH_FILE, save_as_external_data=True, location="weights.bin")


def quantize(weight: NDArray[Any], block: int) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Symmetric 8-bit blocks along each row, stored around 128."""
    blocks = weight.reshape(len(weight), -1, block)
    levels, scales = np.empty(blocks.shape, np.uint8), np.empty(blocks.shape[:2], np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        values = blocks[rows].astype(np.float32)
        scales[rows] = np.maximum(np.abs(values).max(-1), 1e-12) / 127
        levels[rows] = np.rint(values / scales[rows, :, None]) + 128
    return levels, scales


class _Graph:
    def __init__(self, geometry: Geometry, weights: Weights) -> None:
        self.geometry, self.weights = geometry, weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def build(self) -> onnx.ModelProto:
        geometry = self.geometry
        residual, change = "embeddings", None
        for index in tqdm(range(geometry.layers), "Building the int8 model", leave=False, disable=None):
            layer = f"model.layers.{index}"
            normed, residual = self._add_and_norm(residual, change, f"{layer}.input_layernorm")
            change = self._attention(normed, f"{layer}.self_attn", index)
            normed, residual = self._add_and_norm(residual, change, f"{layer}.post_attention_layernorm")
            change = self._mlp(normed, f"{layer}.mlp")
        normed, _ = self._add_and_norm(residual, change, "model.norm")
        (predicting,) = self._node("Gather", [normed, "predicting"], axis=1)
        logits = self._linear(predicting, [HEAD if HEAD in self.weights else EMBEDDINGS], 1 / geometry.logits_scaling)
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))

        real, value = TensorProto.FLOAT, helper.make_tensor_value_info
        cache_shape: list[int | str] = [1, geometry.key_heads, "capacity", geometry.head_width]
        inputs = [
            value("embeddings", real, [1, "new", geometry.width]),
            *(value(name, real, ["new", geometry.head_width // 2]) for name in ("cos", "sin")),
            value("bias", real, [1, 1, "new", "slots"]),
            value("last_slot", TensorProto.INT32, [1]),
            value("slots", TensorProto.INT32, [1]),
            value("predicting", TensorProto.INT64, ["predicted"]),
            *(value(f"past.{name}", real, cache_shape) for name in geometry.cache_names),
        ]
        outputs = [
            value("logits", real, [1, "predicted", "vocabulary"]),
            *(value(f"present.{name}", real, cache_shape) for name in geometry.cache_names),
        ]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "hdgist", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _attention(self, normed: str, name: str, index: int) -> str:
        geometry = self.geometry
        query, key, value = self._fused_linears(normed, [f"{name}.{part}_proj.weight" for part in "qkv"])
        query, key = self._rotate(query, geometry.heads), self._rotate(key, geometry.key_heads)
        caches = geometry.cache_names[2 * index : 2 * index + 2]
        past, mixed = [f"past.{cache}" for cache in caches], f"{name}.mixed"
        self.nodes.append(
            helper.make_node(
                "GroupQueryAttention",
                [query, key, value, *past, "last_slot", "slots", "", "", "", "bias"],
                [mixed, *(f"present.{cache}" for cache in caches)],
                domain="com.microsoft",
                num_heads=geometry.heads,
                kv_num_heads=geometry.key_heads,
                scale=geometry.attention_scale,
            )
        )
        return self._linear(mixed, [f"{name}.o_proj.weight"], geometry.residual_multiplier)

    def _rotate(self, states: str, heads: int) -> str:
        """`cos` and `sin` hold one row for each new token, so any positions can be given."""
        inputs = [states, self._constant(np.zeros(1, np.int64)), "cos", "sin"]
        width = self.geometry.head_width
        return self._node(
            "RotaryEmbedding", inputs, domain="com.microsoft", num_heads=heads, rotary_embedding_dim=width
        )[0]

    def _mlp(self, normed: str, name: str) -> str:
        gate, up = self._fused_linears(normed, [f"{name}.gate_proj.weight", f"{name}.up_proj.weight"])
        (silu,) = self._node("QuickGelu", [gate], domain="com.microsoft", alpha=1.0)
        (gated,) = self._node("Mul", [silu, up])
        return self._linear(gated, [f"{name}.down_proj.weight"], self.geometry.residual_multiplier)

    def _add_and_norm(self, residual: str, change: str | None, name: str) -> tuple[str, str]:
        if change:
            (residual,) = self._node("Add", [residual, change])
        scale = self._constant(self.weights[f"{name}.weight"].astype(np.float32))
        return self._node("SimplifiedLayerNormalization", [residual, scale], epsilon=self.geometry.epsilon)[0], residual

    def _fused_linears(self, states: str, names: list[str]) -> list[str]:
        widths = self._constant(np.array([len(self.weights[name]) for name in names], np.int64))
        return self._node("Split", [self._linear(states, names), widths], len(names), axis=-1)

    def _linear(self, states: str, names: list[str], multiplier: float = 1) -> str:
        weight = np.concatenate([self.weights.pop(name) for name in names])
        outputs, inputs = weight.shape
        block = next(size for size in BLOCK_SIZES if inputs % size == 0)
        levels, scales = quantize(weight, block)
        operands = [states, self._constant(levels), self._constant(scales * np.float32(multiplier))]
        shape = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": _INT8_ARITHMETIC}
        return self._node("MatMulNBits", operands, 1, domain="com.microsoft", **shape)[0]

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant.{len(self.constants)}"))
        return self.constants[-1].name

    def _node(self, operator: str, inputs: list[str], outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"{operator}.{len(self.nodes)}.{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names
