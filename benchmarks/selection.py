"""How often each ranking finds the right tool among BFCL's pooled tools: python benchmarks/selection.py

Smaller pools are slices of BFCL's, and larger ones are filled up with real MCP servers' tools. It prints Markdown.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from catalogues import usable_tools

from hdgist.files import cache_folder
from hdgist.gist_cache import GistCache
from hdgist.runtime.caller import shared_caller
from hdgist.runtime.embedder import embed
from hdgist.runtime.tool_index import ToolIndex
from hdgist.tools import Tool
from hdgist_training.evaluation.bfcl import BfclRow, read_bfcl
from langchain_hdgist import HDGistToolSelector
from langchain_hdgist.selector import RERANKED

Ranking = Callable[[str], list[str]]


def request_of(row: BfclRow) -> str:
    return str(row.messages[-1]["content"])


def needed_by(row: BfclRow) -> set[str]:
    return {name for answer in row.answers for name in answer}


def by_name(tools: Iterator[Tool]) -> dict[str, Tool]:
    """Of several tools with one name, the first."""
    return {tool.name: tool for tool in reversed(list(tools))}


def pools(rows: list[BfclRow], tools: dict[str, Tool], filler: list[Tool], size: int) -> Iterator[tuple[list, list]]:
    """Pools of `size` tools, each with the rows whose answer is in it."""
    shuffled = random.Random(0).sample(sorted(tools.values(), key=lambda tool: tool.name), len(tools))
    for start in range(0, len(shuffled), size):
        own = shuffled[start : start + size]
        pool = [*own, *shuffled[:start], *(tool for tool in filler if tool.name not in tools)][:size]
        yield pool, [row for row in rows if needed_by(row) <= {tool.name for tool in own}]


def rankings(pool: list[Tool], requests: list[str], rerank: bool) -> dict[str, Ranking]:
    index = ToolIndex(pool, GistCache(cache_folder() / "gists"))

    def by(scores: Callable[[str], np.ndarray]) -> Ranking:
        return lambda request: [index.tools[place].name for place in np.argsort(-scores(request), kind="stable")[:5]]

    def through(selector: HDGistToolSelector) -> Ranking:
        return lambda request: [name for name, _ in selector.select(request, 5)]

    methods = {"BM25": by(index.keyword_scores), "embeddings": by(index.embedding_scores)}
    methods["fusion"] = through(HDGistToolSelector(pool, rerank=False))
    if rerank:  # gists are made once, so not on the clock
        shared_caller().compress(tool for request in requests for tool, _ in index.rank([request], RERANKED))
        methods["fusion and gists"] = through(HDGistToolSelector(pool, rerank=True))
    return methods


def report(name: str, rows: list[BfclRow], tools: dict[str, Tool], filler: list[Tool], size: int, rerank: bool) -> None:
    outcomes: dict[str, list[tuple[bool, bool, float]]] = {}
    for pool, asked in pools(rows, tools, filler, size):
        for method, rank in rankings(pool, [request_of(row) for row in asked], rerank).items():
            for row in asked:
                embed.cache_clear()
                start = time.perf_counter()
                best = rank(request_of(row))
                outcome = (best[0] in needed_by(row), needed_by(row) <= set(best), time.perf_counter() - start)
                outcomes.setdefault(method, []).append(outcome)
    for method, results in outcomes.items():
        first, top_five, seconds = zip(*results, strict=True)
        figures = f"{np.mean(first):.1%} | {np.mean(top_five):.1%} | {1000 * statistics.median(seconds):.1f}"
        print(f"| {name} | {size:,} | {method} | {len(results)} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=cache_folder() / "data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 100, 1000, 5000], help="0 is BFCL's own pool")
    parser.add_argument("--rerank", action="store_true", help="also re-rank by the gists, which is slow the first time")
    parser.add_argument("--limit", type=int, help="a seeded sample of the requests")
    arguments = parser.parse_args()

    single = read_bfcl(arguments.data, "simple_python") + read_bfcl(arguments.data, "multiple")
    tools = by_name(tool for row in single for tool in row.tools)
    filler = sorted(by_name(tool for tool, _ in usable_tools(arguments.data)).values(), key=lambda tool: tool.name)
    random.Random(0).shuffle(filler)
    sample = random.Random(0).sample(single, arguments.limit) if arguments.limit else single
    print("| Requests | Tools | Ranking | Rows | First | In the top 5 | Median ms |\n|---|---|---|---|---|---|---|")
    for size in arguments.sizes:
        report("one tool", sample, tools, filler, size or len(tools), arguments.rerank)
    if not arguments.limit:
        several = read_bfcl(arguments.data, "parallel_multiple")
        tools |= by_name(tool for row in several for tool in row.tools)
        report("parallel_multiple", several, tools, filler, len(tools), rerank=False)


if __name__ == "__main__":
    main()
