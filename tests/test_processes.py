"""Several processes on one cache or one run, and processes that are killed."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from safetensors.torch import load_file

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
KILLED_IN_STEP_6 = """
import itertools, os, signal, torch
from hdgist_apps.cli import main
count, backward = itertools.count(1), torch.Tensor.backward
def dying(*arguments, **options):
    backward(*arguments, **options)
    if next(count) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
torch.Tensor.backward = dying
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


def test_an_export_killed_before_its_folder_is_whole_leaves_no_target(hdgist, tiny_model, tmp_path):
    command = ("export", tmp_path / "exported", "--model", tiny_model)
    kill_at("/exported", 1, *command)
    assert not (tmp_path / "exported").exists()
    assert hdgist(*command).code == 0 and (tmp_path / "exported/model.safetensors").is_file()


def same_weights(one, other, **tolerance):
    torch.testing.assert_close(*(load_file(run / "adapter_model.safetensors") for run in (one, other)), **tolerance)


def test_two_processes_reach_the_weights_of_one_on_the_same_batches(hdgist, write_recipe, tmp_path):
    settings = {"epochs": 4, "gradient_checkpointing": True, "learning_rate": 0.002}
    hdgist("train", write_recipe(tmp_path, batch_size=2, **settings), "--output", tmp_path / "one")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    command = ["-m", "hdgist_apps", "train", write_recipe(tmp_path, **settings), "--output", tmp_path / "two"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    done = subprocess.run(
        [*launch, "--local-addr", "127.0.0.1", *command], capture_output=True, text=True, env=loopback
    )
    assert done.returncode == 0, done.stderr
    same_weights(tmp_path / "one", tmp_path / "two", atol=1e-4, rtol=2e-3)  # a step moves a weight by about 2e-3


def test_a_run_killed_in_mid_step_resumes_to_the_same_weights(hdgist, write_recipe, tmp_path):
    command = ("train", write_recipe(tmp_path, 4, save_steps=2), "--output")
    done = subprocess.run([sys.executable, "-c", KILLED_IN_STEP_6, *command, tmp_path / "killed"], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert (tmp_path / "killed/checkpoint-4").is_dir()
    for output in ("killed", "straight"):
        assert json.loads(hdgist(*command, tmp_path / output).out)["step"] == 8
    same_weights(tmp_path / "killed", tmp_path / "straight", atol=0, rtol=0)
