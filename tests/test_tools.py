import json

import pytest

from hdgist import HDGistError, read_tools
from hdgist.contract import Contract
from hdgist.tools import Tool, parse_tools
from tiny import LIGHT, TIMER, TOOLS, WEATHER, tool


@pytest.mark.parametrize(
    "written",
    [
        {"type": "function", "function": WEATHER},
        {"type": "function", **WEATHER},
        {"name": "weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]},
        {"name": "weather", "description": WEATHER["description"], "inputSchema": WEATHER["parameters"], "title": "W"},
    ],
)
def test_every_shape_gives_the_same_tool(written):
    assert Tool.parse(written).as_dict() == WEATHER


def test_required_properties_come_first():
    parsed = Tool.parse(tool("t", "", ["c", "b"], a={}, b={}, c={}))
    assert list(parsed.parameters["properties"]) == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("written", "normalized"),
    [
        ({"type": "float"}, {"type": "number"}),
        ({"type": "any"}, {}),
        ({"type": "string", "nullable": True}, {"type": ["string", "null"], "nullable": True}),
        ({"type": "tuple", "items": [{"type": "int"}]}, {"type": "array", "prefixItems": [{"type": "integer"}]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"type": "string", "enum": None, "default": None}, {"type": "string", "default": None}),
        ({"type": "string", "const": None}, {"type": "string"}),
        ({"type": None, "const": None, "enum": [1]}, {"enum": [1]}),
        ({"title": "None", "const": None}, {"title": "None", "const": None}),
        ({"properties": {"type": {"type": "str"}}}, {"properties": {"type": {"type": "string"}}}),
        ({"properties": {"a": {"required": True}}}, {"properties": {"a": {}}, "required": ["a"]}),
    ],
)
def test_other_dialects_are_normalized(written, normalized):
    assert Tool.parse(tool("t", x=written)).parameters["properties"]["x"] == normalized


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([WEATHER, {"description": "d"}], r"tools\[1\]: the tool has no name"),
        ([WEATHER, LIGHT | {"name": "weather"}], "two different tools are named 'weather'. Prefix"),
        (["weather"], "must be a JSON object"),
        (WEATHER, "must be a list"),
        ([tool("t", x={"type": "text"})], "parameters.properties.x.type is 'text'"),
        ([tool("t", x={"enum": "abc"})], "parameters.properties.x.enum must be a list"),
        ([tool("t", x={"$ref": "https://example.com/x.json"})], "never fetched"),
        ([tool("t", x={"$ref": "#/$defs/Absent"})], "points to nothing"),
        ([tool("t", x={"$ref": "#/components/X"})], "move its target under"),
        ([{"name": "t", "parameters": {"city": {"type": "string"}}}], "list arguments directly"),
        ([{"name": "t", "properties": {"city": {}}}], 'under "parameters"'),
        ([{"name": "t", "parameters": {"type": "array"}}], "must have the type 'object'"),
    ],
)
def test_a_bad_tool_is_refused_with_its_cause(tools, cause):
    with pytest.raises(HDGistError, match=cause):
        parse_tools(tools)


def test_an_exact_repeat_is_one_tool():
    assert [each.name for each in parse_tools([WEATHER, LIGHT, WEATHER])] == ["weather", "light"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TOOLS, indent=1).replace("\n", "\r\n"),
        json.dumps({"tools": TOOLS}),
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": TOOLS}}, indent=1),
        "\r\n\r\n".join(map(json.dumps, TOOLS)),
    ],
)
def test_files_as_people_save_them_give_the_same_tools(tmp_path, text, encoding):
    (tmp_path / "tools").write_bytes(text.encode(encoding))
    assert read_tools(tmp_path / "tools") == parse_tools(TOOLS)


def test_a_file_may_hold_one_tool(tmp_path):
    (tmp_path / "tools").write_text(json.dumps(TIMER, indent=1))
    assert read_tools(tmp_path / "tools") == parse_tools([TIMER])


@pytest.mark.parametrize(
    ("choice", "mode", "only"),
    [
        (None, "auto", None),
        ("none", "none", None),
        (False, "none", None),
        (True, "required", None),
        ("any", "required", None),
        ({"type": "any"}, "required", None),
        ("light", "required", "light"),
        ({"type": "function", "function": {"name": "light"}}, "required", "light"),
        ({"type": "tool", "name": "light"}, "required", "light"),
    ],
)
def test_every_form_of_tool_choice(choice, mode, only):
    contract = Contract.parse(TOOLS, choice)
    assert (contract.mode, contract.only) == (mode, only)
    assert Contract.from_json(contract.as_json()) == contract


@pytest.mark.parametrize("choice", ["absent", 3, ["light"], {"function": {"name": "absent"}}, {}])
def test_an_unknown_tool_choice_is_refused(choice):
    with pytest.raises(HDGistError, match="tool_choice"):
        Contract.parse(TOOLS, choice)
