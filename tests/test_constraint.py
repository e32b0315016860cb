import json

import jsonschema
import pytest
from hypothesis import given

from hdgist import ToolCaller
from hdgist.constraint import ReplyConstraint
from hdgist.contract import Contract
from hdgist.decoding import Token
from hdgist.grammars import Grammars
from hdgist.messages import Call
from hdgist.replies import ReplyReader
from hdgist.text_stream import TextStream
from hdgist.validation import call_problem
from strategies import NAMES, PARAMETERS, seeded
from tiny import TOOLS, WEATHER, tool


@pytest.fixture(scope="module")
def caller(tiny_model):
    return ToolCaller(tiny_model)


def tokens_of(vocabulary, name, arguments):
    written = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    call = [vocabulary.ids["<tool_call>"], *vocabulary.text(f"\n{written}\n"), vocabulary.ids["</tool_call>"]]
    return [*call, vocabulary.end_of_turn]


def is_writable(vocabulary, written, arguments, **options):
    constraint = ReplyConstraint(Grammars(vocabulary), Contract.parse([written], **options))
    for token in tokens_of(vocabulary, written["name"], arguments):
        if not constraint.allowed()[token]:
            return False
        constraint.accept(token)
    return True


PART = {"properties": {"a": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"enum": ["pro", "pro_plus"]}, "pro_plus", "pro_"),
        ({"type": "string", "pattern": "^[A-Z]{2}$"}, "KL", "K1"),
        ({"type": "integer", "maximum": 9}, 9, 10),
        ({"const": "</tool_call>é"}, "</tool_call>é", "x"),
        ({"type": "object"}, {"any": [1]}, 1),
        ({"type": "object", "properties": {}}, {"any": 1}, 1),
        ({"type": "object", **PART}, {"a": 1}, {"b": 1}),
        ({"type": "object", **PART, "additionalProperties": True}, {"b": 1}, {"a": "1"}),
        ({"anyOf": [{"type": "object", **PART}, {"type": "null"}]}, None, {"b": 1}),
        ({"allOf": [PART, {"properties": {"b": {"type": "null"}}}]}, {"a": 1, "b": None}, {"a": 1, "b": 1}),
    ],
)
def test_the_grammar_admits_what_fits_and_nothing_else(vocabulary, schema, good, bad):
    written = tool('a "name" ß', "", ["x"], x=schema)
    assert is_writable(vocabulary, written, {"x": good})
    assert not is_writable(vocabulary, written, {"x": bad})


def test_a_tool_without_parameters_takes_none(vocabulary):
    assert is_writable(vocabulary, {"name": "t"}, {})
    assert not is_writable(vocabulary, {"name": "t"}, {"x": 1})


def test_only_a_partial_call_may_lack_a_required_argument(vocabulary):
    assert not is_writable(vocabulary, WEATHER, {"unit": "kelvin"})
    assert is_writable(vocabulary, WEATHER, {"unit": "kelvin"}, partial=True)


def test_what_no_grammar_can_enforce_is_checked_afterwards(caller):
    twice = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2, "uniqueItems": True}
    reply = caller.call("Hi", [tool("t", "", ["x"], x=twice)], tool_choice="t", parallel_tool_calls=False)
    assert reply.tool_calls == []
    assert reply.invalid_tool_calls[0].error == "t.x: [1, 1] has non-unique elements"


def test_a_number_that_overflows_is_invalid(vocabulary):
    text = '<tool_call>{"name": "t", "arguments": {"x": 1e999}}</tool_call>'
    reply = ReplyReader(vocabulary, None).read(map(Token, vocabulary.template(text)))
    assert "not a finite number" in reply.invalid_tool_calls[0].error


def test_confidence_multiplies_the_choices_of_one_call(vocabulary):
    call = [Token(token) for token in tokens_of(vocabulary, "t", {})]
    first = [call[0]._replace(probability=0.5), call[1]._replace(probability=0.8), *call[2:-1]]
    reply = ReplyReader(vocabulary, None).read([*first, Token(vocabulary.text("\n")[0], 0.3), *call])
    assert [made.confidence for made in reply.tool_calls] == [0.4, 0.3]


def test_forced_tokens_cost_no_pass_of_their_own(caller):
    caller.compress(TOOLS)
    usage = caller.call("Hi", TOOLS, tool_choice="timer", parallel_tool_calls=False).usage
    assert usage.output_tokens > 15
    assert usage.passes <= 4


@pytest.mark.parametrize(
    ("text", "stop", "released"),
    [(" é a \n", [], "é a"), ("one STO two STOP x", ["STOP"], "one STO two"), ("ST", ["STOP"], "ST")],
)
def test_streamed_text_is_whole_characters_up_to_a_stop(text, stop, released):
    stream, pieces = TextStream(stop), []
    for byte in text.encode():
        pieces += [] if stream.stopped else [stream.feed(bytes([byte]))]
    assert "".join(pieces) + stream.feed(b"", final=True) == released


@seeded
@given(NAMES, PARAMETERS, NAMES)
def test_a_random_model_writes_a_valid_call_for_any_schema(caller, name, parameters, request_text):
    tools = [{"name": name, "parameters": parameters}]
    reply = caller.call(request_text, tools, tool_choice=True, parallel_tool_calls=False, temperature=2, seed=0)
    (call,) = reply.tool_calls
    assert call.name == name
    jsonschema.validate(call.arguments, parameters)


def test_a_definition_that_another_extends_stays_open(vocabulary):
    written = tool("t", "", ["x"], x={"allOf": [{"$ref": "#/$defs/Base"}, {"properties": {"b": {"type": "null"}}}]})
    written["parameters"]["$defs"] = {"Base": PART}
    assert is_writable(vocabulary, written, {"x": {"a": 1, "b": None}})
    assert not is_writable(vocabulary, written, {"x": {"a": "1"}})


def test_ecmascript_patterns_are_checked():
    schemas = {"t": {"properties": {"x": {"pattern": r"^\p{L}+$"}}}}
    assert call_problem(Call("t", {"x": "é"}), schemas) is None
    assert "does not match" in call_problem(Call("t", {"x": "1"}), schemas)
