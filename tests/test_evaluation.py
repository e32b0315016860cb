import json

import pytest

from hdgist.messages import Call
from hdgist.tools import parse_tools
from hdgist_training.evaluation.bfcl import BfclRow
from hdgist_training.evaluation.scoring import Outcome, Prediction, score, summarize
from hdgist_training.evaluation.sets import read_sets
from tiny import tool, user, write_lines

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
    assert BfclRow("", [], TOOLS, [{"f": ACCEPTED}]).credit([Call("f", arguments)]) == right


@pytest.mark.parametrize(
    ("numbers", "right"), [([1, 2], True), ([2, 1], True), ([2, 2], False), ([1], False), ([], False)]
)
def test_parallel_calls_pair_off_in_any_order(numbers, right):
    row = BfclRow("", [], TOOLS, [{"f": {"n": [1, 2]}}, {"f": {"n": [1]}}])
    assert row.credit([Call("f", {"n": number}) for number in numbers]) == right


def test_the_interval_is_wilsons():
    summary = summarize([Outcome("", number < 80, [], 1) for number in range(100)])
    assert (summary["accuracy"], summary["interval"]) == (80, [71.1, 86.7])


def test_coverage_counts_the_rows_that_are_sure_enough():
    outcomes = [Outcome("", right, [], 1, sure) for right, sure in ((1, 0.8), (0, 0.5), (1, 0.1), (0, None))]
    assert [tuple(each.values()) for each in summarize(outcomes)["by_confidence"]] == [
        (0.3, 50, 50),
        (0.5, 50, 50),
        (0.7, 25, 100),
    ]


def write_bfcl(data, rows):
    """Each row is a tool and its accepted arguments."""
    (data / "bfcl/possible_answer").mkdir(parents=True)
    questions = [
        {"id": str(number), "question": [[user("Add 17 and 25.")]], "function": [written]}
        for number, (written, _) in enumerate(rows)
    ]
    answers = [
        {"id": str(number), "ground_truth": [{written["name"]: accepted}]}
        for number, (written, accepted) in enumerate(rows)
    ]
    write_lines(data / "bfcl/BFCL_v4_simple_python.json", questions)
    write_lines(data / "bfcl/possible_answer/BFCL_v4_simple_python.json", answers)


def test_scrambled_rows_keep_each_answer_with_its_description_and_their_control_drops_it(tmp_path):
    sides = {side: {"type": "integer", "description": side} for side in ("width", "height")}
    accepted = {"width": [3], "height": [4]}
    write_bfcl(tmp_path, [(tool("f", "", required, **sides), accepted) for required in (sides, ["width"])])
    (row,), (control,) = read_sets("bfcl", ["scrambled", "undescribed"], tmp_path).values()
    names = {schema["description"]: name for name, schema in row.tools[0].parameters["properties"].items()}
    assert not set(names.values()) & sides.keys()
    assert row.answers == control.answers == [{"f": {names["width"]: [3], names["height"]: [4]}}]
    assert "width" not in str(control.tools[0].parameters)


def test_among_20_only_the_choice_counts(tmp_path):
    write_bfcl(tmp_path, [(tool(f"t{number}"), {"x": [1]}) for number in range(30)])
    row = read_sets("bfcl", ["among_20"], tmp_path)["bfcl/among_20"][7]
    assert len({each.name for each in row.tools}) == 20
    assert [row.credit(made) for made in ([Call("t7", {})], [Call("t8", {})], [])] == [1, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "credit"),
    [
        ({"town": "new york city", "size": "2"}, 1),
        ({"town": "New York", "size": "2"}, 0.76),
        ({"town": "NYC", "size": "2"}, 1),
        ({"town": "NYC", "size": "22"}, 0),
        ({"town": "NYC"}, 0),
    ],
)
def test_sgd_x_scores_joint_goals_under_its_own_names(tmp_path, arguments, credit):
    for folder, (intent, city, seats) in {
        "test": ("Book", "city", "seats"),
        "sgd_x/data/v5/test": ("Reserve", "town", "size"),
    }.items():
        slots = [
            {"name": name, "description": "", "is_categorical": name == seats, "possible_values": ["2", "22"]}
            for name in (city, seats, "price")
        ]
        intents = [{"name": intent, "description": "", "required_slots": [city], "optional_slots": {seats: "2"}}]
        (tmp_path / "sgd" / folder).mkdir(parents=True)
        service = {"service_name": intent, "slots": slots, "intents": intents}
        write_lines(tmp_path / "sgd" / folder / "schema.json", [[service]])
    values = {"city": ["New York City", "NYC"], "seats": ["2"], "price": ["9"]}
    frames = [{"service": "Book", "state": {"active_intent": name, "slot_values": values}} for name in ("NONE", "Book")]
    turns = [{"speaker": "USER", "utterance": "Hi", "frames": each} for each in (frames[:1], frames)]
    write_lines(tmp_path / "sgd/test/dialogues_001.json", [[{"dialogue_id": "1", "turns": turns}]])
    (row,) = read_sets("sgd", ["v5"], tmp_path)["sgd/v5"]
    assert row.credit([Call("Reserve", arguments)]) == credit


def test_a_behaviour_needs_its_calls_and_its_mention(tmp_path):
    sets = read_sets("behaviours", [], tmp_path)
    assert min(map(len, sets.values())) >= 50
    row = next(row for row in sets["behaviours/after_result"] if row.mention)
    replies = [Prediction([], f"It is {row.mention}."), Prediction([], "?"), Prediction([Call("f", {})], row.mention)]
    assert [score("", [row], lambda _, reply=reply: reply)[0].right for reply in replies] == [True, False, False]


def test_eval_scores_a_file(hdgist, trained, riddles, tmp_path):
    mislabelled = riddles[0] | {"tools": riddles[1]["tools"]}
    logs = write_lines(tmp_path / "logs.jsonl", [*riddles, mislabelled])
    result = json.loads(hdgist("eval", logs, "--model", trained, "--output", tmp_path / "rows.jsonl").out)
    assert (result["rows"], result["right"]) == (3, 2)
    assert json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[-1])["right"] is False


@pytest.mark.parametrize(("flags", "path"), [((), "onnx"), (("--baseline",), "baseline")])
def test_eval_scores_bfcl_for_the_default_model_and_its_base(hdgist, tmp_path, flags, path):
    add = tool("add", "Add two numbers.", ["a", "b"], a={"type": "integer"}, b={"type": "integer"})
    write_bfcl(tmp_path, [(add, {"a": [17], "b": [b]}) for b in (25, 26)])
    result = json.loads(hdgist("eval", "bfcl", "--data", tmp_path, *flags).out)
    assert (result["path"], result["rows"], result["right"]) == (path, 2, 1)
