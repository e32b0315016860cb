"""Drafts save passes and change no token."""

from itertools import islice

import pytest
from hypothesis import given

from hdgist import load_model
from hdgist.decoding import decode, greedy
from hdgist.encoding import Encoder, Usage
from hdgist.gist_cache import GistCache
from hdgist.grammars import Grammars
from hdgist.layout import Layout
from hdgist.messages import Call, Turn
from hdgist.runtime.graph_cache import load_int8
from hdgist.tools import parse_tools
from hdgist.torch_backend import TorchBackend
from strategies import PARAMETERS, TEXTS, seeded
from tiny import prompt, tool, user


@pytest.fixture(scope="module", params=["onnx", "torch"])
def write(request, checkpoint, renderer, vocabulary):
    backend = load_int8(checkpoint) if request.param == "onnx" else TorchBackend(load_model(checkpoint))
    cache, grammars = GistCache(None), Grammars(vocabulary)

    def tokens_and_usage(text, tools, choose, drafts, usage=None, **options):
        layout, usage = Layout(vocabulary, prompt(renderer, [user(text)], tools, **options)), usage or Usage()
        tokens = decode(Encoder(backend, cache), grammars, layout, layout.contract(), choose, usage, drafts=drafts)
        return list(islice(tokens, 150)), usage

    return tokens_and_usage


def assert_same(drafted, plain):
    assert [token.id for token in drafted] == [token.id for token in plain]
    assert [token.probability for token in drafted] == pytest.approx([token.probability for token in plain], rel=0.05)


@seeded
@given(parameters=PARAMETERS, text=TEXTS)
def test_drafting_gives_the_tokens_of_plain_greedy_decoding(write, parameters, text):
    tools = [{"name": "t", "parameters": parameters}]
    (drafted, usage), (plain, plain_usage) = (
        write(text, tools, greedy, drafts, tool_choice="required") for drafts in (True, False)
    )
    assert_same(drafted, plain)
    assert usage.input_tokens == plain_usage.input_tokens


def test_a_reply_in_text_recovers_from_the_guess_of_a_call(write):
    (drafted, usage), (plain, plain_usage) = (write("Hi", [tool("t")], greedy, drafts) for drafts in (True, False))
    assert_same(drafted, plain)
    assert usage.encoded_tokens > plain_usage.encoded_tokens


def test_a_copied_value_costs_one_pass(write, renderer):
    tools = parse_tools([tool("t", "", ["to", "sum"], to={"type": "string"}, sum={"type": "number"})])
    reply = renderer.reply(Turn("assistant", "", [Call("t", {"to": "Zug Nord", "sum": 987.65})]), tools)

    def scripted(drafts):
        usage = Usage()
        return write("Pay 987.65 to Zug Nord now", tools, lambda _: reply[usage.output_tokens], drafts, usage)

    scripted(False)  # compresses the tool
    (drafted, usage), (plain, plain_usage) = scripted(True), scripted(False)
    assert_same(drafted, plain)
    assert [token.id for token in drafted] == reply
    assert usage.passes <= 4 and plain_usage.passes > 12


def test_the_first_tool_is_the_guess_of_the_name(write, renderer):
    tools = parse_tools([tool("alpha_one"), tool("alpha_two"), tool("beta")])

    def passes(name):
        reply, usage = renderer.reply(Turn("assistant", "", [Call(name, {})]), tools), Usage()
        write("Go", tools, lambda _: reply[usage.output_tokens], True, usage)
        return usage.passes

    passes("beta")  # compresses the tools
    assert passes("alpha_one") < passes("alpha_two")
