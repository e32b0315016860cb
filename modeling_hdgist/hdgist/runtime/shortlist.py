"""Narrow a large catalogue to the few tools that the model chooses among."""

from collections.abc import Collection, Sequence
from functools import lru_cache

from ..gist_cache import GistCache
from ..messages import Turn
from ..tools import Tool
from .tool_index import ToolIndex

REMEMBERED_CATALOGUES = 8


class Shortlist:
    def __init__(self, cache: GistCache) -> None:
        self._indexed = lru_cache(REMEMBERED_CATALOGUES)(lambda tools: ToolIndex(tools, cache))

    def index(self, tools: Sequence[Tool]) -> ToolIndex:
        return self._indexed(frozenset(tools))

    def pick(self, tools: Sequence[Tool], turns: Sequence[Turn], size: int, kept: Collection[str]) -> dict[Tool, float]:
        """The `size` best matches for the latest request, those `kept`, and those used since the request before."""
        asked = [index for index, turn in enumerate(turns) if turn.role == "user"][-2:] or [len(turns) - 1]
        used = {call.name for turn in turns[asked[0] :] for call in turn.calls} | set(kept)
        ranked = self.index(tools).rank([turns[index].text for index in asked], len(tools) if used else size)
        return {tool: match for place, (tool, match) in enumerate(ranked) if place < size or tool.name in used}
