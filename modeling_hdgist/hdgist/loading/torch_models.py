"""Build the transformers model and tokenizer of a checkpoint."""

from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from ..configuration_hdgist import HDGistConfig
from ..modeling_hdgist import HDGistForCausalLM
from ..tokenization_hdgist import HDGistTokenizer
from .checkpoint import Checkpoint, Source


def load_model(
    source: Checkpoint | Source | None = None, *, merge_adapter: bool = True, **options: Any
) -> HDGistForCausalLM:
    """`options` go to `from_pretrained`: `dtype` (float32 by default), `device_map`, `attn_implementation`."""
    checkpoint = _opened(source)
    vocabulary = checkpoint.vocabulary
    config = HDGistConfig(checkpoint.decoder_config, vocabulary.format.as_dict())
    weights = checkpoint.weights() if merge_adapter else checkpoint.base_weights()
    state = {name: torch.from_numpy(weights.pop(name).astype(np.float32)) for name in list(weights)}
    model: HDGistForCausalLM = HDGistForCausalLM.from_pretrained(
        None, config=config, state_dict=state, vocabulary=vocabulary, **{"dtype": torch.float32} | options
    )
    # PEFT records this as the base of an adapter put on the model.
    folder = checkpoint.own_folder if merge_adapter else checkpoint.folder
    model.name_or_path = model.config.name_or_path = str(folder.resolve())
    end = vocabulary.end_of_turn
    model.generation_config = GenerationConfig(do_sample=False, eos_token_id=end, pad_token_id=end, max_new_tokens=512)
    return model


def load_tokenizer(source: Checkpoint | Source | None = None) -> HDGistTokenizer:
    vocabulary = _opened(source).vocabulary
    return HDGistTokenizer(tokenizer_object=vocabulary.tokenizer, gist_format=vocabulary.format.as_dict())


def _opened(source: Checkpoint | Source | None) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else Checkpoint.open(source)
