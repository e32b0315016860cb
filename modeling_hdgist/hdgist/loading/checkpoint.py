"""A model on disk or on the Hub, read with numpy alone: a merged checkpoint, or a PEFT adapter on a base."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from ..errors import CheckpointError, HDGistError
from ..families import check_family
from ..gist_format import GistFormat
from ..vocabulary import Vocabulary
from .bases import GIST_EMBEDDINGS, Weights, chat_syntax, convert_weights, decoder_config
from .folders import locate
from .json_files import read_json

DEFAULT = "default"
DEFAULT_FOLDER = Path(__file__).parent.parent / "default_adapter"

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
ADAPTER_FORMAT = "gist_format.json"
BASE_HASH = "base_sha256"  # in the metadata of the adapter's weights
_PEFT_PREFIX = "base_model.model."
_UNMERGEABLE_OPTIONS = ("use_dora", "use_rslora", "rank_pattern", "alpha_pattern", "fan_in_fan_out")

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path  # whole weights: a stock base, or a merged hdgist model
    source: str  # the Hub id or folder that they came from
    revision: str | None = None
    adapter: Path | None = None
    settings: dict[str, Any] | None = None  # the gist format, where `folder` is a stock base

    @classmethod
    def open(cls, model: Source | None = None, revision: str | None = None) -> "Checkpoint":
        """A trained model: a folder or a Hub id (NAME or NAME@REVISION), merged or an adapter; by default, ours."""
        source, revision = _split_revision(DEFAULT_FOLDER if model in (None, DEFAULT) else model, revision)
        folder = locate(source, revision)
        checkpoint = cls(folder, source, revision)
        if (folder / ADAPTER_CONFIG).exists():
            has_format = (folder / ADAPTER_FORMAT).exists()
            settings = GistFormat.from_dict(read_object(folder / ADAPTER_FORMAT)).as_dict() if has_format else None
            peft = read_object(folder / ADAPTER_CONFIG)
            if base := peft.get("base_model_name_or_path"):
                base = str(folder / base) if (folder / base).is_dir() else base
                checkpoint = cls(locate(base, peft.get("revision")), base, peft.get("revision"), folder, settings)
                if (checkpoint.folder / ADAPTER_CONFIG).exists():
                    raise CheckpointError(
                        f"{source} is an adapter on another adapter; `hdgist export` {base}, and name the exported "
                        f"folder as base_model_name_or_path in {ADAPTER_CONFIG}"
                    )
        if not checkpoint.settings and not ((checkpoint.folder / "config.json").exists() and checkpoint.is_merged):
            raise CheckpointError(
                f"{source} is not an hdgist model: it has neither {ADAPTER_FORMAT} nor a config.json of type 'hdgist'"
            )
        return checkpoint

    @classmethod
    def untrained(cls, base: Source, revision: str | None = None, **settings: Any) -> "Checkpoint":
        """A stock base with gist tokens added, ready for training."""
        source, revision = _split_revision(base, revision)
        return cls(locate(source, revision), source, revision, settings=settings)

    @property
    def own_folder(self) -> Path:
        """The folder that was opened: the adapter's, if there is one."""
        return self.adapter or self.folder

    @cached_property
    def _config(self) -> dict[str, Any]:
        return read_object(self.folder / "config.json")

    @property
    def is_merged(self) -> bool:
        return self._config.get("model_type") == "hdgist"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        file = self.folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # the only type that tokenizers raises
            raise CheckpointError(f"cannot read {file}: {error}") from None
        settings = self._config["gist_format"] if self.is_merged else chat_syntax(tokenizer) | (self.settings or {})
        return Vocabulary(tokenizer, GistFormat.from_dict(settings))

    @cached_property
    def decoder_config(self) -> dict[str, Any]:
        config = self._config["text_config"] if self.is_merged else decoder_config(self._config, self.vocabulary)
        check_family(config["model_type"])
        if (tool_span := self.vocabulary.format.tool_span) >= config["max_position_embeddings"]:
            raise CheckpointError(f"a tool_span of {tool_span:,} leaves {self.source} no room for a conversation")
        return dict(config)

    def base_weights(self) -> Weights:
        """The weights under the adapter, in the precision in which they are stored."""
        if self.adapter and _metadata(self.adapter / ADAPTER_WEIGHTS).get(BASE_HASH, self.base_hash) != self.base_hash:
            raise CheckpointError(
                f"the adapter in {self.adapter} is for another base: it was not trained on the weights of {self.source}"
            )
        weights = {name: weight for file in self._weight_files() for name, weight in _load(file).items()}
        return weights if self.is_merged else convert_weights(weights, self.vocabulary)

    def weights(self) -> Weights:
        """All weights. Those that the adapter changes are merged in float32."""
        weights = self.base_weights()
        if self.adapter:
            self._merge(self.adapter, weights)
        return weights

    @cached_property
    def base_hash(self) -> str:
        """The SHA-256 of each file of the weights under the adapter."""
        return ",".join(map(_content_hash, self._weight_files()))

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the weights, the config or the vocabulary do."""
        files = [self.folder / "config.json", self.folder / "tokenizer.json"]
        if self.adapter:
            files += [self.adapter / ADAPTER_CONFIG, self.adapter / ADAPTER_WEIGHTS]
        identity = [self.vocabulary.format.as_dict(), self.base_hash, *map(_content_hash, files)]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]

    def _weight_files(self) -> list[Path]:
        if (self.folder / "model.safetensors").exists():
            return [self.folder / "model.safetensors"]
        if not (shards := sorted(self.folder.glob("model-*-of-*.safetensors"))):
            raise CheckpointError(f"{self.source} has no model.safetensors; other formats are never unpickled")
        return shards

    def _merge(self, folder: Path, weights: Weights) -> None:
        peft = read_object(folder / ADAPTER_CONFIG)
        if options := [option for option in _UNMERGEABLE_OPTIONS if peft.get(option)]:
            raise CheckpointError(f"{folder} is not a plain LoRA adapter: it sets {', '.join(options)}")
        stored = _load(folder / ADAPTER_WEIGHTS)
        adapter = {name.removeprefix(_PEFT_PREFIX): weight.astype(np.float32) for name, weight in stored.items()}

        def fitting(name: str, shape: tuple[int, ...]) -> str:
            if name not in weights or weights[name].shape != shape:
                raise CheckpointError(
                    f"the adapter in {folder} is for another base: {self.source} has no {name} {shape}"
                )
            return name

        for name, weight in adapter.items():
            if name.endswith(".lora_A.weight"):
                change = adapter[name.replace("lora_A", "lora_B")] @ weight * (peft["lora_alpha"] / peft["r"])
                target = fitting(name.replace(".lora_A", ""), change.shape)
                weights[target] = weights[target].astype(np.float32) + change
            elif not name.endswith(".lora_B.weight"):
                weights[fitting(name, weight.shape)] = weight
        if GIST_EMBEDDINGS not in adapter and not self.is_merged:
            raise CheckpointError(f"the adapter in {folder} has no gist embeddings")


def read_object(file: Path) -> dict[str, Any]:
    try:
        content = read_json(file)
    except HDGistError as error:
        raise CheckpointError(str(error)) from None
    if not isinstance(content, dict):
        raise CheckpointError(f"{file} must hold a JSON object")
    return content


def _split_revision(model: Source | None, revision: str | None) -> tuple[str, str | None]:
    source, _, named = str(model).partition("@")
    return (source, named) if named and not Path(str(model)).exists() else (str(model), revision)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"cannot read {file}: {error}") from None


def _load(file: Path) -> Weights:
    import ml_dtypes  # noqa: F401  (teaches numpy bfloat16; slow to import, and a cached graph needs no weights)

    with _reading(file):
        return load_file(file)


def _metadata(file: Path) -> dict[str, str]:
    with _reading(file), safe_open(file, "numpy") as opened:
        return opened.metadata() or {}


def _content_hash(file: Path) -> str:
    target = file.parent / file.readlink() if file.is_symlink() else file
    if target.parent.name == "blobs":  # the Hub's cache names a file by its hash, which saves reading 700 MB
        return target.name
    with _reading(file), target.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
