"""The model may give a call up for want of a required value. The reply then shows no trace of that call."""

import pytest
import torch

from hdgist import ToolCaller
from hdgist.constraint import ReplyConstraint
from hdgist.contract import Contract
from hdgist.gist_format import END_CALL, WITHDRAW
from hdgist.grammars import Grammars
from hdgist.messages import Call, Turn
from hdgist.tools import Tool
from hdgist_training.corpus import Group, problems_of
from hdgist_training.packing import Packer
from hdgist_training.readers.logs import sound_lines
from hdgist_training.recipe import Recipe
from tiny import WEATHER, tool, user, write_lines

NESTED = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
SEND = tool("send", "", ["to", "how", "body"], to={"type": "string"}, how={"enum": ["a", "b"]}, body=NESTED, cc={})


def keys_that_may_withdraw(vocabulary, renderer, free=False, **options):
    contract = Contract.parse([SEND], **options)
    constraint, (withdraw,) = ReplyConstraint(Grammars(vocabulary), contract, free=free), vocabulary.text(WITHDRAW)
    call = Call("send", {"to": 'x": y', "how": "a", "body": {"to": "z"}, "cc": 1})
    reply, places = renderer.reply(Turn("assistant", "", [call]), contract.tools), []
    for place, token in enumerate(reply):
        if constraint.withdraws(withdraw):
            assert constraint.allowed()[withdraw] and not constraint.forced()
            places.append(vocabulary.decode(reply[:place]).rsplit('"', 2)[1])
        constraint.accept(token)
    return places


def test_only_at_a_required_argument_of_a_call_that_was_not_demanded(vocabulary, renderer):
    assert keys_that_may_withdraw(vocabulary, renderer) == ["to", "how", "body"]
    assert keys_that_may_withdraw(vocabulary, renderer, free=True) == ["to", "how", "body"]
    assert keys_that_may_withdraw(vocabulary, renderer, tool_choice="send") == []
    assert keys_that_may_withdraw(vocabulary, renderer, partial=True) == []


@pytest.mark.parametrize("earlier", [[], [Call("weather", {"city": "Zug", "unit": "kelvin"})]])
def test_generate_returns_the_question_without_the_call(model, tokenizer, renderer, vocabulary, earlier):
    weather = Tool.parse(WEATHER)
    before = [*renderer.reply(Turn("assistant", "", earlier), [weather])[:-1], *vocabulary.text("\n" * len(earlier))]
    question = renderer.reply(Turn("assistant", "In which unit?"), [])
    script = [*before, *renderer.withdrawal(Call("weather", {"city": "Oslo"}), weather), *question]
    inputs = tokenizer.apply_chat_template([user("Hi")], [WEATHER], add_generation_prompt=True, return_tensors="pt")
    start = inputs["input_ids"].shape[1]

    def follow_script(ids, scores):
        return scores + 1e4 * (torch.arange(scores.shape[1]) == script[ids.shape[1] - start])

    output = model.generate(**inputs, max_new_tokens=200, logits_processor=[follow_script])[0, start:]
    assert output.tolist() == before + question
    message = tokenizer.parse_response(output, prefix=inputs["input_ids"][0])
    assert message["content"] == "In which unit?"
    assert len(message.get("tool_calls", [])) == len(earlier) and "invalid_tool_calls" not in message


@pytest.fixture
def script(renderer):
    """A call that is given up, and the question that follows it."""
    given_up = renderer.withdrawal(Call("weather", {"city": "Oslo"}), Tool.parse(WEATHER))
    return given_up, renderer.reply(Turn("assistant", "In which unit?"), [])


@pytest.fixture
def generate(model, tokenizer, script):
    """The new tokens of a model that wants to follow the script, of which the prompt may hold the start."""
    prompt = tokenizer.apply_chat_template([user("Hi")], [WEATHER], add_generation_prompt=True)["input_ids"]
    wanted = [*prompt, *script[0], *script[1]]

    def follow_script(ids, scores):
        return scores + 1e4 * (torch.arange(scores.shape[1]) == wanted[min(ids.shape[1], len(wanted) - 1)])

    def run(begun=0, **options):
        inputs = torch.tensor([wanted[: len(prompt) + begun]])
        return model.generate(inputs, logits_processor=[follow_script], **options)[0, inputs.shape[1] :].tolist()

    return run


def test_a_question_cut_off_by_the_limit_gets_no_end_of_turn(generate, script):
    given_up, question = script
    assert generate(max_new_tokens=len(given_up) + 2) == question[:2]


def test_a_stopping_criterion_ends_a_call_that_is_held_back(generate, script):
    checks = iter([False, False, False, False, True])
    criterion = lambda *_, **__: torch.tensor([next(checks)])  # noqa: E731
    assert generate(max_new_tokens=200, stopping_criteria=[criterion]) == script[0][:5]


@pytest.mark.parametrize("left", [1, 5])
def test_a_call_begun_in_the_prompt_is_finished(generate, script, vocabulary, left):
    written = generate(begun=len(script[0]) - left, max_new_tokens=60)
    assert vocabulary.ids[END_CALL] in written and WITHDRAW not in vocabulary.decode(written)


def test_a_stream_gives_the_question_alone(tiny_model, script, vocabulary, monkeypatch):
    caller, layouts, wanted = ToolCaller(tiny_model), [], [*script[0], *script[1]]
    make_layout = caller._layout
    monkeypatch.setattr(caller, "_layout", lambda ids: layouts.append(make_layout(ids)) or layouts[-1])
    monkeypatch.setattr("hdgist.decoding.greedy", lambda _: wanted[len(layouts[-1].reply_so_far())])
    *pieces, reply = caller.stream("Hi", [WEATHER])
    assert "".join(pieces) == reply.content == "In which unit?"
    assert (reply.tool_calls, reply.invalid_tool_calls, reply.truncated) == ([], [], False)


def asking(**given):
    return [
        user("Hi"),
        {"role": "assistant", "content": "Unit?", "withdrawn_call": {"name": "weather", "arguments": given}},
    ]


def test_training_learns_the_name_the_withdrawal_and_the_question(renderer, vocabulary):
    plain = {"scramble_arguments": 0, "scramble_names": 0, "reconstruction": 0}
    recipe = Recipe(base="any", sources=[{"dataset": "written"}], **plain)
    (pack,) = Packer(renderer, recipe).pack([Group([Tool.parse(WEATHER)], [asking(city="Oslo")])])
    assert vocabulary.decode(pack.ids).endswith('"arguments": {"city": "Oslo", "unit":?Unit?<|end_of_text|>')
    learned = vocabulary.decode(token for token, weight in zip(pack.ids, pack.weights, strict=True) if weight)
    assert learned == '<tool_call>\n{"name": "weather",?Unit?<|end_of_text|>'


def test_a_withdrawn_call_must_lack_something():
    tools = [Tool.parse(WEATHER)]
    assert problems_of(asking(city="Oslo"), tools) == []
    assert "lacks no required argument" in problems_of(asking(city="Oslo", unit="kelvin"), tools)[0]
    unlisted = Tool.parse({"name": "weather", "parameters": {"properties": {"city": {}}, "required": ["x"]}})
    assert "lacks no required argument" in problems_of(asking(), [unlisted])[0]


def test_a_null_that_a_table_export_padded_in_is_a_value_that_was_not_given(tmp_path):
    row = {"tools": [WEATHER], "messages": asking(city="Oslo", unit=None)}
    assert sound_lines(write_lines(tmp_path / "logs.jsonl", [row]))[0].messages == asking(city="Oslo")
