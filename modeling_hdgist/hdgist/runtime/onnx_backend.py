"""Run the layers with ONNX Runtime and int8 weights: the default on a CPU."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..backend import TOKEN_AXIS, Logits, States
from .geometry import EMBEDDING_FILE, GRAPH_FILE, Geometry

SPARE_SLOTS = 128
_HIDDEN = np.float32(-1e30)


def open_session(path: Path, *, spin: bool = True) -> onnxruntime.InferenceSession:
    """A session that is seldom run must not `spin`: its idle threads would take the cores from the decoder."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    threads = os.environ.get("OMP_NUM_THREADS", "")  # as for torch; 0 is one for each core
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    options.log_severity_level = 4  # failures are raised; they need not be printed too
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class OnnxBackend:
    def __init__(self, folder: Path, geometry: Geometry, fingerprint: str) -> None:
        self.geometry, self.fingerprint, self.max_positions = geometry, fingerprint, geometry.max_positions
        self.session = open_session(folder / GRAPH_FILE)
        self.embeddings = np.load(folder / EMBEDDING_FILE, mmap_mode="r")  # a request touches few rows
        self.frequencies = geometry.rope_theta ** -(np.arange(0, geometry.head_width, 2) / geometry.head_width)

    def open(self, past: Sequence[States]) -> "OnnxContext":
        return OnnxContext(self, past)


class OnnxContext:
    """Keys and values live in one buffer, which the attention operator extends in place."""

    def __init__(self, backend: OnnxBackend, past: Sequence[States]) -> None:
        self._backend, self._binding = backend, backend.session.io_binding()
        self._arriving = list(past)  # copied at the next pass, when the size of the buffer is known
        self._buffer, self._length = self._empty(0), 0

    def run(
        self, ids: Sequence[int], positions: Sequence[int], visible: NDArray[np.bool_], predict: Sequence[int]
    ) -> list[Logits]:
        backend, slots = self._backend, visible.shape[1]
        if slots > self._buffer.shape[TOKEN_AXIS]:
            self._grow(slots + max(SPARE_SLOTS, slots // 4))
        if self._arriving:
            np.concatenate(self._arriving, TOKEN_AXIS, out=self._buffer[..., self._length : slots - len(ids), :])
            self._arriving.clear()
        angles = np.outer(positions, backend.frequencies)
        inputs = {
            "embeddings": backend.embeddings[None, ids].astype(np.float32) * backend.geometry.embedding_multiplier,
            "cos": np.cos(angles).astype(np.float32),
            "sin": np.sin(angles).astype(np.float32),
            "bias": np.where(visible, np.float32(0), _HIDDEN)[None, None],
            "last_slot": np.array([slots - 1], np.int32),
            "slots": np.array([slots], np.int32),
            "predicting": np.array(predict, np.int64),
        }
        for name, values in inputs.items():
            self._binding.bind_cpu_input(name, values)
        self._binding.bind_output("logits")
        backend.session.run_with_iobinding(self._binding)
        self._length = slots
        return list(self._binding.get_outputs()[-1].numpy()[0].copy())

    def extend(self, past: Sequence[States]) -> None:
        self._arriving += past

    def truncate(self, slots: int) -> None:
        self._length = slots

    def states(self, slots: Sequence[int]) -> States:
        return self._buffer.take(slots, TOKEN_AXIS)

    def _empty(self, capacity: int) -> States:
        geometry = self._backend.geometry
        return np.zeros((geometry.layers, 2, geometry.key_heads, capacity, geometry.head_width), np.float32)

    def _grow(self, capacity: int) -> None:
        buffer = self._empty(capacity)
        buffer[..., : self._length, :] = self._buffer[..., : self._length, :]
        self._buffer = buffer
        for name, cache in zip(
            self._backend.geometry.cache_names, buffer.reshape(-1, 1, *buffer.shape[2:]), strict=True
        ):
            place = ("cpu", 0, np.float32, cache.shape, cache.ctypes.data)
            self._binding.bind_input(f"past.{name}", *place)
            self._binding.bind_output(f"present.{name}", *place)
