"""The fit that a table of systematics is built on: one in which the POI can move both ways."""

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hepstat_cli import journal
from hepstat_cli.errors import NoResultError, listed, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import Minimum, local_fit
from hepstat_cli.inference.poi import is_cornered, with_bounds_for
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, with_value
from hepstat_cli.numerics.dual import Dual

if TYPE_CHECKING:
    from hepstat_cli.inference.fit.derive import Requested


class Centre:
    """A `fit` without bounds on the POIs, and what the tables read from it. `notes` go under the table.

    The T quantities to tabulate are the `pois` and then the `requested` formulas. `name`, `value`, `error`
    and `with_poi`, the covariance with each parameter, are those of the first, or of a `column`.
    `width` is each parameter's pre-fit error, or 0 if it is free.
    """

    def __init__(
        self, fit: Minimum, pois: Sequence[int], notes: list[str], requested: "Requested | None" = None
    ) -> None:
        self.fit, self.pois, self.notes, self.requested = fit, list(pois), notes, requested
        self.likelihood, self.data, self.parameters = fit.likelihood, fit.data, fit.likelihood.parameters
        self.covariance = fit.covariance
        self.measured, self.width = self.likelihood.constraints.priors(self.data.aux, len(fit.x))
        duals = {self.parameters.names[poi]: Dual.variable(fit.x[poi], poi) for poi in pois}
        duals |= requested.duals(self.parameters.names, fit.x) if requested else {}
        self.names, self.slopes = list(duals), np.zeros((len(duals), len(fit.x)))
        for slopes, dual in zip(self.slopes, duals.values(), strict=True):
            slopes[list(dual.first)] = list(dual.first.values())
        self.values = np.array([dual.value for dual in duals.values()], dtype=float)
        self.covariances = self.covariance.times(self.slopes)
        self.errors = np.sqrt(np.maximum((self.slopes * self.covariances).sum(axis=1), 0))
        self._select(0)

    def _select(self, number: int) -> None:
        self.number, self.name, self.with_poi = number, self.names[number], self.covariances[number]
        self.value, self.error = float(self.values[number]), float(self.errors[number])
        self.nuisances = np.flatnonzero(~self.parameters.holding(*self.pois[number : number + 1]))

    @property
    def poi(self) -> int:
        """The parameter that the quantity is, if it is no formula."""
        return self.pois[self.number]

    def column(self, number: int) -> "Centre":
        """The same for another of the quantities."""
        other = copy.copy(self)
        other._select(number)
        return other

    def around(self, fit: Minimum) -> "Centre":
        """The same for another fit."""
        return Centre(fit, self.pois, self.notes, self.requested).column(self.number)

    def shifts(self, x: Array) -> Array:
        """(n, T): how far the quantities at `x` (n, P) are from their best values."""
        found = {self.parameters.names[poi]: x[:, poi] for poi in self.pois}
        if self.requested:
            found |= self.requested.values(dict(zip(self.parameters.names, x.T, strict=True)))
        shifts: Array = np.stack(np.broadcast_arrays(*found.values()), axis=1) - self.values
        return shifts


def find_centre(likelihood: Likelihood, pois: Sequence[int], requested: "Requested | None" = None) -> Centre:
    """Fit the data. At a bound, lift it; if the data then have no proper minimum, take expected data."""
    centre = _of_one(likelihood, pois[0]) if len(pois) == 1 else _of_several(likelihood, list(pois))
    if requested is None:
        return centre
    from hepstat_cli.inference.fit.derive import derive

    for name, each in derive(requested, centre.fit).quantities.items():
        if not each.error:
            cause = each.reason or "it depends on no parameter that floats"
            raise NoResultError(f"{name} has no error to split: {cause}")
    return Centre(centre.fit, pois, centre.notes, requested)


def _of_several(likelihood: Likelihood, pois: list[int]) -> Centre:
    likelihood, lifted = (with_bounds_for(likelihood, use, *pois) for use in ("opened", "unbounded"))
    parameters = likelihood.parameters
    nominal = parameters.start.copy()
    # A strength that starts at zero would leave no signal, but a coefficient of either sign is nominal there.
    nominal[pois] += (nominal[pois] == 0) & (parameters.lower[pois] == 0)
    at_nominal = "expected errors, at the POIs' nominal values"
    if not likelihood.has_data:
        why = likelihood.why_no_data.capitalize()
        expected = best_fit(lifted, likelihood.expected(nominal[None]), nominal)
        return _checked(expected, pois, [f"{why}, so these are {at_nominal}."])
    best = best_fit(likelihood, likelihood.observed)
    bounded = listed(parameters.names[poi] for poi in pois if best.at_bound[poi])
    if not bounded and not is_cornered(best):
        return _checked(local_fit(lifted, best.data, best.x), pois, [])
    nominal = np.where(np.isin(np.arange(len(nominal)), pois), nominal, best.x)
    instead = f"these data have no proper minimum, so these are {at_nominal}"
    tries = (
        (best.data, best.x, "the table lifts that bound"),
        (likelihood.expected(nominal[None]), nominal, instead),
    )
    for data, start, caveat in tries:
        try:
            fit = best_fit(lifted, data, start)
        except NoResultError:
            continue
        if not is_cornered(fit) and not fit.covariance.degenerate[pois].any():
            message = f"the best fit of {bounded or 'the POIs'} is at a bound; {caveat}"
            journal.warn("bound-lifted", message)
            return _checked(fit, pois, [f"T{message[1:]}."])
    return _checked(best, pois, [])


def _of_one(likelihood: Likelihood, poi: int) -> Centre:
    likelihood = with_bounds_for(likelihood, "opened", poi)
    parameters, lifted = likelihood.parameters, with_bounds_for(likelihood, "unbounded", poi)
    name, notes = parameters.names[poi], []
    if not likelihood.has_data:
        why = likelihood.why_no_data.capitalize()
        nominal = parameters.start_with(poi, parameters.start[poi] or 1.0)
        likelihood = likelihood.with_observed(likelihood.expected(nominal[None]))
        notes.append(f"{why}, so these are expected errors at {name} = {nominal[poi]:g}.")
    best = best_fit(likelihood, likelihood.observed)
    bound = min(parameters.lower[poi], parameters.upper[poi], key=lambda end: abs(end - best.x[poi]))
    is_inside = abs(bound - best.x[poi]) > 1e-4 * best.inverse_hessian.errors[poi] > 0
    if is_inside and not is_cornered(best):
        return _checked(local_fit(lifted, best.data, best.x), [poi], notes)
    # A hair from the bound, the curvature of an empty bin can pass for a flat direction.
    on_bound = with_value(best.x, poi, bound)
    is_on_bound = np.isfinite(bound) and likelihood.nll(on_bound[None], best.data)[0] < best.nll + 1e-6
    if best.inverse_hessian.degenerate[poi] and not is_on_bound:
        return _checked(best, [poi], notes)
    # An empty bin can bound the fit before the parameter's own range does.
    bound = best.x[poi] if is_inside or np.isinf(bound) else bound
    for data, start, caveat in _data_to_try(best, poi, bound):
        try:
            fit = best_fit(lifted, data, start)
        except NoResultError:
            continue
        if not is_cornered(fit) and not fit.covariance.degenerate[poi]:
            message = caveat or "the table lifts that bound"
            message = f"the best fit of {name} is at its bound of {bound:g}; {message}"
            journal.warn("bound-lifted", message)
            return _checked(fit, [poi], [*notes, f"T{message[1:]}."])
    if best.inverse_hessian.degenerate[poi]:
        return _checked(best, [poi], notes)
    raise NoResultError(
        f"{name} is at a bound, and no fit converges without it", f"try {option('asimov', 1)}"
    )


def _data_to_try(best: Minimum, poi: int, bound: float) -> Iterator[tuple[Data, Array, str | None]]:
    """The observed data, and then expected ones, each with a start and with what the user must be told."""
    yield best.data, best.x, None
    for value in _values_to_try(best, poi, bound):
        x = best.x.copy()
        x[poi] = value
        table = f"the table is for the data expected at {best.likelihood.parameters.names[poi]} = {value:g}"
        caveat = f"with the bound lifted these data have no proper minimum, so {table}"
        yield best.likelihood.expected(x[None]), x, caveat


def _values_to_try(best: Minimum, poi: int, bound: float) -> Iterator[float]:
    """The bound, and then the ends of the 1σ interval, which do not depend on the signal's unit."""
    yield bound
    from hepstat_cli.fitting.profiler import Profiler

    profiler = Profiler(best.likelihood, best.data, poi, best=best)
    yield from filter(None, (profiler.crossing(1.0, side) for side in (1, -1)))


def _checked(fit: Minimum, pois: list[int], notes: list[str]) -> Centre:
    centre, names = Centre(fit, pois, notes), fit.likelihood.parameters.names
    if centre.covariance.degenerate[pois].any() or not (centre.errors > 0).all():
        loose = listed(names[i] for i in np.flatnonzero(centre.covariance.degenerate))
        loose = loose or names[pois[centre.errors.argmin()]]
        raise NoResultError(f"the data do not determine {loose}, so there is no error to split")
    if stuck := listed(names[i] for i in np.flatnonzero(fit.at_bound)):
        journal.warn("at-bound", f"at a bound, and so without a share of the error: {stuck}")
    return centre
