"""Finished points, kept on disk so that an interrupted run resumes where it stopped."""

import hashlib
import os
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np

import hepstat_cli
from hepstat_cli import journal
from hepstat_cli.errors import option
from hepstat_cli.inference.points import (
    Batch,
    PointOutcome,
    SignalPoints,
    Task,
    attempt,
    attempt_together,
    portions,
)
from hepstat_cli.parallel.map import parallel_map

# A run shorter than this is simply repeated, and touches no file.
WORTH_KEEPING_SECONDS = 1.0
ABANDONED_SECONDS = 30 * 86400
_SUFFIX = ".hepstat-points"


def resumable_outcomes(
    points: SignalPoints, task: Task, batch: Batch | None, folder: str | None
) -> list[PointOutcome]:
    """The task's outcome at each point. Those that an interrupted run left in `folder` are reused."""
    count = len(points.points)

    def job() -> bytes:
        return msgspec.json.encode([points.spec, points.points, pickle.dumps((task, batch))])

    checkpoint = None if folder == "none" else Checkpoint(Path(folder or default_folder()), job)
    outcomes = checkpoint.finished() if checkpoint else {}
    if outcomes:
        journal.remark(f"resuming an interrupted run: {len(outcomes)} of {count} points are done")
    # Points that the batch leaves may each take long, so they are spread and kept one by one.
    stages = [(partial(attempt_together, batch), portions(points))] if batch else []
    for work, groups in [*stages, (partial(attempt, task), [range(k, k + 1) for k in range(count)])]:
        left = [numbers for numbers in groups if any(each not in outcomes for each in numbers)]
        for finished in parallel_map(work, points, left, "points"):
            outcomes |= finished
            if checkpoint:
                checkpoint.keep(finished)
    if checkpoint:
        checkpoint.discard()
    return [outcomes[number] for number in range(count)]


def default_folder() -> Path:
    """The user's cache, by the XDG convention."""
    # Path.home() raises for a batch job's user who has none.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hepstat")  # noqa: PTH111


class Checkpoint:
    """A file with a line for each finished point, named by a digest of all that decides the numbers.

    `job` gives the model, the points and the task as bytes. A folder that cannot be used costs only
    the ability to resume.
    """

    def __init__(self, folder: Path, job: Callable[[], bytes]) -> None:
        self._folder = folder
        self._job = job
        self._began = time.monotonic()
        self._unwritten: list[tuple[int, PointOutcome]] = []
        self._in_use = False
        self._writable = True

    @cached_property
    def _path(self) -> Path:
        digest = hashlib.sha256(self._job())
        # An installation from a checkout changes without a new version number.
        for source in sorted(Path(hepstat_cli.__file__).parent.rglob("*.py")):
            digest.update(source.read_bytes())
        digest.update(np.__version__.encode())
        return self._folder / f"{digest.hexdigest()}{_SUFFIX}"

    def finished(self) -> dict[int, PointOutcome]:
        """What an earlier run of the same job left, by point number."""
        found = {}
        with suppress(OSError):
            if any(self._folder.glob(f"*{_SUFFIX}")):
                lines, self._in_use = self._path.read_bytes().splitlines(), True
                for line in lines:
                    # A run that was killed may have left half a line.
                    with suppress(msgspec.DecodeError, UnicodeDecodeError):
                        number, found_there = msgspec.json.decode(line, type=tuple[int, PointOutcome])
                        found[number] = found_there
        return found

    def keep(self, outcomes: dict[int, PointOutcome]) -> None:
        """Note finished points."""
        self._unwritten += outcomes.items()
        if not self._writable or time.monotonic() - self._began < WORTH_KEEPING_SECONDS:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._in_use = True
            # Results may be unblinded ones, so only their owner reads them.
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                stream.write(b"".join(b"\n" + msgspec.json.encode(each) for each in self._unwritten))
        except OSError as error:
            self._writable = False
            loss = f"this run cannot be resumed (see {option('checkpoints')})"
            journal.remark(f"{self._folder}: {error.strerror}; {loss}")
        self._unwritten.clear()

    def discard(self) -> None:
        """Remove this job's file, and those that were abandoned long ago."""
        if not self._in_use:
            return
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            for path in self._folder.glob(f"*{_SUFFIX}"):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()
            if self._folder == default_folder():
                self._folder.rmdir()
