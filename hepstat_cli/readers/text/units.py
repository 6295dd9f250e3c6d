"""Units in the names of columns and rows, as in "mass [GeV]" and "Luminosity (%)"."""

import re

# Powers of ten. HEPData writes units in capitals, so the letter case of those listed does not count.
_POWERS = {
    "eV": {"": 0, "k": 3, "m": 6, "g": 9, "t": 12},
    "b": {"": 0, "m": -3, "u": -6, "μ": -6, "mu": -6, "n": -9, "p": -12, "f": -15, "a": -18},
    "s": {"": 0, "m": -3, "u": -6, "μ": -6, "n": -9, "p": -12, "f": -15},
    "m": {"": 0, "c": -2, "m": -3, "u": -6, "μ": -6, "n": -9, "f": -15},
}
_SCALES = {p + base.lower(): (base, power) for base, powers in _POWERS.items() for p, power in powers.items()}
_WORDS = {*_SCALES, "c", "rad", "mrad", "deg", "sr", "ppm", "events", "counts", "entries", "bin", "x"}
_BRACKETS = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]+)\]|\(([^()]{2,}|%)\))", re.DOTALL)
_BARE = re.compile(r"(.*?[^\d\s_/])(?:\s*(%)|[\s_/]+(?:in )?([kMGT]eV))", re.DOTALL)
_MARKUP = re.compile(r"[$\\{}\s×]|times|text|mathrm")
_POWER = re.compile(r"x?(?:10(?:\^|\*\*)|1e)([+-]?\d{1,2})")
_LEVEL = re.compile(r"(?<![\d.])(?:68|90|95|99)(?:\.\d+)?\s*\\?%|\d\s*\\?%(?=[\s_-]*[^\W\d])")
_EVENTS = re.compile(r"(?:events|counts|entries)(?:/(?:bin|\(?\d.*))?")


def split_unit(name: str, any_text: bool = False) -> tuple[str, str]:
    """A name and its unit, or "". With `any_text`, whatever is in square brackets is a unit."""
    if (match := _BRACKETS.fullmatch(name)) and (is_unit(match[2] or match[3]) or (any_text and match[2])):
        return match[1], (match[2] or match[3]).strip()
    match = _BARE.fullmatch(name)
    return (match[1], match[2] or match[3]) if match else (name, "")


def is_unit(text: str) -> bool:
    """Whether a text is made of known units. A quantity such as "13 TeV" is none."""
    power, rest = _parts(text)
    words = re.findall(r"[^\W\d]+", rest)
    return rest == "%" or (bool(words or power) and not rest[:1].isdigit() and set(words) <= _WORDS)


def is_percent(unit: str) -> bool:
    """Whether a unit is per cent."""
    return _parts(unit) in ((0, "%"), (0, "pct"))


def mentions_percent(header: str) -> bool:
    """Whether a header has a per cent sign, other than that of a confidence level, as in "syst (68% CL)"."""
    return "%" in _LEVEL.sub("", header)


def counts_events(unit: str) -> bool:
    """Whether numbers in this unit can be the events in each bin."""
    power, rest = _parts(unit)
    return not is_unit(unit) or (not power and bool(_EVENTS.fullmatch(rest)))


def conversion(unit: str, target: str) -> float | None:
    """The factor from one unit to another, or `None` if none is known. No unit stands for any."""
    if not unit or not target:
        return 1.0
    (kind, power), (target_kind, target_power) = _scale(unit), _scale(target)
    return 10.0 ** (power - target_power) if kind == target_kind else None


def _scale(unit: str) -> tuple[str, int]:
    """What a unit measures, and its power of ten."""
    power, rest = _parts(unit)
    front, slash, back = re.sub(r"/c\^?[2²]?$", "", rest).partition("/")
    base, prefix = ("eV", -3) if "meV" in unit else _SCALES.get(front, (front, 0))
    return base + slash + back, power + prefix


def _parts(unit: str) -> tuple[int, str]:
    """A leading power of ten, and the rest in lower case without LaTeX."""
    plain = _MARKUP.sub("", unit.casefold().replace("−", "-"))
    match = _POWER.match(plain)
    return (int(match[1]), plain[match.end() :]) if match else (0, plain)
