"""Runs the session's coroutines for synchronous callers, whether or not their thread has an event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Value = TypeVar("Value")
Call = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a function that blocks."""


def without_loop(work: Coroutine[Any, Any, Value]) -> Value:
    """Runs a coroutine that may yield, as `sleep(0)` does, but never waits for anything."""
    try:
        while work.send(None) is None:
            pass
    except StopIteration as finished:
        value: Value = finished.value
        return value
    raise RuntimeError(f"{work!r} needs an event loop")


def beside_loop(work: Callable[[Call], Coroutine[Any, Any, Value]]) -> Value:
    """The loop gets a thread, and what `work` calls runs in this one.

    So the caller's function has the caller's thread-local state, can start a loop itself, and takes Ctrl-C.
    """
    calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def call(function: Callable[[], Any]) -> Awaitable[Any]:
        answer: Future[Any] = Future()
        calls.put((function, answer))
        return asyncio.wrap_future(answer)

    loop = asyncio.new_event_loop()
    task = loop.create_task(work(call))
    task.add_done_callback(lambda _: loop.stop())
    task.add_done_callback(lambda _: calls.put(None))
    thread = Thread(target=loop.run_forever, name="clew", daemon=True)
    thread.start()
    try:
        for function, answer in iter(calls.get, None):
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    return task.result()
