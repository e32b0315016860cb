"""The one normaliser of OpenAI-shaped messages, for training and inference alike."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .errors import RequestError

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]
    id: str | None = None
    result: str | None = None


@dataclass
class Turn:
    """A system, user or assistant message. Tool messages live on in their calls, which puts them in call order."""

    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)


def parse_messages(messages: Any) -> list[Turn]:
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise RequestError("the request is empty: messages must be a list with at least one message")
    turns: list[Turn] = []
    for index, message in enumerate(messages):
        try:
            if not isinstance(message, Mapping):
                raise RequestError(f"a message must be an object with a role, not {message!r:.60}")
            if message.get("role") == "tool":
                _answered_call(turns, message.get("tool_call_id")).result = _result_text(message.get("content"))
            else:
                turns.append(_turn(message))
        except RequestError as error:
            raise RequestError(f"messages[{index}]: {error}") from None
    return turns


def _turn(message: Mapping[str, Any]) -> Turn:
    role = _ROLES.get(str(message.get("role")))
    if role is None:
        raise RequestError(f"the role is {message.get('role')!r}, not one of {', '.join(_ROLES)} or tool")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or (calls and role != "assistant"):
        raise RequestError("tool_calls must be a list, in an assistant message")
    return Turn(role, _text(message.get("content")), [_call(call) for call in calls])


def _call(written: Any) -> Call:
    function = written.get("function", written) if isinstance(written, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise RequestError("a tool call has no name")
    name, arguments = function["name"], function.get("arguments") or {}
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except json.JSONDecodeError as error:
            raise RequestError(f"the arguments of {name!r} are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise RequestError(f"the arguments of {name!r} must be a JSON object")
    return Call(name, arguments, written.get("id"))


def _answered_call(turns: list[Turn], call_id: str | None) -> Call:
    """The latest open call with this id; where either side has no id, the first open call of the latest turn."""
    for turn in reversed(turns):
        for call in turn.calls:
            if call.result is None and (call_id is None or call.id in (None, call_id)):
                return call
    raise RequestError(f"this tool result (tool_call_id {call_id!r}) answers no earlier call that is still open")


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise RequestError(f"content must be a string or a list of blocks, not {content!r:.60}")
    return "\n".join(_block_text(block) for block in content)


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    kind = block.get("type") if isinstance(block, Mapping) else type(block).__name__
    if kind not in _TEXT_BLOCKS:
        raise RequestError(f"hdgist reads text only, and a content block has the type {kind!r}")
    text = block.get("text", block.get("refusal"))
    if not isinstance(text, str):
        raise RequestError('a text block needs a string under "text"')
    return text


def _result_text(content: Any) -> str:
    """Results are what a program returned: any JSON is kept, and media becomes a placeholder, so a run goes on."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(_is_block(block) for block in content):
        return "\n".join(
            _block_text(block) if block["type"] in _TEXT_BLOCKS else f"[{block['type']} not shown]" for block in content
        )
    return json.dumps(content, ensure_ascii=False, default=str)


def _is_block(block: Any) -> bool:
    media = ("image", "image_url", "audio", "input_audio", "video")
    return isinstance(block, Mapping) and (
        block.get("type") in (*_TEXT_BLOCKS, *media)
        or (block.get("type") == "file" and not {"file", "base64", "mime_type"}.isdisjoint(block))
    )
