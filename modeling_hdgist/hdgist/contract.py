"""What a reply must obey: the exact schemas, which tools may be called, and how many calls."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .errors import RequestError
from .schemas import Schema
from .tools import Tool, parse_tools

_MODES = {None: "auto", "auto": "auto", "none": "none", False: "none"} | dict.fromkeys(
    ("required", "any", True), "required"
)


@dataclass(frozen=True)
class Contract:
    tools: tuple[Tool, ...] = ()
    mode: str = "auto"  # or "none", or "required"
    only: str | None = None  # the one tool that may be called
    parallel: bool = True
    partial: bool = False

    @classmethod
    def parse(
        cls, tools: Iterable[Any] | None, tool_choice: Any = None, parallel: bool = True, partial: bool = False
    ) -> "Contract":
        parsed = tuple(parse_tools(tools))
        if not isinstance(parallel, bool) or not isinstance(partial, bool):
            raise RequestError("partial and parallel_tool_calls must be true or false")
        mode, only = _parse_choice(tool_choice, [tool.name for tool in parsed])
        if partial and mode == "auto":  # the alternative to a partial call is to ask, which `partial` rules out
            mode = "required"
        if mode == "required" and not parsed:
            raise RequestError("a call is required, but there are no tools")
        return cls(parsed, mode, only, parallel, partial)

    @classmethod
    def from_json(cls, text: str) -> "Contract":
        saved = json.loads(text)
        return cls(**saved | {"tools": tuple(parse_tools(saved["tools"]))})

    def as_json(self) -> str:
        return json.dumps(vars(self) | {"tools": [tool.as_dict() for tool in self.tools]}, separators=(",", ":"))

    def callable_schemas(self) -> dict[str, Schema]:
        """The parameters of each tool that may be called."""
        return {
            tool.name: tool.parameters | {"required": []} if self.partial else tool.parameters
            for tool in self.tools
            if self.mode != "none" and self.only in (None, tool.name)
        }


def _parse_choice(choice: Any, names: list[str]) -> tuple[str, str | None]:
    if isinstance(choice, Mapping):  # OpenAI's and Anthropic's shapes
        function = choice.get("function")
        name = (function if isinstance(function, Mapping) else choice).get("name")
        if name in names:
            return "required", name
        choice = name or choice.get("type", choice)
    if isinstance(choice, str | bool | None) and choice in _MODES:
        return _MODES[choice], None
    if choice in names:
        return "required", choice
    raise RequestError(f"tool_choice {choice!r} is not 'auto', 'none', 'required' or the name of one of the tools")
