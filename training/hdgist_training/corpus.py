"""What every reader returns: tools with the conversations that use them, in OpenAI's shapes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hdgist.messages import Turn, parse_messages
from hdgist.tools import Tool
from hdgist.validation import call_problem

Message = dict[str, Any]
Conversation = list[Message]


@dataclass(frozen=True)
class Group:
    """Conversations share a group so that training encodes their tools once."""

    tools: list[Tool]
    conversations: list[Conversation]

    def is_held_out(self, share: float) -> bool:
        """Decided by tool name, so that the split is stable and a held-out tool is new to the model."""
        name = min((tool.name for tool in self.tools), default=str(self.conversations[0]))
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) < share * 2**32


@dataclass(frozen=True)
class Step:
    turn: Turn
    learned: bool  # OpenAI's `"weight": 0` makes an assistant message context only
    partial: bool  # `"partial": true`: the call so far, which is learned and then left out of the history


def steps_of(conversation: Conversation) -> list[Step]:
    turns = parse_messages(conversation)
    spoken = [message for message in conversation if message["role"] != "tool"]
    return [
        Step(turn, turn.role == "assistant" and message.get("weight", 1) != 0, bool(message.get("partial")))
        for turn, message in zip(turns, spoken, strict=True)
    ]


def problems_of(conversation: Conversation, tools: list[Tool]) -> list[str]:
    """Why each call that would be learned breaks its schema."""
    problems = []
    for step in steps_of(conversation):
        schemas = {tool.name: tool.parameters | ({"required": []} if step.partial else {}) for tool in tools}
        problems += [call_problem(call, schemas) for call in step.turn.calls if step.learned]
    return [problem for problem in problems if problem]


def calls_message(calls: Iterable[tuple[str, dict[str, Any]]]) -> Message:
    written = [{"type": "function", "function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return {"role": "assistant", "tool_calls": written}
