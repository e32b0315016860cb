"""Narrow a large catalogue to a few candidates, by BM25 and sentence embeddings. The model chooses among them."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import bm25s
import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from ..gist_cache import GistCache, content_key
from ..loading.folders import locate
from ..messages import Turn
from ..tools import Tool
from .onnx_backend import open_session

EMBEDDER = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX
EMBEDDER_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
EMBEDDER_TOKENS = 256

BM25_WEIGHT = 0.15  # of a score scaled to the best match, beside a cosine
EARLIER_REQUEST_WEIGHT = 0.3  # "and in Rome?" names no tool
REMEMBERED_CATALOGUES = 8

Scores = NDArray[np.float32]


class Embedder:
    @cached_property
    def _folder(self) -> Path:
        return locate(EMBEDDER, EMBEDDER_REVISION, ("tokenizer.json", "onnx/model.onnx"))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(EMBEDDER_TOKENS)
        return tokenizer

    @cached_property
    def _session(self) -> InferenceSession:
        return open_session(self._folder / "onnx/model.onnx", spin=False)

    def embed(self, text: str) -> Scores:
        ids = np.array([self._tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Scores = self._session.run(None, inputs)[0][0].mean(0)
        return mean / np.linalg.norm(mean)


class Shortlist:
    def __init__(self, cache: GistCache) -> None:
        self._cache, self._embedder = cache, Embedder()
        self._indexed = lru_cache(REMEMBERED_CATALOGUES)(self._index)

    def prepare(self, tools: Sequence[Tool]) -> tuple[Tool, ...]:
        """Index the tools in the order of their names, so that ties never depend on how they were listed."""
        ordered = tuple(sorted(tools, key=lambda tool: tool.name))
        self._indexed(ordered)
        return ordered

    def pick(self, tools: Sequence[Tool], turns: Sequence[Turn], size: int) -> list[Tool]:
        """The `size` best matches for the latest request, and the tools used since the request before it."""
        asked = [index for index, turn in enumerate(turns) if turn.role == "user"][-2:] or [len(turns) - 1]
        ordered = self.prepare(tools)
        scores = self.scores(ordered, turns[asked[-1]].text)
        if len(asked) > 1:
            scores += EARLIER_REQUEST_WEIGHT * self.scores(ordered, turns[asked[0]].text)
        best = [ordered[index] for index in np.argsort(-scores, kind="stable")[:size]]
        used = {call.name for turn in turns[asked[0] :] for call in turn.calls}
        return best + [tool for tool in ordered if tool.name in used and tool not in best]

    def scores(self, tools: tuple[Tool, ...], request: str) -> Scores:
        embeddings, keywords = self._indexed(tools)
        lexical = keywords.get_scores(_words(request) or [""])
        scores: Scores = embeddings @ self._embedder.embed(request) + BM25_WEIGHT * lexical / (lexical.max() or 1)
        return scores

    def _index(self, tools: tuple[Tool, ...]) -> tuple[Scores, bm25s.BM25]:
        texts = [f"{' '.join(_words(tool.name))}: {tool.description}" for tool in tools]
        keywords = bm25s.BM25()
        arguments = [" ".join(tool.parameters.get("properties", {})) for tool in tools]
        documents = [_words(f"{text} {names}") or ["_"] for text, names in zip(texts, arguments, strict=True)]
        keywords.index(documents, show_progress=False)
        return np.array([self._embedding(text) for text in texts], np.float32), keywords

    def _embedding(self, text: str) -> NDArray[np.float16]:
        key = content_key(EMBEDDER, EMBEDDER_REVISION, text)
        cached = self._cache.get(key)
        return self._cache.put(key, self._embedder.embed(text)) if cached is None else cached


def _words(text: str) -> list[str]:
    """Lower-case words, with snake_case and camelCase names split."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
