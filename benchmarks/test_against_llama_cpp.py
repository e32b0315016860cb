"""Whole requests beside the uncompressed base under llama.cpp. Needs the `bench` extra."""

import pytest
import workloads
from timing import Side, greeting, hdgist_side, interleave

from hdgist import Checkpoint

pytest.importorskip("llama_cpp")
from llama_cpp_peer import LlamaCpp, write_gguf

# Where the tools stay, every side is greeted first, which warms the peer's prefix cache.
WORKLOADS = {
    "5-changing": (lambda: workloads.changing_tools(workloads.simple_rows(0), 5), None),
    "5-fixed": (lambda: workloads.fixed_tools(workloads.simple_rows(1), 5), greeting),
    "20-fixed": (lambda: workloads.fixed_tools(workloads.simple_rows(2), 20), greeting),
    "117-github": (workloads.github, greeting),
}


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    shipped, file = Checkpoint.open(), tmp_path_factory.mktemp("peer") / "base.gguf"
    base = Checkpoint.untrained(shipped.source, shipped.revision)
    write_gguf(base, file)
    return {
        "llama.cpp": LlamaCpp(base, file, flash_attention=False),
        "llama.cpp, flash attention": LlamaCpp(base, file, flash_attention=True),
    }


@pytest.mark.benchmark(group="beside llama.cpp")
@pytest.mark.parametrize("workload", WORKLOADS)
def test_beside_llama_cpp(benchmark, peers, workload):
    make_rows, before = WORKLOADS[workload]
    rows = list(make_rows())
    others = {name: Side(peer, rows, before) for name, peer in peers.items()}
    interleave(benchmark, {"hdgist": hdgist_side(rows, before), **others})
