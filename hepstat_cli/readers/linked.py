"""What datacards and XML configurations share: the files that they name, and ROOT's rules for them."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed
from hepstat_cli.readers.files import InputFile, open_input
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.syntax.formula import Formula, quoted

if TYPE_CHECKING:
    from hepstat_cli.readers.roofit.graph import RooFitWorkspace
    from hepstat_cli.readers.root.objects import RootFile

_SHARED: ContextVar[dict[str, "RootFile"] | None] = ContextVar("shared_root_files", default=None)


@contextmanager
def sharing_files() -> Iterator[None]:
    """Inside, all cards and XML files that name a ROOT file share it, with the objects read from it."""
    token = _SHARED.set({})
    try:
        yield
    finally:
        _SHARED.reset(token)


class LinkedFiles:
    """Opens each file once. It is sought beside the `owner` that names it, and then in `others`.

    If the owner is the only input, the places must not hold different files, since ROOT would take the one
    in the working directory. Among several inputs, each owner's own file is taken.
    """

    def __init__(self, owner: InputFile, others: Sequence[Path]) -> None:
        self._folders, self._is_alone = list(dict.fromkeys([folder_of(owner), *others])), owner.is_alone
        self._files: dict[str, InputFile] = {}
        self._roots: dict[str, RootFile] = {}
        self._workspaces: dict[tuple[str, str], RooFitWorkspace] = {}

    def open(self, name: str) -> InputFile:
        """A file on this machine."""
        if name not in self._files:
            # Unlike pathlib, os.path takes a name that is too long for one that does not exist.
            found = [str(path) for f in self._folders if os.path.isfile(path := f / name)]  # noqa: PTH113
            if not found:
                raise InputError(f"there is no file {name[:200]!r} in {listed(map(str, self._folders))}")
            for other in found[1:] if self._is_alone else ():
                if not (Path(other).samefile(found[0]) or filecmp.cmp(found[0], other, shallow=False)):
                    cause = f"{name!r} could be {found[0]} or {other}, which differ"
                    raise InputError(cause, "run from the folder that is meant, or give its whole path")
            chosen = "./-" if found[0] == "-" else found[0]
            shared = (_SHARED.get() or {}).get(chosen)
            self._files[name] = shared.file if shared else open_input(chosen)
        return self._files[name]

    def root(self, name: str) -> "RootFile":
        """A ROOT file."""
        from hepstat_cli.readers.root.objects import RootFile

        if name not in self._roots:
            file, shared = self.open(name), _SHARED.get()
            if shared is None:
                self._roots[name] = RootFile(file)
            else:
                self._roots[name] = shared[file.name] = shared.get(file.name) or RootFile(file, keeps=True)
        return self._roots[name]

    def workspace(self, name: str, path: str) -> "RooFitWorkspace":
        """A RooWorkspace of a ROOT file."""
        from hepstat_cli.readers.roofit.stored import read_workspace

        if (name, path) not in self._workspaces:
            self._workspaces[name, path] = read_workspace(self.root(name), path)
        return self._workspaces[name, path]


def folder_of(file: InputFile) -> Path:
    """The folder that holds an input; the working directory for stdin."""
    return Path(file.name).parent


def errors_of(histogram: Histogram) -> list[float]:
    """√Σw². Without a stored Σw², ROOT takes the contents for it."""
    if histogram.variances is not None:
        return histogram.errors()
    if not all(value.is_integer() for value in histogram.values):
        journal.warn(
            "no-sumw2",
            f"{histogram.file} has weighted histograms without Sumw2; their errors are "
            "taken as √content, as ROOT takes them",
        )
    return [abs(value) ** 0.5 for value in histogram.values]


def in_order_of_bins(histogram: Histogram, first: Histogram) -> Histogram:
    """The histogram, if it has the bins of a channel's first. Combine and ROOT never match bins by label."""
    if histogram.labels and first.labels and histogram.labels != first.labels:
        message = "histograms of one channel differ in their bin labels; bins go by position, as in ROOT"
        journal.warn("labels-ignored", message, histogram.file)
    replace(histogram, labels=None).aligned_with(first)
    return histogram


def root_formula(text: str, arguments: Sequence[str], place: str) -> Formula:
    """A formula as RooFit evaluates it, with the names of `arguments` in place of @0 or x[0], and so on."""
    numbered = text if "x" in arguments else re.sub(r"\bx\[(\d+)\]", r"@\1", text)
    spelt = {name: f"{name}()" for name in ("pi", "e", "sqrt2") if name not in arguments}
    spelt |= {f"@{number}": quoted(name) for number, name in enumerate(arguments)}
    written = Formula(Formula(numbered).substituted(spelt.get))
    for name in (each for each in written.names if each not in arguments):
        lack = f"but has {len(arguments)} arguments" if name[0] == "@" else "which is not among its arguments"
        raise InputError(f"the formula uses {name[:80]}, {lack}")
    if (computed := written.as_in_cpp()) != written.text:
        message = f"as in ROOT, {text} is computed as {computed}; write 1./2 for a half, and a<b && b<c"
        journal.warn("cpp-arithmetic", message, place)
    return Formula(computed)
