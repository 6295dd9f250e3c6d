"""The ticks of an axis, and the power of ten that moves from them to its title."""

import math
from typing import Any

from matplotlib import ticker
from matplotlib.axis import Axis as MplAxis

from hepstat_cli.report.labels import plain, split_unit
from hepstat_cli.report.plots.artists import mathtext
from hepstat_cli.report.plots.chart import MOST_NAMES, Axis, Scale
from hepstat_cli.report.table import Label

# Numbers with more digits than this would touch at matplotlib's own spacing.
_MOST_DIGITS, _DIGITS_PER_INCH = 3, 10


def place_ticks(drawn: MplAxis, axis: Axis, scale: Scale) -> str:
    """Place the ticks, and return the axis's title, which takes any power of ten that they leave out."""
    inches = drawn.axes.bbox.width / drawn.axes.figure.dpi
    if axis.names is not None:
        names = axis.names if len(axis.names) <= MOST_NAMES else []
        longest = max((len(plain(Label(name))) for name in names), default=0)
        slanted = drawn is drawn.axes.xaxis and len(names) * (longest + 1) > 12 * inches
        style: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        size = 8 if slanted and len(names) > 25 else 10
        drawn.set_ticks(range(len(names)), [mathtext(name) for name in names], fontsize=size, **style)
        drawn.set_tick_params(length=0)
        return axis.label
    if scale.log and scale.end - scale.start >= 2:
        return axis.label
    # Powers of ten alone would leave one number or none on a short logarithmic axis.
    is_even = not scale.log or scale.end - scale.start < 0.8
    largest, span = max(map(abs, scale.limits)), abs(scale.limits[1] - scale.limits[0])
    # The digits that tell a tick from the next.
    digits = math.floor(math.log10(largest)) - math.floor(math.log10(span / 8)) + 1
    count: Any = 6 if scale.log else "auto"
    if digits > _MOST_DIGITS and drawn is drawn.axes.xaxis:
        count = max(int(_DIGITS_PER_INCH * inches / (digits + 3)), 2)
    even = ticker.MaxNLocator(
        count, steps=[1, 2, 5, 10], integer=axis.whole, min_n_ticks=1 if axis.whole else 2
    )
    drawn.set_major_locator(even if is_even else ticker.LogLocator(subs=(1, 2, 5)))
    power = math.floor(math.log10(largest))
    power = 0 if -3 <= power <= max(4, digits) else 3 * math.floor(power / 3)
    if scale.log:
        drawn.set_major_formatter(ticker.FuncFormatter(lambda tick, _: f"{tick / 10.0**power:g}"))
        drawn.set_minor_formatter(ticker.NullFormatter())
    else:
        drawn.set_major_formatter(_ScaledTicks(power))
        drawn.set_minor_locator(ticker.NullLocator() if axis.whole else ticker.AutoMinorLocator())
    if not power:
        return axis.label
    name, unit = split_unit(axis.label)
    return f"{name} [{f'$10^{{{power}}}$ {unit}'.strip()}]"


class _ScaledTicks(ticker.Formatter):
    """Numbers in units of 10^power. matplotlib would write that factor where other text may cover it."""

    def __init__(self, power: int) -> None:
        self._unit = 10.0**power

    def format_ticks(self, values: list[float]) -> list[str]:
        step = abs(values[1] - values[0]) / self._unit if len(values) > 1 else 1.0
        decimals = max(-math.floor(math.log10(step) + 1e-6), 0)
        return [self.fix_minus(f"{value / self._unit:z.{decimals}f}") for value in values]

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]
