"""Matrices from TH2s, CSV and JSON, and which of their axes has the true bins."""

import math
import re
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, located, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.histogram import Histogram
from hepstat_cli.readers.templates.choice import Entry
from hepstat_cli.readers.templates.sources import BinnedSource
from hepstat_cli.readers.text.matrix import labelled_matrix, matrix_in_json
from hepstat_cli.readers.text.table import read_table
from hepstat_cli.readers.totals import names_total
from hepstat_cli.syntax.names import fold

if TYPE_CHECKING:
    from hepstat_cli.readers.root.objects import RootFile

AxisName = Literal["x", "y"]
TRUE_WORD = re.compile(r"(?<![a-z])(?:true|truth|gen|generat\w+|particle|parton)(?![a-z])", re.IGNORECASE)
_RECONSTRUCTED_WORD = re.compile(
    r"(?<![a-z])(?:reco?|reconstr\w+|det|detector|measured)(?![a-z])", re.IGNORECASE
)


class MatrixAxis(Struct, frozen=True):
    """One axis of a matrix, without its flow bins."""

    bins: int
    edges: list[float] | None = None
    labels: list[str] | None = None
    title: str = ""
    # Of a table's rows or columns. They may be labels, or only say what kind of bins these are.
    names: list[str] = []

    def empty(self, where: str) -> Histogram:
        """A histogram of these bins."""
        axes = (self.edges,) if self.edges and not self.labels else ()
        return Histogram(where, [0.0] * self.bins, axes=axes, labels=self.labels)

    def beside(self, other: Histogram | None) -> "MatrixAxis":
        """With its names as labels, if a histogram has any of them."""
        return (
            replace(self, labels=self.names) if other and set(self.names) & set(other.labels or ()) else self
        )

    def fits(self, other: Histogram) -> bool:
        """Whether a histogram has these bins."""
        try:
            self.beside(other).empty("").aligned_with(other)
        except InputError:
            return False
        return True

    @property
    def leaning(self) -> int:
        """1 if its title calls it true, −1 if reconstructed, and else 0."""
        text = self.title or " ".join(self.names)
        return bool(TRUE_WORD.search(text)) - bool(_RECONSTRUCTED_WORD.search(text))


class Layout(Struct, frozen=True):
    """The axes of a matrix. Its contents have a flow bin at each end of both, and y runs fastest."""

    x: MatrixAxis
    y: MatrixAxis
    is_histogram: bool

    def true_axis(self, observed: Histogram | None, stated: AxisName | None, where: str) -> AxisName:
        """y, unless the user has `stated` otherwise. A histogram that looks transposed is refused."""
        if stated:
            return stated
        on_x, on_y = (observed is None or axis.fits(observed) for axis in (self.x, self.y))
        leaning = self.y.leaning - self.x.leaning if on_x and on_y else on_x - on_y
        if leaning < 0 and self.is_histogram:
            why = (
                "by its titles" if on_x else f"only its y axis has the bins of {observed and observed.where}"
            )
            advice = f"add {option('true_axis', 'x')} if the true bins are on x"
            raise InputError(f"the response looks transposed: {why}", advice, where)
        if on_x and on_y and not leaning:
            along = "y axis" if self.is_histogram else "rows"
            message = f"both axes could be the reconstructed one, so the {along} are taken as the true bins"
            journal.warn("square-response", f"{message}; {option('true_axis')} says which", where)
        return "x" if leaning < 0 else "y"


class ResponseSource(BinnedSource):
    """Also reads matrices: every TH2, and the tables among the files named `whole`. It keeps layouts."""

    def __init__(self, correlated: list[str], whole: list[str]) -> None:
        super().__init__(correlated)
        self._whole, self.layouts = whole, dict[str, Layout]()

    def entries(self, file: InputFile) -> list[Entry]:
        if file.name not in self._whole or file.kind not in ("table", "json"):
            return super().entries(file)
        with located(file.name):
            matrix, self.layouts[file.name] = _from_text(file)
        histogram = Histogram(file.name, np.pad(matrix.T, 1).ravel().tolist())
        return [Entry("", "response", "matrix", "", file.name, lambda sample: histogram)]

    def entry(self, root: "RootFile", file: InputFile, path: str, channel: str, name: str) -> Entry:
        entry = super().entry(root, file, path, channel, name)
        if not (root.class_of(path) or "").startswith("TH2"):
            return entry

        def load(sample: str | None) -> Histogram:
            found = root.histogram(path, flow=True)
            described = zip(found.axes, root.axis_labels(path), root.axis_titles(path), strict=True)
            x, y = (
                MatrixAxis(len(e) - 1, e, names if all(names) and names else None, t)
                for e, names, t in described
            )
            self.layouts[found.where] = Layout(x, y, is_histogram=True)
            return replace(found, axes=(), labels=None)

        return replace(entry, load=load)


def _from_text(file: InputFile) -> tuple[Array, Layout]:
    """x runs across and y down. Columns `low` and `high` give the edges of the rows."""
    down, across = list[str](), list[str]()
    if file.kind == "json":
        matrix = matrix_in_json(file)
    else:
        matrix, down, across = labelled_matrix(read_table(file, header=None))
    names, edges = list(map(fold, across)), None
    if {"low", "high"} <= set(names):
        low, high = (matrix[:, names.index(end)] for end in ("low", "high"))
        if not ((low < high).all() and np.allclose(low[1:], high[:-1])):
            raise InputError("the bins from low to high must follow one another")
        edges = [*low.tolist(), float(high[-1])]
    if kept := [number for number, name in enumerate(names) if name not in ("bin", "low", "high")]:
        matrix, across = matrix[:, kept], [across[number] for number in kept]
    matrix = _without_numbering(matrix, has_header=bool(across))
    if len(empty := np.argwhere(~np.isfinite(matrix))):
        raise InputError(f"row {empty[0, 0] + 1}, column {empty[0, 1] + 1} has no value", "write 0 for none")
    for noun, lines, labels in (("row", matrix, down), ("column", matrix.T, across)):
        is_sum = (
            len(lines) > 2 and lines[-1].any() and np.allclose(lines[:-1].sum(axis=0), lines[-1], rtol=1e-4)
        )
        if is_sum or any(map(names_total, labels)):
            raise InputError(f"a {noun} is the total of the others, and no bin", "delete it")
    x = MatrixAxis(matrix.shape[1], names=across)
    return matrix, Layout(x, MatrixAxis(len(matrix), edges, names=down), is_histogram=False)


def _without_numbering(matrix: Array, has_header: bool) -> Array:
    """A data frame is saved with its columns and rows numbered, and a blank corner if both are."""

    def counts_up(numbers: Array) -> bool:
        return len(numbers) > 1 and any(
            (numbers == np.arange(len(numbers)) + first).all() for first in (0, 1)
        )

    if has_header or not matrix.size:
        return matrix
    if math.isnan(matrix[0, 0]):
        return matrix[1:, 1:]
    return matrix[1:] if counts_up(matrix[0]) and len(matrix) > 2 else matrix
