"""Turn whatever LangChain accepts as a tool into hdgist's, once."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from hdgist.limits import MAX_TOOLS
from hdgist.schemas import UNIONS
from hdgist.tools import Tool


@dataclass(frozen=True)
class _Keyed:
    key: Hashable
    written: Any = field(compare=False)


class BoundTool(dict[str, Any]):
    """OpenAI's shape, which callbacks expect to see, with its tool kept so that no request parses it again."""

    def __init__(self, tool: Tool) -> None:
        super().__init__(tool.as_openai())
        self.tool = tool


as_bound = lru_cache(MAX_TOOLS)(BoundTool)  # thousands of new dicts at every step would wake the collector


def as_tool(written: Any) -> Tool:
    """Agents bind their tools again at every step, and making a schema from a class takes milliseconds."""
    if isinstance(written, Tool):
        return written
    if isinstance(written, BoundTool):
        return written.tool
    if isinstance(written, BaseTool):
        if isinstance(written.args_schema, dict):  # as from an MCP server
            return as_tool(
                {"name": written.name, "description": written.description, "parameters": written.args_schema}
            )
        return _remembered(_Keyed((type(written), written.name, written.description, written.args_schema), written))
    if isinstance(written, Mapping) and "name" not in written and _is_bare_schema(written):
        return _from_schema(written.get("title", "answer"), written.get("description"), written)
    if callable(written):
        return _remembered(_Keyed(written, written))
    if isinstance(written, dict):
        with suppress(RecursionError):  # `parse` says what is wrong
            return _remembered(_Keyed(repr(written), written))
    return Tool.parse(written)


@lru_cache(MAX_TOOLS)
def _remembered(keyed: _Keyed) -> Tool:
    if isinstance(written := keyed.written, dict):
        return Tool.parse(written)
    function = convert_to_openai_tool(written)["function"]
    model = written.tool_call_schema if isinstance(written, BaseTool) and written.args_schema else written
    if isinstance(model, type) and issubclass(model, BaseModel):
        # LangChain's schema has its references inlined, which empties a recursive one, and its titles dropped,
        # which would make a class and its own JSON schema two tools.
        schema = model.model_json_schema()
        if "$defs" in schema or model is written:
            return _from_schema(function["name"], function.get("description"), schema)
    return Tool.parse(function)


def _is_bare_schema(written: Mapping[str, Any]) -> bool:
    return written.get("type") == "object" or not written.keys().isdisjoint(("properties", "$ref", "allOf", *UNIONS))


def _from_schema(name: str, description: str | None, schema: Mapping[str, Any]) -> Tool:
    return Tool.parse({"name": name, "description": description, "parameters": dict(schema)})
