"""The coverage of a method that takes toys itself, without a search for the interval of each outcome.

An interval holds the true value if the test of that value accepts it. The outcomes are ranked by their signed
root ±√t at that value, and only those near a change of the verdict are tested (verdicts.py). Each of those
tests is the method's own, with its choice between toys and formulae, but all share their plug-in toys.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.inference.ensemble.distribution import binomial_error
from hepstat_cli.inference.ensemble.loop import Ensemble, Measured, block_size, measure_quietly
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.pool import ToyPool
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.poi import with_bounds_for
from hepstat_cli.inference.studies.sources import TrueModel, Truth
from hepstat_cli.inference.studies.verdicts import mean_verdict
from hepstat_cli.inference.testing.statistic import ProfileRatio, signed_roots
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.seeding import generator

# The outcomes that are not tested may add this share of the binomial error; and to a sum, this much.
_SHARE_OF_ERROR, _ERROR_OF_SUM = 0.6, 2e-3
# In a study of 1,000 toys a test's p-value gets this relative error, which is a third of the binomial one at
# 95%. A p-value changes about three times as fast as the end of an interval.
_P_ERROR, _SLOPE = 0.05, 3


class ValueTest(Struct, frozen=True):
    """`accepts(likelihood, value, toys)`: whether a method's interval holds the value; `None` if only the
    search can tell. `toys` are those that the user asked for."""

    accepts: Callable[[Likelihood, float, ToyPlan], bool | None]
    toys: ToyPlan
    # An upper limit holds every value below the best fit.
    is_upper_limit: bool = False


class Coverage(Struct, frozen=True):
    """At one truth. The method has `failed` on that share of the `count` outcomes, first for this `cause`."""

    coverage: float
    error: float
    count: int
    failed: float
    cause: str


class QuickCoverage(Struct, frozen=True):
    """Of the method with this `test` and these `ends`, from `count` toys or a `listing` of outcomes."""

    source: TrueModel
    poi: int
    cl: float
    test: ValueTest
    ends: Callable[[Likelihood], tuple[float, float]]
    count: int
    seed: int
    listing: tuple[Data, Array] | None

    def at(self, task: tuple[int, Truth]) -> Coverage:
        """At the truth of that number."""
        (column, truth), pools, causes = task, dict[tuple[float, str], ToyPool](), []
        value, (blocks, size, weights) = float(truth.values[self.poi]), self._outcomes(column, truth)
        likelihood = with_bounds_for(self.source.fitted, "physical", self.poi)
        score = partial(signed_roots, self.poi, truth.start, truth.start[None], likelihood)
        roots = np.concatenate([score(blocks(first))[:, 0] for first in range(0, len(weights), size)])
        # Outcomes whose fits failed come last.
        order = np.argsort(roots, kind="stable")

        def shared(ensemble: Ensemble, source: ModelToys, statistic: ProfileRatio, count: int) -> Measured:
            key = float(statistic.point[statistic.poi]), statistic.side
            pool = pools.setdefault(key, ToyPool("coverage", *truth.injected.values(), *key))
            return pool.run(ensemble, source, statistic, count)

        asked, p_error = self.test.toys, _P_ERROR * math.sqrt(1000 / max(self.count, 1000))
        toys = replace(asked, precision=max(asked.precision, p_error / _SLOPE), pool=shared)

        def judge(rank: int) -> Array:
            if self.test.is_upper_limit and roots[order[rank]] > 0:
                return np.array([1.0, 0.0])
            block, row = divmod(int(order[rank]), size)
            data = blocks(block * size).take(slice(row, row + 1))
            found = measure_quietly(partial(self._holds, value, toys), (likelihood, self.source.fitted), data)
            if isinstance(found, str):
                causes.append(found)
                return np.array([0.0, 1.0])
            return np.array([found.item(), 0.0])

        goal = _ERROR_OF_SUM if self.listing else _SHARE_OF_ERROR * binomial_error(self.cl, self.count)
        (held, failed), error = mean_verdict(judge, weights[order], goal)
        coverage = min(float(held / max(1 - failed, 1e-300)), 1.0)
        of_outcomes = 0.0 if self.listing else binomial_error(coverage, self.count)
        p_error = (asked.count * (1 - self.cl)) ** -0.5 if asked.count else _SLOPE * toys.precision
        # The tests share their toys, so their errors do not average out.
        of_tests = (1 - coverage) * p_error * bool(pools)
        error = math.hypot(error, of_outcomes, of_tests)
        return Coverage(coverage, error, len(weights), float(failed), causes[0] if causes else "")

    def _outcomes(self, column: int, truth: Truth) -> tuple[Callable[[int], Data], int, Array]:
        """What gives the block that starts at an outcome, the size of the blocks, and every weight."""
        if self.listing:
            data, weights = self.listing
            kept = np.flatnonzero(weights[:, column] > 1e-3 * _ERROR_OF_SUM / len(weights))
            return lambda _: data.take(kept), len(kept), weights[kept, column]
        size = block_size(self.source.fitted, 0)

        @lru_cache(8)
        def block(first: int) -> Data:
            rng = generator(self.seed, "coverage", *truth.injected.values(), first)
            return self.source.draw(truth, min(size, self.count - first), rng)

        return block, size, np.ones(self.count)

    def _holds(self, value: float, toys: ToyPlan, fitted: Likelihood, data: Data) -> Array:
        likelihood = fitted.with_observed(data)
        if (accepted := self.test.accepts(likelihood, value, toys)) is None:
            lower, upper = self.ends(likelihood)
            accepted = lower <= value <= upper
        return np.array([accepted], dtype=float)
