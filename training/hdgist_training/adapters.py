"""Put a trainable LoRA adapter on a checkpoint, and save one in the form that hdgist loads."""

import copy
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file

from hdgist.loading.checkpoint import ADAPTER_CONFIG, ADAPTER_FORMAT, ADAPTER_WEIGHTS, BASE_HASH, Checkpoint
from hdgist.loading.torch_models import load_model

from .recipe import Recipe

PROJECTIONS = r".*\.(q|k|v|o|gate|up|down)_proj"


def trainable_model(checkpoint: Checkpoint, recipe: Recipe) -> Any:
    """The checkpoint's own adapter if it has one, and otherwise a new one."""
    dtype = torch.bfloat16 if recipe.precision == "bfloat16" else torch.float32
    base = load_model(checkpoint, merge_adapter=False, dtype=dtype)
    base.gist_embeddings.float()  # updates are far smaller than bfloat16 can hold
    if checkpoint.adapter:
        return PeftModel.from_pretrained(base, checkpoint.adapter, is_trainable=True)
    lora = LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        target_modules=PROJECTIONS,
        modules_to_save=["gist_embeddings"],
    )
    return get_peft_model(base, lora)


def trained_weights(model: Any) -> list[torch.Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


@torch.no_grad()
def blend(model: Any, start: list[torch.Tensor], share: float) -> None:
    """Move back towards the weights that the run began with, which restores some of what it forgot."""
    for weight, earlier in zip(trained_weights(model), start, strict=True):
        weight.lerp_(earlier.to(weight), share)


def save_adapter(model: Any, checkpoint: Checkpoint, folder: Path) -> None:
    """PEFT's files in float16, and the gist format. Each replaces its predecessor whole."""
    config = copy.copy(model.peft_config["default"])
    is_local = Path(checkpoint.source).is_dir()
    config.base_model_name_or_path = str(checkpoint.folder.resolve()) if is_local else checkpoint.source
    config.revision = None if is_local else checkpoint.folder.name  # the commit, since a branch may move
    config.inference_mode = True
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    with TemporaryDirectory(dir=folder) as scratch:
        staging = Path(scratch)
        config.save_pretrained(scratch)
        halved = {name: weight.detach().cpu().half() for name, weight in weights.items()}
        save_file(halved, staging / ADAPTER_WEIGHTS, metadata={"format": "pt", BASE_HASH: checkpoint.base_hash})
        (staging / ADAPTER_FORMAT).write_text(json.dumps(checkpoint.vocabulary.format.as_dict(), indent=2) + "\n")
        for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADAPTER_FORMAT):
            (staging / name).replace(folder / name)
