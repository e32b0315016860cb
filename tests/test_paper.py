"""The paper's data, metrics and recipes."""

import json

import pytest

from hdgist import Checkpoint
from hdgist.indexed_rendering import renderer_for
from hdgist.messages import Call
from hdgist.tools import Tool
from hdgist_training.corpus import steps_of
from hdgist_training.evaluation.documentation_size import documentation_size
from hdgist_training.evaluation.sets import read_sets
from hdgist_training.evaluation.sgd import SgdRow
from hdgist_training.readers.apibench import APIS, read_apibench
from hdgist_training.readers.sgd import read_sgd_turns
from hdgist_training.recipe import load_recipe, shipped_recipes
from tiny import tool, write_lines

BOOK = Tool.parse(tool("Book", "", city={"type": "string"}, seats={"enum": ["1", "2"]}, day={"type": "string"}))


def turn(speaker, text, intent="NONE", **slots):
    state = {"active_intent": intent, "slot_values": {name: [value] for name, value in slots.items()}}
    return {"speaker": speaker, "utterance": text, "frames": [{"service": "Trains", "state": state}]}


@pytest.fixture
def data(tmp_path):
    slots = [
        {"name": name, "description": name, "is_categorical": name == "seats", "possible_values": ["1", "2"]}
        for name in ("city", "seats")
    ]
    intents = [
        {"name": name, "description": name, "required_slots": required, "optional_slots": {}}
        for name, required in {"Find": ["city"], "Book": ["city", "seats"]}.items()
    ]
    turns = [
        turn("USER", "Hi"),
        turn("USER", "To Rome", "Find", city="Rome"),
        turn("SYSTEM", "Seats?"),
        turn("USER", "Two", "Book", city="Rome", seats="2"),
        turn("USER", "Find more", "Find", city="Rome", seats="2"),
    ]
    for folder in ("train", "dev", "sgd_x/data/v5/dev"):
        (folder := tmp_path / "data/sgd" / folder).mkdir(parents=True)
        write_lines(folder / "schema.json", [[{"service_name": "Trains", "slots": slots, "intents": intents}]])
        write_lines(folder / "dialogues_001.json", [[{"dialogue_id": "1", "turns": turns}]])

    for folder in ("api", "apibench"):
        (tmp_path / "data/apibench/data" / folder).mkdir(parents=True)
    for name, api in APIS.items():
        cards = [{"api_call": f"{name}{n}", "domain": f"kind{n % 3}", "description": f"Card {n}"} for n in range(9)]
        write_lines(tmp_path / "data/apibench/data/api" / api.pool, cards)
    codes = ["###Instruction: Sort pictures.\n###Output: x", "{'Instruction': Sort pictures., 'Output': {}}", "x"]
    for split in ("train", "eval"):
        rows = [{"code": code, "api_data": cards[0]} for code in codes]
        write_lines(tmp_path / f"data/apibench/data/apibench/torchhub_{split}.json", rows)

    (tmp_path / "data/bfcl/possible_answer").mkdir(parents=True)
    return tmp_path / "data"


def test_every_turn_with_an_intent_is_a_call_of_that_intents_slots_after_the_whole_history(data):
    def summary(group):
        steps = steps_of(group.conversations[0])
        return group.tools[0].name, [step.turn.calls[0].arguments if step.learned else step.turn.text for step in steps]

    rome = {"city": "Rome"}
    assert list(map(summary, read_sgd_turns(data))) == [
        ("Find", ["Hi", "To Rome", rome, "Seats?", "Two", "Find more", rome]),
        ("Book", ["Hi", "To Rome", "Seats?", "Two", rome | {"seats": "2"}, "Find more"]),
    ]


def test_apibench_has_three_cards_an_api_and_no_distractor_of_the_right_ones_kind(data):
    groups = list(read_apibench(data))
    assert len(groups) == 2 * 5
    assert len({group.tools[0] for group in groups}) == len(groups)
    for group in groups:
        apis = group.tools[0].parameters["properties"]
        cards = {name: [value["const"] for value in api["oneOf"]] for name, api in apis.items()}
        assert [len(set(each)) for each in cards.values()] == [3, 3, 3]
        assert [card for card in cards["torchhub"] if int(card[-1]) % 3 == 0] == ["torchhub0"]
        assert group.conversations[0][0]["content"] == "Sort pictures. I want to use TorchHub."


def test_apibench_stores_twelve_gists_and_attends_to_three_or_six(base, data):
    (rows,) = read_sets("apibench", ["torchhub"], data).values()
    size = documentation_size(renderer_for(Checkpoint.untrained(base, style="indexed").vocabulary), rows)
    # Of the steps after <tool_call> { a 2 = a 2 . 3 }, five have the value open.
    assert size == {"always_in_view": 3, "attended": 3 + 3 * 5 / 10, "stored": 12}
    assert rows[0].credit([Call("load_model", {"torchhub": "torchhub0"})])


@pytest.mark.parametrize(
    ("call", "errors"),
    [
        (Call("Book", {"city": "rome", "seats": "2"}), []),
        (Call("Book", {"city": "Rome", "day": "today"}), ["missed", "extra"]),
        (Call("Book", {"city": "Roma", "seats": "1"}), ["categorical_value", "regular_value"]),
        (Call("", {"text": '{"arguments": {"city": "Rome", "seats": "2", "a7": 1}}'}), ["hallucinated"]),
        (Call("", {"text": "{a1="}), ["missed"]),
    ],
)
def test_the_five_kinds_of_error(call, errors):
    assert SgdRow("", [], [BOOK], {"city": ["Rome"], "seats": ["2"]}).errors([call]) == errors


def test_the_methods_of_a_table_differ_only_in_their_gists_and_reconstruction(base):
    recipes = {name: load_recipe(name) for name in shipped_recipes()}
    assert recipes["sgd-static-20"].gist_format == {"style": "indexed", "gists": "static", "static_gists": 20}
    for name in ("hdgist", "arg-only", "uncompressed", *(f"static-{count}" for count in (2, 5, 10, 20, 40))):
        for table in ("sgd", "apibench"):
            recipe, rest = recipes[f"{table}-{name}"], {"gist_format", "reconstruction"}
            assert recipe.model_dump(exclude=rest) == recipes[f"{table}-hdgist"].model_dump(exclude=rest)
            assert Checkpoint.untrained(base, **recipe.gist_format).vocabulary.format.is_indexed


@pytest.fixture
def no_bfcl(monkeypatch):
    monkeypatch.setattr("hdgist_training.mixture.CATEGORIES", ())


@pytest.mark.parametrize("name", ["sgd-arg-only", "apibench-uncompressed"])
def test_what_a_recipe_trains_within_its_budget_is_scored_with_model(hdgist, base, data, no_bfcl, tmp_path, name):
    options = ("--base", base, "--seed", 3, "--reconstruction", 0.5, "--tokens", 1, "--data", data)
    assert json.loads(hdgist("train", name, *options, "--output", tmp_path / "run").out)["step"] == 1
    settings = json.loads((tmp_path / "run/training.json").read_text())["settings"]
    assert (settings["seed"], settings["reconstruction"]) == (3, 0.5)
    scored = hdgist("eval", "sgd", "--category", "dev", "--limit", 1, "--model", tmp_path / "run", "--data", data)
    result = json.loads(scored.out)
    assert result["errors"]["missed"] == 100
    assert result["documentation_tokens"]["attended"] == result["documentation_tokens"]["stored"] > 0


def test_the_sweep_trains_and_scores_every_combination(hdgist, base, data, no_bfcl, tmp_path, monkeypatch):
    monkeypatch.setattr("hdgist_training.evaluation.scoring.MAX_NEW_TOKENS", 4)
    grid = ("--reconstruction", 0, "--reconstruction", 1, "--seed", 0, "--seed", 1, "--limit", 1)
    finished = hdgist("sweep", *grid, "--base", base, "--data", data, "--output", tmp_path / "runs")
    results = list(map(json.loads, finished.out.splitlines()))
    runs = [f"sgd-{method}-{ratio}" for method in ("hdgist", "static-10") for ratio in (0, 1)]
    assert [(result["run"], result["dataset"], len(result["by_seed"])) for result in results] == [
        (run, dataset, 2) for run in runs for dataset in ("sgd/dev", "sgd/dev-v5")
    ]
    without, with_copies = (
        json.loads((tmp_path / f"runs/{run}-seed-0/provenance.json").read_text())["training_tokens"] for run in runs[:2]
    )
    assert without < with_copies
