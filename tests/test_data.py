import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler

import pytest

from hdgist.loading.json_files import read_json_lines
from hdgist.tools import parse_tools
from hdgist_training.corpus import problems_of, steps_of
from hdgist_training.datasets import DATASETS
from hdgist_training.evaluation.bfcl import CATEGORIES
from hdgist_training.mixture import mix
from hdgist_training.readers import PUBLIC_READERS, sgd, written
from hdgist_training.recipe import Recipe
from hub_stand_in import serving
from tiny import LIGHT, TIMER, calls, user, write_lines


def put(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_lines(path, rows)


def spoken(group):
    steps = steps_of(group.conversations[0])
    return [
        (step.turn.text or [(call.name, call.arguments) for call in step.turn.calls], step.learned) for step in steps
    ]


@pytest.fixture
def seal_tools(tmp_path):
    folder = tmp_path / "seal-tools/Seal-Tools_Dataset"
    parameters = {"parameters": {"city": {"type": "str"}}, "required": ["city"]}
    put(folder / "tool.jsonl", [{"api_name": "go", "api_description": "Go", **parameters}])
    rows = [("To Oslo", "Oslo"), ("To Rome!", "Rome"), ("Then there", "API_call_0"), ("To 7", 7)]
    put(
        folder / "dev.jsonl",
        [{"query": query, "calling": [{"api": "go", "parameters": {"city": city}}]} for query, city in rows],
    )
    return tmp_path


def test_the_mixture_drops_chained_invalid_and_bfcl_rows(seal_tools, renderer):
    for category in CATEGORIES:
        name = f"BFCL_v4_{category}.json"
        put(seal_tools / "bfcl" / name, [{"id": 0, "question": [[user("to rome")]], "function": []}])
        put(seal_tools / "bfcl/possible_answer" / name, [{"id": 0, "ground_truth": []}])
    recipe = Recipe(base="", sources=[{"dataset": "seal-tools", "epochs": 2}])
    training, held_out = mix(recipe, seal_tools, renderer)
    assert [spoken(group) for group in training] == [[("To Oslo", False), ([("go", {"city": "Oslo"})], True)]] * 2
    assert mix(recipe.model_copy(update={"held_out": 1}), seal_tools, renderer) == (held_out, training[:1])


def test_acebench(tmp_path):
    folder, name = tmp_path / "acebench/data_all/data_en", "data_normal_atom_number.json"
    offered = [LIGHT, {"name": "timer", "arguments": TIMER["parameters"]}]
    put(folder / name, [{"id": 0, "question": "user: Two\nsystem: How long?\nuser: 1\nand 2\n", "function": offered}])
    put(folder / "possible_answer" / name, [{"id": 0, "ground_truth": {f"timer_{n}": {"minutes": n} for n in (1, 2)}}])
    (group,) = PUBLIC_READERS["acebench"](tmp_path)
    assert [tool.parameters for tool in group.tools] == [TIMER["parameters"]]
    assert spoken(group)[1:] == [
        ("How long?", False),
        ("1\nand 2", False),
        ([("timer", {"minutes": 1}), ("timer", {"minutes": 2})], True),
    ]


def test_sgd(tmp_path, monkeypatch):
    def said(text, intent, **values):
        return {
            "speaker": "USER",
            "utterance": text,
            "frames": [{"state": {"active_intent": intent, "slot_values": values}}],
        }

    slots = [
        {"name": name, "description": name, "is_categorical": name == "seats", "possible_values": ["1"]}
        for name in ("city", "seats")
    ]
    intent = {"name": "Book", "description": "", "required_slots": ["city"], "optional_slots": {"seats": "1"}}
    turns = [
        said("Hi", "NONE"),
        said("Any", "Book", seats=["dontcare"], other=["x"]),
        said("Yes", "Book", seats=["dontcare"]),
    ]
    put(tmp_path / "sgd/train/schema.json", [[{"service_name": "S", "slots": slots, "intents": [intent]}]])
    put(tmp_path / "sgd/train/one.json", [[{"services": ["S"], "turns": turns}]])
    monkeypatch.setattr(sgd, "FILES", ["one.json"])
    (group,) = PUBLIC_READERS["sgd"](tmp_path)
    assert spoken(group) == [("Hi", False), ("Any", False), ([("Book", {"seats": "dontcare"})], True), ("Yes", False)]
    assert problems_of(group.conversations[0], group.tools) == []


def test_written_examples_may_point_into_a_catalogue(tmp_path):
    put(tmp_path / "catalogues/mcp/home.json", [{"tools": [LIGHT, TIMER]}])
    dialogue = [{"user": "On"}, {"calls": [["light", {"on": True}]]}, {"results": ["ok"]}, {"assistant": "Done"}]
    put(tmp_path / "examples/x.jsonl", [{"catalogue": "home.json", "tools": ["light"], "dialogues": [dialogue]}])
    (group,) = written.read_written(tmp_path, ["x"], tmp_path / "examples")
    assert group.tools == parse_tools([LIGHT])
    assert group.conversations[0][1:3] == [
        {
            "role": "assistant",
            "tool_calls": [
                {"type": "function", "function": calls(("light", {"on": True}))["tool_calls"][0]["function"]}
            ],
        },
        {"role": "tool", "content": "ok"},
    ]


def test_every_shipped_example_with_its_own_tools_fits_them(tmp_path):
    rows = [row for file in written.EXAMPLES.glob("*.jsonl") for row in read_json_lines(file) if "catalogue" not in row]
    put(tmp_path / "all.jsonl", rows)
    checked = [
        problems_of(each, group.tools)
        for group in written.read_written(tmp_path, ["all"], tmp_path)
        for each in group.conversations
    ]
    assert len(checked) > 5000
    assert not any(checked)


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"repository-commit/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def upstream(monkeypatch):
    """Serves the archives put in it, by data set, at their pinned paths."""
    archives = {}
    paths = {f"/{source.repository}/archive/{source.commit}.tar.gz": name for name, source in DATASETS.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = archives.get(paths.get(self.path))
            self.send_response(200 if content else 404)
            self.end_headers()
            self.wfile.write(content or b"")

    with serving(Handler) as server:
        monkeypatch.setenv("HDGIST_GITHUB_URL", server.url)
        yield archives


def test_fetch_gives_the_layout_that_the_readers_take(hdgist, upstream, tmp_path):
    crawl = {"metadata": {"remote_server_response": {"url": "not kept", "tools": [LIGHT]}}}
    answers = "berkeley-function-call-leaderboard/bfcl_eval/data/possible_answer/BFCL_v4_multiple.json"
    upstream["bfcl"] = archive({"LICENSE": b"terms", answers: b"{}", "other.py": b""})
    upstream["catalogues"] = archive({"mcp_servers/0001.@a_b_labeled.json": json.dumps(crawl).encode()})
    upstream["sgd"] = archive({"train/schema.json": b"[]", "train/../../outside.json": b""})
    assert hdgist("data", "fetch", *upstream, "--data", tmp_path).code == 0
    assert {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {
        "bfcl/LICENSE": "terms",
        "bfcl/possible_answer/BFCL_v4_multiple.json": "{}",
        "catalogues/mcp/0001.a_b.json": json.dumps({"tools": [LIGHT]}),
        "sgd/train/schema.json": "[]",
    }
    upstream.clear()
    assert hdgist("data", "fetch", "sgd", "--data", tmp_path).code == 0


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_failed_fetch_leaves_nothing(hdgist, upstream, tmp_path, share):
    whole = archive({f"train/{number}.json": str(7**number).encode() for number in range(2000, 2040)})
    upstream["sgd"] = whole[: int(len(whole) * share)]
    failed = hdgist("data", "fetch", "sgd", "--data", tmp_path)
    assert (failed.code, "could not fetch" in failed.err, list(tmp_path.iterdir())) == (2, True, [])
