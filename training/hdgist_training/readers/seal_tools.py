"""Seal-Tools' dev split: requests for one tool or for several at once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdgist.loading.json_files import read_json_lines
from hdgist.tools import Tool

from ..corpus import Group, calls_message


def read_seal_tools(data: Path) -> Iterator[Group]:
    folder = data / "seal-tools/Seal-Tools_Dataset"
    pool = {tool["api_name"]: tool for tool in read_json_lines(folder / "tool.jsonl")}
    for row in read_json_lines(folder / "dev.jsonl"):
        calls = [(call["api"], call["parameters"]) for call in row["calling"]]
        # A string that the request lacks is an earlier call's result (API_call_N) or a noisy label.
        strings = [value for _, arguments in calls for value in arguments.values() if isinstance(value, str)]
        if all(value.lower() in row["query"].lower() for value in strings):
            tools = [_tool(pool[name]) for name in dict(calls)]
            yield Group(tools, [[{"role": "user", "content": row["query"]}, calls_message(calls)]])


def _tool(written: dict[str, Any]) -> Tool:
    parameters = {"properties": written["parameters"], "required": written["required"]}
    return Tool.parse(
        {"name": written["api_name"], "description": written["api_description"], "parameters": parameters}
    )
