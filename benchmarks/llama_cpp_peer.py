"""The peer: the uncompressed Granite base under llama.cpp, as Q8_0, with its prefix cache on."""

from collections.abc import Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import psutil
from numpy.typing import NDArray
from transformers import AutoTokenizer

from hdgist import Checkpoint
from hdgist.loading.bases import EMBEDDINGS, GIST_EMBEDDINGS
from hdgist.loading.json_files import read_json
from hdgist.messages import Call
from hdgist.runtime.geometry import Geometry
from hdgist.tools import Tool
from hdgist_training.evaluation.baseline import read_native_reply
from hdgist_training.evaluation.scoring import MAX_NEW_TOKENS

THREADS = psutil.cpu_count(logical=False)  # as ONNX Runtime chooses
Q8_0 = gguf.GGMLQuantizationType.Q8_0


class LlamaCpp:
    def __init__(self, base: Checkpoint, file: Path, *, flash_attention: bool) -> None:
        # By name, since hdgist does not download the chat template into `base.folder`.
        self._tokenizer = AutoTokenizer.from_pretrained(base.source, revision=base.revision)
        options = {"n_ctx": 0, "n_threads": THREADS, "n_threads_batch": THREADS, "flash_attn": flash_attention}
        self._model = llama_cpp.Llama(str(file), verbose=False, **options)

    def __call__(self, messages: list[dict[str, Any]], tools: Sequence[Tool]) -> list[Call]:
        """`generate` reads only what follows the start that this prompt shares with the last one."""
        prompt = self._tokenizer.apply_chat_template(
            messages, tools=[tool.as_openai() for tool in tools], add_generation_prompt=True, return_dict=False
        )
        tokens = islice(self._model.generate(prompt, temp=0), MAX_NEW_TOKENS)
        reply = list(takewhile(lambda token: token != self._tokenizer.eos_token_id, tokens))
        return read_native_reply(self._tokenizer.decode(reply, skip_special_tokens=True)).calls


def write_gguf(base: Checkpoint, file: Path) -> None:
    geometry, weights = Geometry.of(base.decoder_config), base.base_weights()
    del weights[GIST_EMBEDDINGS]
    weights[EMBEDDINGS] = weights[EMBEDDINGS][: read_json(base.folder / "config.json")["vocab_size"]]  # no markers
    writer = gguf.GGUFWriter(file, "granite")
    _add_geometry(writer, geometry)
    writer.add_feed_forward_length(base.decoder_config["intermediate_size"])
    _add_vocabulary(writer, base)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, geometry.layers)
    for name, stored in weights.items():
        weight = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = _interleave_halves(weight, geometry.head_width)
        name = names.get_name(name, try_suffixes=[".weight"])
        if weight.ndim == 1:
            writer.add_tensor(name, weight)
        else:
            writer.add_tensor(name, gguf.quantize(weight, Q8_0), raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_geometry(writer: gguf.GGUFWriter, geometry: Geometry) -> None:
    writer.add_block_count(geometry.layers)
    writer.add_context_length(geometry.max_positions)
    writer.add_embedding_length(geometry.width)
    writer.add_head_count(geometry.heads)
    writer.add_head_count_kv(geometry.key_heads)
    writer.add_rope_dimension_count(geometry.head_width)
    writer.add_rope_freq_base(geometry.rope_theta)
    writer.add_layer_norm_rms_eps(geometry.epsilon)
    writer.add_attention_scale(geometry.attention_scale)
    writer.add_embedding_scale(geometry.embedding_multiplier)
    writer.add_residual_scale(geometry.residual_multiplier)
    writer.add_logit_scale(geometry.logits_scaling)


def _add_vocabulary(writer: gguf.GGUFWriter, base: Checkpoint) -> None:
    tokenizer = read_json(base.folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    gguf.SpecialVocab(base.folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _interleave_halves(weight: NDArray[np.float32], head_width: int) -> NDArray[np.float32]:
    """transformers rotates the two halves of a head against each other, and llama.cpp its neighbouring rows."""
    return weight.reshape(-1, 2, head_width // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
