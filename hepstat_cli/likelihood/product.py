"""The likelihood: L = Π terms × Π constraints."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import UsageError, option
from hepstat_cli.likelihood.constraints import Constraints
from hepstat_cli.likelihood.envelopes import Envelopes
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.structure import ChannelStructure, SampleStructure
from hepstat_cli.likelihood.term import Data, Derivatives, Prediction, Term, TermData
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import Covariance

if TYPE_CHECKING:
    from numpy.random import Generator

    from hepstat_cli.likelihood.regions import Regions

# Numbers in a batch: enough to hide the cost of each NumPy call, few enough to stay in the cache.
BATCH_NUMBERS = 2_000_000


NO_DATA = "the model has no observed data"


class Likelihood:
    """Immutable. Parameters `x` are (n, P), and data have n rows or one.

    The terms together are the main measurement, and the constraints the auxiliary one. `nll` is −ln L less a
    constant that depends on the data alone. A model without data has `has_data` false, and observes its
    nominal background. Masked and blinded data are in none of the terms: see `regions`.
    """

    regions: "Regions | None" = None
    why_no_data = NO_DATA

    def __init__(
        self,
        parameters: Parameters,
        constraints: Constraints,
        terms: Sequence[tuple[Term, TermData]],
        aux: Array,
        has_data: bool = True,
    ) -> None:
        self.parameters, self.constraints, self.has_data = parameters, constraints, has_data
        self.terms = [term for term, _ in terms]
        self.is_weighted = any(term.is_weighted for term in self.terms)
        self.is_penalised = any(term.is_penalised for term in self.terms)
        # Counts lie side by side in one array, so two models of the same bins can exchange their data.
        self._is_counted = all(term.is_counted for term in self.terms)
        sizes = (data[0].shape[1] if self._is_counted else len(data) for _, data in terms)
        self._spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.observed = Data(self._joined(data for _, data in terms), aux)

    @property
    def counts(self) -> "CountedBins | None":
        """The main measurement as independent Poisson counts, if that is all that it is."""
        return CountedBins(self) if self._is_counted else None

    @property
    def whole(self) -> "Likelihood":
        """With its masked and blinded regions too. It is for predictions, and must never be fitted."""
        if self.regions is None:
            return self
        return Likelihood(
            self.parameters, self.constraints, self.regions.whole, self.observed.aux, self.has_data
        )

    @cached_property
    def envelopes(self) -> Envelopes | None:
        """The choices among shapes that each fit makes, if there are any."""
        if not any(found := [term.envelopes() for term in self.terms]):
            return None
        elsewhere = np.isin(np.arange(len(self.parameters)), self.constraints.index)
        for term, own in zip(self.terms, found, strict=True):
            elsewhere[own[1] if own else np.concatenate([c.parameters for c in term.structure()])] = True
        return Envelopes([each for own in found if own for each in own[0]], elsewhere)

    def idle(self, x: Array) -> Mask:
        """The parameters that do nothing at `x`, since an envelope has chosen another member."""
        return self.envelopes.idle(x) if self.envelopes else np.zeros(x.shape, dtype=bool)

    def nll(self, x: Array, data: Data) -> Array:
        """(n,); infinite where the data are impossible."""
        with np.errstate(all="ignore"):
            total = self.main_nll(x, data) + self.constraints.nll(x, data.aux)
        if self.envelopes:
            total += self.envelopes.penalty(x, self.parameters.fixed)
        return np.where(np.isnan(total), np.inf, total)

    def derivatives(self, x: Array, data: Data, exact: bool = True, bends: bool = False) -> Derivatives:
        """`nll` and its derivatives. Unless `exact`, the Hessian is the positive Gauss–Newton one."""
        total = self.main_derivatives(x, data, exact, bends)
        with np.errstate(all="ignore"):
            diagonal = total.hessian.diagonal
            before = None if exact else diagonal.copy()
            self.constraints.add_derivatives(x, data.aux, total.gradient, diagonal)
            if before is not None:
                # The terms' own diagonal may be negative, and must not cancel all of a constraint's.
                np.maximum(diagonal, 0.1 * (diagonal - before), out=diagonal)
            nll = total.nll + self.constraints.nll(x, data.aux)
        if self.envelopes:
            nll += self.envelopes.penalty(x, self.parameters.fixed)
        total.nll = np.where(np.isnan(nll), np.inf, nll)
        return total

    def twice_nll(self, nll: float, data: Data) -> float:
        """−2 ln L with all its constants, from a value of `nll`."""
        return 2 * (nll + self.main_offset(data) + self.constraints.offset(data.aux))

    def expected(self, x: Array) -> Data:
        """Asimov data, the auxiliary ones included."""
        return Data(self.main_expected(x), self.constraints.expected(x))

    def sample(self, x: Array, rng: "Generator") -> Data:
        """One toy for each row of `x`. The auxiliary data fluctuate too."""
        return Data(self.main_sample(x, rng), self.constraints.sample(x, rng))

    @np.errstate(all="ignore")
    def predict(self, x: Array, covariance: Covariance | None = None) -> list[Prediction]:
        """Each channel's observed data and yields at one point (P,), with errors if there is a covariance."""
        fixed, shares = self.parameters.fixed, self.shares(self.observed)
        return [each for term, data in shares for each in term.predict(x, data, fixed, covariance)]

    def main_nll(self, x: Array, data: Data) -> Array:
        """The terms' share of `nll`; infinite or NaN where the data are impossible."""
        first, *others = (term.nll(x, own, self.parameters.fixed) for term, own in self.shares(data))
        return sum(others, first)

    @np.errstate(all="ignore")
    def main_derivatives(self, x: Array, data: Data, exact: bool, bends: bool = False) -> Derivatives:
        """The terms' share of `derivatives`."""
        total = Derivatives.zero(x, bends)
        for term, own in self.shares(data):
            term.add_derivatives(total, x, own, self.parameters.fixed, exact)
        return total

    def main_offset(self, data: Data) -> float:
        """What `main_nll` leaves out of −ln L, for one data set."""
        return sum(term.offset(own) for term, own in self.shares(data))

    @np.errstate(all="ignore")
    def main_expected(self, x: Array) -> tuple[Array, ...]:
        """The main part of `expected`."""
        return self._joined(term.expected(x) for term in self.terms)

    @np.errstate(all="ignore")
    def main_sample(self, x: Array, rng: "Generator") -> tuple[Array, ...]:
        """The main part of `sample`."""
        self.require_unweighted()
        return self._joined(term.sample(x, rng) for term in self.terms)

    def main_resample(self, count: int, rng: "Generator") -> tuple[Array, ...]:
        """Bootstrap copies of the observed main data."""
        return self._joined(term.resample(own, count, rng) for term, own in self.shares(self.observed))

    def shares(self, data: Data) -> Iterator[tuple[Term, TermData]]:
        """Each term with its own part of the data."""
        if len(self.terms) == 1:
            yield self.terms[0], data.main
            return
        for term, span in zip(self.terms, self._spans, strict=True):
            yield term, (data.main[0][:, span],) if self._is_counted else data.main[span]

    def binned(self, data: Data) -> "Likelihood":
        """Having observed `data`, with any unbinned events in fine bins. Other terms stay the same."""
        terms = [term.binned(own) for term, own in self.shares(data)]
        return Likelihood(self.parameters, self.constraints, terms, data.aux)

    def prepared(self, x: Array, data: Data) -> tuple["Likelihood", Data]:
        """The same function for many fits to `data` alone, with the fixed parameters as in `x` (n, P)."""
        terms = [term.prepared(x, own, self.parameters.fixed) for term, own in self.shares(data)]
        if all(new is old for (new, _), old in zip(terms, self.terms, strict=True)):
            return self, data
        other = Likelihood(self.parameters, self.constraints, terms, data.aux)
        return other, other.observed

    def structure(self) -> list[ChannelStructure]:
        """What each channel depends on, in the order of `predict`."""
        return [channel for term in self.terms for channel in term.structure() if channel.samples]

    def samples(self) -> list[SampleStructure]:
        """The samples of all channels in `structure`."""
        return [sample for channel in self.structure() for sample in channel.samples]

    def signal_only(self, poi: int) -> Mask:
        """The other parameters that act only on samples which vanish with the POI, such as a mass."""
        acts = np.zeros((2, len(self.parameters)), dtype=bool)
        for sample in self.samples():
            acts[int(sample.vanishes_with(poi)), sample.parameters] |= sample.filled.any()
        acts[0, poi] = True
        only: Mask = acts[1] & ~acts[0]
        return only

    @cached_property
    def in_curved_formulas(self) -> Mask:
        """The parameters by a formula of which some sample is scaled, unless that is a straight line."""
        curved = np.zeros(len(self.parameters), dtype=bool)
        for sample in self.samples():
            curved[[index for index in sample.powers if not sample.is_linear_in(index)]] = True
        return curved

    @cached_property
    def not_linear(self) -> Mask:
        """The parameters in which the yields of some sample are not a + b·x, whatever they act through."""
        found = np.zeros(len(self.parameters), dtype=bool)
        for sample in self.samples():
            found[[index for index in sample.parameters.tolist() if not sample.is_linear_in(index)]] = True
        return found

    @property
    def data_points(self) -> int:
        """How many bins, points and events were observed."""
        return sum(own[0].shape[-1] for _, own in self.shares(self.observed))

    @property
    def shared_parameters(self) -> int:
        """How many free parameters are not per-bin."""
        return int((~self.parameters.fixed & ~self.parameters.per_bin).sum())

    @property
    def size(self) -> int:
        """Data points times `shared_parameters`: the size that the manual speaks of."""
        return self.data_points * max(self.shared_parameters, 1)

    def batch_rows(self, extra: int = 0, numbers: int = BATCH_NUMBERS) -> int:
        """How many rows to compute at once, if each needs `extra` numbers more than the terms do.

        This follows the implementation, so it must never choose a method, a precision or a random number.
        """
        return max(numbers // (sum(term.cost() for term in self.terms) + extra), 1)

    def batches(self, rows: int, extra: int = 0) -> list[slice]:
        """So many rows, cut into batches of `batch_rows`."""
        size = self.batch_rows(extra)
        return [slice(first, min(first + size, rows)) for first in range(0, rows, size)]

    def impossible_bin(self, x: Array) -> str | None:
        """Where the observed data have events and the point `x` (P,) predicts none, for a message."""
        for p in self.predict(x):
            empty = np.flatnonzero((p.data > 0) & (p.yields.sum(axis=0) <= 0))
            if len(empty) and p.data_errors is None:
                return f"channel {p.channel!r}, bin {empty[0]}"
        return None

    def require_unpenalised(self) -> None:
        """Refuse to test a regularised model."""
        if self.is_penalised:
            cause = "regularisation is no measurement, and would make this test too strong"
            raise UsageError(cause, f"read the model without {option('regularise')}")

    def require_unweighted(self) -> None:
        """Refuse a method that rests on the distribution of likelihood ratios, if events are weighted."""
        if self.is_weighted:
            raise UsageError(
                "weighted events give only the errors of 'hepstat fit'",
                f"for expected intervals, limits and significances, add {option('asimov')}",
            )

    def require_one_shape(self, work: str) -> None:
        """Refuse `work`, a method that cannot choose among the members of an envelope."""
        if self.envelopes:
            raise UsageError(f"{work} cannot take an envelope", "give one of its members as the shape")

    def with_members_of(self, x: Array) -> Self:
        """With each envelope held to its member at `x` (P,), and the other members' parameters fixed."""
        if not self.envelopes:
            return self
        parameters, chosen = self.parameters, [each.index for each in self.envelopes.each]
        for index in chosen:
            parameters = parameters.fixed_at(index, x[index]).bounded(index, x[index], x[index])
        return self.with_parameters(replace(parameters, fixed=parameters.fixed | self.idle(x)))

    def with_parameters(self, parameters: Parameters) -> Self:
        """The same function with other bounds, nominal values or fixed parameters."""
        other = copy.copy(self)
        other.parameters = parameters
        return other

    def with_observed(self, data: Data) -> Self:
        """The same function, having observed another data set."""
        other = copy.copy(self)
        other.observed, other.has_data = data, True
        return other

    def with_regions(self, regions: "Regions") -> Self:
        """The same function, which predicts more than it fits."""
        other = copy.copy(self)
        other.regions = regions
        return other

    def without_data(self, reason: str = NO_DATA) -> Self:
        """The same function, with what it has observed declared to be only an expectation."""
        other = copy.copy(self)
        other.has_data, other.why_no_data = False, reason
        return other

    def _joined(self, shares: Iterable[TermData]) -> tuple[Array, ...]:
        arrays = tuple(array for share in shares for array in share)
        return (np.concatenate(arrays, axis=1),) if self._is_counted and len(arrays) > 1 else arrays


class CountedBins:
    """The bins of all channels, end to end, for methods that apply only to Poisson counts."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self.observed = self.of(likelihood.observed)

    def of(self, data: Data) -> Array:
        """The counts (n, bins) in some data."""
        return data.main[0]

    def means(self, x: Array) -> Array:
        """The expected counts (n, bins), cut off at zero."""
        return self._likelihood.main_expected(x)[0]

    def data(self, counts: Array, aux: Array) -> Data:
        """The data with these counts (n, bins) and auxiliary data (n, constraints)."""
        return Data((counts,), aux)
