"""Run the layers with torch: the reference, and the path for GPUs."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

from .backend import TOKEN_AXIS, Logits, States


class TorchBackend:
    """A view of the model as it is now. Make a new one after its weights or adapters change."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.max_positions: int = model.config.text_config.max_position_embeddings
        self.fingerprint = self._fingerprint()

    def open(self, past: Sequence[States]) -> "TorchContext":
        return TorchContext(self.model, past)

    @torch.no_grad()
    def _fingerprint(self) -> str:
        """Version counters miss writes through `.data`, as in a PEFT merge, so the weights themselves are summed."""
        digest = hashlib.sha256(f"torch {self.model.dtype} {self.model.device.type}".encode())
        for weight in self.model.parameters():
            if not weight.is_meta:
                bits = weight.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[weight.itemsize])
                digest.update(bits.sum(-1, dtype=bits.dtype).cpu().numpy().tobytes())
        # A short pass shows what no weight does: the config, and which adapters are switched on.
        ids, probe = self.model.vocabulary.learned_ids, self.open([])
        probe.run(ids, range(len(ids)), np.tri(len(ids), dtype=np.bool_), predict=[])
        digest.update(probe.states(range(len(ids))).tobytes())
        return digest.hexdigest()


class TorchContext:
    def __init__(self, model: Any, past: Sequence[States]) -> None:
        self._model, self._cache = model, DynamicCache()
        self.extend(past)

    def extend(self, past: Sequence[States]) -> None:
        if past:
            model, joined = self._model, torch.from_numpy(np.concatenate(past, TOKEN_AXIS, dtype=np.float32))
            for index, (layer, states) in enumerate(zip(model.model.layers, joined, strict=True)):
                device = next(layer.parameters()).device
                keys, values = states.to(model.device if device.type == "meta" else device, model.dtype)
                self._cache.update(keys[None], values[None], index)

    @torch.no_grad()
    def run(
        self, ids: Sequence[int], positions: Sequence[int], visible: NDArray[np.bool_], predict: Sequence[int]
    ) -> list[Logits]:
        inputs = (torch.tensor(row, device=self._model.device)[None] for row in (ids, positions, visible))
        hidden = self._model.decode(*inputs, cache=self._cache).last_hidden_state
        return list(self._model.head(hidden[0, list(predict)]).float().cpu().numpy())

    def truncate(self, slots: int) -> None:
        if surplus := self._cache.get_seq_length() - slots:
            self._cache.crop(-surplus)

    def states(self, slots: Sequence[int]) -> States:
        chosen = list(slots)
        layers = [
            torch.cat([layer.keys[:, :, chosen], layer.values[:, :, chosen]]).cpu() for layer in self._cache.layers
        ]
        return torch.stack(layers).float().numpy()
