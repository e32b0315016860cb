"""How a projection becomes an integer product, for the fast path and for int8 training alike.

The quickest kernels take one scale for a whole row, where an outlier would round its neighbours to zero. Both operands
are therefore rotated first by a block Hadamard matrix, which spreads outliers and cancels in the product.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROTATED_BLOCK = 64
INPUT_LEVELS, INPUT_ZERO = 127, 128  # unsigned inputs have the quickest kernels
WEIGHT_LEVELS = 63  # without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights would overflow
_ROWS_AT_ONCE = 4096


def rotation(width: int) -> NDArray[np.float32]:
    """The orthogonal matrix for each block of a row that is so wide."""
    matrix: NDArray[Any] = np.ones((1, 1))
    while len(matrix) < math.gcd(ROTATED_BLOCK, width):
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return (matrix / math.sqrt(len(matrix))).astype(np.float32)


def quantize(weight: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """The rotated rows as whole numbers, and a scale for each."""
    matrix = rotation(weight.shape[1])
    levels, scales = np.empty(weight.shape, np.int8), np.empty(len(weight), np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rotated = (weight[rows].astype(np.float32).reshape(-1, len(matrix)) @ matrix).reshape(weight[rows].shape)
        scales[rows] = np.maximum(np.abs(rotated).max(1), 1e-12) / WEIGHT_LEVELS
        levels[rows] = np.rint(rotated / scales[rows, None])
    return levels, scales
