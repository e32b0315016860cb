"""Build the transformers model of a checkpoint."""

from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from ..configuration_hdgist import HDGistConfig
from ..modeling_hdgist import HDGistForCausalLM
from .checkpoint import Checkpoint


def load_model(checkpoint: Checkpoint, *, merge_adapter: bool = True, **options: Any) -> HDGistForCausalLM:
    """`options` go to `from_pretrained`: `dtype` (float32 by default), `device_map`, `attn_implementation`."""
    vocabulary = checkpoint.vocabulary
    config = HDGistConfig(checkpoint.decoder_config, vocabulary.format.as_dict())
    weights = checkpoint.weights() if merge_adapter else checkpoint.base_weights()
    state = {name: torch.from_numpy(weights.pop(name).astype(np.float32)) for name in list(weights)}
    model: HDGistForCausalLM = HDGistForCausalLM.from_pretrained(
        None, config=config, state_dict=state, vocabulary=vocabulary, **{"dtype": torch.float32} | options
    )
    end = vocabulary.end_of_turn
    model.generation_config = GenerationConfig(do_sample=False, eos_token_id=end, pad_token_id=end, max_new_tokens=512)
    return model
