"""LangChain's messages to OpenAI's shapes, which hdgist reads, and hdgist's reply back to message chunks."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ChatMessage, ToolMessage
from langchain_core.messages.tool import ToolCallChunk, tool_call_chunk

from hdgist.replies import InvalidCall, Piece, Reply, ToolCall, new_call_id

_ROLES = {"human": "user", "HumanMessageChunk": "user", "SystemMessageChunk": "system"}


def as_openai(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, AIMessage):
        # `text` leaves out other models' reasoning and tool_use blocks. An invalid call may have a result too.
        calls = [{"id": call["id"], "name": call["name"], "arguments": call["args"]} for call in message.tool_calls]
        calls += [{"id": call["id"], "name": call["name"] or ""} for call in message.invalid_tool_calls]
        return {"role": "assistant", "content": str(message.text), "tool_calls": calls}
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    role = message.role if isinstance(message, ChatMessage) else _ROLES.get(message.type, message.type)
    return {"role": role, "content": message.content}


def as_chunks(pieces: Iterable[Piece | Reply], model_name: str) -> Iterator[AIMessageChunk]:
    """Each call is one whole chunk with its own index. The last chunk carries the metadata."""
    index = 0
    for piece in pieces:
        if isinstance(piece, str):
            yield AIMessageChunk(content=piece)
        elif isinstance(piece, Reply):
            yield _last_chunk(piece, model_name)
        else:
            yield AIMessageChunk(content="", tool_call_chunks=[_call_chunk(piece, index)])
            index += 1


def _call_chunk(call: ToolCall | InvalidCall, index: int) -> ToolCallChunk:
    if isinstance(call, ToolCall):
        return tool_call_chunk(
            name=call.name, args=json.dumps(call.arguments, ensure_ascii=False), id=call.id, index=index
        )
    # LangChain repairs partial JSON and would run it, so an invalid call's arguments must not start as JSON.
    return tool_call_chunk(name=call.name, args=f"invalid: {call.text}", id=new_call_id(), index=index)


def _last_chunk(reply: Reply, model_name: str) -> AIMessageChunk:
    usage = reply.usage
    return AIMessageChunk(
        content="",
        chunk_position="last",
        response_metadata={
            "model_name": model_name,
            "finish_reason": reply.finish_reason,
            "confidences": {call.id: call.confidence for call in reply.tool_calls},
            "invalid_tool_call_errors": [call.error for call in reply.invalid_tool_calls],
        },
        usage_metadata={
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "input_token_details": {"cache_read": usage.cached_tokens},
        },
    )
