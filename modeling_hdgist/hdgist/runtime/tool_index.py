"""Rank tools for a request by BM25 and sentence embeddings."""

import re
from collections.abc import Iterable, Mapping, Sequence

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray

from ..gist_cache import GistCache, content_key
from ..tools import Tool
from .embedder import EMBEDDER, EMBEDDER_REVISION, Vector, embed

KEYWORD_WEIGHT = 0.1  # of BM25 scaled to its best match, beside a cosine
EARLIER_REQUEST_WEIGHT = 0.6  # "and in Rome?" names no tool

END_CHARACTERS = 10_000  # of a longer request, only the two ends are read
TAIL_CHARACTERS = 300
_STOPWORDS = frozenset(STOPWORDS_EN_PLUS)

Embedding = NDArray[np.float16]


class ToolIndex:
    """A fixed set of tools, in the order of their names, so that ties never depend on how they were listed."""

    def __init__(self, tools: Iterable[Tool], cache: GistCache, known: Mapping[Tool, Embedding] | None = None) -> None:
        """`known` holds embeddings from an earlier index."""
        self.tools = sorted(tools, key=lambda tool: tool.name)
        known = known or {}
        self.embeddings = {tool: known[tool] if tool in known else _embedding(tool, cache) for tool in self.tools}
        self._matrix = np.array(list(self.embeddings.values()), np.float32)
        self._bm25 = bm25s.BM25()
        if self.tools:
            self._bm25.index([_keywords(_text(tool)) or ["_"] for tool in self.tools], show_progress=False)

    def rank(self, requests: Sequence[str], count: int) -> list[tuple[Tool, float]]:
        """The best matches for the last of a user's requests, read in the light of the one before it."""
        if not self.tools:
            return []
        scores = self.fused_scores(requests[-1])
        if len(requests) > 1:
            scores = np.maximum(scores, EARLIER_REQUEST_WEIGHT * self.fused_scores(requests[-2]))
        return [(self.tools[index], float(scores[index])) for index in np.argsort(-scores, kind="stable")[:count]]

    def fused_scores(self, request: str) -> Vector:
        if len(request) > 2 * END_CHARACTERS:
            request = f"{request[:END_CHARACTERS]} {request[-END_CHARACTERS:]}"
        keywords = self.keyword_scores(request)
        return self.embedding_scores(request) + KEYWORD_WEIGHT * keywords / (keywords.max() or 1)

    def keyword_scores(self, request: str) -> Vector:
        words = _keywords(request)
        return np.asarray(self._bm25.get_scores(words)) if words else np.zeros(len(self.tools), np.float32)

    def embedding_scores(self, request: str) -> Vector:
        # The embedder reads only the start of a text, and after a pasted document the request comes last.
        texts = [request, request[-TAIL_CHARACTERS:]] if len(request) > 2 * TAIL_CHARACTERS else [request]
        # Not `@`, whose BLAS threads would go on spinning while the decoder needs the cores.
        scores: Vector = np.max([np.einsum("tw,w->t", self._matrix, embed(text)) for text in texts], axis=0)
        return scores


def _embedding(tool: Tool, cache: GistCache) -> Embedding:
    text = _text(tool)
    key = content_key(EMBEDDER, EMBEDDER_REVISION, text)
    cached = cache.get(key)
    return cache.put(key, embed(text)) if cached is None else cached


def _text(tool: Tool) -> str:
    arguments = " ".join(_words(" ".join(tool.parameters.get("properties", {}))))
    return f"{' '.join(_words(tool.name))}: {tool.description} {arguments}"


def _keywords(text: str) -> list[str]:
    return [word for word in _words(text) if word not in _STOPWORDS]


def _words(text: str) -> list[str]:
    """Lower-case words, with snake_case and camelCase names split."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
