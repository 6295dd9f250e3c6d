"""Numbers as people write them, with or without errors: 4, 4+-1.2, 4±30%, 4+1.2-0.8, 1.519(4), (4±1)e-9.

A `parse_` function raises an input error for text that it cannot read; a `to_` function gives `None`.
"""

import math
import re

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.errors import InputError

# Patterns for text that has been through `plain_signs`.
UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
NUMBER = rf"[+-]?{UNSIGNED}"
PLUS_MINUS = r"(?:±|\+/?-|\\pm)"
POWER_OF_TEN = r"(?:[×x*·⋅]|\\times|\\cdot)\s*10"

_SIGNS = str.maketrans("−–‐‑－＋．％", "-----+.%")
_NUMBER = re.compile(NUMBER)
_SIZE = rf"\s*({UNSIGNED})\s*(?:(%)\s*)?"
_SYMMETRIC = re.compile(PLUS_MINUS + _SIZE)
_ASYMMETRIC = re.compile(rf"([+-]){_SIZE}(?:/\s*)?(?!\1)[+-]{_SIZE}")
_SOURCE = re.compile(r"\(([^()]+)\)\s*")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_SPELLINGS = (
    (r"\$|\\[,;:! ]|\\left|\\right|\\(?=%)", ""),
    (r"(?<=10)(?=[⁰¹²³⁴-⁹⁺⁻])", "^"),
)
# The last digits' errors, as in 1.519(4) and 1.519(+4-3).
_CONCISE = r"\s*\((?:([\d.]+)|\+([\d.]+)[\s/]*-([\d.]+))\)"
_LONGEST_WRITTEN = 1000


class Quantity(Struct, frozen=True):
    """A value with the sizes of its upward and downward errors, which are zero if it has none."""

    value: float
    plus: float = 0.0
    minus: float = 0.0

    @property
    def has_error(self) -> bool:
        """Whether either error is above zero."""
        return self.plus > 0 or self.minus > 0

    @property
    def is_symmetric(self) -> bool:
        """Whether the two errors are the same."""
        return self.plus == self.minus


class WrittenError(Struct, frozen=True):
    """One of the errors after a value. If `percent`, its sizes are percentages of the value."""

    plus: float
    minus: float
    percent: bool
    # Written as -a+b: the value falls as the source of the error rises.
    minus_first: bool = False
    source: str = ""


def plain_signs(text: str) -> str:
    """With typographic minus signs and the like in their ASCII form, and no space at the ends."""
    return text.strip() if text.isascii() else text.translate(_SIGNS).strip()


def to_number(text: str) -> float | None:
    """The finite number that `text` is. Stricter than `parse_number`, since 400_100 may be a name."""
    text = plain_signs(text)
    return number if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


def parse_number(text: str, infinite: bool = False) -> float:
    """A number in any of Python's spellings. It must be finite, unless `infinite` allows inf and -inf."""
    try:
        number = float(plain_signs(text).replace("∞", "inf"))
    except ValueError:
        number = math.nan
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise InputError(f"{text[:80]!r} is not a {'' if infinite else 'finite '}number")
    return number


def parse_whole_number(text: str) -> int:
    """A whole number such as 10000 or 1e4. Plain digits are kept exactly, however large, as a seed needs."""
    if not (number := parse_number(text)).is_integer():
        raise InputError(f"{text[:80]!r} is not a whole number")
    return int(text.lstrip("0") or 0) if text.isdecimal() else int(number)


def to_fraction(text: str) -> float | None:
    """The number that `text` is, of any sign and size, where 5% stands for 0.05."""
    plain = plain_signs(text)
    number = to_number(plain.removesuffix("%"))
    return _hundredth(number) if number is not None and plain.endswith("%") else number


def parse_probability(text: str) -> float:
    """0.05 or 5%. The caller checks the range."""
    return parse_number(text) if (number := to_fraction(text)) is None else number


def parse_sigmas(text: str) -> float:
    """5, 5σ or 5sigma."""
    return parse_number(text) if (sigmas := _to_sigmas(text)) is None else sigmas


def parse_level(text: str) -> float:
    """A confidence level: 0.9, 90%, or 2σ for what lies within so many of a Gaussian's mean."""
    if "%" in plain_signs(text) and 0 < (to_fraction(text) or 0) < 0.01:
        raise InputError(f"{text[:80]!r} is less than 1%", "write 0.9 or 90%")
    return (
        parse_probability(text) if (sigmas := _to_sigmas(text)) is None else math.erf(sigmas / math.sqrt(2))
    )


def _to_sigmas(text: str) -> float | None:
    number, *unit = re.split("(?i)(?:σ|sigmas?)$", text.strip())
    return to_number(number) if unit else None


def parse_fraction(text: str) -> float:
    """5% or 0.05, and not negative. A bare number of 1 or more is refused: it could be meant either way."""
    plain = plain_signs(text)
    number = parse_number(plain.removesuffix("%"))
    if number < 0 or (number >= 1 and not plain.endswith("%")):
        raise InputError(f"{text[:80]!r} is not a fraction such as 5% or 0.05")
    return _hundredth(number) if plain.endswith("%") else number


def to_percentage(text: str) -> Quantity | None:
    """2% or 2%+-0.5% as a fraction. The error is in percentage points, so the second is 0.02 ± 0.005."""
    front, percent, rest = plain_signs(text).partition("%")
    value, errors = to_number(front), _errors(rest.lstrip())
    if value is None or not percent or errors is None or len(errors) > 1:
        return None
    if not all(each.percent and not each.source for each in errors):
        return None
    sizes = (errors[0].plus, errors[0].minus) if errors else ()
    return Quantity(*map(_hundredth, (value, *sizes)))


def starts_as_number(text: str, sources: bool = False) -> bool:
    """Whether `text` is meant as a number, well formed or not, rather than as a name such as `4top`.

    With `sources`, names in brackets may follow its errors.
    """
    plain = plain_signs(text)
    named = r"|\([^()]*\)" if sources else ""
    if re.fullmatch(rf"[\s+-]*\.?\d(?:[\d\s.,+±%/eE-]|\\pm{named})*", plain):
        return True
    found = _value_and_errors(plain)
    return found is not None and (sources or not any(error.source for error in found[1]))


def parse_measurement(text: str) -> tuple[float, list[WrittenError]]:
    """A value and any number of errors, each with an optional source: 10+-1+0.5-0.4(lumi)."""
    if (found := _value_and_errors(text)) is None:
        forms = "10+-1.2, 10+-3%, 10+1.2-0.8, 10.0(12), (10+-1)e-9 or 10+-1+-0.5(lumi)"
        raise InputError(f"{text[:80]!r} is not of the form {forms}")
    return found


def parse_quantity(text: str) -> Quantity:
    """A number with at most one error. An error in percent is relative to the size of the value."""
    match _value_and_errors(text):
        case value, []:
            return Quantity(value)
        case 0, [WrittenError(percent=True, source="")]:
            raise InputError(f"{text[:80]!r}: a percentage of zero is no error", "give an absolute one")
        case value, [WrittenError(plus, minus, percent, source="")]:
            sizes = [size * abs(value) / 100 if percent else size for size in (plus, minus)]
            if all(map(math.isfinite, sizes)):
                return Quantity(value, *sizes)
        case _, [_, _, *_]:
            raise InputError(f"{text[:80]!r} has several errors, but one is needed", "add them in quadrature")
    raise InputError(
        f"{text[:80]!r} is not a finite number of the form 4, 4+-1.2, 4+-30%, 4+1.2-0.8, 4.0(12) or (4+-1)e-9"
    )


def parse_error(text: str, value: float = 1.0) -> Quantity:
    """`value` with an error that is written apart from it: 0.1, ±0.1, 5% or +6%-4%.

    One size is a symmetric error, whatever its sign.
    """
    plain = plain_signs(text)
    is_one_size = to_fraction(plain) is not None
    if len(_errors(error := f"±{plain.lstrip('+-')}" if is_one_size else plain) or ()) != 1:
        raise InputError(f"{text[:80]!r} is not an error such as 0.1, 5% or +6%-4%")
    return parse_quantity(f"{float(value)!r}{error}")


def _value_and_errors(text: str) -> tuple[float, list[WrittenError]] | None:
    plain = plain_signs(text)
    if (
        (found := _in_full(plain))
        or len(plain) > _LONGEST_WRITTEN
        or not re.match(r"[\s$(+.-]*(\d|\\left)", plain)
    ):
        return found
    for pattern, replacement in _SPELLINGS:
        plain = re.sub(pattern, replacement, plain)
    plain, power = _without_factor(plain.translate(_SUPERSCRIPTS).strip())
    if (found := _in_full(_spelt_out(plain))) is None:
        return None
    value, errors = _shifted(found[0], power), found[1]
    for place, each in enumerate(errors):
        if not each.percent:
            errors[place] = replace(each, plus=_shifted(each.plus, power), minus=_shifted(each.minus, power))
    # Brackets around a bare number may mean that it is negative, or does not count.
    return (value, errors) if math.isfinite(value) and (errors or "(" not in text) else None


def _without_factor(text: str) -> tuple[str, int]:
    """The text without a power of ten that follows a bracket, and so holds for the value and its errors."""
    power = rf"\s*{POWER_OF_TEN}\s*(?:\^|\*\*)\s*(?:\{{|\()?([+-]?\d{{1,3}})(?!\d)"
    # Otherwise a number's power is its own. In 3 ± 1 × 10^5 it could be meant for both, so that stays unread.
    if re.match(rf"[+-]?[\d.]+(?:{power}|[eE])", text):
        return re.sub(rf"(?<=\d){power}[}})]?", r"e\1", text), 0
    common = re.fullmatch(rf"(.*[)}}])(?:\s*[eE]([+-]?\d{{1,3}})|{power}[}})]?)", text)
    inner = common[1] if common else text
    is_bracketed = inner.startswith("(") and inner.endswith(")")
    return inner[1:-1].strip() if is_bracketed else inner, int(common[2] or common[3]) if common else 0


def _spelt_out(text: str) -> str:
    """1.519(4) as 1.519±4e-3, and LaTeX's 3^{+2}_{-1} as 3+2-1."""
    text = re.sub(r"_\{(-[^{}]*)\}\s*\^\{(\+[^{}]*)\}", r"\2\1", text)
    text = re.sub(r"(?:\{\})?[\^_]\{([+-][^{}]*)\}", r"\1", text)
    front = re.match(rf"([+-]?\d*+\.?(\d*))((?:{_CONCISE}(?:\([a-zA-Z][^()]*\))?)+)", text)
    if front is None:
        return text

    def in_full(error: re.Match[str]) -> str:
        # An error with its own decimal point, as in 12.3(1.2), is not in units of the last digit.
        both, up, down = (
            size if not size or "." in size else f"{size}e-{len(front[2])}" for size in error.groups()
        )
        return f"±{both}" if both else f"+{up}-{down}"

    return front[1] + re.sub(_CONCISE, in_full, front[3]) + text[front.end() :]


def _shifted(number: float, power: int) -> float:
    """number × 10^power, rounded as if it had been typed so."""
    digits, _, exponent = repr(number).partition("e")
    return float(f"{digits}e{int(exponent or 0) + power}") if math.isfinite(number) else number


def _in_full(plain: str) -> tuple[float, list[WrittenError]] | None:
    """A value and errors that are all plain numbers."""
    front = _NUMBER.match(plain)
    if not front or math.isinf(value := float(front[0])):
        return None
    errors = _errors(plain[front.end() :].lstrip())
    return None if errors is None else (value, errors)


def _errors(text: str) -> list[WrittenError] | None:
    """The errors that make up all of `text`, or `None` if it holds anything else."""
    errors, place = [], 0
    while place < len(text):
        if match := _SYMMETRIC.match(text, place):
            first, second, percent, minus_first = match[1], match[1], match[2], False
        # In "+10-5%", the first error could be absolute or relative.
        elif (match := _ASYMMETRIC.match(text, place)) and match[3] == match[5]:
            first, second, percent, minus_first = match[2], match[4], match[3], match[1] == "-"
        else:
            return None
        plus, minus = map(float, (second, first) if minus_first else (first, second))
        source = _SOURCE.match(text, match.end())
        errors.append(WrittenError(plus, minus, bool(percent), minus_first, source[1] if source else ""))
        place = (source or match).end()
    return errors


def _hundredth(number: float) -> float:
    """Rounded, so that 1.1% is 0.011 and not 0.011000000000000001."""
    return float(f"{number / 100:.15g}")
