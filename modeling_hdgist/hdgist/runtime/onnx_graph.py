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
from .quantization import INPUT_LEVELS, INPUT_ZERO, quantize, rotation


def build_graph(checkpoint: Checkpoint, folder: Path) -> None:
    geometry, weights = Geometry.of(checkpoint.decoder_config), checkpoint.weights()
    table = weights[EMBEDDINGS].astype(np.float16)
    table[checkpoint.vocabulary.learned_ids] = weights[GIST_EMBEDDINGS]
    np.save(folder / EMBEDDING_FILE, table)
    model = _Graph(geometry, weights).build()
    onnx.save(model, folder / GRAPH_FILE, save_as_external_data=True, location="weights.bin")


class _Graph:
    def __init__(self, geometry: Geometry, weights: Weights) -> None:
        self.geometry, self.weights = geometry, weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._zero = self._constant(np.array(INPUT_ZERO, np.uint8))

    def build(self) -> onnx.ModelProto:
        geometry = self.geometry
        residual, change = "embeddings", None
        for index in tqdm(range(geometry.layers), "Building the int8 model", leave=False, disable=None):
            layer = f"model.layers.{index}"
            normed, residual = self._add_and_norm(residual, change, f"{layer}.input_layernorm")
            change = self._attention(normed, f"{layer}.self_attn", index)
            if index == geometry.layers - 1:  # every key and value is made by now
                residual, change = (
                    self._node("Gather", [each, "predicting"], axis=1)[0] for each in (residual, change)
                )
            normed, residual = self._add_and_norm(residual, change, f"{layer}.post_attention_layernorm")
            change = self._mlp(normed, f"{layer}.mlp")
        normed, _ = self._add_and_norm(residual, change, "model.norm")
        logits = self._linear(normed, [HEAD if HEAD in self.weights else EMBEDDINGS], 1 / geometry.logits_scaling)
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
        levels, scales = quantize(weight)
        scales *= multiplier / INPUT_LEVELS
        rows, row_scales = self._quantize_rows(states, weight.shape[1])
        operands = [rows, self._constant(levels.T), row_scales, self._constant(scales)]
        return self._node("MatMulIntegerToFloat", [*operands, self._zero], domain="com.microsoft")[0]

    def _quantize_rows(self, states: str, width: int) -> tuple[str, str]:
        """Each token has a scale of its own, so its result does not depend on what shares its pass."""
        matrix = rotation(width)
        (blocks,) = self._node("Reshape", [states, self._constant(np.array([-1, len(matrix)]))])
        (rotated,) = self._node("MatMul", [blocks, self._constant(matrix)])
        (rows,) = self._node("Reshape", [rotated, self._constant(np.array([1, -1, width]))])
        (largest,) = self._node("ReduceMax", [*self._node("Abs", [rows]), self._constant(np.array([-1]))])
        (scaled,) = self._node("Div", [rows, largest])
        step = self._constant(np.array(1 / INPUT_LEVELS, np.float32))
        return self._node("QuantizeLinear", [scaled, step, self._zero])[0], largest

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant.{len(self.constants)}"))
        return self.constants[-1].name

    def _node(self, operator: str, inputs: list[str], outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"{operator}.{len(self.nodes)}.{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names
