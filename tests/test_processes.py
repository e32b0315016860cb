"""Several processes on one cache, and processes that are killed."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from hdgist import ToolCaller
from processes import python
from tiny import TOOLS, tool, write_lines

MANY = [tool(f"t{number}", "Does a thing.", x={"type": "integer"}) for number in range(6)]

# Dies with the file of the given write complete, and not yet in its place.
KILLED_WHILE_WRITING = """
import itertools, os, pathlib, signal, sys
from hdgist_apps.cli import main
count, moves = itertools.count(1), {{name: getattr(pathlib.Path, name) for name in ("replace", "rename")}}
for name, move in moves.items():
    def dying(source, target, move=move):
        if {marker!r} in str(target) and next(count) == {write}:
            os.kill(os.getpid(), signal.SIGKILL)
        return move(source, target)
    setattr(pathlib.Path, name, dying)
main()
"""


def kill_at(marker, write, *command):
    script = KILLED_WHILE_WRITING.format(marker=marker, write=write)
    done = subprocess.run([sys.executable, "-c", script, *map(str, command)], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def test_two_processes_fill_one_empty_cache_and_give_the_answer_of_one(tiny_model, tmp_path):
    options = {"tool_choice": "required", "parallel_tool_calls": False}
    script = f"""
import json, hdgist
print(json.dumps(hdgist.ToolCaller({str(tiny_model)!r}).call("Hi", {TOOLS!r}, **{options!r}).as_dict()))
"""
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda _: python(script, tmp_path, HDGIST_CACHE=str(tmp_path / "cache")), range(2)))
    expected = ToolCaller(tiny_model).call("Hi", TOOLS, **options).as_dict()
    assert [json.loads(out) for out, _ in outputs] == [expected] * 2
    assert len(list(tmp_path.glob("cache/gists/*"))) == 2 * len(TOOLS)  # gists and an embedding for each
    assert len(list(tmp_path.glob("cache/graphs/*/model.onnx"))) == 1


def test_compress_goes_on_after_a_kill_where_it_was(hdgist, tiny_model, empty_cache, tmp_path):
    command = ("compress", write_lines(tmp_path / "tools", [MANY]), "--json", "--model", tiny_model)
    kill_at("/graphs/", 1, *command)
    kill_at("/gists/", 4, *command)
    report = json.loads(hdgist(*command).out)
    assert (report["cached"], report["compressed"]) == (3, 3)
    assert not list(empty_cache.glob("graphs/draft-*"))
