"""`HDGistToolSelector`: find the few tools that fit a request among thousands."""

import json
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hdgist.errors import HDGistError, RequestError, ToolError
from hdgist.files import cache_folder, write_atomically
from hdgist.gist_cache import GistCache
from hdgist.loading.checkpoint import DEFAULT
from hdgist.runtime.caller import shared_caller
from hdgist.runtime.embedder import EMBEDDER_REVISION
from hdgist.runtime.tool_index import ToolIndex
from hdgist.tools import Tool, parse_tools

from .tools import as_tool

TOOLSET_FORMAT_VERSION = 1
RERANKED = 8
GIST_WEIGHT = 0.25  # of the model's probability of calling a tool, beside its retrieval score


class HDGistToolSelector:
    """Ranks by BM25 and sentence embeddings. With `rerank`, `model` then weighs the best few by their gists."""

    def __init__(self, tools: Iterable[Any] = (), *, rerank: bool = False, model: str = DEFAULT) -> None:
        self.rerank, self.model = rerank, model
        self._lock = threading.Lock()
        self._cache = GistCache(cache_folder() / "gists")
        self._index = ToolIndex(parse_tools(map(as_tool, tools)), self._cache)

    @property
    def tools(self) -> list[Tool]:
        return list(self._index.tools)

    def select(self, request: str, k: int = 5, *, earlier: Sequence[str] = ()) -> list[tuple[str, float]]:
        """The `k` best tools' names and scores, best first. `earlier` requests explain a follow-up."""
        if not request.strip():
            raise RequestError("the request is empty")
        if k < 1:
            raise RequestError(f"k must be at least 1, not {k}")
        requests = [*earlier[-1:], request]
        ranked = self._index.rank(requests, max(k, RERANKED))
        scores = {tool.name: score for tool, score in ranked}
        if self.rerank and ranked:
            messages = [{"role": "user", "content": text} for text in requests]
            candidates = [tool for tool, _ in ranked[:RERANKED]]
            for name, probability in shared_caller(self.model).tool_probabilities(messages, candidates).items():
                scores[name] += GIST_WEIGHT * probability
        return sorted(scores.items(), key=lambda item: -item[1])[:k]

    def add(self, tools: Iterable[Any]) -> None:
        """Only the new tools are embedded. To change a tool, remove it first."""
        with self._lock:
            self._replace(parse_tools([*map(as_tool, tools), *self._index.tools]))

    def remove(self, names: str | Iterable[str]) -> None:
        leaving = {names} if isinstance(names, str) else set(names)
        with self._lock:
            if unknown := leaving - {tool.name for tool in self._index.tools}:
                raise ToolError(f"there is no tool named {sorted(unknown)[0]!r} to remove")
            self._replace([tool for tool in self._index.tools if tool.name not in leaving])

    def save(self, path: str | os.PathLike[str]) -> None:
        """One safetensors file with the tools, their embeddings and the settings."""
        saved = {
            "format_version": TOOLSET_FORMAT_VERSION,
            "embedder": EMBEDDER_REVISION,
            "settings": {"rerank": self.rerank, "model": self.model},
            "tools": [tool.as_dict() for tool in self._index.tools],
        }
        embeddings = np.array(list(self._index.embeddings.values()), np.float16)
        write_atomically(Path(path), save({"embeddings": embeddings}, {"toolset": json.dumps(saved)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with safe_open(path, "numpy") as file:
                saved = json.loads((file.metadata() or {})["toolset"])
                if saved["format_version"] > TOOLSET_FORMAT_VERSION:
                    raise HDGistError(f"{path} has format version {saved['format_version']}; upgrade hdgist")
                embeddings = file.get_tensor("embeddings")
        except (KeyError, OSError, SafetensorError) as error:
            raise HDGistError(f"{path} is not a saved toolset: {error}") from None
        selector, tools = cls(**saved["settings"]), parse_tools(saved["tools"])
        known = dict(zip(tools, embeddings, strict=True)) if saved["embedder"] == EMBEDDER_REVISION else {}
        selector._index = ToolIndex(tools, selector._cache, known)
        return selector

    def _replace(self, tools: list[Tool]) -> None:
        # A new index, so that a `select` in another thread finishes on the old one.
        self._index = ToolIndex(tools, self._cache, self._index.embeddings)
