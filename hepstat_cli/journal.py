"""What a computation has to tell besides its result: warnings, remarks, its seed and the files it read."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from msgspec import Struct


class Caveat(Struct, frozen=True, omit_defaults=True):
    """A warning, with a code that scripts can test for. If it has a `place`, the message ends with that."""

    code: str
    message: str
    place: str = ""
    # The results that it is about, such as "limit" or "points.limit"; none if it is about the model.
    results: tuple[str, ...] = ()
    # It came from reading the observed data, so blinding removes it.
    of_data: bool = False

    @property
    def cause(self) -> str:
        """The message without the place."""
        return self.message.removesuffix(f": {self.place}")


class HepstatWarning(UserWarning):
    """A caveat raised where no journal is kept, as in a notebook."""


class Journal:
    """Everything noted during one command, or one task of it."""

    def __init__(self, on_remark: Callable[[str], None] | None = None) -> None:
        self.caveats: list[Caveat] = []
        # So many of them came from reading the model. The rest are about the result.
        self.about_model = 0
        # Digests are fetched last, so that a large file can be hashed while it is being read.
        self.inputs: dict[str, Callable[[], str]] = {}
        # The name and digest of each file behind the documents that were read.
        self.earlier_inputs: list[tuple[str, str]] = []
        # Called once, with the document whose model has been read, before any work on it.
        self.on_model: Callable[[Any], None] | None = None
        self.seed: int | None = None
        self.on_remark = on_remark


_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def keeping(on_remark: Callable[[str], None] | None = None) -> Iterator[Journal]:
    """Collect what is noted inside. An inner journal hides its notes, but not its remarks."""
    journal = Journal(on_remark or current().on_remark)
    token = _current.set(journal)
    try:
        yield journal
    finally:
        _current.reset(token)


def current() -> Journal:
    """The journal being kept, or a blank one."""
    return _current.get() or Journal()


def warn(code: str, message: str, place: str = "", of_data: bool = False) -> None:
    """Note a warning for the document and for stderr. It reads "message: place" if there is a place."""
    caveat = Caveat(code, f"{message}: {place}" if place else message, place, of_data=of_data)
    if (journal := _current.get()) is None:
        warnings.warn(f"{caveat.message} [{code}]", HepstatWarning, stacklevel=2)
    elif caveat not in journal.caveats:
        journal.caveats.append(caveat)


def repeat(caveats: Iterable[Caveat], prefix: str = "") -> None:
    """Note warnings again that were raised elsewhere, each with its place."""
    for caveat in caveats:
        warn(caveat.code, prefix + caveat.cause, caveat.place, caveat.of_data)


def remark(message: str) -> None:
    """Tell a waiting user something at once. It is not stored."""
    if on_remark := current().on_remark:
        on_remark(message)
