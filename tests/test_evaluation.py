import json

import pytest

from hdgist.messages import Call
from hdgist.tools import parse_tools
from hdgist_training.evaluation.bfcl import BfclRow
from hdgist_training.evaluation.scoring import Outcome, summarize
from tiny import tool, write_lines

TOOLS = parse_tools([tool("f", "", ["n"], n={"type": "integer"}, city={"type": "string"}, box={"type": "dict"})])
ACCEPTED = {"n": [1], "city": ["New York", ""], "box": [{"sides": [[1.0, 2.0]], "lid": [True, ""]}, ""]}


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"n": 1}, True),
        ({"n": 1, "city": "new-york", "box": {"sides": [1, 2]}}, True),
        ({}, False),
        ({"n": 1.0}, False),
        ({"n": True}, False),
        ({"n": "1"}, False),
        ({"n": 1, "city": "York"}, False),
        ({"n": 1, "other": 1}, False),
        ({"n": 1, "box": {"sides": [2, 1]}}, False),
        ({"n": 1, "box": {"lid": True}}, False),
    ],
)
def test_bfcl_rules(arguments, right):
    assert BfclRow("", [], TOOLS, [{"f": ACCEPTED}]).accepts([Call("f", arguments)]) == right


@pytest.mark.parametrize(
    ("numbers", "right"), [([1, 2], True), ([2, 1], True), ([2, 2], False), ([1], False), ([], False)]
)
def test_parallel_calls_pair_off_in_any_order(numbers, right):
    row = BfclRow("", [], TOOLS, [{"f": {"n": [1, 2]}}, {"f": {"n": [1]}}])
    assert row.accepts([Call("f", {"n": number}) for number in numbers]) == right


def test_the_interval_is_wilsons():
    summary = summarize([Outcome("", number < 80, [], 1) for number in range(100)])
    assert (summary["accuracy"], summary["interval"]) == (80, [71.1, 86.7])


def test_eval_scores_a_file(hdgist, trained, riddles, tmp_path):
    mislabelled = riddles[0] | {"tools": riddles[1]["tools"]}
    logs = write_lines(tmp_path / "logs.jsonl", [*riddles, mislabelled])
    result = json.loads(hdgist("eval", logs, "--model", trained, "--output", tmp_path / "rows.jsonl").out)
    assert (result["rows"], result["right"]) == (3, 2)
    assert json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[-1])["right"] is False


@pytest.mark.parametrize(("flags", "path"), [((), "onnx"), (("--baseline",), "baseline")])
def test_eval_scores_bfcl_for_the_default_model_and_its_base(hdgist, tmp_path, flags, path):
    (tmp_path / "bfcl/possible_answer").mkdir(parents=True)
    add = tool("add", "Add two numbers.", ["a", "b"], a={"type": "integer"}, b={"type": "integer"})
    rows = [
        {"id": name, "question": [[{"role": "user", "content": "Add 17 and 25."}]], "function": [add]} for name in "xy"
    ]
    answers = [{"id": name, "ground_truth": [{"add": {"a": [17], "b": [b]}}]} for name, b in (("x", 25), ("y", 26))]
    write_lines(tmp_path / "bfcl/BFCL_v4_simple_python.json", rows)
    write_lines(tmp_path / "bfcl/possible_answer/BFCL_v4_simple_python.json", answers)
    result = json.loads(hdgist("eval", "bfcl", "--data", tmp_path, *flags).out)
    assert (result["path"], result["rows"], result["right"]) == (path, 2, 1)
