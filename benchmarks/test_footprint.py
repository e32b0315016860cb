"""Start-up time, memory, and how close a pass comes to the time that reading its weights takes."""

import statistics
import subprocess
import sys
from timeit import repeat

import numpy as np
import torch
import workloads
from catalogues import DATA

from hdgist import Checkpoint, ToolCaller
from hdgist.runtime.graph_cache import load_int8

ROUNDS = 5
PAST = 128  # slots, about what a request with five tools has
# A child's peak memory starts at its parent's, so a small process stands between pytest and the command.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def run(*arguments):
    """The seconds and the peak resident megabytes of a Python process."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", METER, *arguments]).split()))


def test_a_whole_command_beside_loading_the_base(benchmark):
    command = ("-m", "hdgist_apps", "call", "--tools", DATA / "catalogues/github.json", workloads.GITHUB_REQUESTS[0][0])
    load = f"import transformers as t; t.AutoModelForCausalLM.from_pretrained({str(Checkpoint.open().folder)!r})"
    ours, theirs = [], []
    run(*command)
    benchmark.pedantic(lambda: ours.append(run(*command)), setup=lambda: theirs.append(run("-c", load)), rounds=ROUNDS)
    for name, runs in {"hdgist call, 117 tools": ours, "transformers, only loading": theirs}.items():
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        benchmark.extra_info[name] = {"seconds": seconds, "megabytes": megabytes}
        print(f"\n{name}: {seconds:.2f} s, {megabytes:.0f} MB", end="")


def test_a_pass_beside_reading_the_weights(benchmark):
    checkpoint = Checkpoint.open()
    backend = load_int8(checkpoint)
    context = backend.open([])

    def one_pass(tokens, past=PAST):
        context.truncate(past)
        context.run([0] * tokens, range(tokens), np.ones((tokens, past + tokens), np.bool_), [tokens - 1])

    one_pass(PAST, past=0)
    benchmark(one_pass, 1)
    jobs = {f"a pass of {tokens}": lambda tokens=tokens: one_pass(tokens) for tokens in (1, 8, 32)}
    one_byte_each = sum(weight.size for weight in checkpoint.base_weights().values())
    jobs["reading the weights"] = torch.ones(one_byte_each // 4).sum
    for name, job in jobs.items():
        benchmark.extra_info[name] = statistics.median(repeat(job, number=1, repeat=30))
        print(f"\n{name}: {1000 * benchmark.extra_info[name]:.1f} ms", end="")

    caller, rows = ToolCaller(), list(workloads.fixed_tools(workloads.simple_rows(1), 5))
    caller.compress({tool for row in rows for tool in row.tools})
    usages = [caller.call(row.messages, row.tools).usage for row in rows]
    for name in ("passes", "encoded_tokens", "output_tokens"):
        benchmark.extra_info[name] = statistics.median(getattr(usage, name) for usage in usages)
        print(f"\n{name} a call: {benchmark.extra_info[name]}", end="")
