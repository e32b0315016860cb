"""A user's own JSON Lines, with `messages` and `tools` on each line."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hdgist.errors import HDGistError
from hdgist.loading.json_files import numbered_lines, parse_json, read_text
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
    for number, text in numbered_lines(read_text(path)):
        try:
            row = parse_json(text, str(path), number)
        except HDGistError as error:
            yield LogLine(number, problems=[str(error)])
            continue
        try:
            if not isinstance(row, dict) or "messages" not in row:
                raise HDGistError('a line must be an object with "messages" and "tools"')
            tools, messages = parse_tools(row.get("tools")), row["messages"]
            problems = problems_of(messages, tools)
            if not any(step.learned for step in steps_of(messages)):
                problems.append("there is no assistant message to learn from")
        except HDGistError as error:
            tools, messages, problems = [], [], [str(error)]
        yield LogLine(number, tools, messages, [f"{path}, line {number}: {problem}" for problem in problems])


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
