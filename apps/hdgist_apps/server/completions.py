"""The engine's reply in OpenAI's shapes, whole or as server-sent events."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from hdgist.errors import HDGistError
from hdgist.replies import InvalidCall, Piece, Reply, ToolCall

from .errors import describe

MODEL_NAME = "hdgist"


def completion(reply: Reply) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.content or (None if reply.tool_calls else "")}
    if reply.tool_calls:
        message["tool_calls"] = list(map(_call, reply.tool_calls))
    if reply.invalid_tool_calls:  # reported, but never where a client would run them
        message["invalid_tool_calls"] = list(map(asdict, reply.invalid_tool_calls))
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return _header("chat.completion") | {"choices": [choice], "usage": _usage(reply)}


async def events(first: Piece | Reply, rest: AsyncIterator[Piece | Reply], include_usage: bool) -> AsyncIterator[str]:
    header, calls = _header("chat.completion.chunk"), 0

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        return _event(header | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    yield chunk({"role": "assistant", "content": ""})
    piece: Piece | Reply | None = first
    while piece is not None:
        match piece:
            case str():
                yield chunk({"content": piece})
            case ToolCall():
                yield chunk({"tool_calls": [{"index": calls} | _call(piece)]})
                calls += 1
            case InvalidCall():
                yield chunk({"invalid_tool_calls": [{"index": 0} | asdict(piece)]})
            case Reply():
                yield chunk({}, piece.finish_reason)
                if include_usage:
                    yield _event(header | {"choices": [], "usage": _usage(piece)})
        try:
            piece = await anext(rest, None)
        except HDGistError as error:  # the status has been sent
            yield _event(describe(error)[1])
            return
    yield "data: [DONE]\n\n"


def _header(kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": MODEL_NAME}


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function, "confidence": call.confidence}


def _usage(reply: Reply) -> dict[str, Any]:
    usage = reply.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def _event(content: dict[str, Any]) -> str:
    return f"data: {json.dumps(content)}\n\n"
