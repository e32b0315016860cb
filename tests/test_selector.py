import asyncio
import json
import uuid

import pytest
import torch
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from safetensors import safe_open
from safetensors.numpy import save_file

from hdgist import HDGistError, ToolCaller
from hdgist.runtime import tool_index
from langchain_hdgist import HDGistToolSelector, HDGistToolSelectorMiddleware
from tiny import ROOT, prompt, tool, user

DESCRIPTIONS = {
    "get_weather": "Weather forecast for a city.",
    "send_email": "Send an email.",
    "play_song": "Play music.",
    "book_flight": "Book an airline ticket.",
    "translate": "Translate text into another language.",
    "stock_price": "The price of a company's shares.",
}
CATALOGUE = [tool(name, description) for name, description in DESCRIPTIONS.items()]
PROVIDER_TOOL = {"type": "web_search"}


@pytest.fixture
def embedded(monkeypatch, empty_cache):
    texts, embed = [], tool_index.embed
    monkeypatch.setattr(tool_index, "embed", lambda text: texts.append(text) or embed(text))
    return texts


def test_select_ranks_by_meaning_whatever_the_order():
    selected = HDGistToolSelector(CATALOGUE).select("Will it rain in Oslo?", k=3)
    assert selected[0][0] == "get_weather"
    assert [score for _, score in selected] == sorted((score for _, score in selected), reverse=True)
    assert selected == HDGistToolSelector(CATALOGUE[::-1]).select("Will it rain in Oslo?", k=3)


def test_add_and_remove_redo_nothing_else(embedded):
    selector = HDGistToolSelector(CATALOGUE[1:])
    embedded.clear()
    selector.add(CATALOGUE[:2])
    selector.remove("play_song")
    assert len(embedded) == 1
    assert {name for name, _ in selector.select("Rain?", k=9)} == DESCRIPTIONS.keys() - {"play_song"}
    with pytest.raises(HDGistError, match="two different tools"):
        selector.add([tool("translate", "Another")])
    with pytest.raises(HDGistError, match="no tool named 'play_song'"):
        selector.remove(["play_song"])
    selector.remove(each.name for each in selector.tools)
    assert selector.select("Rain?") == []


def test_a_saved_toolset_loads_without_embedding_again(tmp_path, embedded, monkeypatch):
    (selector := HDGistToolSelector(CATALOGUE)).save(tmp_path / "toolset")
    monkeypatch.setenv("HDGIST_CACHE", str(tmp_path / "another cache"))
    embedded.clear()
    loaded = HDGistToolSelector.load(tmp_path / "toolset")
    assert embedded == []
    assert loaded.select("Rain?") == selector.select("Rain?")


def test_a_toolset_of_format_1_still_opens():
    assert HDGistToolSelector.load(ROOT / "tests/data/format_1/toolset.safetensors").select("Rain?")[0][0] == "weather"


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    HDGistToolSelector(CATALOGUE).save(path := tmp_path / "toolset")
    with safe_open(path, "numpy") as file:
        saved = json.loads(file.metadata()["toolset"])
    save_file({}, tmp_path / "newer", {"toolset": json.dumps(saved | {"format_version": 2})})
    (tmp_path / "foreign").write_text("{}")
    for name, cause in (("newer", "format version 2"), ("foreign", "not a saved toolset"), ("absent", "absent")):
        with pytest.raises(HDGistError, match=cause):
            HDGistToolSelector.load(tmp_path / name)


def test_tool_probabilities_are_those_of_the_masked_pass(tiny_model, model, renderer, vocabulary):
    tools = [tool(name) for name in ("~^", "~|", "^")]
    probabilities = ToolCaller(tiny_model, backend="torch").tool_probabilities("Hi", tools)

    def first_of_two(written, options):
        ids = prompt(renderer, [user("Hi")], tools) + vocabulary.template(f'<tool_call>\n{{"name": "{written}')
        return model(torch.tensor([ids])).logits[0, -1, [vocabulary.text(each)[0] for each in options]].softmax(-1)[0]

    assert sum(probabilities.values()) == pytest.approx(1)
    assert probabilities["~^"] == pytest.approx((first_of_two("", "~^") * first_of_two("~", "^|")).item(), abs=2e-3)


def test_the_shortlist_keeps_a_tool_in_use_and_a_forced_one(tiny_model, empty_cache):
    caller = ToolCaller(tiny_model, shortlist=2)
    assert caller.call("Rain in Oslo?", CATALOGUE, max_new_tokens=1).usage.compressed_tools == 2
    forced = caller.call("Rain in Oslo?", CATALOGUE, tool_choice="play_song", parallel_tool_calls=False)
    assert forced.tool_calls[0].name == "play_song"
    used = [user("Rain in Oslo?"), {"role": "assistant", "tool_calls": [{"name": "translate"}]}]
    assert caller.call(used, CATALOGUE, max_new_tokens=1).usage.compressed_tools == 1


class Scripted(GenericFakeChatModel):
    """Stands in for a large model, and notes the tools that it is shown."""

    shown: list = []  # noqa: RUF012

    def bind_tools(self, tools, **_):
        self.shown.append([each if isinstance(each, dict) else each.name for each in tools])
        return self


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": uuid.uuid4().hex}])


@pytest.fixture(params=["sync", "async"])
def shown(request):
    """Run an agent through some requests, and return the tools that its model saw at each step."""

    def run(requests, replies, **options):
        model = Scripted(messages=iter(replies), disable_streaming=True)
        tools = [
            StructuredTool.from_function(lambda: "ok", name=name, description=text)
            for name, text in DESCRIPTIONS.items()
        ]
        agent = create_agent(model, [*tools, PROVIDER_TOOL], middleware=[HDGistToolSelectorMiddleware(**options)])
        messages = []
        for text in requests:
            state = {"messages": [*messages, HumanMessage(text)]}
            messages = (agent.invoke(state) if request.param == "sync" else asyncio.run(agent.ainvoke(state)))[
                "messages"
            ]
        assert all(tools[0] == PROVIDER_TOOL for tools in model.shown)
        return [tools[1:] for tools in model.shown]

    return run


def test_the_model_sees_the_best_the_fixed_and_those_in_use(shown):
    steps = shown(["Will it rain in Oslo?"], [calling("translate"), "Done"], max_tools=1, always_include=["play_song"])
    assert steps == [["play_song", "get_weather"], ["play_song", "get_weather", "translate"]]


def test_a_follow_up_keeps_its_tool_and_a_new_subject_replaces_it(shown):
    requests = ["What is the weather in Oslo?", "and in Rome?", "Play some jazz music"]
    assert shown(requests, ["Rain", "Sun", "Playing"], max_tools=1) == [["get_weather"], ["get_weather"], ["play_song"]]


def test_append_only_never_drops_or_reorders(shown):
    requests = ["What is the weather in Oslo?", "Play some jazz music", "The weather in Rome?"]
    steps = shown(requests, ["Rain", "Playing", "Sun"], max_tools=1, append_only=True)
    assert steps == [["get_weather"], ["get_weather", "play_song"], ["get_weather", "play_song"]]


def test_search_tools_recovers_from_a_miss(shown):
    replies = [calling("search_tools", query="share prices"), calling("stock_price"), "Done"]
    steps = shown(["Will it rain in Oslo?"], replies, max_tools=1, search_tools=True)
    assert steps[:2] == [["search_tools", "get_weather"], ["search_tools", "get_weather", "stock_price"]]


def test_always_include_must_name_a_tool(shown):
    with pytest.raises(HDGistError, match="always_include names 'absent'"):
        shown(["Hi"], ["Hello"], always_include=["absent"])


def test_nothing_leaks_into_the_stream(tiny_model):
    tools = [
        StructuredTool.from_function(lambda: "", name=name, description=text) for name, text in DESCRIPTIONS.items()
    ]
    middleware = HDGistToolSelectorMiddleware(1, rerank=True, model=str(tiny_model))
    agent = create_agent(Scripted(messages=iter(["Only this"])), tools, middleware=[middleware])
    chunks = agent.stream({"messages": [HumanMessage("Rain?")]}, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks) == "Only this"


def test_a_tool_in_use_survives_any_number_of_follow_ups(shown):
    requests = ["What is the weather in Oslo?", "and in Rome?", "and there?"]
    steps = shown(requests, [reply for _ in requests for reply in (calling("get_weather"), "Done")], max_tools=1)
    assert all("get_weather" in tools for tools in steps)


def test_the_request_after_a_pasted_document_counts():
    request = "The committee reviewed the minutes of the last meeting. " * 60 + "Please send this by email. " * 6
    assert HDGistToolSelector(CATALOGUE).select(request)[0][0] == "send_email"
