"""Write a self-contained checkpoint: merged weights, tokenizer, the flat remote code and a card."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError

from hdgist.errors import CheckpointError
from hdgist.loading.checkpoint import Checkpoint, Source
from hdgist.loading.provenance import Provenance
from hdgist.loading.torch_models import load_model, load_tokenizer

from .card import CARD, model_card

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def export(
    folder: str | os.PathLike[str], model: Source | None = None, *, dtype: str | None = None, force: bool = False
) -> Path:
    """Merge `model` (the shipped adapter by default) into `folder`, which appears only once it is whole."""
    target = Path(folder).expanduser().resolve()
    is_taken = target.exists() and (not target.is_dir() or any(target.iterdir()))
    if is_taken and not force:
        raise CheckpointError(f"{folder} already holds something; choose another folder, or replace it with --force")
    checkpoint = Checkpoint.open(model)
    for needed in (checkpoint.folder, checkpoint.own_folder, Path.cwd()):
        if is_taken and needed.resolve().is_relative_to(target):
            raise CheckpointError(f"replacing {folder} would delete {needed}, which is in use; choose another folder")

    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        draft, replaced = Path(scratch) / "draft", Path(scratch) / "replaced"
        write_checkpoint(checkpoint, draft, dtype, str(folder))
        if target.exists():
            target.rename(replaced)
        try:
            draft.rename(target)
        except BaseException:
            if replaced.exists():
                replaced.rename(target)
            raise
    return target


def write_checkpoint(checkpoint: Checkpoint, folder: Path, dtype: str | None, model_id: str) -> None:
    """`model_id` is what the card's example loads. A merge is float32 by default, and a merged model stays as it is."""
    if dtype is None:
        dtype = (
            "bfloat16" if not checkpoint.adapter and checkpoint.decoder_config.get("dtype") == "bfloat16" else "float32"
        )
    if dtype not in DTYPES:
        raise CheckpointError(f"the dtype is {dtype!r}, not one of {', '.join(DTYPES)}")
    provenance = Provenance.of(checkpoint)
    try:
        load_model(checkpoint, dtype=DTYPES[dtype]).save_pretrained(folder)
        load_tokenizer(checkpoint).save_pretrained(folder)
        provenance.save(folder)
        model_card(provenance, checkpoint, model_id).save(folder / CARD)
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"cannot write the checkpoint: {error}") from None
