"""Where a model came from and how it scored. Training writes it, `eval --record` adds to it, and cards show it."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import metadata_load

from ..errors import CheckpointError
from ..files import write_atomically
from .checkpoint import Checkpoint, read_object

PROVENANCE = "provenance.json"
PROVENANCE_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Provenance:
    base: str | None = None  # a Hub id; a local folder's path is nobody else's business
    base_licence: str | None = None
    data: list[str] = field(default_factory=list)  # credits, as Markdown
    training_tokens: int = 0
    results: list[dict[str, Any]] = field(default_factory=list)
    format_version: int = PROVENANCE_FORMAT_VERSION

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Provenance":
        if (file := checkpoint.own_folder / PROVENANCE).exists():
            saved = read_object(file)
            if saved.get("format_version", 1) > PROVENANCE_FORMAT_VERSION:
                raise CheckpointError(f"{file} has format version {saved['format_version']}; upgrade hdgist")
            return cls(**saved)
        card: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            card = metadata_load(checkpoint.folder / "README.md") or {}
        return cls(None if Path(checkpoint.source).is_dir() else checkpoint.source, card.get("license"))

    def save(self, folder: Path) -> None:
        write_atomically(folder / PROVENANCE, (json.dumps(asdict(self), indent=2) + "\n").encode())
