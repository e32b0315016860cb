import json
import shutil

import pytest

from processes import python
from tiny import LIGHT, TIMER, TOOLS, WEATHER, user, write_lines


@pytest.fixture
def tools_file(tmp_path):
    return write_lines(tmp_path / "tools.json", [TOOLS])


def test_call_prints_one_json_object(hdgist, trained, riddles, tmp_path):
    done = hdgist("call", "--model", trained, "--tools", write_lines(tmp_path / "t", [riddles[0]["tools"]]), "Go")
    printed = json.loads(done.out)
    assert 0 < printed["tool_calls"][0].pop("confidence") <= 1
    assert (done.code, printed) == (0, {"tool_calls": [{"name": "t", "arguments": {"p": 1}}], "content": ""})


@pytest.mark.parametrize(
    ("content", "request_text", "cause"),
    [
        (None, "Hi", "tools.json: No such file"),
        ("", "Hi", "tools.json is empty"),
        ("[]", "Hi", "lists no tools"),
        ('[\n{"name": "a"},\n]', "Hi", "tools.json, line 3, column 1: not valid JSON"),
        (b'[{"name": "caf\xe9"}]', "Hi", "save it as UTF-8"),
        ("[" * 100_000, "Hi", "cannot be read"),
        ('[{"description": "x"}]', "Hi", "tools[0]: the tool has no name"),
        (json.dumps([WEATHER, LIGHT | {"name": "weather"}]), "Hi", "Prefix each name"),
        (json.dumps(TOOLS), "", "the request is empty"),
        (json.dumps(TOOLS), " \n", "the request is empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_exits_with_2_before_any_model_is_opened(hdgist, tmp_path, content, request_text, cause):
    if content is not None:
        (tmp_path / "tools.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = hdgist("call", "--model", tmp_path, "--tools", tmp_path / "tools.json", request_text)
    assert (done.code, done.out) == (2, "")
    assert cause in done.err


def test_a_folder_that_is_no_model_is_refused(hdgist, tools_file, base):
    done = hdgist("call", "--model", base, "--tools", tools_file, "Hi")
    assert (done.code, "is not an hdgist model" in done.err) == (2, True)


def test_a_batch_gives_a_line_for_a_line_and_survives_bad_ones(hdgist, tiny_model, tools_file, tmp_path):
    forced = {"messages": [user("Hi")], "parallel_tool_calls": False}
    rows = [
        forced | {"tool_choice": "timer"},
        {"messages": [user("")]},
        [],
        forced | {"tools": [LIGHT], "partial": True},
    ]
    batch = write_lines(tmp_path / "batch.jsonl", rows)
    batch.write_bytes(b"{oops\n\n" + batch.read_bytes() + b'{"messages": "caf\xe9"}')
    done = hdgist("call", "--model", tiny_model, "--batch", batch, "--tools", tools_file)
    broken, timer, empty, listed, light, latin = map(json.loads, done.out.splitlines())
    assert "line 1, column 2" in broken["error"]
    assert "line 4: the request is empty" in empty["error"]
    assert "line 5: a line must be an object" in listed["error"]
    assert "line 7: not Unicode text" in latin["error"]
    assert [line["tool_calls"][0]["name"] for line in (timer, light)] == ["timer", "light"]


def test_a_call_that_is_cut_off_is_reported_and_not_passed_on(hdgist, tiny_model, tools_file):
    done = hdgist(
        "call", "--model", tiny_model, "--tools", tools_file, "--tool-choice", "timer", "--max-new-tokens", 9, "Hi"
    )
    printed = json.loads(done.out)
    assert (printed["tool_calls"], printed["truncated"], len(printed["invalid_tool_calls"])) == ([], True, 1)


def test_after_an_edit_and_a_reordering_one_tool_is_compressed(hdgist, tiny_model, tools_file, empty_cache, vocabulary):
    def compress():
        return json.loads(hdgist("compress", tools_file, "--json", "--model", tiny_model).out)

    first = compress()
    assert (first["tools"], first["compressed"], first["cached"]) == (3, 3, 0)
    assert first["attended_tokens"] == sum(len(vocabulary.text(tool["name"])) + 2 for tool in TOOLS)
    assert first["attended_tokens"] < first["stored_tokens"] < first["json_tokens"]
    write_lines(tools_file, [[TIMER, WEATHER | {"description": "Rain or shine."}, LIGHT]])
    second = compress()
    assert (second["compressed"], second["cached"]) == (1, 2)


def test_inspect_draws_the_mask(hdgist, tiny_model, tools_file):
    shown = hdgist("inspect", tools_file, "--tool", "light", "--model", tiny_model).out
    assert shown.splitlines()[-10:] == [
        "  the request",
        "  | choosing a tool",
        "  | | choosing an argument",
        "  | | | the value of on",
        "  | | | | the value of room",
        "  . # # # #   light<tool>",
        "  . . # # #     on<arg>room",
        "  . . . . #       hall<value>study<value>",
        "  . . # # #     <arg>",
        "  . # # # #   <tool>",
    ]


def test_a_plain_install_calls_without_torch_and_names_the_missing_extra(tiny_model, tools_file, tmp_path):
    script = f"""
from hdgist_apps.cli import main
common = ["--model", {str(tiny_model)!r}, "--tools", {str(tools_file)!r}, "--max-new-tokens", "60"]
for sys.argv[1:] in (["--help"], ["call", *common, "--tool-choice", "timer", "Hi"], ["export", "out"]):
    try:
        main()
    except SystemExit as stop:
        print("exit", stop.code)
"""
    heavy = ("torch", "transformers", "peft", "accelerate")
    out, err = python(script, tmp_path, without=heavy, HDGIST_CACHE=str(tmp_path / "cache"))
    assert [line for line in out.splitlines() if line.startswith("exit")] == ["exit 0", "exit 0", "exit 2"]
    assert '{"name": "timer"' in out
    assert 'pip install ".[torch]"' in err


def test_weights_that_come_as_a_pickle_are_refused(hdgist, tiny_model, tools_file, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    done = hdgist("compress", tools_file, "--model", folder)
    assert done.code == 2 and "never unpickled" in done.err
