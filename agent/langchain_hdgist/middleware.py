"""`HDGistToolSelectorMiddleware`: show any chat model only the tools that fit the conversation."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.tools import BaseTool, tool

from hdgist.errors import RequestError, ToolError
from hdgist.loading.checkpoint import DEFAULT
from hdgist.tools import Tool

from .selector import HDGistToolSelector
from .tools import as_tool

REMEMBERED_CATALOGUES = 4


@tool("search_tools")
def _search_tools(query: str) -> str:
    """Find more tools when none of those listed fits. Say in the query what the tool should do."""
    return f"The tools that best match {query!r} are now in your list of tools."


class HDGistToolSelectorMiddleware(AgentMiddleware):
    """The choice follows from the messages alone, so one instance serves any number of conversations.

    Args:
        max_tools: How many tools a request, or a search, selects.
        always_include: Names of tools that are always shown, beyond `max_tools`.
        search_tools: Give the model a `search_tools` tool, with which it can recover from a miss.
        append_only: Never drop or reorder a tool within a conversation, so that a provider's prompt cache survives.
        rerank: As for `HDGistToolSelector`, as is `model`.
    """

    def __init__(
        self,
        max_tools: int = 5,
        *,
        always_include: Sequence[str] = (),
        search_tools: bool = False,
        append_only: bool = False,
        rerank: bool = False,
        model: str = DEFAULT,
    ) -> None:
        super().__init__()
        if max_tools < 1:
            raise RequestError(f"max_tools must be at least 1, not {max_tools}")
        self.max_tools, self.always_include, self.append_only = max_tools, list(always_include or ()), append_only
        self.tools = [_search_tools] if search_tools else []
        self._selector = lru_cache(REMEMBERED_CATALOGUES)(partial(HDGistToolSelector, rerank=rerank, model=model))
        self._lock = threading.Lock()

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        return handler(self._narrow(request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await handler(await asyncio.to_thread(self._narrow, request))

    def _narrow(self, request: ModelRequest) -> ModelRequest:
        by_name = {each.name: each for each in request.tools if isinstance(each, BaseTool)}
        if not by_name:
            return request
        if missing := [name for name in self.always_include if name not in by_name]:
            raise ToolError(f"always_include names {missing[0]!r}, which is not one of the agent's tools")
        fixed = [*self.always_include, *(own.name for own in self.tools), *_forced(request.tool_choice)]
        candidates = [each for name, each in by_name.items() if name not in fixed]
        asked = [index for index, message in enumerate(request.messages) if _is_request(message)]
        if len(candidates) <= self.max_tools or not asked:
            return request
        with self._lock:  # so that requests that arrive together embed a catalogue once
            selector = self._selector(frozenset(map(_rankable, candidates)))
        names = dict.fromkeys([*fixed, *self._needed(selector, request.messages, asked)])
        # Provider tools are plain dicts. They go first, so that what is added is always appended.
        provided = [each for each in request.tools if not isinstance(each, BaseTool)]
        return request.override(tools=[*provided, *(by_name[name] for name in names if name in by_name)])

    def _needed(self, selector: HDGistToolSelector, messages: Sequence[AnyMessage], asked: list[int]) -> Iterator[str]:
        """What the latest request selects, and what was used or searched for since the one before it.

        To append only, the same for the whole conversation, in its order of events.
        """
        start = 0 if self.append_only else asked[-2:][0]
        earlier: list[str] = []
        for index, message in enumerate(messages[start:], start):
            if _is_request(message):
                if self.append_only or index == asked[-1]:
                    yield from dict(selector.select(message.text, self.max_tools, earlier=earlier))
                earlier = [message.text]
            elif isinstance(message, AIMessage):
                for call in message.tool_calls:
                    yield call["name"]
                    query = str(call["args"].get("query", "")).strip()
                    if self.tools and call["name"] == _search_tools.name and query:
                        yield from dict(selector.select(query, self.max_tools))


def _rankable(written: BaseTool) -> Tool:
    """The large model may take a schema that hdgist cannot, and ranking needs only the name and description."""
    try:
        return as_tool(written)
    except ToolError:
        return Tool.parse({"name": written.name, "description": written.description})


def _is_request(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) and bool(message.text.strip())


def _forced(tool_choice: Any) -> list[str]:
    name = tool_choice.get("function", tool_choice).get("name") if isinstance(tool_choice, dict) else tool_choice
    return [name] if isinstance(name, str) else []
