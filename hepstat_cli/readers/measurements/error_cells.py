"""One cell of a table of errors, as people type it: 0.3, ± 0.3, +0.3 -0.2, -0.2, <0.1, 3–9, 3%, or a dash."""

import re

from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.spec.typed_table import CellReading, TypedCell
from hepstat_cli.syntax.digits import typed_decimals
from hepstat_cli.syntax.quantities import NUMBER, PLUS_MINUS, UNSIGNED, plain_signs

_MARKUP = re.compile(
    r"\\(?:(?:text|math)(?:bf|it|rm)?|bf(?:series)?|it|em(?:ph)?|boldmath|hline|midrule)\b"
    r"|\\[,;:! ]|\\q?quad|[$*]"
)
_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\s*(?:\\times|\\cdot(?!s)|[×x·])\s*10\s*\^\s*\{?([+-]?\d+)\}?", r"e\1"),
        (r"_(\{[^{}]*\})\s*\^(\{[^{}]*\})", r"\2 \1"),
        (PLUS_MINUS, "±"),
        (r"\\mp|-/?\+", "∓"),
        (r"\\leq?|\\lesssim|\\ll|<[=<]|[≤≲≪＜]", "<"),
        (r"(?<=[\d.)}])\s*\\?%", ""),
        (r"\\sim|\\approx|[≈∼]|^~|[{}^()]|_(?=[{+-])", " "),
    )
]
_NOTHING = re.compile(r"(?:[-—―.…·⋯\s]|\\[cl]?dots)*|n/?a|n\.a\.|negl?(?:\.|igible)?|none", re.IGNORECASE)
_SYMMETRIC = re.compile(rf"([±∓<]?)\s*({UNSIGNED})")
_ONE_SIDED = re.compile(rf"([+-])\s*({UNSIGNED})")
_RANGE = re.compile(rf"±?\s*({UNSIGNED})(?:--?|\s*--?\s+|\s*(?:to|…|—|~)\s*)({UNSIGNED})")
_PAIR = re.compile(rf"({NUMBER})(?:\s*[/,;]\s*|\s+|(?=[+-]))({NUMBER})")
_LOOSE_SIGN = re.compile(r"(?<=[+-])\s+")
_FORMS = "0.3, 3%, +0.3 -0.2, <0.1 or 3-9"


def without_markup(text: str) -> str:
    """Without the bold, italics and dollars of LaTeX and Markdown."""
    return _MARKUP.sub(" ", text).strip(" {}_")


def parse_cell(text: str) -> TypedCell | None:
    """The shifts in a cell; `None` for an empty one, a dash or dots. Of two shifts, the first is `up`."""
    plain = _MARKUP.sub(" ", plain_signs(text)).strip() if len(text) <= 200 else "too long"
    for pattern, replacement in _SPELLINGS:
        plain = pattern.sub(replacement, plain)
    if "*" not in text.replace("**", "") and _NOTHING.fullmatch(plain := plain.strip()):
        return None
    cell = _parsed(plain, "%" in text)
    if cell is None or not max(abs(cell.up), abs(cell.down), cell.slack) < 1e100:
        raise InputError(f"{text[:80]!r} is not an error of the form {_FORMS}")
    sizes = [cell.up, cell.down] if cell.least is None else [cell.least, cell.up]
    decimals = typed_decimals(plain, sizes)[:: 1 if cell.least is None else -1]
    # The side that was not typed, or only as 0, follows the other.
    known = [
        each
        for each, size in zip(decimals, (cell.up, cell.least or cell.down), strict=True)
        if size and each is not None
    ]
    return replace(cell, decimals=(known[0], known[-1])) if known else cell


def _parsed(plain: str, percent: bool) -> TypedCell | None:
    if match := _SYMMETRIC.fullmatch(plain):
        size = -float(match[2]) if match[1] == "∓" else float(match[2])
        if match[1] == "<":
            return TypedCell(size, 0.0 - size, "bound", 0.0, percent=percent)
        return TypedCell(size, 0.0 - size, "symmetric", _slack(match[2]), percent=percent)
    if match := _ONE_SIDED.fullmatch(plain):
        up, down = (float(match[2]), 0.0) if match[1] == "+" else (0.0, -float(match[2]))
        return TypedCell(up, down, "one-sided", _slack(match[2]), percent=percent)
    if match := _RANGE.fullmatch(plain):
        least, most = float(match[1]), float(match[2])
        slack = _slack(match[1], match[2])
        return TypedCell(most, -most, "range", slack, least, percent) if least <= most else None
    if match := _PAIR.fullmatch(_LOOSE_SIGN.sub("", plain)):
        up, down = float(match[1]), float(match[2])
        # Without a sign on the second number, it could be a second size or a second result.
        if match[2][0] in "+-" or (down == 0 and match[1][0] in "+-"):
            reading: CellReading = "symmetric" if up == -down else "asymmetric"
            return TypedCell(up, down, reading, _slack(match[1], match[2]), percent=percent)
    return None


def _slack(*numbers: str) -> float:
    """Half a unit of the last digit. A bare 0 says nothing of the precision."""
    places = []
    for number in [each for each in numbers if each.lstrip("+-") != "0"]:
        digits, _, exponent = number.lower().partition("e")
        places.append(int(exponent or 0) - len(digits.partition(".")[2]))
    return 0.5 * 10.0 ** min(max(places), 200) if places else 0.0
