"""Rows and columns of measurements that only sum up the others, and so must not be averaged or added."""

import re

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, option
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.totals import is_near, mentioning_total, mentions_total, names_total
from hepstat_cli.spec.measurements import Measurements
from hepstat_cli.syntax.names import fold

# Names that say nothing of where an error comes from.
_GENERAL = re.compile(r"err(?:or)?s?|unc\w*|sigma|syst?\.?|systematics?")


def without_total(found: Measurements) -> Measurements:
    """Without the columns called a total, which are that of the other errors or the systematic ones."""
    sizes = [source.mean_size(found.values) for source in found.sources]
    is_systematic = [not fold(source.name).startswith("stat") for source in found.sources]
    squares = np.square(sizes)
    every, systematic = squares.sum(axis=0), squares[is_systematic].sum(axis=0)
    # Totals of totals come first.
    for number in sorted(range(len(sizes)), key=lambda each: -squares[each].sum()) if sizes[1:] else ():
        name, size = found.sources[number].name, sizes[number]
        is_called = bool(re.search(r"(?:^|[\W_])tot(?:al)?(?:[\W_]|$)", fold(name))) or names_total(name)
        is_suspect = is_called or mentions_total(name) or bool(_GENERAL.fullmatch(fold(name)))
        sums = [every] if len(sizes) > 2 else []
        sums += [systematic] if is_systematic[number] and sum(is_systematic) > 2 else []
        # Printed errors have one or two digits. Without a telling name, only several rows rule out chance.
        reach = 0.1 if is_called else 0.03
        agrees = size.any() and any(
            np.allclose(np.sqrt(abs(each - size**2)), size, reach, 0) for each in sums
        )
        if is_called and agrees:
            return without_total(replace(found, sources=found.sources[:number] + found.sources[number + 1 :]))
        if is_called or (agrees and (is_suspect or len(np.unique(size)) > 1)):
            cause = f"column {name!r} is {'' if agrees else 'not '}the other errors in quadrature"
            raise InputError(
                cause, f"add {option('ignore', name)}, or {option('no_totals')} if it is a source"
            )
    return found


def without_summary(found: Measurements) -> Measurements:
    """Without the rows called a sum or an average which are that of their observable's other rows."""
    errors = np.sqrt(
        sum((each.mean_size(found.values) ** 2 for each in found.sources), np.zeros(len(found.names)))
    )
    called = mentioning_total(found.names)
    places: dict[str, int] = {}
    kinds = np.array([places.setdefault(each, len(places)) for each in found.observables])
    is_called = np.array([name in called for name in found.names]) if called else np.zeros(len(kinds), bool)
    kept = np.ones(len(kinds), dtype=bool)
    order = np.argsort(kinds, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        # An average that is not called one has the smallest error.
        is_suspect = is_called[rows] if is_called[rows].any() else rows == rows[errors[rows].argmin()]
        values, sizes = found.values[rows[~is_suspect]], errors[rows[~is_suspect]]
        for row in rows[is_suspect] if len(values) else ():
            kept[row] = _is_measurement(found.names[row], found.values[row], errors[row], values, sizes)
    return found if kept.all() else found.of_rows(np.flatnonzero(kept).tolist())


def _is_measurement(name: str, value: float, error: float, values: Array, errors: Array) -> bool:
    """Whether a row stands by itself beside the other `values`. If that is in doubt, it is refused."""
    is_plain = names_total(name) or fold(name) in ("combined", "combination")
    is_mean = _is_weighted_mean(value, error, values, errors)
    if len(values) == 1:
        return not (is_plain and is_mean)
    if is_plain and (
        is_mean or abs(value - values.mean()) <= 0.03 * np.ptp(values) or is_near(value, values.sum())
    ):
        return False
    is_inside = error < errors.min() and values.min() <= value <= values.max()
    if is_plain or is_mean or (is_inside and mentions_total(name)):
        removal = "delete it" if name.isdecimal() else f"add {option('ignore', name)}"
        advice = f"{removal}, or add {option('no_totals')} if it is a measurement"
        raise InputError(f"the row {name!r} may be the average of the others", advice)
    return True


def _is_weighted_mean(value: float, error: float, values: Array, errors: Array) -> bool:
    if not errors.all():
        return False
    weights = (errors.min() / errors) ** 2
    spread = errors.min() / np.sqrt(weights.sum())
    return is_near(error, spread) and bool(abs(value - np.average(values, weights=weights)) <= 0.1 * spread)
