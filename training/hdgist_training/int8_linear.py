"""The frozen projections in int8, forward and backward, for CPUs that have VNNI but no bfloat16.

A row shares one scale, so an outlier would round its neighbours to zero. Both operands are therefore rotated first by
a block Hadamard matrix, which spreads outliers and cancels in the product.
"""

import math
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

ROTATED_BLOCK = 64


def use_int8_projections(model: nn.Module) -> None:
    """The adapter itself, attention and the loss stay in float32."""
    for module in list(model.modules()):
        if isinstance(module, LoraLayer):
            module.base_layer = Int8Linear(module.base_layer)


class Int8Linear(nn.Module):
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias  # PEFT looks here for the device
        self.product, self.transposed = _Product(linear.weight), _Product(linear.weight.T)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = _FrozenLinear.apply(inputs, self.product, self.transposed)
        return outputs if self.bias is None else outputs + self.bias


class _Product(nn.Module):
    """`inputs @ weight.T`."""

    rotation: Tensor
    levels: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        rotation = _hadamard(math.gcd(ROTATED_BLOCK, weight.shape[1])).to(weight)
        levels, scales = _quantize(weight.detach(), rotation)
        for name, value in {"rotation": rotation, "levels": levels.T, "scales": scales.T}.items():
            self.register_buffer(name, value.contiguous(), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantize(inputs.flatten(0, -2), self.rotation)
        return (torch._int_mm(levels, self.levels) * scales * self.scales).unflatten(0, inputs.shape[:-1])


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, product: _Product, transposed: _Product) -> Tensor:
        context.transposed = transposed
        return product.forward(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed.forward(gradient), None, None


def _quantize(rows: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    rotated = (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)
    scales = rotated.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
    return (rotated * scales.reciprocal()).round().to(torch.int8), scales


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)
