"""Time several callers on their requests in turn, so that a machine's drift falls on all alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hdgist.files import cache_folder
from hdgist.gist_cache import GistCache
from hdgist.loading.checkpoint import DEFAULT
from hdgist.messages import Call
from hdgist.runtime.caller import SHORTLIST, shared_caller
from hdgist.runtime.embedder import embed
from hdgist.runtime.shortlist import Shortlist
from hdgist.tools import Tool
from hdgist_training.evaluation.bfcl import BfclRow
from langchain_hdgist import ChatHDGist

Messages = list[dict[str, Any]]

SETTLE_SECONDS = 0.3  # a runtime's idle threads spin for a while, and would slow the next side


def greeting(row: BfclRow) -> Messages:
    """Another conversation with the row's system prompt."""
    return [*row.messages[:-1], {"role": "user", "content": "Hello."}]


@dataclass
class Side:
    call: Callable[[Messages, Sequence[Tool]], list[Call]]
    rows: list[BfclRow]
    before: Callable[[BfclRow], Messages] | None = None  # is answered off the clock, whenever it or the tools change
    seconds: list[float] = field(default_factory=list)
    right: int = 0
    _warm: tuple[Messages, list[Tool]] | None = None

    def prepare(self) -> None:
        row = self.rows[len(self.seconds)]
        if self.before and (warm := (self.before(row), row.tools)) != self._warm:
            self.call(*warm)
            self._warm = warm
        embed.cache_clear()
        time.sleep(SETTLE_SECONDS)

    def answer(self) -> None:
        row, start = self.rows[len(self.seconds)], time.perf_counter()
        calls = self.call(row.messages, row.tools)
        self.seconds.append(time.perf_counter() - start)
        self.right += bool(row.credit(calls))


def hdgist_side(rows: list[BfclRow], before: Callable[[BfclRow], Messages] | None, model: str = DEFAULT) -> Side:
    """The tools are known: those that the requests bring into view have their gists already."""
    shortlist = Shortlist(GistCache(cache_folder() / "gists"))
    for row in rows:
        requests = [message["content"] for message in row.messages if message["role"] == "user"]
        shared_caller(model).compress(tool for tool, _ in shortlist.index(row.tools).rank(requests, SHORTLIST))

    def call(messages: Messages, tools: Sequence[Tool]) -> list[Call]:
        message = ChatHDGist(model=model).bind_tools(tools).invoke(messages)  # agents bind at every step
        return [Call(made["name"], made["args"]) for made in message.tool_calls]

    return Side(call, rows, before)


def interleave(benchmark: Any, sides: dict[str, Side]) -> None:
    """pytest-benchmark times the first side, and keeps the figures of all in its `extra_info`."""
    first, *others = sides.values()

    def let_others_answer() -> None:
        for side in others:
            side.prepare()
            side.answer()
        first.prepare()

    benchmark.pedantic(first.answer, setup=let_others_answer, rounds=len(first.rows))
    for name, side in sides.items():
        median = statistics.median(side.seconds)
        benchmark.extra_info[name] = {"median": median, "right": side.right, "requests": len(side.rows)}
        print(f"\n{name}: {median:.2f} s, {side.right} of {len(side.rows)} right", end="")
        assert side.right, f"{name} got no call right, so its time means nothing"
