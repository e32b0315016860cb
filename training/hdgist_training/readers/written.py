"""The model-labelled examples that ship in `examples/`; its README gives the format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hdgist.loading.json_files import read_json, read_json_lines
from hdgist.tools import parse_tools

from ..corpus import Conversation, Group, calls_message

EXAMPLES = Path(__file__).parent.parent / "examples"
TOPICS = sorted(file.stem for file in EXAMPLES.glob("*.jsonl"))
# What a recipe without `topics` reads. It never grows, since a run resumes only on the data that it began with.
CORE_TOPICS = (
    *("agents", "assistants", "business", "documented_everyday", "documented_technical", "everyday", "loops"),
    *("mcp", "parallel", "production", "relevance", "science", "several", "shapes"),
)


def read_written(data: Path, topics: Sequence[str] = CORE_TOPICS, folder: Path = EXAMPLES) -> Iterator[Group]:
    for topic in topics:
        for row in read_json_lines(folder / f"{topic}.jsonl"):
            tools = row["tools"]
            if "catalogue" in row:
                catalogue = read_json(data / "catalogues/mcp" / row["catalogue"])["tools"]
                tools = {tool["name"]: tool for tool in catalogue if tool["name"] in row["tools"]}.values()
            yield Group(parse_tools(tools), [_conversation(dialogue) for dialogue in row["dialogues"]])


def _conversation(dialogue: list[dict[str, Any]]) -> Conversation:
    messages = []
    for turn in dialogue:
        ((kind, content),) = turn.items()
        if kind == "calls":
            messages.append(calls_message(content))
        elif kind == "asks":
            name, given, text = content
            messages.append(
                {"role": "assistant", "content": text, "withdrawn_call": {"name": name, "arguments": given}}
            )
        elif kind == "results":
            messages += [{"role": "tool", "content": result} for result in content]
        else:
            messages.append({"role": kind, "content": content})
    return messages
