import pytest

from hdgist import HDGistError
from hdgist.messages import Turn, parse_messages
from tiny import calls, user


def result(content, call_id=None):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_blocks_are_joined_and_a_developer_is_the_system():
    blocks = [{"type": "text", "text": "one"}, "two"]
    assert parse_messages([{"role": "developer", "content": blocks}]) == [Turn("system", "one\ntwo")]


def test_arguments_may_be_a_json_string():
    assert parse_messages([calls(("f", '{"a": 1}'))]) == parse_messages([calls(("f", {"a": 1}))])


def test_results_find_their_calls_by_id():
    turns = parse_messages([calls(("f", {}), ("g", {}), ("h", {})), result("for h", "c2"), result("for f", "c0")])
    assert [call.result for call in turns[0].calls] == ["for f", None, "for h"]


def test_an_id_that_is_used_again_means_the_latest_call():
    turns = parse_messages([calls(("f", {})), user("never mind"), calls(("g", {})), result("for g", "c0")])
    assert (turns[0].calls[0].result, turns[2].calls[0].result) == (None, "for g")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("a\ud800", "a?"),
        ([{"type": "text", "name": "email"}], '[{"type": "text", "name": "email"}]'),
        (["a chart", {"type": "image", "base64": "AAAA"}], "a chart\n[image not shown]"),
        ({"été": 1}, '{"été": 1}'),
        ([{"type": "file", "name": "a.txt"}], '[{"type": "file", "name": "a.txt"}]'),
        ([{"type": "text", "text": "a chart"}, {"type": "image", "base64": "AAAA"}], "a chart\n[image not shown]"),
    ],
)
def test_any_result_becomes_text(content, text):
    assert parse_messages([calls(("f", {})), result(content)])[0].calls[0].result == text


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "empty"),
        ([{"role": "narrator"}], r"messages\[0\]: the role is 'narrator'"),
        ([user([{"type": "image_url", "image_url": {}}])], "text only"),
        ([calls(("f", "{oops"))], "not valid JSON"),
        ([calls(("f", {})), result("", "c9")], r"messages\[1\].*answers no earlier call"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(messages, cause):
    with pytest.raises(HDGistError, match=cause):
        parse_messages(messages)
