"""The model may give a call up for want of a required value. Nobody but the model ever sees that call."""

import pytest
import torch

from hdgist.constraint import ReplyConstraint
from hdgist.contract import Contract
from hdgist.gist_format import WITHDRAW
from hdgist.grammars import Grammars
from hdgist.messages import Call, Turn
from hdgist.tools import Tool
from hdgist_training.corpus import Group, problems_of
from hdgist_training.packing import Packer
from hdgist_training.recipe import Recipe
from tiny import WEATHER, tool, user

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
