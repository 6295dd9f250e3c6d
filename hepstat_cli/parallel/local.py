"""When work on this machine goes to other processes, and to how many."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hepstat_cli.errors import AS_KEYWORDS
from hepstat_cli.parallel import machine
from hepstat_cli.parallel.map import Progress, Workers, using

LONG_JOB_SECONDS = 1.0
MOST_UNASKED = 8
# The work that repays starting workers. A fork takes milliseconds; elsewhere each worker imports NumPy.
_WORTH_STARTING_SECONDS = 0.1 if sys.platform == "linux" else 1.0


@contextmanager
def local_workers(jobs: int | None, progress: Progress | None = None, wait: bool = False) -> Iterator[None]:
    """Run the maps inside in `jobs` processes; with `None`, or with `wait`, only once the job proves long."""
    count = machine.cores() if jobs == 0 else jobs
    workers: Workers | SpareCores | None = None
    if count is None or (wait and count > 1):
        workers = SpareCores(count)
    elif count > 1:
        workers = _processes(count)
    try:
        with using(workers, progress):
            yield
    finally:
        if workers:
            workers.close()


class SpareCores:
    """`Standby` processes. The clock runs over the whole job, since a limit by toys makes many short maps."""

    def __init__(self, count: int | None) -> None:
        self._count = count
        self._began = time.perf_counter()
        self._workers: Workers | None = None
        # The shared argument of the latest map, and how long the maps with it have run here.
        self._shared: object = None
        self._spent = 0.0

    def offer(self, shared: object, spent: float, left: float) -> Workers | None:
        if shared is not self._shared:
            self._shared, self._spent = shared, 0.0
        self._spent += spent
        # Workers start afresh for each shared argument, so its own work must be worth that.
        if self._spent + left < _WORTH_STARTING_SECONDS * LONG_JOB_SECONDS:
            return None
        if self._workers is None:
            if self._count == 1 or time.perf_counter() - self._began + left < LONG_JOB_SECONDS:
                return None
            self._count = self._count or _unasked_count()
            self._workers = _processes(self._count) if self._count > 1 else None
        if self._workers:
            self._spent += left
        return self._workers

    def withdraw(self) -> None:
        self.close()
        self._workers, self._count = None, 1

    def close(self) -> None:
        if self._workers:
            self._workers.close()


def _unasked_count() -> int:
    from multiprocessing import parent_process

    # A caller's own worker has had its share of the cores. In a caller's program, a fork may hang on a
    # lock that another thread holds, and a worker that is not forked would run the caller's script again.
    if parent_process() or (AS_KEYWORDS.get() and not machine.is_single_threaded()):
        return 1
    return max(min(machine.cores(), machine.room_for_copies(), MOST_UNASKED), 1)


def _processes(count: int) -> Workers:
    # Importing multiprocessing takes as long as a small job.
    from hepstat_cli.parallel.processes import Processes

    return Processes(count)
