"""`hdgist call` and `hdgist compress`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hdgist.errors import HDGistError, RequestError, ToolError
from hdgist.loading.json_files import parse_json, read_lines
from hdgist.loading.tool_files import read_tools

from .options import Ablate, Backend, BackendName, Model, Shortlist, open_caller, print_json

if TYPE_CHECKING:
    from hdgist.runtime.caller import ToolCaller

_LINE_OPTIONS = ("tools", "tool_choice", "parallel_tool_calls", "partial")


def call(
    request: Annotated[str | None, Argument(help="What the user asks for.")] = None,
    tools: Annotated[Path | None, Option(help="A JSON file of tools; with --batch, for lines that have none.")] = None,
    batch: Annotated[Path | None, Option(help="JSON Lines of messages and tools: a line in, a line out.")] = None,
    system: Annotated[str | None, Option(help="A system prompt for the request.")] = None,
    tool_choice: Annotated[str, Option(help="auto, none, required, or a tool's name.")] = "auto",
    max_new_tokens: Annotated[int | None, Option(min=1, help="Where a reply is cut off. [default: 1024]")] = None,
    model: Model = None,
    backend: Backend = BackendName.onnx,
    shortlist: Shortlist = None,
    ablate: Ablate = None,
) -> None:
    """Turn a request into tool calls."""
    if batch and (request is not None or system is not None):
        raise RequestError("--batch takes its messages from the file; leave out the request and --system")
    if not batch and not (request and request.strip()):
        raise RequestError('the request is empty; write it in quotes: hdgist call --tools FILE "request"')
    if not batch and not tools:
        raise RequestError("there are no tools; name their file with --tools FILE")
    options: dict[str, Any] = {"tools": tools and read_tools(tools), "tool_choice": tool_choice}
    options |= {"max_new_tokens": max_new_tokens} if max_new_tokens else {}
    caller = open_caller(model, backend, ablate, shortlist)
    if not batch:
        messages = [{"role": "system", "content": system}] if system else []
        print_json(caller.call([*messages, {"role": "user", "content": request}], **options).as_dict())
    else:
        for number, line in read_lines(batch):
            print_json(_answer(caller, line, str(batch), number, options))


def _answer(caller: "ToolCaller", line: str, file: str, number: int, defaults: dict[str, Any]) -> dict[str, Any]:
    try:
        row = parse_json(line, file, number)
    except HDGistError as error:
        return {"error": str(error)}
    try:
        if not isinstance(row, dict) or not isinstance(row.get("messages"), list):
            raise RequestError('a line must be an object with a list of "messages"')
        options = defaults | {name: row[name] for name in _LINE_OPTIONS if row.get(name) is not None}
        return caller.call(row["messages"], **options).as_dict()
    except (RequestError, ToolError) as error:  # after any other error, no line would fare better
        return {"error": f"{file}, line {number}: {error}"}


def compress(
    file: Annotated[Path, Argument(help="A JSON file of tools.")],
    as_json: Annotated[bool, Option("--json", help="Print the counts as JSON.")] = False,
    model: Model = None,
    backend: Backend = BackendName.onnx,
) -> None:
    """Make each tool's gists ahead of its first use, and count the tokens saved."""
    tools = read_tools(file)
    report = open_caller(model, backend).compress(tools)
    if as_json:
        return print_json(asdict(report))
    print(f"{report.tools:,} tools: {report.compressed:,} compressed, {report.cached:,} already cached")
    print(f"{report.json_tokens:>9,} tokens as JSON")
    for tokens, what in ((report.stored_tokens, "stored"), (report.attended_tokens, "attended at level 1")):
        print(f"{tokens:>9,} {what}, {report.json_tokens / max(tokens, 1):.1f} times fewer")
