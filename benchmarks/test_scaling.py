"""What more tools, a longer conversation and a long system prompt add to the time of the same requests."""

import pytest
import workloads
from timing import greeting, hdgist_side, interleave

from hdgist.loading.checkpoint import DEFAULT_FOLDER

pytestmark = pytest.mark.benchmark(group="scaling")

TWIN = str(DEFAULT_FOLDER)  # the same model under another name, so that the sides share no conversation


def test_5000_tools_against_100(benchmark):
    many, few = (list(workloads.among_real_tools(workloads.simple_rows(3), count)) for count in (5000, 100))
    interleave(benchmark, {"5,000 tools": hdgist_side(many, greeting), "100 tools": hdgist_side(few, greeting, TWIN)})


def test_step_10_against_step_1(benchmark):
    first = list(workloads.fixed_tools(workloads.simple_rows(4), 20))
    tenth = hdgist_side(list(workloads.at_step(first, 10)), workloads.step_before)
    interleave(benchmark, {"step 10": tenth, "step 1": hdgist_side(first, greeting, TWIN)})


def test_a_seen_system_prompt_against_none(benchmark):
    plain = list(workloads.fixed_tools(workloads.simple_rows(5), 5))
    prompted = hdgist_side(list(workloads.with_system_prompt(plain, 3000)), greeting)
    interleave(benchmark, {"3,000 tokens": prompted, "no system prompt": hdgist_side(plain, greeting, TWIN)})
