"""The result of `syst-table`."""

from typing import Literal

from hepstat_cli.document.results import Record
from hepstat_cli.spec.typed_table import CellReading, RowRole


class ErrorSize(Record, frozen=True, kw_only=True):
    """Positive error sizes. If cells were ranges, these are upper ends, and `least_…` the lower ones."""

    plus: float
    minus: float
    least_plus: float | None = None
    least_minus: float | None = None
    # What Barlow's addition moves the central value by.
    shift: float | None = None
    # With which `plus` and `minus` were typed, if they are no sum.
    decimals: tuple[int, int] | None = None


class SourceShifts(Record, frozen=True, kw_only=True):
    """The signed shifts of a result when one source, or one group, moves up and down."""

    name: str
    up: float | None
    down: float | None
    # Why a shift is null.
    reason: str | None = None
    # Where a typed cell stood, how it was taken, and the lower end of a range.
    line: int | None = None
    reading: CellReading | None = None
    least: float | None = None
    # With which `up` and `down` were typed, or in a range `up` and `least`.
    decimals: tuple[int, int] | None = None
    # What a group holds.
    members: list[str] | None = None
    # The per-bin parameter that this is one bin of.
    family: str | None = None
    # It belongs to this measurement alone, even if another has a source of its name.
    private: bool = False
    external: bool = False
    # In a ranking: `up` and `down` are for the post-fit error, and these for the pre-fit one.
    prefit_up: float | None = None
    prefit_down: float | None = None
    # The shift from the auxiliary measurement, and the error, both in units of that measurement's error.
    pull: float | None = None
    constraint: float | None = None
    # A parameter without a constraint. Its effect is part of the statistical error.
    free: bool = False
    # In a ranking: the shifts come from the covariance, and not from refits.
    linear: bool = False


class PrintedTotal(Record, frozen=True, kw_only=True):
    """A total typed in the table, and which sum of the cells gives it within their rounding, if any."""

    name: str
    line: int
    plus: float
    minus: float
    matches: Literal["syst", "total", "stat", "section"] | None


class ErrorColumn(Record, frozen=True, kw_only=True):
    """The errors of one result."""

    name: str
    sources: list[SourceShifts]
    syst: ErrorSize
    stat: ErrorSize | None
    total: ErrorSize
    # Why `stat` is null.
    reason: str | None = None
    # The result itself, where it is known.
    value: float | None = None
    # With which it was typed.
    value_decimals: int | None = None
    # Errors are in per cent of the result.
    percent: bool = False
    printed: list[PrintedTotal] | None = None
    # With `freeze`: the sources' sum in quadrature over `syst`. It is 1 if they add up.
    closure: ErrorSize | None = None
    # In a table of yields.
    channel: str | None = None
    sample: str | None = None


class RowUsage(Record, frozen=True, kw_only=True):
    """How a row of a typed table was taken."""

    name: str
    line: int
    role: RowRole
    # The group that it went into.
    group: str | None = None


class SystTableResult(Record, frozen=True, kw_only=True):
    """A table of systematic errors. A model's sources are in falling order of size."""

    # covariance, freeze, impacts, yields, or table for a typed one.
    method: str
    # quadrature or barlow.
    addition: str
    columns: list[ErrorColumn]
    rows: list[RowUsage] | None = None
    # What a reader of the numbers has to know, such as a lifted bound.
    notes: list[str] | None = None
