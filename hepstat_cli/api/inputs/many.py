"""Reading many models in one command: each file once, and on several cores if it takes long."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from hepstat_cli import journal
from hepstat_cli.document import Document
from hepstat_cli.errors import AS_KEYWORDS, InputError
from hepstat_cli.parallel.map import cores, parallel_map, using
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.linked import sharing_files

T = TypeVar("T")

# Work of fewer seconds gains too little from starting workers and sending their results back.
LONG_READ = 0.5
_MOST_WORKERS = 8


def read_each(
    read: Callable[[T], Document], tasks: Sequence[T], options: Mapping[str, Any]
) -> list[Document | InputError]:
    """`read(task)` for each task, or its fault. The first are read here, so workers inherit their files."""
    found: list[Document | InputError] = []
    with sharing_files():
        started = time.perf_counter()
        for task in tasks:
            left = len(tasks) - len(found)
            if found and left > 1 and (time.perf_counter() - started) * left / len(found) > LONG_READ:
                break
            found.append(_attempt(read, task))
        else:
            return found
        with local_workers(options, min(left, _MOST_WORKERS)):
            for sent, digests in parallel_map(_in_worker, read, tasks[len(found) :], "models"):
                found.append(
                    Document.from_fields(sent.fields, sent.name) if isinstance(sent, InputFile) else sent
                )
                journal.current().inputs |= {name: partial(str, digest) for name, digest in digests.items()}
    return found


def _attempt(read: Callable[[T], Document], task: T) -> Document | InputError:
    try:
        return read(task)
    except InputError as error:
        return error


def _in_worker(read: Callable[[T], Document], task: T) -> tuple[InputFile | InputError, dict[str, str]]:
    """The result, with the digests of the files that were opened for it.

    It goes as JSON. Pickling would copy default values, which the output would then spell out.
    """
    known, result = set(journal.current().inputs), _attempt(read, task)
    digests = {name: digest() for name, digest in journal.current().inputs.items() if name not in known}
    return InputFile(result.origin, result.to_json()) if isinstance(result, Document) else result, digests


@contextmanager
def local_workers(options: Mapping[str, Any], most: int | None = None) -> Iterator[None]:
    """Files are read on this machine, since a cluster's workers may not see them."""
    if (count := options.get("jobs") or (min(cores(), most or cores()) if _may_start_workers() else 1)) == 1:
        yield
        return
    from hepstat_cli.parallel.processes import Processes

    with closing(Processes(count)) as workers, using(workers):
        yield


def _may_start_workers() -> bool:
    """Unasked: not inside a worker, nor from a script that each worker would run again, as on macOS."""
    from multiprocessing import parent_process

    return parent_process() is None and (sys.platform == "linux" or not AS_KEYWORDS.get())
