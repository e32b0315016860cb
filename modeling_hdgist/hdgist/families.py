"""The decoder families whose logits hdgist is tested to reproduce."""

from .errors import CheckpointError

FAMILIES = ("granite", "llama")


def check_family(model_type: str) -> None:
    if model_type not in FAMILIES:
        raise CheckpointError(f"hdgist wraps {' and '.join(FAMILIES)} decoders, and this base is {model_type!r}")
