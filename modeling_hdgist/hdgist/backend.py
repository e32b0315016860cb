"""What the decoding loop needs from whatever runs the layers: torch or ONNX Runtime."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

States = NDArray[np.floating[Any]]  # [layers, key or value, key heads, tokens, head width]
Logits = NDArray[np.float32]  # [vocabulary]

TOKEN_AXIS = 3


class Context(Protocol):
    """The keys and values of one request. A slot is a token's place in it, which says nothing of its position."""

    def run(
        self, ids: Sequence[int], positions: Sequence[int], visible: NDArray[np.bool_], predict: Sequence[int]
    ) -> list[Logits]:
        """Append tokens. `visible` is [new, all slots]. Returns logits after the new tokens that `predict` indexes."""

    def extend(self, past: Sequence[States]) -> None:
        """Append copies of these states, for the next `run` to see."""

    def truncate(self, slots: int) -> None:
        """Keep only so many slots."""

    def states(self, slots: Sequence[int]) -> States:
        """A copy of some slots."""


class Backend(Protocol):
    fingerprint: str  # changes with the weights, the runtime and the precision
    max_positions: int

    def open(self, past: Sequence[States]) -> Context:
        """A context that starts with copies of these states."""
