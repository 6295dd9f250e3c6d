"""Intervals with gaps, which are shown as their pieces."""

from hepstat_cli.document.results.belt import BeltResult, DerivedInterval
from hepstat_cli.document.results.fit import FittedParameter
from hepstat_cli.document.results.profile import Interval
from hepstat_cli.report.rounding import rounded_number

Gapped = Interval | FittedParameter | BeltResult | DerivedInterval
Stretch = tuple[float | None, float | None]


def pieces(interval: Gapped) -> list[Stretch]:
    """What is left of an interval without its gaps. An end that is `None` is unbounded."""
    ends = [interval.lower, *(end for gap in interval.gaps or () for end in gap), interval.upper]
    return list(zip(ends[::2], ends[1::2], strict=True))


def piece_around(interval: Gapped, best: float) -> Stretch:
    """The piece that holds the best fit."""
    return pieces(interval)[sum(end <= best for _, end in interval.gaps or ())]


def pieces_in_words(interval: Gapped) -> str:
    """As in "-5.75 to -4.17, or 1.17 to 2.75"."""
    return ", or ".join(
        " to ".join("no end" if end is None else "".join(rounded_number(end).parts()) for end in piece)
        for piece in pieces(interval)
    )
