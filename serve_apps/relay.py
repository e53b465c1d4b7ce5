"""Blocking work, run off the event loop, as a stream that stops when nobody listens."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from typing import Generic, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Abandoned(Exception):
    """Raised inside the work once its caller has gone."""


class Outlet(Generic[Piece]):
    """The work's end of a relay."""

    def __init__(self, deliver: Callable[[Piece], object]) -> None:
        self._deliver = deliver
        self.closed = threading.Event()

    def check(self) -> None:
        if self.closed.is_set():
            raise Abandoned

    def send(self, piece: Piece) -> None:
        self.check()
        self._deliver(piece)


async def relay(
    work: Callable[[Outlet[Piece]], Result], threads: Executor
) -> AsyncIterator[Piece | Result]:
    """Yields each piece that `work` sends, and then its result."""
    loop = asyncio.get_running_loop()
    pieces: asyncio.Queue[Piece | None] = asyncio.Queue()
    outlet = Outlet[Piece](lambda piece: loop.call_soon_threadsafe(pieces.put_nowait, piece))
    # With the request's context, Serve cancels the calls that the work makes along with it.
    result = loop.run_in_executor(threads, contextvars.copy_context().run, work, outlet)
    result.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None:
            yield piece
        yield result.result()
    finally:
        outlet.closed.set()
        result.cancel()
