"""Attention that skips what the masks hide, which makes a pack's cost linear in its length.

Queries go in blocks, and each block gathers only the keys that one of its rows can see: about a fifth of a pack.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

NAME = "hdgist_blocks"
BLOCK = 64
VECTOR = 32  # compiled loops are slow on a last, partial vector


@dataclass(frozen=True)
class KeyBlocks:
    columns: Tensor  # [batch, blocks, keys]: the keys that each block gathers
    bias: Tensor  # [batch, blocks, BLOCK, keys]; added, because compiled boolean masks are slow

    def to(self, device: torch.device) -> "KeyBlocks":
        return KeyBlocks(self.columns.to(device), self.bias.to(device))


def key_blocks(masks: list[Tensor]) -> KeyBlocks:
    length = max(map(len, masks))
    # A row of padding sees the first key, so that its softmax is defined.
    visible = torch.zeros(len(masks), length + -length % BLOCK, length, dtype=torch.bool)
    for row, mask in enumerate(masks):
        visible[row, : len(mask), : len(mask)] = mask
        visible[row, len(mask) :, 0] = True
    blocks = visible.unflatten(1, (-1, BLOCK))
    needed = blocks.any(2)
    keys = int(needed.sum(-1).max())
    columns = needed.byte().argsort(dim=-1, descending=True, stable=True)[..., : keys + -keys % VECTOR]
    bias = torch.where(blocks.take_along_dim(columns[:, :, None], dim=-1), 0.0, -torch.inf)
    return KeyBlocks(columns.contiguous(), bias)


def block_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, scaling: float, blocks: KeyBlocks, **__: Any
) -> tuple[Tensor, None]:
    batch, heads, length, width = query.shape
    key_heads, count = key.shape[1], blocks.columns.shape[1]
    group = heads // key_heads

    def gather(states: Tensor) -> Tensor:  # [batch, key heads, blocks, keys, width]
        index = blocks.columns.flatten(1)[:, None, :, None].expand(-1, key_heads, -1, width)
        return states.gather(2, index).unflatten(2, (count, -1))

    # The heads that share a key head are folded into the block's rows, so keys are never repeated.
    padded = nn.functional.pad(query, (0, 0, 0, count * BLOCK - length))
    folded = padded.reshape(batch, key_heads, group, count, BLOCK, width).transpose(2, 3).flatten(3, 4)
    scores = (folded @ gather(key).mT).unflatten(3, (group, BLOCK)).float() * scaling
    weights = (scores + blocks.bias[:, None, :, None]).softmax(-1).to(value.dtype)
    mixed = (weights.flatten(3, 4) @ gather(value)).unflatten(3, (group, BLOCK))
    return mixed.permute(0, 2, 4, 1, 3, 5).reshape(batch, count * BLOCK, heads, width)[:, :length], None


def use_block_attention(model: Any) -> None:
    """From now on `forward` needs `blocks=key_blocks(...)`."""
    AttentionInterface.register(NAME, block_attention)
    model.set_attn_implementation(NAME)
