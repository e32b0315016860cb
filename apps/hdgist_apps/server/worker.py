"""One thread runs requests in their order of arrival, since one already uses every core."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request

Job = Callable[[threading.Event], Iterable[Any]]  # given the event that cancels it

_END = object()


class Worker:
    def __init__(self, max_queue: int) -> None:
        self.max_queue, self.queued = max_queue, 0
        self._thread = ThreadPoolExecutor(1, "hdgist")

    async def run(self, job: Job, request: Request) -> AsyncIterator[Any]:
        """Yield what the job yields. If the client hangs up, the job is cancelled, or never started."""
        if self.queued >= self.max_queue:
            message = f"the queue is full ({self.max_queue} requests); try again shortly"
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message, {"Retry-After": "1"})
        loop, cancel = asyncio.get_running_loop(), threading.Event()
        items: asyncio.Queue[Any] = asyncio.Queue()

        def work() -> None:
            for item in () if cancel.is_set() else job(cancel):
                loop.call_soon_threadsafe(items.put_nowait, item)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            cancel.set()

        def finish(_: Any) -> None:
            self.queued -= 1
            watcher.cancel()
            items.put_nowait(_END)

        self.queued += 1
        watcher = asyncio.create_task(watch())
        running = loop.run_in_executor(self._thread, work)
        running.add_done_callback(finish)
        try:
            while (item := await items.get()) is not _END:
                yield item
            await running  # raises what the job raised
        finally:
            cancel.set()
