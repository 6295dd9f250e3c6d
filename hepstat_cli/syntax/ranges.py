"""Ranges FROM:TO, and values or bin edges given as FROM:TO:COUNT, as FROM:TO:COUNT:log or as a list."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from hepstat_cli.errors import InputError
from hepstat_cli.syntax.quantities import parse_number

MOST_STEPS = 100_000
# The pieces of a window: rising ranges with gaps between them.
Window = list[tuple[float, float]]


def parse_range(text: str, finite: bool = False, point: bool = False) -> tuple[float, float]:
    """FROM:TO, where an empty end is infinite unless both must be `finite`.

    FROM must be below TO. With `point` they may be equal, and one number stands for both.
    """
    ends = [text, text] if point and ":" not in text else text.split(":")
    if len(ends) != 2:
        raise InputError(f"{text!r} is not of the form FROM:TO")
    low = parse_number(ends[0].strip() or "-inf", infinite=True)
    high = parse_number(ends[1].strip() or "inf", infinite=True)
    if finite and (math.isinf(low) or math.isinf(high)):
        raise InputError(f"in {text!r}, FROM and TO must both be finite numbers")
    if not (low < high or (point and low == high)):
        raise InputError(f"in {text!r}, FROM must be below TO")
    return low, high


def parse_window(text: str) -> Window:
    """Ranges with commas between them, in any order. Those that touch become one."""
    pieces: Window = []
    for low, high in sorted(map(parse_range, text.split(","))):
        if pieces and low < pieces[-1][1]:
            raise InputError(f"the windows {pieces[-1][0]:g}:{pieces[-1][1]:g} and {low:g}:{high:g} overlap")
        pieces.append((pieces.pop()[0] if pieces and low == pieces[-1][1] else low, high))
    return pieces


def overlap(one: Window, other: Window) -> Window:
    """What two windows have in common."""
    pairs = ((max(a, c), min(b, d)) for a, b in one for c, d in other)
    return [(low, high) for low, high in pairs if low < high]


def union(pieces: Iterable[tuple[float, float]]) -> Window:
    """Ranges in rising order. Those that touch or overlap become one."""
    merged: Window = []
    for low, high in sorted(pieces):
        first, last = merged.pop() if merged and low <= merged[-1][1] else (low, high)
        merged.append((first, max(last, high)))
    return merged


def gaps_in(window: Window) -> Window:
    """The ranges between its pieces."""
    return [(below[1], above[0]) for below, above in pairwise(window)]


def parse_numbers(text: str, infinite: bool = False) -> list[float]:
    """Numbers with commas between them, with or without square brackets around."""
    return [parse_number(part, infinite) for part in text.strip("[] ").split(",")]


def parse_grid(text: str, most: int = MOST_STEPS) -> list[float]:
    """A list of values, or FROM:TO:COUNT for COUNT evenly spaced ones that include both ends."""
    if ":" not in text:
        return parse_numbers(text)
    return _spaced(text, 1, most)


def parse_edges(text: str, most: int = MOST_STEPS) -> list[float]:
    """A list of rising bin edges, whose ends may be infinite, or FROM:TO:COUNT for COUNT equal bins."""
    edges = _spaced(text, 0, most) if ":" in text else parse_numbers(text, infinite=True)
    if len(edges) < 2 or not all(low < high for low, high in pairwise(edges)):
        raise InputError(f"{text!r} is neither FROM:TO:COUNT nor a list of rising edges")
    return edges


def logarithmic_axes(points: Iterable[Sequence[float]]) -> list[bool]:
    """For each axis, whether the points are spaced by factors along it, and span over a factor of 30."""
    columns = (sorted(set(column)) for column in zip(*points, strict=True))
    return [is_logarithmic(each) and each[-1] > 30 * each[0] for each in columns]


def is_logarithmic(values: Sequence[float]) -> bool:
    """Whether rising values are spaced more evenly in their logarithm than as they are."""
    if len(values) < 3 or values[0] <= 0:
        return False
    steps = [high - low for low, high in pairwise(values)]
    ratios = [math.log(high / low) for low, high in pairwise(values)]
    return max(ratios) * min(steps) < max(steps) * min(ratios)


def _spaced(text: str, spare: int, most: int) -> list[float]:
    """FROM:TO:COUNT[:log] in COUNT − `spare` steps."""
    parts, least = text.split(":"), 1 + spare
    if is_log := parts[-1].strip().lower() == "log":
        parts.pop()
    if len(parts) != 3:
        raise InputError(f"{text!r} is not of the form FROM:TO:COUNT", "add :log for equal ratios")
    low, high, count = map(parse_number, parts)
    if not low < high or not count.is_integer() or not least <= count <= most:
        counts = f"COUNT a whole number from {least} to {most}"
        raise InputError(f"in {text!r}, FROM must be below TO, and {counts}")
    if not is_log:
        return _evenly_spaced(low, high, int(count) - spare)
    if low <= 0:
        raise InputError(f"in {text!r}, FROM must be positive for a logarithmic spacing")
    powers = _evenly_spaced(math.log10(low), math.log10(high), int(count) - spare)
    return [low, *(float(f"{10**power:.13g}") for power in powers[1:-1]), high]


def _evenly_spaced(low: float, high: float, steps: int) -> list[float]:
    """In exact arithmetic, so that an edge is 0.3 and not 0.30000000000000004, which 0.3 lies below."""
    from decimal import Decimal

    (a, a_unit), (b, b_unit) = (Decimal(repr(end)).as_integer_ratio() for end in (low, high))
    return [(a * b_unit * (steps - n) + b * a_unit * n) / (a_unit * b_unit * steps) for n in range(steps + 1)]
