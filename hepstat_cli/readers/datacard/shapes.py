"""The histograms that a datacard's `shapes` lines point to, in ROOT files, workspaces or CSV tables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hepstat_cli.errors import InputError, located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.datacard.card import DATA, Card, CardColumn, Effect, Import, ShapeSource
from hepstat_cli.readers.datacard.frames import ShapeTable
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.linked import LinkedFiles, in_order_of_bins

if TYPE_CHECKING:
    from hepstat_cli.readers.datacard.stored import StoredShape
    from hepstat_cli.readers.roofit.graph import RooNode


class Shapes:
    """Finds histograms, and checks that those of a channel have one binning, unless it is `parametric`.

    `observables` has the order of the axes in each channel whose shapes are in workspaces.
    """

    def __init__(self, card: Card, file: InputFile, mass: float | None, keywords: Mapping[str, str]) -> None:
        self._sources = card.shapes
        self._files = LinkedFiles(file, [Path()] if file.is_alone else [])
        self._frames: dict[str, ShapeTable] = {}
        self._has_mass = mass is not None
        # A longer word goes first, so that $ERA does not eat the start of $ERAS.
        self._keywords = {"MASS": repr(float(mass or 0)).removesuffix(".0")}
        self._keywords |= sorted(keywords.items(), key=lambda item: -len(item[0]))
        self._first: dict[str | CardColumn, Histogram] = {}
        self.observables: dict[str, list[str]] = {}
        self.parametric: set[str] = set()
        self.nominals: list[Histogram] = []
        self.data: list[Histogram] = []

    def nominal(self, column: CardColumn) -> Histogram | None:
        """A process's or the data's histogram; `None` where the card only counts, and for most pdfs."""
        source, stored = self.source(column), self.stored(column)
        if source is None or (stored and stored.pdf and not stored.is_histogram):
            return None
        found = self._histogram(source, source.nominal, column, "")
        (self.data if column[1] == DATA else self.nominals).append(found)
        return found

    def has(self, column: CardColumn, variation: str = "") -> bool:
        """Whether there is a nominal histogram, or one of a variation such as "jesUp"."""
        source = self.source(column)
        if source is None or not (pattern := source.variation if variation else source.nominal):
            return False
        with self._reading(source, pattern):
            file, name = self._names(source, pattern, column, variation)
            if frame := self._frame(file):
                return frame.has(name)
            if ":" in name:
                return self._stored(file, name) is not None
            return self._files.root(file).class_of(name) is not None

    def variation(self, column: CardColumn, effect: Effect, side: str) -> Array:
        """The contents with a nuisance "Up" or "Down"."""
        source = self._varying(column, effect)
        return np.array(self._histogram(source, source.variation, column, effect.histogram + side).values)

    def stored(self, column: CardColumn) -> "StoredShape | None":
        """The nominal object, if a column's shapes are in a workspace."""
        if (source := self.source(column)) is None or not source.is_stored():
            return None
        with self._reading(source, source.nominal):
            return self._required(*self._names(source, source.nominal, column, ""))

    def stored_variation(self, column: CardColumn, effect: Effect, side: str) -> "StoredShape":
        """The object with a nuisance "Up" or "Down"."""
        source = self._varying(column, effect)
        with self._reading(source, source.variation):
            return self._required(*self._names(source, source.variation, column, effect.histogram + side))

    def is_pdf(self, column: CardColumn) -> bool:
        """Whether its shape has no normalisation of its own."""
        return bool((stored := self.stored(column)) and stored.pdf)

    def imported(self, name: str, source: Import) -> "RooNode":
        """What an `extArg` or a `rateParam` takes from a workspace."""
        from hepstat_cli.readers.datacard.stored import workspace_in

        with located(f"line {source.line}"):
            workspace = workspace_in(self._files, self._filled(source.file, {}), source.workspace)
            if name not in workspace.nodes:
                raise InputError(f"{workspace.place} has no variable or function {name[:200]!r}")
            return workspace.nodes[name]

    def first(self, channel: str) -> Histogram | None:
        """The histogram that sets a channel's bins."""
        return self._first.get(channel)

    def require_bins(self, channel: str, found: Histogram) -> None:
        """Refuse a histogram that lacks the channel's bins."""
        found.aligned_with(self._first.setdefault(channel, found))

    def covers(self, column: CardColumn) -> ShapeSource | None:
        """The `shapes` line that applies to a column, if any does."""
        keys = (column, (column[0], "*"), ("*", column[1]), ("*", "*"))
        return next((self._sources[key] for key in keys if key in self._sources), None)

    def source(self, column: CardColumn) -> ShapeSource | None:
        """The `shapes` line that covers a column; `None` where the card only counts."""
        if not self._sources:
            return None
        channel, process = column
        if source := self.covers(column):
            return None if source.file == "FAKE" else source
        raise InputError(
            f"no 'shapes' line covers {process!r} in channel {channel!r}",
            f"for a counting channel, add: shapes * {channel} FAKE",
        )

    def _varying(self, column: CardColumn, effect: Effect) -> ShapeSource:
        source = self.source(column)
        if source is None or not source.variation:
            raise InputError(
                f"{effect.histogram!r} is a shape, but no 'shapes' line names the variations of "
                f"{column[1]!r} in channel {column[0]!r}"
            )
        return source

    @contextmanager
    def _reading(self, source: ShapeSource, pattern: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._has_mass and "$MASS" in source.file + pattern:
                error = InputError(error.cause, f"$MASS is 0 unless {option('mass')} gives it", error.place)
            raise error.within(f"line {source.line}") from None

    def _histogram(self, source: ShapeSource, pattern: str, column: CardColumn, systematic: str) -> Histogram:
        with self._reading(source, pattern):
            found = self._read(column[0], *self._names(source, pattern, column, systematic))
            first = self._first.setdefault(column if column[0] in self.parametric else column[0], found)
            # A table's bin column is no label: it says where a row belongs.
            return in_order_of_bins(found, first) if found.file else found.aligned_with(first)

    def _read(self, channel: str, file: str, name: str) -> Histogram:
        if frame := self._frame(file):
            return frame.histogram(name)
        if ":" in name:
            return self._required(file, name).histogram(
                self.observables.get(channel, []), self.first(channel)
            )
        root = self._files.root(file)
        if root.class_of(name) is None:
            raise InputError(f"{root.name} has no histogram {name[:200]!r}")
        return root.histogram(name)

    def _stored(self, file: str, name: str) -> "StoredShape | None":
        from hepstat_cli.readers.datacard.stored import stored_shape

        return stored_shape(self._files, file, name)

    def _required(self, file: str, name: str) -> "StoredShape":
        if (found := self._stored(file, name)) is None:
            raise InputError(f"{self._files.root(file).name} has no dataset or pdf {name[:200]!r}")
        return found

    def _names(self, source: ShapeSource, pattern: str, column: CardColumn, syst: str) -> tuple[str, str]:
        words = {"CHANNEL": column[0], "PROCESS": column[1], "SYSTEMATIC": syst}
        return self._filled(source.file, words), self._filled(pattern, words)

    def _filled(self, text: str, words: dict[str, str]) -> str:
        for word, value in (words | self._keywords).items():
            text = text.replace(f"${word}", value)
        if left := re.search(r"\$[A-Z]+(_[A-Z]+)*", text):
            advice = f"give it one with {option('keyword', 'WORD=VALUE')}"
            raise InputError(f"{left[0][:40]} has no value", advice)
        return text

    def _frame(self, name: str) -> ShapeTable | None:
        file = self._files.open(name) if re.search(r"(?i)\.csv(\.gz)?$", name) else None
        if name.endswith((".json", ".html", ".pkl", ".xlsx", ".h5", ".parquet")):
            raise InputError("shapes in this format are not supported", "save the table as CSV", name)
        if file and name not in self._frames:
            self._frames[name] = ShapeTable(file)
        return self._frames.get(name)
