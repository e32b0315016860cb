"""What the graph's builder and its runner agree on: the decoder's sizes and constants, and file names."""

from dataclasses import dataclass
from typing import Any

from ..errors import CheckpointError

GRAPH_FORMAT_VERSION = 2
GRAPH_FILE = "model.onnx"
EMBEDDING_FILE = "embeddings.npy"


@dataclass(frozen=True)
class Geometry:
    layers: int
    width: int
    heads: int
    key_heads: int
    head_width: int
    max_positions: int
    rope_theta: float
    epsilon: float
    attention_scale: float
    embedding_multiplier: float
    residual_multiplier: float
    logits_scaling: float

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Geometry":
        heads = config["num_attention_heads"]
        head_width = config.get("head_dim") or config["hidden_size"] // heads
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        unsupported = {
            "scaled rotary positions": rope.get("rope_type", rope.get("type", "default")) != "default",
            "biases": config.get("attention_bias") or config.get("mlp_bias"),
            "an activation other than SiLU": config.get("hidden_act", "silu") != "silu",
            "widths that 16 does not divide": config["hidden_size"] % 16 or config["intermediate_size"] % 16,
            "heads whose width 8 does not divide": head_width % 8,
        }
        if found := [feature for feature, present in unsupported.items() if present]:
            raise CheckpointError(f"the int8 path cannot run a model with {found[0]}; use --backend torch")
        return cls(
            layers=config["num_hidden_layers"],
            width=config["hidden_size"],
            heads=heads,
            key_heads=config.get("num_key_value_heads") or heads,
            head_width=head_width,
            max_positions=config["max_position_embeddings"],
            rope_theta=rope.get("rope_theta") or config.get("rope_theta", 10_000),
            epsilon=config["rms_norm_eps"],
            attention_scale=float(config.get("attention_multiplier", head_width**-0.5)),
            embedding_multiplier=config.get("embedding_multiplier", 1),
            residual_multiplier=config.get("residual_multiplier", 1),
            logits_scaling=config.get("logits_scaling", 1),
        )

    @property
    def cache_names(self) -> list[str]:
        return [f"{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]
