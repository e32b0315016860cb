"""What every reader returns: tools with the conversations that use them, in OpenAI's shapes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hdgist.contract import Contract
from hdgist.errors import RequestError
from hdgist.messages import Call, Turn, parse_messages
from hdgist.outline import outline
from hdgist.rendering import Renderer
from hdgist.tools import Tool
from hdgist.validation import call_problem

Message = dict[str, Any]
Conversation = list[Message]


@dataclass(frozen=True)
class Group:
    """Conversations share a group so that training encodes their tools once."""

    tools: list[Tool]
    conversations: list[Conversation]

    def tokens(self, renderer: Renderer) -> int:
        """Its length with each tool and turn rendered once."""
        turns = [turn for conversation in self.conversations for turn in parse_messages(conversation)]
        return sum(map(renderer.vocabulary.count_run, [*map(renderer.tool, self.tools), *map(renderer.turn, turns)]))

    def split(self, share: float, *, by_tool: bool) -> tuple["Group", "Group"]:
        """What to train on and what to hold out, decided by a hash so that the split is stable.

        Public sets split by tool, so that a held-out tool is new. A user's logs may all have the same tools.
        """
        sides: tuple[list[Conversation], list[Conversation]] = [], []
        for conversation in self.conversations:
            key = min(tool.name for tool in self.tools) if by_tool and self.tools else str(conversation)
            sides[int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) < share * 2**32].append(conversation)
        return Group(self.tools, sides[0]), Group(self.tools, sides[1])


@dataclass(frozen=True)
class Step:
    turn: Turn
    learned: bool  # OpenAI's `"weight": 0` makes an assistant message context only
    partial: bool  # `"partial": true`: the call so far, which is learned and then left out of the history
    withdrawn: Call | None = None  # `"withdrawn_call"`: begun before the text, and given up for want of a value


def steps_of(conversation: Conversation) -> list[Step]:
    turns = parse_messages(conversation)
    spoken = [message for message in conversation if message["role"] != "tool"]
    return [
        Step(
            turn,
            learned=turn.role == "assistant" and message.get("weight", 1) != 0,
            partial=bool(message.get("partial")),
            withdrawn=_withdrawn_call(message),
        )
        for turn, message in zip(turns, spoken, strict=True)
    ]


def _withdrawn_call(message: Message) -> Call | None:
    match message.get("withdrawn_call"):
        case None:
            return None
        case {"name": str(name), "arguments": dict(arguments)} if not message.get("tool_calls"):
            return Call(name, arguments)
    raise RequestError("withdrawn_call needs a name and an object of arguments, in a message without tool_calls")


def problems_of(conversation: Conversation, tools: list[Tool]) -> list[str]:
    """Why each call that would be learned breaks its schema."""
    problems = []
    for step in steps_of(conversation):
        schemas = Contract(tuple(tools), partial=step.partial).callable_schemas()
        problems += [call_problem(call, schemas) for call in step.turn.calls if step.learned]
        if (call := step.withdrawn) and not any(
            _lacks_argument(call, tool) for tool in tools if tool.name == call.name
        ):
            problems.append(f"the withdrawn call of {call.name!r} lacks no required argument of a listed tool")
    return [problem for problem in problems if problem]


def _lacks_argument(call: Call, tool: Tool) -> bool:
    return any(entry.required and name not in call.arguments for name, entry in outline(tool).properties.items())


def calls_message(calls: Iterable[tuple[str, dict[str, Any]]]) -> Message:
    written = [{"type": "function", "function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return {"role": "assistant", "tool_calls": written}
