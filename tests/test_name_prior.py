import numpy as np
import pytest

from hdgist import ToolCaller
from hdgist.decoding import greedy
from hdgist.layout import Layout
from hdgist.runtime import name_prior
from hdgist.runtime.name_prior import MATCH_WEIGHT, NamePrior
from hdgist.runtime.name_scores import opening_of
from tiny import prompt, tool, user

MATCHES = {"xa": 0.75, "xb": 0.25, "y": 0.5}


@pytest.fixture
def added(renderer, vocabulary):
    """What the prior adds to each token's logit after `written`, in points of retrieval score."""

    def after(written, used=()):
        layout = Layout(vocabulary, [*prompt(renderer, [user("Go")], [tool(name, "") for name in MATCHES]), *written])
        logits = np.zeros(vocabulary.size, np.float32)
        NamePrior(greedy, layout, MATCHES, used)(logits)
        return {vocabulary.decode([token]): logits[token] / MATCH_WEIGHT for token in logits.nonzero()[0].tolist()}

    return after


@pytest.fixture
def before_name(vocabulary):
    opening = opening_of("xa", vocabulary)
    return opening[: opening.index(*vocabulary.text("x"))]


def test_each_fork_leans_to_the_best_match_behind_it(added, before_name, vocabulary):
    assert added(before_name) == {"x": 0.25}
    assert added([*before_name, *vocabulary.text("x")]) == {"a": 0.5}


def test_whether_to_call_and_the_arguments_are_left_alone(added, vocabulary):
    assert added([]) == added(opening_of("xa", vocabulary)) == {}


def test_a_tool_that_was_called_has_no_lead_over_the_next_best(added, before_name, vocabulary):
    assert added(before_name, used=["xa"]) == {}
    assert added([*opening_of("xa", vocabulary), *before_name]) == {}


def test_the_request_decides_among_names_that_mean_nothing(tiny_model, monkeypatch):
    monkeypatch.setattr(name_prior, "MATCH_WEIGHT", 1000)
    tools = [tool("p", "Weather forecast for a city."), tool("q", "Play music.")]
    caller, options = ToolCaller(tiny_model), {"tool_choice": "required", "parallel_tool_calls": False}
    chosen = [caller.call(request, tools, **options).tool_calls[0].name for request in ("Will it rain?", "Some jazz")]
    assert chosen == ["p", "q"]
