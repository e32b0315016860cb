"""The frozen projections in int8, forward and backward, for x86 CPUs that have no bfloat16."""

from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from hdgist.errors import HDGistError
from hdgist.runtime.quantization import INPUT_LEVELS, INPUT_ZERO, WEIGHT_LEVELS, rotation

_WEIGHT_LEVELS = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else WEIGHT_LEVELS


def use_int8_projections(model: nn.Module) -> None:
    """The adapter itself, attention and the loss stay in float32."""
    if torch.cuda.is_available() or not torch.cpu.get_capabilities().get("avx2"):
        raise HDGistError("precision int8 is for x86 CPUs; use bfloat16 on a GPU, and float32 on other CPUs")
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


class _Product:
    """`inputs @ weight.T`."""

    def __init__(self, weight: Tensor) -> None:
        self.rotation = torch.from_numpy(rotation(weight.shape[1]))
        levels, scales = _quantize(weight.detach(), self.rotation, _WEIGHT_LEVELS)
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.scales = scales.flatten()

    def forward(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantize(inputs.flatten(0, -2), self.rotation, INPUT_LEVELS)
        outputs: Tensor = _multiply((levels + INPUT_ZERO).to(torch.uint8), self.packed, self.scales) * scales
        return outputs.unflatten(0, inputs.shape[:-1])


# An operator of our own, since `torch.compile` takes oneDNN's only with weights that are constants.
@torch.library.custom_op("hdgist::int8_product", mutates_args=())
def _multiply(inputs: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
        inputs, 1.0, INPUT_ZERO, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return outputs


_multiply.register_fake(lambda inputs, packed, scales: scales.new_empty(inputs.shape[0], scales.shape[0]))


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, product: _Product, transposed: _Product) -> Tensor:
        context.transposed = transposed
        return product.forward(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed.forward(gradient), None, None


def _quantize(rows: Tensor, matrix: Tensor, top_level: int) -> tuple[Tensor, Tensor]:
    rotated = (rows.reshape(-1, len(matrix)) @ matrix).view(rows.shape)
    scales = rotated.abs().amax(1, keepdim=True).clamp(min=1e-30) / top_level
    return (rotated * scales.reciprocal()).round(), scales
