"""The one parallel map, for toys, scans and signal points.

Results come in order and never depend on where they ran, so the choice of workers changes no number.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeVar, runtime_checkable

from hepstat_cli import journal
from hepstat_cli.errors import AS_KEYWORDS, HepstatError, NoResultError

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

# Called with a label, the number of tasks done, and the total.
Progress = Callable[[str, int, int], None]


class Workers(Protocol):
    """Processes on this machine, or a cluster."""

    def share(self, shared: object) -> int:
        """Give every worker the first argument of the calls to come. Returns how many can run at once."""

    def submit(self, call: Callable[[Any], Any]) -> Any:
        """Start `call(shared)`, and return a handle on it."""

    def result(self, pending: Any) -> Any:
        """Wait for a call, and return or raise what it did."""

    def abandon(self, pending: list[Any]) -> None:
        """Stop calls whose results nobody will read."""

    def close(self) -> None:
        """Stop whatever still runs."""


@runtime_checkable
class Standby(Protocol):
    """Workers that are called in only for long work. Without them, the work goes on in this process."""

    def offer(self, shared: object, spent: float, left: float) -> Workers | None:
        """The workers, if a map should change over: its last task took `spent` s, and `left` s remain."""

    def withdraw(self) -> None:
        """Offer no more, since the workers failed."""


class WorkerDiedError(NoResultError):
    """A worker ended in the middle of a task."""


_workers: ContextVar[Workers | Standby | None] = ContextVar("workers", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
# Workers serve one map at a time. A map begun while another's results are being read is serial.
_busy: set[Workers] = set()


@contextmanager
def using(workers: Workers | Standby | None, progress: Progress | None = None) -> Iterator[None]:
    """Run the maps inside on these workers, or serially with `None`."""
    workers_token, progress_token = _workers.set(workers), _progress.set(progress)
    try:
        yield
    finally:
        _workers.reset(workers_token)
        _progress.reset(progress_token)


def parallel_map(
    function: Callable[[S, T], R], shared: S, tasks: Sequence[T], label: str = "tasks"
) -> Iterator[R]:
    """`function(shared, task)` for each task, in order, with only a few results in memory at a time.

    `function` must be importable, and the rest picklable. `shared` may be large and must not change: it
    is sent once, and not again while later maps pass the same object. Warnings and the seed noted in a
    worker reach the caller's journal. A map inside a task is serial, unless that task runs in this process
    while the workers are idle.
    """
    if len(tasks) == 1:
        yield function(shared, tasks[0])
        return
    workers, progress = _workers.get(), _progress.get()
    if isinstance(workers, Standby):
        results = _map_with_standby(workers, function, shared, tasks)
    elif workers and tasks and workers not in _busy:
        results = _map_on_workers(workers, function, shared, tasks)
    else:
        results = (_run_serially(function, shared, task) for task in tasks)
    for done, result in enumerate(results, 1):
        if progress:
            progress(label, done, len(tasks))
        yield result


def _map_with_standby(
    standby: Standby, function: Callable[[S, T], R], shared: S, tasks: Sequence[T]
) -> Iterator[R]:
    """Tasks run here, and are timed, until the rest is worth handing over."""
    done, latest, total = 0, 0.0, 0.0
    while left := len(tasks) - done:
        workers = standby.offer(shared, latest, total * left / max(done, 1))
        if workers and left > 1 and workers not in _busy:
            try:
                for result in _map_on_workers(workers, function, shared, tasks[done:]):
                    done += 1
                    yield result
            except Exception as error:
                if isinstance(error, HepstatError) and not isinstance(error, WorkerDiedError):
                    raise
                # Out of memory or of processes, say. A fault of the task itself will recur here.
                standby.withdraw()
        else:
            began = time.perf_counter()
            with using(standby):
                result = function(shared, tasks[done])
            latest = time.perf_counter() - began
            done, total = done + 1, total + latest
            yield result


def _run_serially(function: Callable[[S, T], R], shared: S, task: T) -> R:
    with using(None):
        return function(shared, task)


def _run_in_worker(
    as_keywords: bool, function: Callable[[S, T], R], task: T, shared: S
) -> tuple[R, list[journal.Caveat], int | None]:
    """The task's result, with the warnings and the seed that it noted."""
    AS_KEYWORDS.set(as_keywords)
    with journal.keeping() as notes:
        return _run_serially(function, shared, task), notes.caveats, notes.seed


def _map_on_workers(
    workers: Workers, function: Callable[[S, T], R], shared: S, tasks: Sequence[T]
) -> Iterator[R]:
    # Enough tasks ahead that one slow task does not leave the other workers idle.
    ahead = 8 * workers.share(shared)
    started = (workers.submit(partial(_run_in_worker, AS_KEYWORDS.get(), function, task)) for task in tasks)
    waiting = deque(islice(started, ahead))
    _busy.add(workers)
    try:
        while waiting:
            result, caveats, seed = workers.result(waiting.popleft())
            waiting.extend(islice(started, 1))
            journal.repeat(caveats)
            if seed is not None:
                journal.current().seed = seed
            yield result
    finally:
        _busy.discard(workers)
        if waiting:
            workers.abandon(list(waiting))
