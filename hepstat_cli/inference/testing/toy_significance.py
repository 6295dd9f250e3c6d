"""Significances from toys: p = P(q0 ≥ observed | no signal).

Toys drawn with the fitted signal lie where the tail is, so a few thousand of them reach any significance.
"""

import math

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.document.results.toys import StatisticHistograms, ToyRun
from hepstat_cli.errors import option
from hepstat_cli.fitting.minimum import ImpossibleDataError
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.distribution import Distribution, empty_tail_bound, error
from hepstat_cli.inference.ensemble.loop import Ensemble, Measured
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.screening import Screen
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.testing.conditional import conditional_toys
from hepstat_cli.inference.testing.hypotheses import nuisance_shifts, shifted, toys_at, varied_counts
from hepstat_cli.inference.testing.regime import FEW_CONTROL_EVENTS, CountWeights
from hepstat_cli.inference.testing.screens import discovery_screens
from hepstat_cli.inference.testing.statistic import ProfileRatio
from hepstat_cli.inference.testing.summary import histograms, toy_run
from hepstat_cli.inference.testing.ties import tied_toys, weaker
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.tails import normal_quantile

# A p-value is clearly the smaller of two if it is so by this many errors.
_CLEAR = 4
# The goal of the expected Z, in units of the precision asked for.
_EXPECTED_GOAL = 3


class ToyTail(Struct, frozen=True):
    """A p-value with Monte Carlo errors. If it is 0, no toy lay in the tail, and p < `bound` at 95% CL."""

    p_value: float
    p_error: float
    z_error: float | None
    bound: float
    distributions: StatisticHistograms


class ToyDiscovery:
    """Tests of no signal in one model, whose POI is bounded at zero."""

    def __init__(self, likelihood: Likelihood, plan: ToyPlan) -> None:
        self._ensemble, self._kept_ties = Ensemble(likelihood, plan), False

    def observed(self, profiler: Profiler) -> ToyTail:
        """For the profiler's data."""
        return self._tail(profiler, median=False)

    def expected(self, profiler: Profiler) -> ToyTail | None:
        """The median of toys at the best fit to the profiler's Asimov data; `None` if Z is infinite."""
        try:
            return self._tail(profiler, median=True)
        except ImpossibleDataError:
            return None

    def close(self, shown: ToyTail | None) -> ToyRun:
        """The record of all the toys."""
        return toy_run(self._ensemble, shown.distributions if shown else None, self._kept_ties)

    def _tail(self, profiler: Profiler, median: bool) -> ToyTail:
        ensemble, plan, poi = self._ensemble, self._ensemble.plan, profiler.index
        likelihood = profiler.likelihood.with_observed(profiler.data)
        null, signal = profiler.at(0.0).x, profiler.best.x
        statistic, shifts = ProfileRatio(null, "above", poi), nuisance_shifts(likelihood, poi, null, plan)
        points = [shifted(likelihood, point, shifts) for point in (null, signal)]
        source = toys_at(np.vstack([*points, _between(likelihood, null, signal)]), poi, plan, profiler.data)
        observed = None if median else statistic.observed(likelihood)
        q = np.array([profiler.rise(0.0)[0]])
        weights = CountWeights(likelihood, poi, null[None], signal[None], q)
        tied = tied_toys(likelihood, poi, weights, null[None], plan) if q > 0 else None
        self._kept_ties |= tied is not None
        if plan.nuisances == "auto" and not median and weights.control_events() < FEW_CONTROL_EVENTS:
            source = conditional_toys(likelihood, poi, source.points) or source
        screens = None
        if not plan.count and plan.nuisances in ("auto", "plug-in") and ensemble.listing(source) is None:
            screens = discovery_screens(ensemble, null, signal, poi, float(q[0]), median)

        # Each attempt adds to the toys of the last. By name: their number, their screen and their blocks.
        earlier: dict[str, tuple[int, Screen | None, list[Measured]]] = {}

        def run(source: ModelToys, toys: int, name: str) -> tuple[Array, Distribution]:
            drawn = plan.per_point(toys, source.hypotheses)
            done, screen, blocks = earlier.get(name) or (0, screens(source, drawn) if screens else None, [])
            blocks += ensemble.run(source, statistic, max(drawn - done, 1), name, toys, screen=screen)
            earlier[name] = drawn, screen, blocks
            distribution = Distribution.of(blocks, observed)
            if observed is None:
                tails = distribution.tail_at_quantile(len(shifts), 0.5)
                # A signal so weak that the median q0 is zero has an expected Z of zero.
                tails = np.where(tails == 1, 0.5, tails)
            else:
                varied = varied_counts(likelihood, source, plan)
                tails = statistic.tail(likelihood, distribution, observed, varied)
            return tails[:, : len(shifts)].max(axis=1, keepdims=True), distribution

        name = "expected" if median else "significance"
        sources = {name: source} | ({f"{name} tied": tied.at(likelihood, source.points)} if tied else {})
        found: dict[str, tuple[Array, Distribution]] = {}

        def attempt(toys: int) -> tuple[ToyTail, float]:
            # Only the larger p-value counts, so one that is clearly the smaller needs no more toys.
            for key, own in sources.items():
                if key not in found or not any(
                    _is_below(found[key][0], other) for other, _ in found.values()
                ):
                    found[key] = run(own, toys, key)
            (tails, distribution), *others = found.values()
            tails = weaker(tails, others[0][0]) if others else tails
            p_values = np.minimum(tails[:, 0] + plan.added_to_p(len(shifts)), 1)
            # Below Z = 0 the p-value says all, and its error counts as it would at Z = 0, where dZ/dp = −2.5.
            z_error = error(np.array([-normal_quantile(p) if p < 0.5 else 2.5 * (0.5 - p) for p in p_values]))
            tail = ToyTail(
                float(p_values[0]),
                error(p_values),
                z_error if z_error < math.inf else None,
                empty_tail_bound(plan.per_point(toys, source.hypotheses)),
                histograms(distribution, "q0", profiler.estimate, observed, background=0, signal=len(shifts)),
            )
            # If even the toys with signal leave the tail empty, more will not fill it.
            return tail, z_error if tail.p_value else 0.0

        tail = plan.until_precise(attempt, plan.precision * (_EXPECTED_GOAL if median else 1), "{:.2g} on Z")
        if not median and plan.added_to_p(len(shifts)) > 0.5 * tail.p_value:
            advice = f"lower {option('beta')}"
            journal.warn("beta-dominates", f"most of this p-value is β = {plan.beta:g} itself; {advice}")
        return tail


def _between(likelihood: Likelihood, null: Array, signal: Array) -> Array:
    """Further points (n, P), whose toys fill the tail between those of the two fits."""
    envelopes = likelihood.envelopes.each if likelihood.envelopes else []
    if all(each.chosen(null) == each.chosen(signal) for each in envelopes):
        return 0.5 * (null + signal)[None]
    # Most toys in the tail keep the members that they were drawn with, and no shape lies between two members.
    same = likelihood.with_members_of(null)
    own = minimise(same, same.observed, null[None], same.parameters.fixed, precise=False).x[0]
    return np.stack([0.5 * (null + own), own])


def _is_below(one: Array, other: Array) -> bool:
    """For the replicas (R, 1) of two p-values."""
    return bool(other[0, 0] - one[0, 0] > _CLEAR * math.hypot(error(one[:, 0]), error(other[:, 0])))
