"""Time per call with five tools, beside the uncompressed base under transformers."""

from pathlib import Path

import pytest

from hdgist import ToolCaller, read_tools
from hdgist_training.evaluation.baseline import Baseline

TOOLS = read_tools(Path(__file__).parent.parent / "examples/tools.json")
WARM_UP = "Is it going to rain in Bergen?"
# Every round has a request of its own, so that no cache holds a conversation.
REQUESTS = [
    ("What's the weather in Porto for the next 3 days?", "get_forecast", {"city": "Porto", "days": 3}),
    ("Set a timer for 12 minutes.", "set_timer", {"minutes": 12}),
    ("Convert 250 EUR to JPY.", "convert_currency", {"amount": 250, "source": "EUR", "target": "JPY"}),
    (
        'Email team@example.com with the subject "Lunch".',
        "send_email",
        {"to": ["team@example.com"], "subject": "Lunch"},
    ),
    ("Turn off the kitchen light.", "set_light", {"room": "kitchen", "on": False}),
    ("Forecast for Denver in fahrenheit, please.", "get_forecast", {"city": "Denver", "unit": "fahrenheit"}),
    ('Start a 40 minute timer labelled "bread".', "set_timer", {"minutes": 40, "label": "bread"}),
    ("How much is 19.5 GBP in USD?", "convert_currency", {"amount": 19.5, "source": "GBP", "target": "USD"}),
    ("Switch the study light on at 30 percent.", "set_light", {"room": "study", "on": True, "brightness": 30}),
]


def hdgist_int8():
    caller = ToolCaller()
    return lambda request: caller.call(request, TOOLS).tool_calls


def base_in(dtype):
    checkpoint = ToolCaller().checkpoint
    baseline = Baseline(checkpoint.source, checkpoint.revision, dtype)
    return lambda request: baseline.predict([{"role": "user", "content": request}], TOOLS).calls


SIDES = {
    "hdgist": hdgist_int8,
    "base-bfloat16": lambda: base_in("bfloat16"),
    "base-float32": lambda: base_in("float32"),
}


@pytest.mark.benchmark(group="five tools")
@pytest.mark.parametrize("side", SIDES)
def test_time_per_call(benchmark, capsys, side):
    call, waiting, right = SIDES[side](), iter(REQUESTS), []
    call(WARM_UP)

    def next_request():
        request, name, arguments = next(waiting)
        right.append([(made.name, made.arguments) for made in call(request)] == [(name, arguments)])

    benchmark.pedantic(next_request, rounds=len(REQUESTS))
    benchmark.extra_info["exactly_right"] = sum(right)
    with capsys.disabled():
        print(f" {side}: {sum(right)} of {len(right)} exactly right")
    assert any(right), "a time means nothing if no call is right"
