"""Real MCP servers' tools, from `hdgist data fetch catalogues`: python benchmarks/catalogues.py CHECK"""

import json
import random
import resource
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jsonschema
import typer

from hdgist import HDGistError, ToolCaller
from hdgist.files import cache_folder
from hdgist.grammars import Grammars
from hdgist.loading.json_files import read_json
from hdgist.outline import outline
from hdgist.runtime.caller import shared_caller
from hdgist.tools import Tool

DATA = cache_folder() / "data"

app = typer.Typer(add_completion=False)


def written_tools(data: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(data.glob("catalogues/**/*.json")):
        yield from read_json(file)["tools"]


def usable_tools(data: Path) -> Iterator[tuple[Tool, dict[str, Any]]]:
    """Each tool that hdgist takes, and how it was written."""
    for written in written_tools(data):
        with suppress(HDGistError):
            shared_caller().renderer.tool(tool := Tool.parse(written))
            yield tool, written


@app.command()
def schemas(data: Path = DATA) -> None:
    """Whether every tool renders and its grammar compiles, and how large the largest are."""
    renderer = shared_caller().renderer
    grammars, counts, largest = Grammars(renderer.vocabulary), Counter[str](), Counter[str]()
    for written in written_tools(data):
        try:
            ids = renderer.tool(tool := Tool.parse(written))
        except HDGistError as error:
            counts["refused"] += 1
            print(error)
            continue
        counts["only checked afterwards" if grammars.exact(tool.parameters).is_error() else "compiled"] += 1
        largest |= Counter(
            characters=len(json.dumps(tool.as_dict())),
            tokens=renderer.vocabulary.count_run(ids),
            enum=max(len(entry.values) for entry in outline(tool).walk()),
        )
    print(dict(counts), "largest:", dict(largest))


@app.command()
def calls(data: Path = DATA, count: int = 200) -> None:
    """A forced call of seeded tools, checked against each schema as its server wrote it."""
    outcomes = Counter[str]()
    for tool, written in random.Random(0).sample(list(usable_tools(data)), count):
        options = {"tool_choice": "required", "parallel_tool_calls": False}
        reply = shared_caller().call(f"Use {tool.name} with example values.", [tool], **options)
        for call in reply.tool_calls:
            validator = jsonschema.validators.validator_for(schema := written.get("inputSchema") or {})
            outcomes["valid" if validator(schema).is_valid(call.arguments) else "invalid and passed on"] += 1
        for invalid in reply.invalid_tool_calls:
            outcomes["reported as invalid"] += 1
            print(tool.name, invalid.error)
    print(dict(outcomes))


@app.command()
def growth(what: str, size: int, data: Path = DATA) -> None:
    """Seconds and peak memory for SIZE `tools` or conversation `tokens`. Start from a cache without gists."""
    tools = list({tool.name: tool for tool, _ in usable_tools(data)}.values())
    random.Random(0).shuffle(tools)
    caller = ToolCaller(shortlist=0)
    caller.load()
    vocabulary = caller.checkpoint.vocabulary
    prose = vocabulary.decode(vocabulary.text(" ".join(tool.description for tool in tools[:1000]))[:size])
    start = time.perf_counter()
    if what == "tools":
        report: Any = caller.compress(tools[:size])
    else:
        report = caller.call(prose, tools[:1], max_new_tokens=1).usage
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{time.perf_counter() - start:.1f} s, {megabytes:,.0f} MB, {report}")


if __name__ == "__main__":
    app()
