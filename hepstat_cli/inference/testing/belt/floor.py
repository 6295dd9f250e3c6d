"""The exact belt that one count would have if its errors were zero. The default belt always holds it.

So no nuisance sharpens an interval, and Feldman and Cousins' rule for the upper end carries over.
"""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.testing.belt.counting import MOST_COUNTS, CountingBelt
from hepstat_cli.inference.testing.belt.one_count import one_count
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.inference.testing.belt.report import Ends
from hepstat_cli.inference.testing.negligible import nuisances_are_negligible, without_nuisances
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array


class ExactFloor(Struct, frozen=True, dict=True):
    """The `belt` of the count in the bin `place`, with the nuisances at `point` (P,)."""

    belt: CountingBelt
    place: int
    point: Array

    @cached_property
    def interval(self) -> Ends | None:
        """For the observed count; `None` without one, or if the interval is empty."""
        count = self.belt.experiment.observed
        ends = None if count is None else self.belt.interval(count)
        return ends if ends and ends[0] <= ends[1] else None

    def is_enough(self, profiler: Profiler) -> bool:
        """Whether the errors change neither the observed interval nor the sensitivity."""
        likelihood, poi, belt = profiler.likelihood, profiler.index, self.belt
        point = self.point.copy()
        point[poi] = np.clip(0.0, *belt.experiment.allowed)
        mean = float(belt.experiment.mean(point[[poi]])[0])
        high = belt.to_values(np.array([mean + 4 * math.sqrt(mean) + 3])).tolist()
        asimov = Profiler(likelihood, likelihood.expected(point[None]), poi)
        ends = [
            end for end in self.interval or () if math.isfinite(end) and math.isfinite(profiler.rise(end)[0])
        ]
        return nuisances_are_negligible(asimov, high) and nuisances_are_negligible(profiler, ends)


def exact_floor(profiler: Profiler, plan: BeltPlan) -> ExactFloor | None:
    """With the nuisances as the control data alone measure them. `None` unless the signal is in one count."""
    likelihood, poi = profiler.likelihood, profiler.index
    parameters, counts = likelihood.parameters, likelihood.counts
    if counts is None or (fitted := one_count(without_nuisances(profiler), poi)) is None:
        return None
    points = np.stack([parameters.start, profiler.best.x, profiler.best.x])
    points[2, poi] += profiler.width() + abs(profiler.estimate)
    means = counts.means(points)
    place = int(np.abs(means[2] - means[1]).argmax())
    if means[:2, place].max() > 0.1 * MOST_COUNTS:
        return None
    # A deficit pulls the nuisances, but the signal takes up any excess and leaves them alone.
    unbounded = likelihood.with_parameters(parameters.bounded(poi, parameters.lower[poi], math.inf))
    excess = with_counts(likelihood, place, np.array([2 * means[:2, place].max() + 1]))
    controls = Profiler(unbounded, excess, poi)
    held = without_nuisances(controls)
    if (
        experiment := one_count(held.with_parameters(held.parameters.bounded(poi, *fitted.allowed)), poi)
    ) is None:
        return None
    return ExactFloor(
        CountingBelt(replace(experiment, observed=fitted.observed), plan), place, controls.best.x
    )


def with_counts(likelihood: Likelihood, place: int, counts: Array) -> Data:
    """The observed data, with each of `counts` in turn in one bin."""
    bins, aux = (
        each.repeat(len(counts), axis=0) for each in (likelihood.observed.main[0], likelihood.observed.aux)
    )
    bins[:, place] = counts
    return Data((bins,), aux)
