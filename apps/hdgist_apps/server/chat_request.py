"""A chat completion request, and the engine's work for it."""

import json
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, Field

from hdgist.errors import RequestError
from hdgist.replies import Piece, Reply
from hdgist.runtime.caller import MAX_NEW_TOKENS, ToolCaller
from hdgist.tools import Tool

MAX_TOKENS = 8192


class JsonSchema(BaseModel):
    name: str = "answer"
    description: str = ""
    parameters: dict[str, Any] = Field(default={"additionalProperties": True}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    def as_tool(self) -> Tool | None:
        if self.type == "json_schema" and self.json_schema is None:
            raise RequestError("response_format has the type json_schema, but no json_schema")
        return None if self.type == "text" else Tool.parse((self.json_schema or JsonSchema()).model_dump())


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Other fields are ignored, because clients send many by default. Any `model` gets the one that is served."""

    messages: list[Any]
    tools: list[Any] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    partial: bool = False
    response_format: ResponseFormat | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=100)
    seed: int | None = None
    stop: str | list[str] | None = None
    n: Literal[1] | None = None

    def answer(self, caller: ToolCaller, cancel: threading.Event) -> Iterator[Piece | Reply]:
        options: dict[str, Any] = {
            "max_new_tokens": min(MAX_TOKENS, self.max_completion_tokens or self.max_tokens or MAX_NEW_TOKENS),
            "temperature": self.temperature or 0,
            "seed": self.seed,
            "cancel": cancel,
        }
        pieces = caller.stream(
            self.messages,
            self.tools,
            tool_choice=self.tool_choice,
            parallel_tool_calls=self.parallel_tool_calls is not False,
            partial=self.partial,
            stop=self.stop or (),
            **options,
        )
        shape = self.response_format and self.response_format.as_tool()
        if not shape:
            yield from pieces
            return
        if self.tools and self.tool_choice != "none":  # the format binds the final answer; a tool may be called first
            *_, reply = held = list(pieces)
            if isinstance(reply, Reply) and (reply.tool_calls or reply.invalid_tool_calls):
                yield from (piece for piece in held if not isinstance(piece, str))
                return
        reply = caller.call(self.messages, [shape], tool_choice="required", parallel_tool_calls=False, **options)
        content = "".join(json.dumps(call.arguments, ensure_ascii=False) for call in reply.tool_calls)
        yield content
        yield from reply.invalid_tool_calls
        yield replace(reply, content=content, tool_calls=[])
