"""A user's own JSON Lines, with `messages` and `tools` on each line."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hdgist.errors import HDGistError
from hdgist.loading.json_files import parse_json, read_lines
from hdgist.messages import check_length, parse_messages
from hdgist.outline import outline
from hdgist.tools import Tool, parse_tools

from ..corpus import Conversation, Group, problems_of, steps_of

CONVERSATIONS_PER_GROUP = 8


@dataclass(frozen=True)
class LogLine:
    number: int
    tools: list[Tool] = field(default_factory=list)
    messages: Conversation = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each names the file and the line


def check_logs(path: Path) -> Iterator[LogLine]:
    for number, text in read_lines(path):
        try:
            row = parse_json(text, str(path), number)
        except HDGistError as error:
            yield LogLine(number, problems=[str(error)])
            continue
        try:
            if not isinstance(row, dict) or "messages" not in row:
                raise HDGistError('a line must be an object with "messages" and "tools"')
            tools = parse_tools(row.get("tools"))
            messages = _without_padding(row["messages"], tools)
            problems = problems_of(messages, tools)
            if not any(step.learned for step in steps_of(messages)):
                problems.append("there is no assistant message to learn from")
        except HDGistError as error:
            tools, messages, problems = [], [], [str(error)]
        yield LogLine(number, tools, messages, [f"{path}, line {number}: {problem}" for problem in problems])


def _without_padding(messages: Conversation, tools: list[Tool]) -> Conversation:
    """A table export gives each call the arguments of all calls, and fills the gaps with null."""
    turns = parse_messages(messages)
    check_length(turns)
    by_name = {tool.name: tool for tool in tools}
    spoken = (message for message in messages if message["role"] != "tool")
    for message, turn in zip(spoken, turns, strict=True):
        for written, call in zip(message.get("tool_calls") or [], turn.calls, strict=True):
            if tool := by_name.get(call.name):
                (written.get("function") or written)["arguments"] = outline(tool).without_padding(call.arguments)
        match message.get("withdrawn_call"):
            case {"arguments": dict(arguments)}:
                given = {name: value for name, value in arguments.items() if value is not None}
                message["withdrawn_call"]["arguments"] = given
    return messages


def sound_lines(path: Path) -> list[LogLine]:
    """Every line, or an error: nothing is skipped silently."""
    lines = list(check_logs(path))
    if problems := [problem for line in lines for problem in line.problems]:
        raise HDGistError(f"{problems[0]}\n`hdgist data check {path}` lists all {len(problems)} problem(s)")
    if not lines:
        raise HDGistError(f"{path} is empty")
    return lines


def read_logs(path: Path) -> Iterator[Group]:
    by_tools: dict[tuple[Tool, ...], list[Conversation]] = defaultdict(list)
    for line in sound_lines(path):
        by_tools[tuple(line.tools)].append(line.messages)
    for tools, conversations in by_tools.items():
        for start in range(0, len(conversations), CONVERSATIONS_PER_GROUP):
            yield Group(list(tools), conversations[start : start + CONVERSATIONS_PER_GROUP])
