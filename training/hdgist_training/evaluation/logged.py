"""Score against a file of conversations: each assistant message is a row, and its calls are the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hdgist.messages import Call
from hdgist.tools import Tool

from ..corpus import Conversation, steps_of
from ..readers.logs import sound_lines


@dataclass(frozen=True)
class LoggedRow:
    id: str
    messages: Conversation
    tools: list[Tool]
    answers: list[Call]
    partial: bool

    def credit(self, calls: Sequence[Call]) -> float:
        """The same calls in any order. Where the log has text, any reply without a call is right."""
        made, expected = ([(call.name, call.arguments) for call in side] for side in (calls, self.answers))
        return len(made) == len(expected) and all(made.count(call) == expected.count(call) for call in expected)


def read_logged_rows(path: Path) -> list[LoggedRow]:
    rows = []
    for line in sound_lines(path):
        spoken = [index for index, message in enumerate(line.messages) if message["role"] != "tool"]
        for index, step in zip(spoken, steps_of(line.messages), strict=True):
            if step.learned and index:
                history = [message for message in line.messages[:index] if not message.get("partial")]
                rows.append(LoggedRow(f"{line.number}:{index}", history, line.tools, step.turn.calls, step.partial))
    return rows
