"""Schema shapes and conversations that break tool callers (model-labelled, never trained on), on the default model."""

import jsonschema
import pytest

from hdgist import ToolCaller, read_tools
from hdgist.loading.json_files import read_json_lines
from hdgist.runtime.caller import shared_caller
from tiny import EXAMPLE_TOOLS, ROOT, user


def made(reply):
    return [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]


@pytest.mark.parametrize(("file", "at_least"), [("cases.jsonl", 18), ("conversations.jsonl", 5)])
def test_every_call_is_valid_and_most_are_the_expected_ones(file, at_least):
    missed, cases = {}, read_json_lines(ROOT / "tests/data" / file)
    for case in cases:
        *streamed, reply = shared_caller().stream(case.get("messages") or [user(case["request"])], case["tools"])
        assert [piece for piece in streamed if not isinstance(piece, str)] == reply.tool_calls
        assert reply.invalid_tool_calls == []
        for call in reply.tool_calls:
            jsonschema.validate(call.arguments, next(t["parameters"] for t in case["tools"] if t["name"] == call.name))
        if made(reply) != case["expected"].get("calls", [case["expected"]]):
            missed[case["kind"]] = reply.as_dict()
    print(f"{len(cases) - len(missed)} of {len(cases)} as expected; missed: {missed}")
    assert len(cases) - len(missed) >= at_least


def test_int8_and_torch_make_the_same_calls():
    tools, reference = read_tools(EXAMPLE_TOOLS), ToolCaller(backend="torch")
    request = "Turn off the hall light and set a timer for 5 minutes."
    expected = [
        {"name": "set_light", "arguments": {"room": "hall", "on": False}},
        {"name": "set_timer", "arguments": {"minutes": 5}},
    ]
    assert made(shared_caller().call(request, tools)) == made(reference.call(request, tools)) == expected
