import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel

from hdgist import HDGistError
from hdgist.rendering import Renderer
from hdgist.runtime.caller import shared_caller
from langchain_hdgist import ChatHDGist, LowConfidenceError
from langchain_hdgist.tools import as_tool
from tiny import LIGHT, TOOLS, WEATHER, tool

ONE_CALL = {"tool_choice": "any", "parallel_tool_calls": False}


@pytest.fixture
def chat(tiny_model):
    return ChatHDGist(model=str(tiny_model), max_tokens=100)


@pytest.fixture
def prompts(monkeypatch, vocabulary):
    """The text of each prompt that the model is given."""
    seen, render = [], Renderer.prompt

    def record(*arguments, **options):
        seen.append(vocabulary.decode(ids := render(*arguments, **options)))
        return ids

    monkeypatch.setattr(Renderer, "prompt", record)
    return seen


def made(message):
    return [(call["name"], call["args"]) for call in message.tool_calls], message.text


def streamed(runnable, request):
    first, *rest = runnable.stream(request)
    return sum(rest, first)


def after_a_call(result):
    call = {"name": "light", "args": {"on": True}, "id": "c0"}
    return [HumanMessage("On"), AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id="c0")]


class Node(BaseModel):
    """A tree."""

    title: Literal["a", "b"]
    child: "Node | None" = None


def test_every_kind_of_tool_binds(chat):
    def plain(type: int):
        """A function.

        Args:
            type: Its kind
        """

    @langchain_tool
    def decorated(root: Node):
        """A tool."""

    mcp = {"name": "mcp", "inputSchema": LIGHT["parameters"]}
    bound = chat.bind_tools([plain, decorated, Node, WEATHER, mcp]).kwargs["tools"]
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in bound}
    assert schemas["plain"]["properties"]["type"]["description"] == "Its kind"
    for name in ("decorated", "Node"):
        assert schemas[name]["$defs"]["Node"]["properties"]["child"]["anyOf"][0] == {"$ref": "#/$defs/Node"}
    assert (schemas["weather"], schemas["mcp"]) == (WEATHER["parameters"], LIGHT["parameters"])
    assert as_tool(decorated) is as_tool(decorated)
    decorated.description = "Changed."
    assert as_tool(decorated).description == "Changed."


def test_a_dict_is_parsed_once_and_a_change_to_it_reaches_only_later_binds():
    def picker(values):
        return {"name": "pick", "parameters": {"properties": {"value": {"enum": values}}}}

    first = as_tool(picker(values := ["a"]))
    values.append("b")
    assert as_tool(picker(["a"])) is first
    assert first.parameters["properties"]["value"]["enum"] == ["a"]
    assert as_tool(picker(values)).parameters["properties"]["value"]["enum"] == ["a", "b"]


def test_nothing_loads_before_the_first_request():
    bound = ChatHDGist(model="/no/such/folder").bind_tools(TOOLS)
    with pytest.raises(HDGistError, match="neither a folder"):
        bound.invoke("Hi")


def test_a_stream_gives_whole_calls_with_their_own_indexes(chat):
    bound = chat.bind_tools([LIGHT], tool_choice="light", temperature=9, max_tokens=400)
    seed = next(seed for seed in range(30) if len(bound.invoke("Hi", seed=seed).tool_calls) > 1)
    chunks = [chunk for chunk in bound.stream("Hi", seed=seed) if chunk.tool_call_chunks]
    message = bound.invoke("Hi", seed=seed)
    assert [chunk.tool_call_chunks[0]["index"] for chunk in chunks] == list(range(len(message.tool_calls)))
    assert [made(chunk)[0][0] for chunk in chunks] == made(message)[0]
    assert list(message.response_metadata["confidences"]) == [call["id"] for call in message.tool_calls]


def test_a_call_that_is_cut_off_is_never_repaired_into_a_valid_one(chat):
    bound = chat.bind_tools([WEATHER], tool_choice="weather", max_tokens=22)
    for message in (bound.invoke("Hi"), streamed(bound, "Hi")):
        assert (message.tool_calls, message.response_metadata["finish_reason"]) == ([], "length")
        assert message.invalid_tool_calls[0]["name"] == "weather"
    assert "cut off" in bound.invoke("Hi").invalid_tool_calls[0]["error"]


def test_structured_output_fits_its_schema_or_says_why_not(chat):
    class Switch(BaseModel):
        on: bool

    assert isinstance(chat.with_structured_output(Switch).invoke("Hi"), Switch)
    assert "on" in chat.with_structured_output(LIGHT["parameters"]).invoke("Hi")
    brief = chat.model_copy(update={"max_tokens": 3})
    with pytest.raises(OutputParserException, match="cut off"):
        brief.with_structured_output(Switch).invoke("Hi")
    assert "cut off" in str(brief.with_structured_output(Switch, include_raw=True).invoke("Hi")["parsing_error"])


def test_a_stop_sequence_ends_the_text(chat):
    whole = chat.invoke("Hi", max_tokens=20).text
    stop = whole[8:10]
    assert chat.invoke("Hi", stop=[stop]).text == whole[: whole.index(stop)].rstrip()


def test_an_agents_next_step_encodes_only_its_new_messages(chat):
    bound, system = chat.bind_tools(TOOLS, max_tokens=1), SystemMessage("Be brief. " * 60)
    first = bound.invoke([system, HumanMessage("On")]).usage_metadata
    second = bound.invoke([system, *after_a_call("done")]).usage_metadata
    header = len(shared_caller(chat.model).checkpoint.vocabulary.reply_header)
    assert second["input_token_details"]["cache_read"] == first["input_tokens"] - header


def test_low_confidence_hands_over_to_the_fallback_streamed_or_not(chat):
    unsure = chat.model_copy(update={"min_confidence": 0.9}).bind_tools(TOOLS, **ONE_CALL)
    with pytest.raises(LowConfidenceError, match="below min_confidence"):
        unsure.invoke("Hi")
    chain = unsure.with_fallbacks([GenericFakeChatModel(messages=iter(["larger"] * 2))])
    assert made(chain.invoke("Hi")) == made(streamed(chain, "Hi")) == ([], "larger")


def test_a_large_result_is_cut_visibly_and_an_image_becomes_a_placeholder(chat, prompts):
    with pytest.warns(UserWarning, match="result of light was cut to 10 tokens"):
        chat.invoke(after_a_call("~" * 1_000_000), max_tool_result_tokens=10, max_tokens=1)
    chat.invoke(after_a_call([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]), max_tokens=1)
    assert f"\n{'~' * 10}\n[cut: 999,990 more characters]" in prompts[0]
    assert "[image not shown]" in prompts[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [([{"type": "image", "url": "https://example.com/a.png"}], "text only"), ("~" * 9000, "longer than this model's")],
    ids=["image", "too long"],
)
def test_what_cannot_be_read_is_refused(chat, content, cause):
    with pytest.raises(HDGistError, match=cause):
        chat.invoke([HumanMessage(content)])


def test_an_unknown_option_is_refused(chat):
    with pytest.raises(HDGistError, match="no option 'top_q'"):
        chat.invoke("Hi", top_q=1)


@pytest.fixture
def sixteen(chat):
    tools = [tool(f"t{n}", f"Number {n}", ["x"], x={"type": "string", "maxLength": 8}) for n in range(17)]
    return [(chat.bind_tools(tools[n : n + 2], **ONE_CALL), f"Request {n}") for n in range(16)]


def test_threads_get_the_results_of_serial_runs(sixteen):
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda job: made(job[0].invoke(job[1])), sixteen))
    assert together == [made(bound.invoke(request)) for bound, request in sixteen]
    assert len(set(map(str, together))) > 8


async def test_tasks_get_the_results_of_serial_runs(sixteen):
    together = await asyncio.gather(*(bound.ainvoke(request) for bound, request in sixteen))
    assert list(map(made, together)) == [made(bound.invoke(request)) for bound, request in sixteen]


async def test_a_cancelled_abandoned_or_failed_request_leaves_the_next_one_right(chat, sixteen, monkeypatch):
    bound, request = sixteen[0]
    expected = made(bound.invoke(request))
    caller, started, finished, replies = shared_caller(chat.model), threading.Event(), threading.Event(), []

    def watched(*arguments, stream=caller.stream, **options):
        for piece in stream(*arguments, **options):
            started.set()
            options["cancel"].wait(30)
            replies.append(piece)
            yield piece
        finished.set()

    with monkeypatch.context() as patch:
        patch.setattr(caller, "stream", watched)
        task = asyncio.create_task(chat.ainvoke("Hi", max_tokens=5000))
        await asyncio.to_thread(started.wait, 30)
        task.cancel()
        assert await asyncio.to_thread(finished.wait, 30)
    assert replies[-1].truncated and replies[-1].usage.output_tokens < 20

    abandoned = chat.stream("Hi")
    next(abandoned)
    with pytest.raises(HDGistError):
        chat.invoke("~" * 9000)
    assert made(bound.invoke(request)) == expected


def test_a_timeout_gives_up_the_reply(chat):
    with pytest.raises(TimeoutError, match="longer than the timeout"):
        chat.model_copy(update={"timeout": 0.001}).invoke("Hi", max_tokens=5000, temperature=1, seed=0)


def test_an_agents_response_format_is_never_shortlisted_away(chat, prompts):
    class Verdict(BaseModel):
        ok: bool

    names = ("rain", "storm", "snow")
    tools = [StructuredTool.from_function(lambda: "", name=name, description="Weather") for name in names]
    agent = create_agent(chat.model_copy(update={"shortlist": 1}), tools, response_format=Verdict)
    next(agent.stream({"messages": [HumanMessage("Is there a storm?")]}))
    assert re.findall(r'Tool "<\|name\|>(\w+)', prompts[0]) == ["storm", "Verdict"]
