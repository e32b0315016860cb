"""Read a tools file: a list, `{"tools": [...]}`, a JSON-RPC `tools/list` reply, one tool, or JSON Lines."""

import io
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import HDGistError, ToolError
from ..limits import MAX_TOOLS
from ..tools import Tool, parse_tools
from .json_files import numbered_lines, parse_json, read_text


def read_tools(path: str | os.PathLike[str]) -> list[Tool]:
    return parse_tools_text(read_text(Path(path)), str(path))


def parse_tools_text(text: str, where: str) -> list[Tool]:
    """`where` names the text in errors."""
    if not text.strip():
        raise ToolError(f"{where} is empty")
    document = _parse(text, where)
    if isinstance(document, dict):
        reply = document["result"] if isinstance(document.get("result"), dict) else document
        document = reply.get("tools", [reply])
    try:
        tools = parse_tools(document)
    except ToolError as error:
        raise ToolError(f"{where}: {error}") from None
    if not tools:
        raise ToolError(f"{where} lists no tools")
    return tools


def _parse(text: str, where: str) -> Any:
    lines = list(islice(numbered_lines(io.StringIO(text)), MAX_TOOLS + 1))  # enough for `parse_tools` to refuse
    is_json_lines = False
    with suppress(HDGistError):
        is_json_lines = len(lines) > 1 and isinstance(parse_json(lines[0][1], where), dict)
    return [parse_json(line, where, number) for number, line in lines] if is_json_lines else parse_json(text, where)
