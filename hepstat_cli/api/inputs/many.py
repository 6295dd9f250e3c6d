"""Reading many models in one command: each file once, and on several cores if it takes long."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from hepstat_cli import journal
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError
from hepstat_cli.parallel.local import local_workers
from hepstat_cli.parallel.map import parallel_map
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.linked import sharing_files

T = TypeVar("T")


def read_each(
    read: Callable[[T], Document], tasks: Sequence[T], options: Mapping[str, Any]
) -> list[Document | InputError]:
    """`read(task)` for each task, or its fault. The first are read here, so workers inherit their files."""
    found = []
    with sharing_files(), local_workers(options.get("jobs"), wait=True):
        for each in parallel_map(_attempt, read, tasks, "models"):
            sent = each.result
            found.append(
                Document.from_fields(sent.fields, sent.name) if isinstance(sent, InputFile) else sent
            )
            journal.current().inputs |= each.digests
    return found


@dataclass
class _Read:
    """A model or its fault, with the digests of the files that were opened for it."""

    result: Document | InputFile | InputError
    digests: dict[str, Callable[[], str]]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker sends JSON. Pickling would copy default values, which the output would then spell out."""
        result = self.result
        sent = InputFile(result.origin, result.to_json()) if isinstance(result, Document) else result
        return _Read, (sent, {name: partial(str, digest()) for name, digest in self.digests.items()})


def _attempt(read: Callable[[T], Document], task: T) -> _Read:
    known = set(journal.current().inputs)
    try:
        result: Document | InputError = read(task)
    except InputError as error:
        result = error
    return _Read(result, {name: each for name, each in journal.current().inputs.items() if name not in known})
