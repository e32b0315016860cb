"""ACEBench's English rows that expect calls: enums, lists, nested objects, parallel calls and follow-ups."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdgist.errors import HDGistError, ToolError
from hdgist.loading.json_files import read_json_lines
from hdgist.tools import parse_tools

from ..corpus import Conversation, Group, calls_message

_SPEAKER = re.compile(r"^(user|system): ?", re.MULTILINE)


def read_acebench(data: Path) -> Iterator[Group]:
    folder = data / "acebench/data_all/data_en"
    if not (files := sorted(folder.glob("data_normal_*.json"))):
        raise HDGistError(f"{folder} has no data_normal_*.json files")
    for file in files:
        if "preference" in file.name:  # its answers come from a user profile that the rows keep elsewhere
            continue
        answers = {row["id"]: row["ground_truth"] for row in read_json_lines(folder / "possible_answer" / file.name)}
        for row in read_json_lines(file):
            answer = answers[row["id"]]
            if group := _group(row, answer[0] if isinstance(answer, list) else answer):
                yield group


def _group(row: dict[str, Any], answer: dict[str, Any]) -> Group | None:
    offered = {tool["name"]: {"parameters": tool.get("arguments"), **tool} for tool in row["function"]}
    # Repeated calls are numbered name_1, name_2.
    calls = [(name if name in offered else re.sub(r"_\d+$", "", name), values) for name, values in answer.items()]
    try:
        # The other tools are long, and a pack brings distractors for free.
        tools = parse_tools(tool for name, tool in offered.items() if name in dict(calls))
    except ToolError:
        return None
    messages: Conversation = [{"role": "system", "content": row["time"]}] if row.get("time") else []
    _, *spoken = _SPEAKER.split(row["question"])
    for speaker, text in zip(spoken[::2], spoken[1::2], strict=True):
        role = {"role": "user"} if speaker == "user" else {"role": "assistant", "weight": 0}
        messages.append({**role, "content": text.strip()})
    return Group(tools, [[*messages, calls_message(calls)]]) if spoken else None
