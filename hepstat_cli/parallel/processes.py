"""Workers that are processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from hepstat_cli.errors import option
from hepstat_cli.parallel.map import WorkerDiedError

# In a worker: the first argument of every call.
_shared: object = None


class Processes:
    """`Workers` in a pool that starts with the first map, and restarts when the shared argument changes."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: ProcessPoolExecutor | None = None
        self._shared: object = None
        self._other_children = set(multiprocessing.active_children())

    def share(self, shared: object) -> int:
        """Start workers that hold `shared`."""
        if self._pool is None or shared is not self._shared:
            self.close()
            # A forked worker starts in a millisecond, with NumPy loaded. On macOS, forking is unsafe.
            context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
            self._pool = ProcessPoolExecutor(self._count, context, _start_worker, (shared,))
            self._shared = shared
        return self._count

    def submit(self, call: Callable[[Any], Any]) -> Future[Any]:
        assert self._pool is not None
        with _reporting_dead_workers(), _interrupt_deferred():
            return self._pool.submit(_call, call)

    def result(self, pending: Future[Any]) -> Any:
        with _reporting_dead_workers():
            return pending.result()

    def abandon(self, pending: list[Future[Any]]) -> None:
        """Stop the calls by ending the workers, which is the only way once a call has begun."""
        self.close()

    def close(self) -> None:
        """End the workers, in the middle of a task if need be."""
        if self._pool is None:
            return
        workers = set(multiprocessing.active_children()) - self._other_children
        self._pool.shutdown(wait=False)
        self._pool = None
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()


@contextmanager
def _reporting_dead_workers() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        advice = f"try a smaller {option('jobs')}"
        raise WorkerDiedError("a worker process died, perhaps for lack of memory", advice) from None


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Block Ctrl-C, so that a worker started inside cannot receive it before it has chosen to ignore it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(shared: object) -> None:
    global _shared
    _shared = shared
    # Ctrl-C reaches the whole process group. The parent answers it, and ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent does: killed by SIGTERM or SIGKILL, it cannot end its workers itself."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(call: Callable[[Any], Any]) -> Any:
    return call(_shared)
