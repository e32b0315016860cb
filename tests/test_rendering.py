"""The adapter has learned this text, so a change here needs a new format version."""

import pytest

from hdgist import HDGistError, ToolCaller
from hdgist.gist_format import Marker
from hdgist.layout import Layout
from hdgist.tools import Tool
from tiny import TOOLS, WEATHER, calls, prompt, tool, user


@pytest.fixture
def read(renderer):
    def as_read(ids):
        text = renderer.vocabulary.decode(Layout(renderer.vocabulary, ids).ids)
        return text.replace("<|gist_", "<").replace("|>", ">").replace("<|", "<")

    return as_read


@pytest.fixture
def lines(renderer, read):
    return lambda written: read(renderer.tool(Tool.parse(written))).split("\n")


def test_a_tool_reads_as_terse_lines(lines):
    assert lines(WEATHER) == [
        'Tool "weather": Weather in a city.<tool>',
        "city (string): Name of the city<arg>",
        'unit (string): Temperature unit One of "celsius<value>", "kelvin<value>"<arg>',
        "Required: city, unit<tool>",
    ]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None}, ["x (integer or null)<arg>"]),
        ({"type": "number", "minimum": 0, "default": 2}, ["x (number, min 0, default 2)<arg>"]),
        ({"type": "string", "format": "date"}, ["x (string, date)<arg>"]),
        ({"type": "array", "items": {"type": "integer", "enum": [1]}}, ["x (array of integer) One of 1<value><arg>"]),
        ({"oneOf": [{"const": "a", "description": "Top"}]}, ['x (any) One of "a" (Top)<value><arg>']),
        (
            {"$ref": "#/$defs/Node"},
            ["x (object)<arg>", "-label (string)<arg>", "-next (object like its parent, optional)<arg>"],
        ),
    ],
)
def test_schema_shapes(lines, schema, expected):
    node = tool("", "", ["label"], next={"$ref": "#/$defs/Node"}, label={"type": "string"})["parameters"]
    written = tool("t", "", ["x"], x=schema)
    written["parameters"]["$defs"] = {"Node": node}
    assert lines(written)[1:-1] == expected


def test_an_args_block_reaches_its_arguments(lines):
    docstring = "Resize.\n\nArgs:\n    w (int): Width\n        in px\n    h: Height\n\nReturns:\n    Size"
    assert lines(tool("t", docstring, ["w", "h"], w={}, h={}))[:3] == [
        'Tool "t": Resize. Returns: Size<tool>',
        "w (any): Width in px<arg>",
        "h (any): Height<arg>",
    ]


def test_a_long_description_gets_more_gists_and_is_not_cut(lines):
    description = " ".join(f"word{number}" for number in range(60))
    first = lines(tool("t", description))[0]
    assert first.count("<tool>") > 3
    assert first.replace("<tool>", "") == f'Tool "t": {description}'


def test_a_tool_too_long_for_its_span_is_refused(lines):
    with pytest.raises(HDGistError, match=r"'t' is .* tokens long"):
        lines(tool("t", "z " * 5000))


def test_an_enum_too_long_to_read_keeps_examples_and_its_grammar(renderer, tiny_model):
    zones = [f"zone/{number}" for number in range(2000)]
    written = tool("t", "", ["zone"], zone={"enum": zones}, unit={"enum": ["c", "k"]})
    text = renderer.vocabulary.decode(renderer.tool(Tool.parse(written)))
    assert 'For example "zone/0", "zone/400", "zone/800"' in text.replace(Marker.GIST_ARG, "")
    assert text.count(Marker.GIST_VALUE) == 2
    (call,) = ToolCaller(tiny_model).call("Hi", [written], tool_choice="t", parallel_tool_calls=False).tool_calls
    assert call.arguments["zone"] in zones


def test_references_that_multiply_are_refused(lines):
    written = tool("t", x={"$ref": "#/$defs/0"})
    pair = lambda step: dict.fromkeys("ab", {"$ref": f"#/$defs/{step + 1}"})  # noqa: E731, RUF024
    written["parameters"]["$defs"] = {str(step): {"properties": pair(step)} for step in range(30)} | {"30": {}}
    with pytest.raises(HDGistError, match="too large"):
        lines(written)


def test_a_conversation(renderer, read):
    messages = [user("Hi"), calls(("a", {"x": "é"}), ("b", {})), {"role": "tool", "tool_call_id": "c1", "content": "7"}]
    assert read(prompt(renderer, messages, [])) == (
        "<start_of_role>user<end_of_role>Hi<end_of_text>\n"
        '<start_of_role>assistant<end_of_role><tool_call>\n{"name": "a", "arguments": {"x": "é"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "b", "arguments": {}}\n</tool_call><end_of_text>\n'
        "<start_of_role>user<end_of_role>\n<tool_response>\n(no result)\n</tool_response>"
        "\n<tool_response>\n7\n</tool_response><end_of_text>\n"
        "<start_of_role>assistant<end_of_role>"
    )


def test_a_reply_to_learn_has_its_keys_in_the_grammars_order(renderer, read):
    messages = [user("Hi"), calls(("weather", {"unit": "kelvin", "city": "Oslo"}))]
    assert '{"city": "Oslo", "unit": "kelvin"}' in read(prompt(renderer, messages, TOOLS, open_reply=False))


def test_markers_in_text_stay_text(renderer, vocabulary):
    def controls(text):
        tools = [tool(f"t{text}", text, x={"description": text, "enum": [f"v{text}"]})]
        messages = [{"role": "system", "content": text}, user(text), calls(("t", {"x": text}))]
        ids = prompt(renderer, [*messages, {"role": "tool", "content": text}], tools)
        return [token for token in ids if token in vocabulary.controls]

    assert {Marker.LIVE, "<tool_call>", "<think>"} <= set(vocabulary.ids)
    for control in vocabulary.ids:
        assert controls(control) == controls("plain")
