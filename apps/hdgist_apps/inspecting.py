"""`hdgist inspect`: what is kept of each tool, what its gists remember, and who sees what."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hdgist.errors import HDGistError
from hdgist.gist_format import CALL, GISTS, Marker
from hdgist.index import argument_index
from hdgist.loading.tool_files import read_tools
from hdgist.outline import Entry, outline
from hdgist.tools import Tool

from .options import Backend, BackendName, Model, open_caller

if TYPE_CHECKING:
    from hdgist.layout import Layout
    from hdgist.rendering import Renderer


def inspect(
    file: Annotated[Path, Argument(help="A JSON file of tools.")],
    tool: Annotated[str | None, Option(help="The tool to show in detail. [default: the first]")] = None,
    model: Model = None,
    backend: Backend = BackendName.onnx,
) -> None:
    """Show the levels, token counts, what the gists reconstruct, and a picture of the mask."""
    tools = read_tools(file)
    shown = next((each for each in tools if tool in (None, each.name)), None)
    if shown is None:
        raise HDGistError(f"{file} has no tool named {tool!r}")
    caller = open_caller(model, backend)
    print(*_counts(caller.renderer, tools), sep="\n")

    layout = _layout(caller.renderer, shown)
    print(f"\n{shown.name}, as it is read once:\n{_readable(layout, layout.current.tokens)}")
    print("\nWritten back from the names and gists alone:")
    root = outline(shown)
    for path in ([root], *([root, argument] for argument in root.properties.values())):
        print(f"  {path[-1].name} -> {caller.reconstruct(shown, path).removeprefix(': ')}", flush=True)
    print("\nWhich kept tokens each step of a call sees (#):", *_mask(caller.renderer, shown, root), sep="\n")


def _layout(renderer: "Renderer", tool: Tool) -> "Layout":
    from hdgist.layout import Layout

    return Layout(renderer.vocabulary, [*renderer.prefix, *renderer.tool(tool)])


def _counts(renderer: "Renderer", tools: list[Tool]) -> Iterator[str]:
    width = max(len("total"), *(len(tool.name) for tool in tools))
    columns = ("JSON", "read once", "level 1", "level 2", "level 3")
    totals: Counter[str] = Counter()
    yield " " * width + "".join(f"{column:>11}" for column in columns)
    for tool in tools:
        layout = _layout(renderer, tool)
        # Nested properties count with the values: both are seen only inside their argument.
        counts = Counter(f"level {min(3, len(layout.scopes[gate].lineage))}" for gate in layout.gates if gate >= 0)
        counts.update({"JSON": renderer.json_tokens(tool), "read once": len(layout.current.tokens)})
        totals += counts
        yield f"{tool.name:<{width}}" + "".join(f"{counts[column]:>11,}" for column in columns)
    yield f"{'total':<{width}}" + "".join(f"{totals[column]:>11,}" for column in columns)


def _mask(renderer: "Renderer", tool: Tool, root: Entry) -> Iterator[str]:
    """The real mask of a call that opens each argument in turn. Rows are kept tokens, and columns are steps."""
    layout, vocabulary = _layout(renderer, tool), renderer.vocabulary
    kept = [token for token in layout.current.tokens if layout.gates[token] >= 0]
    layout.extend([vocabulary.ids[Marker.CONVERSATION], *vocabulary.text("request")])
    steps = {"the request": len(layout) - 1}
    layout.extend([vocabulary.ids[Marker.LIVE], *vocabulary.reply_header, vocabulary.ids[CALL]])
    steps["choosing a tool"] = len(layout) - 1
    is_indexed = vocabulary.format.is_indexed
    layout.extend(vocabulary.text("{" if is_indexed else f'{{"name": {json.dumps(tool.name)}, "arguments": {{'))
    steps["choosing an argument"] = len(layout) - 1
    for number, name in enumerate(root.properties, 1):
        layout.extend(vocabulary.text(f"{argument_index(number)}=" if is_indexed else f"{json.dumps(name)}:"))
        steps[f"the value of {name}"] = len(layout) - 1
        layout.extend(vocabulary.text("0,"))

    for index, step in enumerate(steps):
        yield "  " + "| " * index + step
    mask = layout.mask(list(steps.values()), kept)
    for (gate, seen), run in groupby(enumerate(kept), lambda item: (layout.gates[item[1]], mask[:, item[0]].tolist())):
        indent = "  " * (len(layout.scopes[gate].lineage) - 1)
        cells = " ".join("#" if visible else "." for visible in seen)
        yield f"  {cells}   {indent}{_readable(layout, [token for _, token in run])}"


def _readable(layout: "Layout", tokens: list[int]) -> str:
    text = layout.vocabulary.decode(layout.ids[token] for token in tokens)
    for gist in GISTS:
        text = text.replace(gist, f"<{gist.strip('<|>').removeprefix('gist_')}>")
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)
