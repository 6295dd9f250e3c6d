"""Data beside a model: their error bars, the axes of a spectrum, and the panel beneath it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.binomial import binomial_interval
from hepstat_cli.numerics.tails import normal_cdf
from hepstat_cli.report.plots.chart import Axis, Panel, spans_factor
from hepstat_cli.report.plots.colours import GREY
from hepstat_cli.report.plots.layers import Band, Guide, Layer, Markers, Plotted, Span, doubled, floats, steps

PanelKind = Literal["ratio", "pulls", "difference", "none"]
BinWidth = float | Literal["bin"]
SPECTRUM_SIZE = (5.4, 4.8)


class DataPoints(Struct, frozen=True):
    """Values with the sizes of their error bars. A value is NaN where there are no data."""

    label: str
    x: Array
    y: Array
    below: Array
    above: Array
    x_errors: tuple[Array, Array] | None = None
    # Where the points stand for bins.
    edges: Array | None = None

    def markers(self, less: Array | float = 0.0, over: Array | float = 1.0) -> Markers:
        """The points as (value − `less`)/`over`."""
        size = 4.5 if len(self.x) <= 50 else 3.0 if len(self.x) <= 150 else 1.5
        errors = self.below / over, self.above / over
        return Markers(self.x, (self.y - less) / over, self.x_errors, errors, size=size)

    def legend_markers(self) -> list[Layer]:
        """The points themselves, unless all are blinded."""
        return [replace(self.markers(), label=self.label)] if np.isfinite(self.y).any() else []


class ModelValues(Struct, frozen=True):
    """A model along `x`: its total and its background, each with its error."""

    x: Array
    total: Array
    background: Array
    errors: Array
    background_errors: Array | None = None

    def band(self, centre: Array | float, errors: Array | None, label: str = "") -> list[Layer]:
        """A hatched band of errors, if there are any."""
        if errors is None or not np.nan_to_num(errors).any():
            return []
        return [Band(self.x, centre - errors, centre + errors, hatched=True, colour="#1a1a1a", label=label)]


def lower_panel(
    kind: PanelKind,
    across: Axis,
    data: DataPoints,
    at_data: ModelValues,
    along: ModelValues,
    behind: Sequence[Layer] = (),
    signals: Sequence[Layer] = (),
) -> Panel | None:
    """The comparison beneath a spectrum. Its range holds every error bar.

    `along` is the model as it is drawn. Of `at_data`, the errors are those that add to the data's in a pull.
    `signals` are drawn over the difference.
    """
    if kind == "none":
        return None
    if kind == "pulls":
        return _pulls(across, data, at_data, behind)
    if kind == "difference":
        layers = [*along.band(0.0, along.background_errors), *signals, data.markers(at_data.background)]
        name = "bkg." if (along.background != along.total).any() or signals else "model"
        return Panel(across, Axis(f"{data.label} − {name}"), [*behind, _level(0), *layers])
    # Where less than one event is expected, the bar of an empty bin would only squeeze the other points.
    has_ratio = (at_data.total > 0) & ((data.y != 0) | (data.above < 2 * at_data.total))
    points = data.markers(over=np.where(has_ratio, at_data.total, np.nan))
    band = along.band(1.0, along.errors / np.where(along.total > 0, along.total, np.nan))
    ends = points.outline()[1]
    # The band counts up to ±100%: it has no bound where the model goes to zero.
    ends = np.concatenate([ends, *(np.clip(each.outline()[1], 0, 2) for each in band), [1.0]])
    reach = max(1.12 * float(np.nanmax(np.abs(ends - 1))) or 1.0, 1e-6)
    low = max(1 - reach, min(float(np.nanmin(ends)), 0) - 0.06 * reach)
    up = Axis(f"{data.label} / model", low=low, high=1 + reach)
    return Panel(across, up, [*behind, _level(1), *band, points])


def _pulls(across: Axis, data: DataPoints, model: ModelValues, behind: Sequence[Layer]) -> Panel:
    """The distance in units of the error bar that points towards the model."""
    errors = np.hypot(np.where(data.y > model.total, data.below, data.above), model.errors)
    pulls = (data.y - model.total) / np.where(errors > 0, errors, np.nan)
    drawn: Layer = replace(data.markers(), y=pulls, x_errors=None, y_errors=None)
    if data.edges is not None:
        heights = doubled(np.nan_to_num(pulls))
        drawn = Band(steps(data.edges), np.minimum(heights, 0), np.maximum(heights, 0), colour="#555555")
    reach = max(1.15 * float(np.abs(np.nan_to_num(pulls)).max()), 3.0)
    guides = [Guide(y=level, colour=GREY, dash=":") for level in (-2, 2) if reach < 12]
    return Panel(across, Axis("Pull", low=-reach, high=reach), [*behind, *guides, _level(0), drawn])


def _level(y: float) -> Guide:
    return Guide(y=y, colour=GREY, dash="-")


def unfitted_shades(
    unfitted: Sequence[tuple[float, float]], blinded: Sequence[tuple[float, float]]
) -> list[Layer]:
    """Shading behind the stretches that were not fitted, and darker behind those that are blinded."""
    kinds = ((unfitted, "Not fitted", "#ededed"), (blinded, "Blinded", "#d6d6d6"))
    return [Span(own, label=label, colour=colour, ranged=False) for own, label, colour in kinds if own]


def bin_divisors(
    edges: Array, shown: Mask, unit: str, per: BinWidth | None = None, nearly_even: bool = False
) -> tuple[Array, float, str]:
    """What each bin's content is divided by, the width for which that is 1, and the title of the y axis.

    Bins of unequal width would distort the shape, so they show events per unit, or `per` the width asked
    for. If `nearly_even`, only gaps make them differ.
    """
    widths = np.diff(edges)
    usual = float(np.median(widths[shown] if shown.any() else widths))
    is_even = np.allclose(widths[shown], usual, rtol=1e-4, atol=0)
    if per == "bin":
        return np.ones(len(widths)), usual, "Events / bin"
    if per is None and not is_even and not nearly_even:
        return widths, 1.0, f"Events / {unit or 'unit'}"
    width = per or usual
    divisors = np.where(np.isclose(widths, width, rtol=1e-4, atol=0), 1.0, widths / width)
    return divisors, width, f"Events / {width:.3g} {unit}".strip() if unit or per else "Events / bin"


def events_axis(
    title: str, data: DataPoints, heights: Array, per: Array, steepness: float, log: str | None
) -> Axis:
    """From zero; or logarithmic, if there are many events and the `heights` span the factor `steepness`.

    `log` names the logarithmic axes, if the user chose them.
    """
    lowest, positive = data.y - data.below, heights[heights > 0]
    is_steep = spans_factor(positive, steepness) and np.nanmax(heights * per) > 300
    if not (is_steep if log is None else "y" in log and len(positive)):
        return Axis(title, low=1.05 * float(np.nanmin(np.r_[lowest, 0])))
    floor = min(max(positive.min() / 4, 0.02 / per.max()), positive.max() / 10)
    return Axis(title, log=True, low=min(floor, np.min(lowest[lowest > 0], initial=np.inf) / 1.5))


def error_bars(counts: Array, errors: Plotted | None, trials: Plotted | None = None) -> tuple[Array, Array]:
    """The sizes below and above: the `errors` if given, else those of Poisson or binomial counts.

    `trials` is infinite for a Poisson count among binomial ones.
    """
    if errors is not None:
        return floats(errors), floats(errors)
    counts = np.maximum(np.nan_to_num(counts), 0)
    lower, upper = garwood(counts)
    if trials is not None and (binomial := np.isfinite(tried := floats(trials))).any():
        ends = binomial_interval(counts[binomial], tried[binomial], 2 * normal_cdf(1) - 1, "clopper-pearson")
        lower[binomial], upper[binomial] = tried[binomial] * ends
    return counts - lower, upper - counts


def garwood(counts: Array) -> tuple[Array, Array]:
    """The central 68.27% interval for a Poisson mean: Garwood, Biometrika 28 (1936) 437.

    For a count n, the lower end solves P(N ≥ n) = 15.87%, and the upper end P(N ≤ n) = 15.87%.
    """
    from scipy.special import gammaincinv

    lower = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), normal_cdf(-1)), 0)
    return floats(lower), floats(gammaincinv(counts + 1, normal_cdf(1)))
