"""Readers of training data. Each yields groups of tools and conversations."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ..corpus import Group
from .acebench import read_acebench
from .apibench import read_apibench
from .logs import read_logs
from .seal_tools import read_seal_tools
from .sgd import read_sgd, read_sgd_turns
from .written import read_written

# A public set is read from the data folder, and a user's logs from their own path.
PUBLIC_READERS: dict[str, Callable[[Path], Iterable[Group]]] = {
    "acebench": read_acebench,
    "apibench": read_apibench,
    "seal-tools": read_seal_tools,
    "sgd": read_sgd,
    "sgd-turns": read_sgd_turns,
    "written": read_written,
}

__all__ = ["PUBLIC_READERS", "read_logs"]
