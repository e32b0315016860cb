"""Each tool's kept keys and values, by content, in memory and on disk. Losing an entry only costs time."""

import hashlib
import json
import os
import warnings
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .files import write_atomically

CACHE_FORMAT_VERSION = 1
MEMORY_BYTES = 256 * 2**20
DISK_BYTES = 4 * 2**30

Entry = NDArray[np.float16]


def content_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([CACHE_FORMAT_VERSION, *parts]).encode()).hexdigest()


class GistCache:
    """Both levels drop the least recently used entries. Processes may share the folder."""

    def __init__(self, folder: Path | None, memory_bytes: int = MEMORY_BYTES, disk_bytes: int = DISK_BYTES) -> None:
        self.folder, self.memory_bytes, self.disk_bytes = folder, memory_bytes, disk_bytes
        self._memory: OrderedDict[str, Entry] = OrderedDict()
        self._in_memory = 0
        self._on_disk: int | None = None  # unknown until the first write
        self._writable = True

    def get(self, key: str) -> Entry | None:
        if key in self._memory:
            self._memory.move_to_end(key)
            return self._memory[key]
        entry = self._read(key)
        if entry is not None:
            self._remember(key, entry)
        return entry

    def put(self, key: str, values: NDArray[Any]) -> Entry:
        """Returns the entry as stored, so that a first use and a later one see the same 16-bit numbers."""
        entry = np.ascontiguousarray(values, dtype=np.float16)
        self._remember(key, entry)
        if self.folder and self._writable:
            try:
                self._write(self.folder, key, entry)
            except OSError as error:
                self._writable = False
                warn_unwritable(self.folder, error)
        return entry

    def _remember(self, key: str, entry: Entry) -> None:
        entry.flags.writeable = False
        self._in_memory += 0 if key in self._memory else entry.nbytes
        self._memory[key] = entry
        while self._in_memory > self.memory_bytes:
            self._in_memory -= self._memory.popitem(last=False)[1].nbytes

    def _read(self, key: str) -> Entry | None:
        if self.folder is None:
            return None
        path = self.folder / f"{key}.safetensors"
        try:
            with safe_open(path, "numpy") as file:
                entry: Entry | None = file.get_tensor("entry") if file.metadata() == _metadata(key) else None
        except (OSError, SafetensorError):
            return None
        with suppress(OSError):
            os.utime(path)
        return entry

    def _write(self, folder: Path, key: str, entry: Entry) -> None:
        content = save({"entry": entry}, _metadata(key))
        write_atomically(folder / f"{key}.safetensors", content)
        if self._on_disk is None or self._on_disk + len(content) > self.disk_bytes:
            self._on_disk = _trim(folder, self.disk_bytes)
        else:
            self._on_disk += len(content)


def warn_unwritable(folder: Path, error: OSError) -> None:
    # One text from one line, so that Python shows it once however many caches fail.
    warnings.warn(
        f"cannot write to hdgist's cache in {folder.parent} ({error.strerror}), so work will be repeated; "
        "set HDGIST_CACHE to a folder with room",
        stacklevel=1,
    )


def _metadata(key: str) -> dict[str, str]:
    return {"format_version": str(CACHE_FORMAT_VERSION), "key": key}


def _trim(folder: Path, limit: int) -> int:
    """Returns the folder's size. Over the limit it goes down to nine tenths, so that trimming is rare."""
    files = []
    for path in folder.glob("*.safetensors*"):
        with suppress(FileNotFoundError):  # another process got there first
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = sum(size for _, size, _ in files)
    target = limit if total <= limit else 0.9 * limit
    for _, size, path in sorted(files):
        if total <= target:
            break
        path.unlink(missing_ok=True)
        total -= size
    return total
