"""Numbers as they are printed: errors by the Particle Data Group's rule, and values to the same place.

The rule is in the Introduction to the Review of Particle Physics, under "Rounding"; see `pdg_place`.
A "place" is the power of ten of the last digit that is kept.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from msgspec import Struct

from hepstat_cli.report.table import Cell, Fixed, Label, Shift, Uncertain

# Significant digits of a number that has no error, and the most that a number can have to count as typed.
DIGITS = 4
_TYPED_DIGITS = 8
# The most decimals that a typed number has beyond those that the rule would keep of its error.
_MOST_TYPED_BEYOND = 3
# Enough digits to round any float at the place of any other.
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


class Rounded(Struct, frozen=True):
    """The digits of (value errors) × 10^exponent. `errors` is ("±1.2",), ("+1.2", "-0.8") or nothing."""

    value: str
    errors: tuple[str, ...] = ()
    exponent: int = 0

    def parts(self) -> tuple[str, str]:
        """As plain text, in two parts that meet where a column of numbers lines up."""
        errors = " ".join(self.errors).replace("±", "± " if self.value else "±")
        power = f"e{self.exponent}" if self.exponent else ""
        if self.value and errors:
            return (f"({self.value}", f" {errors}){power}") if power else (self.value, f" {errors}")
        if len(self.errors) > 1 and power:
            errors = f"({errors})"
        whole, point, rest = (self.value or errors).partition(".")
        return whole, point + rest + power

    def __str__(self) -> str:
        return "".join(self.parts())


def percent(level: float) -> str:
    """A confidence level: 95%, 68.27%, 99.99994%."""
    decimals = max(2, -math.floor(math.log10(100 * (1 - level)))) if 0 < level < 1 else 2
    return f"{100 * level:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def pdg_place(error: float) -> int:
    """The place to which an error is rounded.

    Its first three digits decide: 100 to 354 keep two, 355 to 949 one, and 950 to 999 become 1000 with two.
    """
    # Twelve digits, so that 0.35499999999999998 counts as the 0.355 it stands for.
    size = Decimal(f"{abs(error):.12g}")
    return size.adjusted() - (1 if size.scaleb(2 - size.adjusted()) < 355 else 0)


def rounded_number(number: float) -> Rounded:
    """A number without an error. A count keeps all its digits."""
    if not math.isfinite(number):
        return Rounded(str(number))
    if float(number).is_integer() and abs(number) < 1e7:
        return Rounded(str(int(number)))
    size = Decimal(f"{number:.{DIGITS}g}").adjusted()
    exponent = size if not -4 < size < 7 else 0
    # A number with few digits, such as a scanned mass of 125.05, was typed, and keeps them all.
    is_typed = math.isclose(float(f"{number:.{_TYPED_DIGITS}g}"), number, rel_tol=1e-14)
    kept = _TYPED_DIGITS if is_typed else DIGITS
    place = size - kept + 1 if exponent else min(size - kept + 1, 0)
    digits = _digits(number, place, exponent)
    if "." in digits and math.isclose(float(f"{digits}e{exponent}"), number, rel_tol=1e-12):
        digits = digits.rstrip("0").rstrip(".")
    return Rounded(digits, (), exponent)


def interval_ends(lower: float | None, upper: float | None) -> list[Fixed | float | None]:
    """Cells for the ends of an interval, with digits enough to show its width however narrow it is."""
    if lower is None or upper is None or not 0 < upper - lower < 0.1 * abs(upper):
        return [lower, upper]
    decimals = max(2 - math.floor(math.log10(upper - lower)), 0)
    return [Fixed(lower, decimals), Fixed(upper, decimals)]


def rounded_measurement(cell: Uncertain) -> Rounded:
    """A value rounded to its errors; of two, the smaller decides."""
    sizes = [abs(cell.plus), abs(cell.below)]
    # An error at the level of the value's own last bits is rounding noise.
    if max(sizes) <= 1e-13 * abs(cell.value) or not all(map(math.isfinite, [cell.value, *sizes])):
        return rounded_number(cell.value)
    own = place = _common_place(sizes)
    if cell.decimals and _are_typed(cell.decimals, sizes):
        # A sum of errors, or one that was a percentage, follows the value and keeps its leading digits.
        is_exact = all(math.isclose(round(size, cell.decimals[1]), size, rel_tol=1e-12) for size in sizes)
        own = -cell.decimals[0]
        place = -cell.decimals[1] if is_exact else min(own, place)
    exponent = _exponent(max(abs(cell.value), *sizes), max(own, place))
    plus, minus = (_digits(size, place, exponent) for size in sizes)
    errors = (f"±{plus}",) if plus == minus else (f"+{plus}", f"-{minus}")
    return Rounded(_digits(cell.value, own, exponent), errors, exponent)


def rounded_column(cells: Sequence[Cell]) -> list[Rounded | str | Label | None]:
    """The cells of a column, with every number rounded."""
    sizes = [abs(side) for cell in cells if isinstance(cell, Shift) for side in (cell.up, cell.down) if side]
    # Digits a thousand times smaller than those of the largest shift only widen the column.
    finest = pdg_place(max(sizes)) - 3 if sizes else 0
    typed = _typed_place(sizes)
    return [rounded_shift(c, finest, typed) if isinstance(c, Shift) else _rounded(c) for c in cells]


def _typed_place(sizes: list[float]) -> int | None:
    """The last place of a column in which most numbers were typed with one or two digits."""
    short = [f"{size:.2g}" for size in sizes if math.isclose(float(f"{size:.2g}"), size, rel_tol=1e-12)]
    places = [int(Decimal(each).normalize().as_tuple().exponent) for each in short]
    return min(places) if 2 * len(short) > len(sizes) else None


def rounded_shift(cell: Shift, finest: int = -400, typed: int | None = None) -> Rounded:
    """Shifts, to no place below `finest`, or "<x" if they round to zero. `typed` is from `_typed_place`."""
    sizes = [abs(side) for side in (cell.up, cell.down) if side]
    if not sizes:
        return Rounded("0")
    # Rounding typed numbers again would turn 3.8 into 4, and 0.2 into 0.20.
    first = Decimal(f"{min(sizes):.12g}").adjusted()
    place = max(_common_place(sizes) if typed is None else min(max(typed, first - 1), first), finest)
    places = [place, place]
    if cell.decimals and _are_typed(cell.decimals, sizes):
        place = min(places := [-each for each in cell.decimals])
    exponent = _exponent(max(*sizes, 10.0**place), place)
    up, down = map(_digits, (cell.up, cell.down), places, [exponent] * 2)
    if not float(up) and not float(down):
        exponent = 0 if -8 < place < 4 else place
        return Rounded(f"<{_digits(10.0**place, place, exponent)}", (), exponent)
    if float(up) == -float(down):
        return Rounded("", (f"±{up}" if float(up) > 0 else f"∓{down}",), exponent)
    up = up if float(up) < 0 else f"+{up}"
    down = f"+{down}" if float(down) > 0 else f"-{down.lstrip('-')}"
    return Rounded("", (up, down), exponent)


def _rounded(cell: str | float | Fixed | Uncertain | Label | None) -> Rounded | str | Label | None:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return Rounded(str(cell))
    if isinstance(cell, Fixed):
        exponent = (
            _exponent(abs(cell.value), -cell.decimals) if cell.value and not -4 < cell.decimals < 7 else 0
        )
        return Rounded(_digits(cell.value, -cell.decimals, exponent), (), exponent)
    if isinstance(cell, Uncertain):
        return rounded_measurement(cell)
    return cell if cell is None or isinstance(cell, str | Label) else rounded_number(cell)


def _are_typed(decimals: Sequence[int], errors: list[float]) -> bool:
    """Whether so many decimals are a person's choice. A program writes far more than the errors warrant."""
    return max(decimals) <= _MOST_TYPED_BEYOND - pdg_place(min(filter(None, errors)))


def _common_place(sizes: list[float]) -> int:
    places = [pdg_place(size) for size in sizes if size]
    # The smaller error decides, unless it is tiny beside the other, as next to a bound.
    return min(places) if min(places) >= max(places) - 2 else max(places)


def _exponent(largest: float, place: int) -> int:
    size = Decimal(f"{largest:.12g}").adjusted()
    return size if size < -4 or place > 3 else 0


def _digits(number: float, place: int, exponent: int) -> str:
    digits = _EXACT.quantize(Decimal(repr(float(number))), Decimal(1).scaleb(place))
    return f"{_EXACT.scaleb(digits if digits else abs(digits), -exponent):f}"
