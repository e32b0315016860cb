"""The one normaliser of OpenAI-shaped messages, for training and inference alike."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .errors import RequestError
from .limits import MAX_CONVERSATION_CHARACTERS, MAX_MESSAGES

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
_MEDIA_BLOCKS = ("image", "image_url", "audio", "input_audio", "video", "file")
_MEDIA_KEYS = ("base64", "data", "source", "url", "file_id", *_MEDIA_BLOCKS)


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
    if len(messages) > MAX_MESSAGES:
        raise RequestError(f"the conversation has {len(messages):,} messages, and the limit is {MAX_MESSAGES:,}")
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


def check_length(turns: Sequence[Turn]) -> None:
    size = sum(len(turn.text) + sum(len(str(call)) for call in turn.calls) for turn in turns)
    if size > MAX_CONVERSATION_CHARACTERS:
        raise RequestError(
            f"the conversation is {size:,} characters long, far longer than this model's context; "
            "drop or shorten earlier messages"
        )


def _turn(message: Mapping[str, Any]) -> Turn:
    role = _ROLES.get(str(message.get("role")))
    if role is None:
        raise RequestError(f"the role is {message.get('role')!r}, not one of {', '.join(_ROLES)} or tool")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or (calls and role != "assistant"):
        raise RequestError("tool_calls must be a list, in an assistant message")
    return Turn(role, _text(message.get("content")), [_call(call) for call in calls])


def _call(written: Any) -> Call:
    function = (written.get("function") or written) if isinstance(written, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise RequestError("a tool call has no name")
    name, arguments = function["name"], function.get("arguments") or {}
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (RecursionError, ValueError) as error:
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
    if isinstance(content, list) and any(map(_result_block, content)):
        text = "\n".join(_result_block(item) or _result_text(item) for item in content)
    elif content is None or isinstance(content, str):
        text = content or ""
    else:
        text = json.dumps(content, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()


def _result_block(item: Any) -> str | None:
    """The text of a content block, or None for data that only looks like one."""
    if not isinstance(item, Mapping):
        return None
    if item.get("type") in _TEXT_BLOCKS and isinstance(item.get("text"), str):
        return item["text"] or " "
    if item.get("type") in _MEDIA_BLOCKS and not item.keys().isdisjoint(_MEDIA_KEYS):
        return f"[{item['type']} not shown]"
    return None
