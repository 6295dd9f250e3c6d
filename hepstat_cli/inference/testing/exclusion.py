"""From the limits at many signal points to the region that they exclude."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from hepstat_cli.document import Point
from hepstat_cli.document.results.exclusion import ExcludedRange, ExclusionResult, PointExclusion, Region
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.inference.points import varying_axes
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.theory import CrossSection
from hepstat_cli.syntax.ranges import logarithmic_axes


def exclusion(points: Sequence[Point], theory: Sequence[CrossSection] | None) -> ExclusionResult | None:
    """Where limit < prediction, or without `theory` where the limit is below 1.

    Between points, ln(prediction/limit) is taken as linear; for one tested value, the CLs in σ is.
    `None` if the results cannot say, as when another value than the prediction was tested.
    """
    limits = [point.results.get(LimitResult) for point in points]
    first = next((limit for limit in limits if limit is not None), None)
    predictions = theory or [CrossSection(1.0, 1.0)] * len(points)
    if first is None or (
        first.cls and any(not math.isclose(first.cls.at * p.unit, p.value) for p in predictions)
    ):
        return None
    axes = varying_axes(points)
    coordinates = np.array([[point.values[axis] for axis in axes] for point in points], dtype=float)
    found = [_point(*each) for each in zip(points, coordinates, limits, predictions, strict=True)]
    margins = np.array([point.margins(limit) for point, limit in zip(found, limits, strict=True)]).T
    region = partial(_region, [point.name for point in points], coordinates)
    observed, *expected = (region(margin) for margin in margins)
    lowered = raised = None
    if first.cls is None and any(p.plus or p.minus for p in predictions):
        lowered, raised = map(region, margins[0] + np.transpose([each.theory_shifts() for each in found]))
    bands = [each for each in expected if each is not None]
    return ExclusionResult(
        poi=first.poi,
        cl=first.cl,
        quantity="cross-section" if theory else "signal strength",
        axes=axes,
        observed=observed,
        expected=bands or None,
        points=found,
        reason=None if observed and bands else first.reason or "the points have no such limit",
        theory_down=lowered,
        theory_up=raised,
    )


def _point(
    point: Point, coordinates: Array, limit: LimitResult | None, theory: CrossSection
) -> PointExclusion:
    return PointExclusion(
        name=point.name,
        coordinates=coordinates.tolist(),
        theory=theory.value,
        observed=limit.observed * theory.unit if limit and limit.observed is not None else None,
        expected=[each and each * theory.unit for each in limit.expected]
        if limit and limit.expected
        else None,
        theory_plus=theory.plus or None,
        theory_minus=theory.minus or None,
    )


def _region(names: list[str], coordinates: Array, margin: Array) -> Region | None:
    if np.isnan(margin).all():
        return None
    excluded = [name for name, each in zip(names, margin, strict=True) if each > 0]
    # Points that differ only in a label, such as a decay mode, lie on no one curve.
    distinct = len(set(map(tuple, coordinates.tolist()))) == len(names)
    if distinct and coordinates.shape[1] == 1:
        order = np.argsort(coordinates[:, 0])
        return Region(points=excluded, ranges=_ranges(coordinates[order, 0].tolist(), margin[order].tolist()))
    if distinct and coordinates.shape[1] == 2:
        return Region(points=excluded, lines=_lines(coordinates, margin))
    return Region(points=excluded)


def _ranges(x: list[float], margin: list[float]) -> list[ExcludedRange]:
    def end(inside: int, outside: int) -> tuple[float, bool]:
        if not 0 <= outside < len(x) or math.isnan(margin[outside]):
            return x[inside], True
        share = margin[inside] / (margin[inside] - margin[outside])
        return x[inside] + share * (x[outside] - x[inside]), False

    steps = np.diff(np.array([False, *(each > 0 for each in margin), False]).astype(int))
    ranges = []
    for first, beyond in zip(
        np.flatnonzero(steps > 0).tolist(), np.flatnonzero(steps < 0).tolist(), strict=True
    ):
        (lower, lower_open), (upper, upper_open) = end(first, first - 1), end(beyond - 1, beyond)
        ranges.append(ExcludedRange(lower=lower, upper=upper, lower_open=lower_open, upper_open=upper_open))
    return ranges


def _lines(coordinates: Array, margin: Array) -> list[list[tuple[float, float]]] | None:
    from hepstat_cli.numerics.contours import interpolated

    surface = interpolated(coordinates, margin, logarithmic_axes(coordinates.tolist()))
    return surface.lines(0.0) if surface else None
