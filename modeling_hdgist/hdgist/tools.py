"""One `Tool` for every shape in which tools arrive: OpenAI, Anthropic, MCP and bare function schemas."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from .errors import ToolError
from .limits import MAX_TOOL_CHARACTERS, MAX_TOOLS
from .schemas import Schema, normalize_parameters

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_MISPLACED_SCHEMA_KEYS = ("properties", "schema", "args_schema", "args", "arguments", "params")


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Schema

    @classmethod
    def parse(cls, written: Any) -> "Tool":
        if isinstance(written, cls):
            return written
        if not isinstance(written, Mapping):
            raise ToolError(f"a tool must be a JSON object, not {written!r:.60}")
        if isinstance(written.get("function"), Mapping):
            written = written["function"]
        name, description = written.get("name"), written.get("description") or ""
        if not isinstance(name, str) or not name.strip():
            raise ToolError('the tool has no name: give it a "name" that is a non-empty string')
        parameters = next((written[key] for key in _SCHEMA_KEYS if written.get(key) is not None), None)
        try:
            if parameters is None and (misplaced := [key for key in _MISPLACED_SCHEMA_KEYS if written.get(key)]):
                raise ToolError(f'it has "{misplaced[0]}" but no "parameters"; put its JSON Schema under "parameters"')
            if not isinstance(description, str):
                raise ToolError("its description must be a string")
            *_, parameters = _copied([name, description, parameters])
            return cls(name, description, normalize_parameters({} if parameters is None else parameters))
        except ToolError as error:
            raise ToolError(f"tool {name!r:.100}: {error}") from None

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def as_openai(self) -> dict[str, Any]:
        return {"type": "function", "function": self.as_dict()}

    # Tools compare by their JSON text, because the order of properties is part of what the model reads.
    @cached_property
    def _text(self) -> str:
        return json.dumps(self.as_dict())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tool) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


def parse_tools(written: Iterable[Any] | None) -> list[Tool]:
    """Parse a list of tools. An exact repeat is dropped, and two different tools under one name are refused."""
    if written is not None and (isinstance(written, str | Mapping) or not isinstance(written, Iterable)):
        raise ToolError(f"tools must be a list, not {written!r:.60}")
    entries = list(islice(written or (), MAX_TOOLS + 1))
    if len(entries) > MAX_TOOLS:
        raise ToolError(f"there are too many tools: the limit is {MAX_TOOLS:,}")
    tools: dict[str, Tool] = {}
    for index, entry in enumerate(entries):
        try:
            tool = Tool.parse(entry)
        except ToolError as error:
            raise ToolError(f"tools[{index}]: {error}") from None
        if (first := tools.setdefault(tool.name, tool)) is not tool and first.as_dict() != tool.as_dict():
            raise ToolError(
                f"tools[{index}]: two different tools are named {tool.name!r}. Prefix each name with its source, "
                f"such as 'work_{tool.name}' and 'home_{tool.name}'"
            )
    return list(tools.values())


def _copied(parts: Any) -> Any:
    """Tools are remembered, so they must not share a list with a caller who may change it."""
    try:
        text = json.dumps(parts, ensure_ascii=False)
        if len(text) <= MAX_TOOL_CHARACTERS:
            return json.loads(text)
    except (RecursionError, TypeError, ValueError) as error:
        raise ToolError(f"it cannot be written as JSON: {error}") from None
    raise ToolError(
        f"it is {len(text):,} characters long, and the limit is {MAX_TOOL_CHARACTERS:,}; "
        "shorten its descriptions and enums, or split it"
    )
