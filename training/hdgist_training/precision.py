"""What this machine multiplies quickly."""

import torch


def has_bfloat16() -> bool:
    """In hardware. Its emulation is slower than float32."""
    return torch.cuda.is_available() or bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fastest_precision() -> str:
    if has_bfloat16():
        return "bfloat16"
    return "int8" if torch.cpu.get_capabilities().get("avx2") else "float32"
