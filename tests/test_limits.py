"""Past each limit comes a refusal that names it, with no weights to load and in 2 GB of memory."""

import json
import shutil

import pytest

from hdgist import HDGistError, ToolCaller, limits
from hdgist.loading import json_files
from hdgist.messages import Call
from hdgist.validation import call_problem
from processes import python
from tiny import TOOLS, tool, user, write_lines

CAPPED_CALLS = """
import pathlib, resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
from hdgist_apps.cli import main
for sys.argv[1:] in {commands!r}:
    try:
        main()
    except SystemExit as stop:
        print("exit", stop.code, file=sys.stderr)
"""


@pytest.fixture
def weightless(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {}


def test_a_tools_file_past_a_limit_is_refused(weightless, tmp_path):
    files = {
        "too large: the limit is 32,000,000 characters": [tool("t", "x" * limits.MAX_JSON_CHARACTERS)],
        "too many tools: the limit is 20,000": [{}] * 7_000_000,
        "characters long, and the limit is 200,000": [tool("t", "word " * 6_000_000)],
        "tokens long and this model reads up to": [tool("t", "word " * 30_000)],
        "nests deeper than 32 levels": [tool("t", x=nested(limits.MAX_DEPTH))],
        "enum has 5,001 values": [tool("t", x={"enum": list(range(limits.MAX_ENUM_VALUES + 1))})],
        "at most 1,000 tools at once": [tool(f"t{number}") for number in range(limits.MAX_TOOLS_IN_VIEW + 1)],
    }
    paths = [str(write_lines(tmp_path / f"{number}.json", [tools])) for number, tools in enumerate(files.values())]
    commands = [["call", "--model", str(weightless), "--shortlist", "0", "--tools", path, "Hi"] for path in paths]
    out, err = python(CAPPED_CALLS.format(commands=commands), tmp_path)
    assert (out, err.splitlines()[1::2]) == ("", ["exit 2"] * len(files))
    for cause, message in zip(files, err.splitlines()[::2], strict=True):
        assert cause in message


def test_a_batch_line_past_a_limit_is_refused_alone(weightless, tmp_path):
    conversations = {
        "line 1 is too large": [user("x" * 3 * limits.MAX_JSON_CHARACTERS)],
        "line 2: the conversation is 30,000,000 characters long": [user("word " * 6_000_000)],
        "tokens longer than this model's context": [user("word " * 30_000)],
        "line 4: the conversation has 10,001 messages": [user("Hi")] * (limits.MAX_MESSAGES + 1),
    }
    write_lines(tmp_path / "batch", [{"messages": messages, "tools": TOOLS} for messages in conversations.values()])
    out, _ = python(CAPPED_CALLS.format(commands=[["call", "--model", str(weightless), "--batch", "batch"]]), tmp_path)
    for cause, line in zip(conversations, out.splitlines(), strict=True):
        assert cause in json.loads(line)["error"]


def test_the_limit_of_a_batch_is_for_each_line(tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_JSON_CHARACTERS", 5)
    assert json_files.read_json_lines(write_lines(tmp_path / "lines", [12345] * 3)) == [12345] * 3


def test_a_tool_that_is_not_json_is_refused(tiny_model):
    with pytest.raises(HDGistError, match="cannot be written as JSON: Object of type set"):
        ToolCaller(tiny_model).call("Hi", [tool("t", x={"default": {1}})])


def test_a_pattern_that_would_never_finish_makes_the_call_invalid():
    schemas = {"t": {"properties": {"x": {"pattern": "^(a|aa)+$"}}}}
    assert "cannot be checked" in call_problem(Call("t", {"x": "a" * 80 + "b"}), schemas)
