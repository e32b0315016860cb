import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import openai
import psutil
import pytest
import uvicorn
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from playwright.sync_api import expect, sync_playwright
from pydantic import BaseModel

from hdgist import ToolCaller
from hdgist.runtime.caller import shared_caller
from hdgist_apps.server.app import create_app
from tiny import LIGHT, TOOLS, tool, user

KEY = "test-key"
ONE_CALL = {"tool_choice": "required", "parallel_tool_calls": False}
STOCK = {
    "type": "function",
    "function": tool("count_stock", "How many of an item are in stock.", ["item"], item={"type": "string"}),
}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def served(caller, max_queue=32):
    """A real server on a free loopback port, and the official client for it."""
    app = create_app(caller, api_key=KEY, max_queue=max_queue, max_body_bytes=100_000)
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_level="error"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_until(lambda: server.started)
        port = server.servers[0].sockets[0].getsockname()[1]
        with openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY, max_retries=0) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def client(tiny_model):
    with served(ToolCaller(tiny_model)) as connected:
        yield connected


@pytest.fixture(scope="module")
def default_client():
    with served(shared_caller()) as connected:
        yield connected


def url(client, path):
    return str(client.base_url.join(path))


def post(client, body, key=KEY, timeout=60):
    content = body if isinstance(body, bytes) else json.dumps(body)
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.post(url(client, "chat/completions"), content=content, headers=headers, timeout=timeout)


def complete(client, stream, messages, **options):
    options = {"model": "hdgist", "messages": messages} | options
    if not stream:
        return client.chat.completions.create(**options)
    with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as events:
        return events.get_final_completion()


def made(completion):
    return [
        (call.function.name, json.loads(call.function.arguments)) for call in completion.choices[0].message.tool_calls
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_the_openai_client_runs_a_tool_loop_on_the_default_model(default_client, stream):
    messages = [user("How many teapots are in stock?")]
    first = complete(default_client, stream, messages, tools=[STOCK])
    ((name, arguments),) = made(first)
    assert (name, "teapot" in arguments["item"], first.choices[0].finish_reason) == ("count_stock", True, "tool_calls")
    message = first.choices[0].message
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "73"}]
    second = complete(default_client, stream, messages, tools=[STOCK])
    assert ("73" in second.choices[0].message.content, second.choices[0].finish_reason) == (True, "stop")
    assert 0 < second.usage.prompt_tokens_details.cached_tokens < second.usage.prompt_tokens


@pytest.mark.parametrize("streaming", [False, True])
def test_create_agent_runs_with_chat_openai_on_the_default_model(default_client, streaming):
    def count_stock(item: str) -> int:
        """How many of an item are in stock."""
        return 73

    model = ChatOpenAI(base_url=str(default_client.base_url), api_key=KEY, model="hdgist", streaming=streaming)
    messages = create_agent(model, [count_stock]).invoke({"messages": [user("How many teapots are in stock?")]})[
        "messages"
    ]
    assert ([message.type for message in messages], "73" in messages[-1].text) == (["human", "ai", "tool", "ai"], True)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tools", [{}, {"tools": [STOCK], "max_tokens": 60}])
def test_response_format_gives_json_that_fits(client, stream, tools):
    class Switch(BaseModel):
        on: bool

    shape = {"type": "json_schema", "json_schema": {"name": "Switch", "schema": Switch.model_json_schema()}}
    (choice,) = complete(client, stream, [user("Hi")], response_format=shape, **tools).choices
    assert isinstance(Switch.model_validate_json(choice.message.content).on, bool)
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")


def test_a_call_that_is_cut_off_is_not_a_tool_call(client):
    (choice,) = complete(client, False, [user("Hi")], tools=TOOLS, max_completion_tokens=9, **ONE_CALL).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)
    assert "cut off" in choice.message.invalid_tool_calls[0]["error"]


def test_models_needs_the_key_and_health_does_not(client):
    assert [model.id for model in client.models.list()] == ["hdgist"]
    assert [httpx.get(url(client, path)).status_code for path in ("models", "/health")] == [401, 200]


@pytest.mark.parametrize(
    ("body", "key", "status", "cause"),
    [
        ({"messages": [user("Hi")]}, "wrong", 401, "API key"),
        (b'{"messages": [', KEY, 400, "Invalid JSON"),
        ({"messages": [user("x" * 200_000)]}, KEY, 413, "larger than 100,000 bytes"),
        ({"messages": [user("Hi")], "tools": [tool("t", x={"type": "text"})]}, KEY, 400, "properties.x.type is 'text'"),
        ({"messages": [user("Hi")], "tools": [{}], "stream": True}, KEY, 400, "has no name"),
        ({"messages": [user("Hi")], "response_format": {"type": "json_schema"}}, KEY, 400, "no json_schema"),
        ({"messages": [user("Hi")], "n": 2}, KEY, 400, "n: Input should be 1"),
        ({}, KEY, 400, "messages: Field required"),
    ],
)
def test_a_bad_request_gets_its_status_and_cause_and_the_next_is_served(client, body, key, status, cause):
    refused = post(client, body, key)
    assert (refused.status_code, refused.json()["error"]["type"]) == (status, "invalid_request_error")
    assert cause in refused.json()["error"]["message"]
    assert made(complete(client, False, [user("Hi")], tools=[LIGHT], **ONE_CALL))[0][0] == "light"


def test_sixteen_clients_get_the_answers_of_serial_runs_and_memory_stays_flat(client, tiny_model):
    def job(number):
        own = [tool(f"t{number % 16}{kind}", kind, ["x"], x={"type": "string", "maxLength": 6}) for kind in "ab"]
        return f"Request {number}", own

    def ask(number):
        request, tools = job(number)
        return made(complete(client, False, [user(request)], tools=tools, **ONE_CALL))

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(48)))
        settled = psutil.Process().memory_info().rss
        answers += pool.map(ask, range(48, 200))
        assert psutil.Process().memory_info().rss - settled < 10 * 2**20
    serial = ToolCaller(tiny_model)
    replies = [serial.call(*job(number), **ONE_CALL) for number in range(200)]
    assert answers == [[(call.name, call.arguments) for call in reply.tool_calls] for reply in replies]


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_gets_429_and_hanging_up_stops_the_generation(tiny_model, stream):
    class Stalling(ToolCaller):
        def stream(self, messages, tools, **options):
            for piece in super().stream(messages, tools, **options):
                yield piece
                if messages == [user("Stall")]:
                    options["cancel"].wait(60)
                    self.last = piece

    with served(caller := Stalling(tiny_model), max_queue=1) as client, ThreadPoolExecutor(1) as pool:
        leaving = pool.submit(post, client, {"messages": [user("Stall")], "stream": stream}, timeout=2)
        wait_until(lambda: httpx.get(url(client, "/health")).json()["queued"] == 1)
        assert post(client, {"messages": [user("Hi")]}).status_code == 429
        assert isinstance(leaving.exception(), httpx.ReadTimeout)
        wait_until(lambda: httpx.get(url(client, "/health")).json()["queued"] == 0)
        assert caller.last.truncated and caller.last.usage.output_tokens < 20
        assert post(client, {"messages": [user("Hi")], "max_tokens": 2}).status_code == 200


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_page_lights_up_gists_and_shows_markup_as_text(default_client, page):
    markup = "<img src=x onerror=\"document.title='ran'\">"
    paint = tool("paint", f"Paint a wall. {markup}", ["colour"], colour={"enum": ["red", "green", markup]})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url(default_client, "/"))
    expect(page.locator("#request")).not_to_be_empty()
    page.fill("#tools", json.dumps([paint, tool("<b>wash</b>", "Wash the car.", wax={"type": "boolean"})]))
    page.fill("#request", "Paint the wall green")
    page.click("#call")
    expect(page.locator("#error")).to_contain_text("API key")
    page.fill("#key", KEY)
    page.click("#call")
    expect(page.locator("#result")).to_be_visible(timeout=120_000)
    assert '{"name": "paint", "arguments": {"colour": "green"}}' in page.inner_text("#tokens")
    expect(page.locator("#figures")).to_contain_text("%")

    def lit_by(token):
        page.locator(".token", has_text=token).first.hover()
        return page.locator(".piece.lit:not(.gist)").all_text_contents()

    assert lit_by("paint") == ["paint", "<b>wash</b>"]
    assert lit_by("colour") == ["paint", "colour", "<b>wash</b>"]
    assert lit_by("green") == ["paint", "colour", "red", "green", json.dumps(markup)[1:-1], "<b>wash</b>"]
    assert page.locator(".gist.lit").all_text_contents().count("value") == 3
    assert (page.locator("img, b").count(), page.title()) == (0, "hdgist")
    assert all(address.startswith(url(default_client, "/")) for address in requested)
