import copy

import jsonschema
import pytest
import torch
from transformers import TextIteratorStreamer

from hdgist import HDGistError, ToolCaller
from hdgist.contract import Contract
from tiny import LIGHT, TOOLS, calls, user

ONE_CALL = {"tool_choice": "required", "parallel_tool_calls": False}
SCHEMAS = Contract.parse(TOOLS).callable_schemas()


def inputs_for(tokenizer, messages, tools=TOOLS, **options):
    options = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"} | options
    return tokenizer.apply_chat_template(messages, tools=tools, **options)


def replies(model, tokenizer, inputs, **options):
    output = model.generate(**inputs, **{"max_new_tokens": 120} | options)
    prompts = inputs["input_ids"].repeat_interleave(len(output) // len(inputs["input_ids"]), 0)
    return tokenizer.parse_response(output[:, prompts.shape[1] :], prefix=prompts)


def test_sampled_calls_vary_and_all_fit_their_schemas(model, tokenizer):
    torch.manual_seed(0)
    inputs = inputs_for(tokenizer, [user("Hi")], **ONE_CALL)
    made = replies(model, tokenizer, inputs, do_sample=True, temperature=3.0, num_return_sequences=12)
    functions = [call["function"] for message in made for call in message["tool_calls"]]
    assert len(functions) == 12
    assert {function["name"] for function in functions} == set(SCHEMAS)
    for function in functions:
        jsonschema.validate(function["arguments"], SCHEMAS[function["name"]])


@pytest.mark.parametrize(("parallel", "counts"), [(True, {1, 2}), (False, {1})])
def test_several_calls_only_where_allowed(model, tokenizer, parallel, counts):
    torch.manual_seed(0)
    inputs = inputs_for(tokenizer, [user("Hi")], tool_choice="light", parallel_tool_calls=parallel)
    made = replies(model, tokenizer, inputs, do_sample=True, temperature=9.0, num_return_sequences=8)
    assert {min(2, len(message["tool_calls"])) for message in made} == counts
    assert {call["function"]["name"] for message in made for call in message["tool_calls"]} == {"light"}


@pytest.mark.parametrize(("choice", "calls_it"), [("auto", True), ("none", False)])
def test_tool_choice_none_forbids_a_call_that_the_model_wants(model, tokenizer, vocabulary, choice, calls_it):
    bias = [[[token], 100.0] for token in (vocabulary.ids["<tool_call>"], *vocabulary.markers)]
    inputs = inputs_for(tokenizer, [user("Hi")], tool_choice=choice)
    first = model.generate(**inputs, max_new_tokens=1, sequence_bias=bias)[0, -1].item()
    assert (first in vocabulary.controls) == (first == vocabulary.ids["<tool_call>"]) == calls_it


def test_greedy_text_is_the_argmax_of_the_masked_pass(model, tokenizer, vocabulary):
    output = model.generate(**inputs_for(tokenizer, [user("Hi")], tool_choice="none"), max_new_tokens=8)
    logits = model(output[:, :-1], logits_to_keep=8).logits[0]
    logits[:, list(vocabulary.controls)] = -torch.inf
    assert logits.argmax(-1).tolist() == output[0, -8:].tolist()


def test_a_left_padded_batch_equals_single_runs(model, tokenizer):
    chats = [[user("Hi")], [user("A much longer request about the hall")]]
    alone = [replies(model, tokenizer, inputs_for(tokenizer, chat, **ONE_CALL))[0] for chat in chats]
    batch = inputs_for(tokenizer, chats, **ONE_CALL)
    assert batch["attention_mask"][0, 0] == 0
    assert replies(model, tokenizer, batch) == alone


def test_a_streamer_gets_the_whole_reply(model, tokenizer):
    inputs, streamer = inputs_for(tokenizer, [user("Hi")], [LIGHT], **ONE_CALL), TextIteratorStreamer(tokenizer, True)
    output = model.generate(**inputs, max_new_tokens=99, streamer=streamer)
    assert "".join(streamer) == tokenizer.decode(output[0, inputs["input_ids"].shape[1] :])


def test_a_call_cut_off_is_invalid_and_can_be_continued(model, tokenizer):
    inputs = inputs_for(tokenizer, [user("Hi")], **ONE_CALL)
    (cut,) = replies(model, tokenizer, inputs, max_new_tokens=12)
    assert "tool_calls" not in cut
    assert "cut off" in cut["invalid_tool_calls"][0]["error"]
    begun = {"input_ids": model.generate(**inputs, max_new_tokens=12)}
    assert replies(model, tokenizer, begun) == replies(model, tokenizer, inputs)


def test_generate_and_the_caller_agree(model, tokenizer, tiny_model):
    (message,) = replies(model, tokenizer, inputs_for(tokenizer, [user("Hi")], **ONE_CALL))
    (call,) = ToolCaller(tiny_model, backend="torch", shortlist=0).call("Hi", TOOLS, **ONE_CALL).tool_calls
    assert message["tool_calls"][0]["function"] == {"name": call.name, "arguments": call.arguments}


def test_generate_follows_weights_that_change_and_a_copy_works(model, tokenizer):
    inputs = inputs_for(tokenizer, [user("Hi")], tool_choice="none")
    before = model.generate(**inputs, max_new_tokens=10)
    model.model.layers[0].self_attn.v_proj.weight.data *= -3
    after = model.generate(**inputs, max_new_tokens=10)
    assert not torch.equal(before, after)
    assert torch.equal(after, copy.deepcopy(model).generate(**inputs, max_new_tokens=10))


def test_a_function_may_stand_for_a_tool(tokenizer):
    def ping(host: str):
        """Ping a host.

        Args:
            host: Its name
        """

    assert "(string): Its name" in tokenizer.apply_chat_template([user("Hi")], tools=[ping], tokenize=False)


def test_parse_response_reads_text_and_checks_it_against_the_tools(tokenizer):
    text = tokenizer.apply_chat_template([calls(("light", {"on": "a </tool_call> b"}))], tokenize=False)
    text = text.partition("<|end_of_role|>")[2]
    assert tokenizer.parse_response(text)["tool_calls"][0]["function"]["arguments"] == {"on": "a </tool_call> b"}
    assert "is not of type 'boolean'" in tokenizer.parse_response(text, tools=TOOLS)["invalid_tool_calls"][0]["error"]


def test_the_response_template_reads_a_reply_as_parse_response_does(tokenizer):
    text = 'On it.\n<tool_call>\n{"name": "light", "arguments": {"on": true}}\n</tool_call><|end_of_text|>'
    assert tokenizer.parse_response(text, tokenizer.response_template, prefix="") == tokenizer.parse_response(text)


@pytest.mark.parametrize("options", [{"num_beams": 2}, {"output_scores": True, "return_dict_in_generate": True}])
def test_what_generate_cannot_do_is_refused(model, tokenizer, options):
    with pytest.raises(HDGistError, match=r"beam_search|output_scores"):
        model.generate(**inputs_for(tokenizer, [user("Hi")]), max_new_tokens=2, **options)


@pytest.mark.filterwarnings("ignore:.*max_length")
def test_generate_needs_no_length_limit(model, tokenizer):
    inputs = inputs_for(tokenizer, [user("Hi")], tool_choice="none")
    assert model.generate(**inputs).shape[1] > inputs["input_ids"].shape[1]
