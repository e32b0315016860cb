"""Turn a stock Granite or Llama checkpoint into the config and weights of an untrained hdgist model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..errors import CheckpointError
from ..families import check_family
from ..gist_format import CALL, END_CALL, END_RESULT, LEARNED, RESULT, Marker
from ..vocabulary import Vocabulary

Weights = dict[str, NDArray[Any]]

EMBEDDINGS = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
GIST_EMBEDDINGS = "gist_embeddings.weight"

# Each chat syntax's role header, by the token that ends its turns.
_ROLE_HEADERS = {
    "<|eot_id|>": "<|start_header_id|>{role}<|end_header_id|>\n\n",
    "<|im_end|>": "<|im_start|>{role}\n",
    "<|end_of_text|>": "<|start_of_role|>{role}<|end_of_role|>",
}
# Punctuation already sums up the text before it, which gives the gists a head start.
_FIRST_EMBEDDINGS = dict(zip(LEARNED, ".;,:", strict=True))
_ATTENTION = {"attention", "full_attention"}
_HYBRID_ONLY = (
    "mamba_",
    "time_step",
    "layer_types",
    "num_experts",
    "num_local_experts",
    "shared_",
    "router_",
    "output_router",
)


def chat_syntax(tokenizer: Tokenizer) -> dict[str, str]:
    """The `GistFormat` settings that match the base's own chat tokens."""
    for end_of_turn, role_header in _ROLE_HEADERS.items():
        if None not in (tokenizer.token_to_id(end_of_turn), tokenizer.token_to_id(role_header.partition("{")[0])):
            return {"role_header": role_header, "end_of_turn": end_of_turn}
    raise CheckpointError("the base's tokenizer has no Granite, ChatML or Llama 3 chat tokens; use an instruct model")


def decoder_config(stock: dict[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    config = {key: value for key, value in stock.items() if key not in ("architectures", "transformers_version")}
    if config.get("model_type") == "granitemoehybrid":
        if config.get("num_local_experts") or not set(config.get("layer_types") or ["mamba"]) <= _ATTENTION:
            raise CheckpointError("this granitemoehybrid base has Mamba or expert layers, which hdgist cannot mask")
        if config.get("position_embedding_type") != "rope":
            raise CheckpointError("this granitemoehybrid base has no rotary positions, which hdgist needs")
        config = {key: value for key, value in config.items() if not key.startswith(_HYBRID_ONLY)}
        config |= {"model_type": "granite", "intermediate_size": stock["shared_intermediate_size"]}
    check_family(config.get("model_type", "unnamed"))
    return config | {"vocab_size": max(config["vocab_size"], vocabulary.size)}


def convert_weights(stock: Weights, vocabulary: Vocabulary) -> Weights:
    weights: Weights = {}
    for name, weight in stock.items():
        if "shared_mlp.input_linear" in name:
            for projection, half in zip(("gate_proj", "up_proj"), np.split(weight, 2), strict=True):
                weights[name.replace("shared_mlp.input_linear", f"mlp.{projection}")] = half
        else:
            weights[name.replace("shared_mlp.output_linear", "mlp.down_proj")] = weight
    for name in weights.keys() & {EMBEDDINGS, HEAD}:
        weights[name] = _add_rows(weights[name], vocabulary)
    weights[GIST_EMBEDDINGS] = weights[EMBEDDINGS][[vocabulary.text(mark)[0] for mark in _FIRST_EMBEDDINGS.values()]]
    return weights


def _add_rows(table: NDArray[Any], vocabulary: Vocabulary) -> NDArray[Any]:
    """Give each added token the mean of the pieces that spell it, which makes it distinct.

    A mean is never likelier than all of its pieces, and training leaves the head alone. So the two tags that the
    model must write stand as far from the centre of the table as their pieces do.
    """
    known, centre = len(table), table.mean(0, dtype=np.float32)
    table = np.pad(table, ((0, max(0, vocabulary.size - known)), (0, 0)))
    for token in (CALL, END_CALL, RESULT, END_RESULT, *Marker):
        if vocabulary.ids[token] >= known:
            pieces = table[vocabulary.text(token)].astype(np.float32)
            row = pieces.mean(0)
            if token in (CALL, END_CALL):
                reach = np.linalg.norm(pieces - centre, axis=1).mean()
                row = centre + (row - centre) * reach / np.linalg.norm(row - centre)
            table[vocabulary.ids[token]] = row
    return table
