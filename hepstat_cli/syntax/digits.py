"""The digits with which numbers were typed, so that 1.50 can be shown as 1.50."""

import re
from collections.abc import Sequence
from decimal import Decimal

# Powers of ten are matched only to be passed over, and so are names in brackets.
_DIGITS = re.compile(r"[eE][+\-−]?\d+|10\s*\^\s*\{?[+\-−]?\d+|\([^\W\d][^()]*\)|(\d+\.?\d*|\.\d+)")


def typed_decimals(text: str, numbers: Sequence[float]) -> list[int | None]:
    """The decimals that `text` gives each of the `numbers` that were read from it; 1.2e3 has −2.

    A number is found by its significant digits, so this holds for any notation, and after a change of units
    by a power of ten. It is `None` for a number that is not there, such as a sum.
    """
    written = [each for each in _DIGITS.findall(text) if each]
    unused, found = list(written), list[int | None]()
    for number in numbers:
        exact = Decimal(f"{number:.15g}").normalize()
        digits = "".join(map(str, exact.as_tuple().digits)).strip("0")
        token = next(
            (each for each in (*unused, *written) if each.replace(".", "").strip("0") == digits), None
        )
        if token in unused:
            unused.remove(token)
        if token is None:
            found.append(None)
        elif number:
            found.append(len(token.replace(".", "").lstrip("0")) - 1 - exact.adjusted())
        else:
            found.append(len(token.partition(".")[2]))
    return found
