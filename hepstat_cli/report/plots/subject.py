"""What a kind of plot is given, and the wording that the kinds share."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec import Struct

from hepstat_cli.document import Document
from hepstat_cli.document.results import Record
from hepstat_cli.errors import UsageError, in_option, listed, located
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.report.labels import split_unit
from hepstat_cli.report.plots.chart import Axis
from hepstat_cli.report.plots.colours import BLUE, stroke
from hepstat_cli.report.plots.comparison import BinWidth, PanelKind
from hepstat_cli.report.plots.layers import Curve, Dash, Plotted, floats
from hepstat_cli.report.rounding import rounded_measurement, rounded_number
from hepstat_cli.report.table import Uncertain, data_label
from hepstat_cli.report.tex import number_tex
from hepstat_cli.spec.joint import Part, parts_of
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.names import matching, renamed, require_matching
from hepstat_cli.syntax.ranges import Window

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class Series(Struct, frozen=True, dict=True):
    """One of the overlaid documents. `axes` are formulas of its signal points' values, by their titles."""

    document: Document
    # Its name in a legend; empty if it is the only one and the user gave none.
    label: str
    # Counts the documents from 0.
    number: int
    axes: Mapping[str, Formula] = {}
    look: Presentation = Presentation()

    @cached_property
    def parts(self) -> list[Part]:
        """The binned and the parametric parts of its model; none if it has no model, or a grid."""
        return [] if self.document.model is None else parts_of(self.document.spec)

    @cached_property
    def coordinates(self) -> Array:
        """Where its signal points lie along the axes, (points, axes)."""
        points = self.document.points
        found = self.placed(
            {name: floats([float(p.values[name]) for p in points]) for name in self.value_names()}
        )
        for row, column in np.argwhere(~np.isfinite(found))[:1]:
            raise UsageError(f"{list(self.axes)[column]} is no number at the point {points[row].name!r}")
        return found

    def value_names(self, *more: Formula) -> list[str]:
        """The values of its points that the axes, and `more` formulas, use."""
        names = list(dict.fromkeys(name for each in (*self.axes.values(), *more) for name in each.names))
        points = self.document.points
        known = [
            key for key in points[0].values if not any(isinstance(p.values.get(key, ""), str) for p in points)
        ]
        for name in (each for each in names if each not in known):
            raise UsageError(f"the points have no value {name!r}", f"they have {listed(known) or 'none'}")
        return names

    def placed(self, values: Mapping[str, Array]) -> Array:
        """Where points of these values lie along the axes."""
        return np.column_stack(np.broadcast_arrays(*(each(values) for each in self.axes.values()))).astype(
            float
        )

    def symbol(self, parameter: str | None) -> str:
        """A parameter's name on an axis."""
        return renamed(parameter or "", {"mu": "μ", "value": "Value"} | self.look.parameters)

    def channel_label(self, channel: str) -> str:
        """A channel's name in a figure."""
        return self.look.channels.get(channel, channel)

    @property
    def colour(self) -> str:
        """The colour of its curves and markers."""
        return stroke(self.number)

    @property
    def fill(self) -> str:
        """The colour of its areas."""
        return self.colour if self.number else BLUE

    @property
    def scan_axis(self) -> Axis:
        """The axis of the quantity that it scans."""
        return Axis(self.symbol(next(iter(self.axes))), tight=True)

    @property
    def observed(self) -> str:
        """What a result on its data is called."""
        return data_label("Observed", self.document.asimov)

    def named(self, what: str) -> str:
        """The legend's entry for one of its curves."""
        own = data_label(what, self.document.asimov)
        if not self.label:
            return own
        return f"{self.label}, {own if own != what else what[:1].lower() + what[1:]}"

    def curve(self, what: str, x: Plotted, y: Plotted, dash: Dash = "-", marked: bool = False) -> Curve:
        """A curve in its colour, with an entry in the legend."""
        return Curve(x, y, dash, marked=marked, label=self.named(what), colour=self.colour)

    def result(self, kind: type[R]) -> R:
        """Its result of that class, which it must have."""
        return self.document.result(kind)

    def get(self, kind: type[R]) -> R | None:
        """Its result of that class, if it has one."""
        return self.document.results.get(kind)

    def at_points(self, kind: type[R]) -> list[R | None]:
        """Each signal point's result of that class, in the document's order."""
        with located(self.document.origin):
            return [point.results.get(kind) for point in self.document.points]

    def require_axes(self, count: int) -> None:
        """Refuse signal points that do not lie along a line (1), or in a plane (2)."""
        found, wanted = len(self.axes), "along one axis" if count == 1 else "in a plane"
        require(found == count, f"it needs points {wanted}, and these vary in {found} of their values")

    def along(self, kind: type[R]) -> tuple[list[float], list[R | None]]:
        """The values of the one scanned quantity, rising, and the result at each."""
        self.require_axes(1)
        document, (axis,) = self.document, self.axes
        values = self.coordinates[:, 0].tolist()
        results = dict(zip(values, self.at_points(kind), strict=True))
        require(len(results) == len(values), f"several points have the same {axis}")
        require(any(results.values()), f"no point of {document.origin} has that result")
        return sorted(values), [results[value] for value in sorted(values)]


class PlotRequest(Struct, frozen=True):
    """The documents to draw, and the options that only some kinds take."""

    series: Sequence[Series]
    channels: Sequence[str] = ()
    parameters: Sequence[str] = ()
    top: int | None = None
    unit: str = ""
    # The title of the x axis, and the logarithmic axes, if the user chose them.
    xlabel: str | None = None
    log: str | None = None
    samples: Sequence[str] = ()
    panel: PanelKind | None = None
    per: BinWidth | None = None
    # The value of the POI at which signals are drawn over a spectrum.
    overlay: float | None = None
    # By observable, or "" for all: the number of bins or their edges. And the stretches that a cut leaves.
    bins: Mapping[str, int | list[float]] = {}
    cuts: Mapping[str, Window] = {}
    # Formulas of the points' values that are positive where a signal is not possible.
    forbidden: Sequence[Formula] = ()

    def symbol(self, parameter: str | None) -> str:
        """A parameter's name on an axis."""
        return self.series[0].symbol(parameter)

    def overlay_label(self, label: str, series: Series) -> str:
        """The legend's entry for a signal that is drawn over a spectrum."""
        pois = series.document.spec.config.pois
        name = series.symbol(pois[0]) if len(pois) == 1 else "POIs"
        return f"{label} ({name} = {three_digits(self.overlay or 0)})"

    def title_and_unit(self, channel: str, observable: str = "") -> tuple[str, str]:
        """Those of a channel's axis. `observable` is its name in a fit of several."""
        titles = self.series[0].look.axes
        title = titles.get(observable, observable) if observable else titles.get(channel, "")
        return title, self.unit_of(title)

    def unit_of(self, title: str) -> str:
        """That of an x axis which has this title, unless the user has given it another."""
        return self.unit or split_unit(title if self.xlabel is None else self.xlabel)[1]

    @property
    def only(self) -> Series:
        """The one document, for a kind that cannot overlay."""
        require(len(self.series) == 1, "it cannot overlay several documents")
        return self.series[0]

    def chosen_channels(self, names: list[str]) -> list[str]:
        """The channels asked for, or else all."""
        with in_option("channel"):
            return require_matching(self.channels, names, "channel", "the result") if self.channels else names

    def leading(self, names: list[str], most: int) -> tuple[list[str], list[str]]:
        """The first `top`, or else `most`, of the rows asked for; and a note if that leaves some out."""
        if self.parameters:
            # One match is enough, since overlaid results and a table's columns have different rows.
            found = [pattern for pattern in self.parameters if matching(pattern, names)]
            with in_option("only"):
                names = require_matching(found or self.parameters, names, "name", "the result")
        kept = names[: self.top or most]
        return kept, [f"Leading {len(kept)} of {len(names)}"] if len(kept) < len(names) else []


class NothingToDrawError(UsageError):
    """The result does not hold what this kind of plot shows."""


def require(value: T | None, cause: str, advice: str = "") -> T:
    """Return `value`. If it is empty or false, this kind of plot cannot be drawn, for that `cause`."""
    if not value:
        raise NothingToDrawError(cause, advice)
    return value


def value_text(
    value: float,
    plus: float | None = None,
    minus: float | None = None,
    decimals: tuple[int, int] | None = None,
) -> str:
    """A number for a label, rounded to its errors unless it was typed with these `decimals`."""
    number = (
        rounded_number(value)
        if plus is None
        else rounded_measurement(Uncertain(value, plus, minus, decimals))
    )
    return number_tex(number) if number.exponent or len(number.errors) > 1 else str(number).replace("-", "−")


def agreement_note(chi2: float | None, dof: int | None, p_value: float | None) -> list[str]:
    """A line with a test's result, if there is one."""
    chance = "" if p_value is None else f",  p = {value_text(float(f'{p_value:.2g}'))}"
    return [f"χ²/dof = {chi2:.1f}/{dof}{chance}"] if chi2 is not None and dof else []


def three_digits(number: float) -> str:
    """A limit or a p-value for a label, to three digits."""
    rounded = float(f"{number:.3g}")
    if rounded != number and 1e-3 <= abs(rounded) < 100:
        return f"{rounded:#.3g}".replace("-", "−")
    return value_text(rounded)
