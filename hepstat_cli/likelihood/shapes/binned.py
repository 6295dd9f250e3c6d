"""Terms with a fixed set of numbers: Poisson counts in bins, or points with errors."""

from abc import abstractmethod
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.likelihood.shapes.alike import together
from hepstat_cli.likelihood.shapes.bends import MixtureBend
from hepstat_cli.likelihood.shapes.gaps import open_bins, without_gaps
from hepstat_cli.likelihood.shapes.nodes.base import Outline, ShapeArguments
from hepstat_cli.likelihood.shapes.positivity import EdgePenalty
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, crossed, volumes
from hepstat_cli.likelihood.shapes.rates import through_rate_products
from hepstat_cli.likelihood.shapes.term import (
    Contribution,
    Mixture,
    Scope,
    ShapeChannel,
    ShapeTerm,
    add_summed,
)
from hepstat_cli.likelihood.term import Derivatives, Deviance, Prediction, Residuals, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.numerics.dual import Dual, linear, value_of
from hepstat_cli.numerics.hessian import BinTerms, Block
from hepstat_cli.numerics.poisson import draw_counts, poisson_nll, poisson_offset, poisson_slopes
from hepstat_cli.numerics.tails import LOG_ROOT_TWO_PI
from hepstat_cli.spec.parametric import BinnedObservable, CountData, PointData

# A peak narrower than this share of a bin has no width that the data could tell.
_FINEST = 0.1
_LEAST_MEAN = 1e-12


class BinnedShapeTerm(ShapeTerm):
    """Each shape is integrated over the bins, or taken at `positions` if there are any."""

    positions: ByObservable | None = None
    is_correlated = at_centres = False
    # Unless the data are plain counts.
    data_errors: Array | None = None

    def __init__(self, channel: ShapeChannel, edges: ByObservable, observed: Array) -> None:
        super().__init__(channel)
        self.edges, self.observed, self.cells = edges, (observed,), observed.shape[1]
        # The observable along which the cells lie, if there is just one.
        self.axis = next(iter(edges)) if len(edges) == 1 else None
        self.bin_counts = [len(each) - 1 for each in edges.values()]
        # The least width that a peak may have, in each observable.
        self.finest = {k: _FINEST * float(np.diff(e)[np.diff(e) > 0].min()) for k, e in edges.items()}
        self._key = (self.at_centres, *(each.tobytes() for each in edges.values()))

    @abstractmethod
    def whiten(self, array: Array, mean: Array) -> Array:
        """An array over the cells, turned so that data around `mean` are independent with unit variance."""

    def mixture(self, scope: Scope) -> Mixture:
        """What the components predict in each cell."""
        factors, shapes, known = [], [], dict(together(self.components, scope, self._of_one_event))
        for each in self.components:
            a = each.arguments(scope)
            shapes.append(
                known[each] if each in known else each.cached(a, self._key, partial(self._in_cells, each))
            )
            if each in known:
                factors.append(each.fitted_events(scope))
            elif not (self.positions or self.at_centres) and each.events is not None and each.has_plain_yield:
                factors.append(
                    scope.evaluate(each.events) / linear(partial(np.sum, axis=1, keepdims=True), shapes[-1])
                )
            else:
                factors.append(each.height(scope, a))
        return Mixture(factors, shapes, len(scope.x))

    def is_open(self, name: str) -> Mask:
        """Which bins of an observable are not within a gap."""
        return open_bins(() if self.positions else self.gaps.get(name, ()), self.edges[name])

    def along(self, name: str, array: Array) -> Array:
        """An array (cells, …) as (bins of one observable, bins of the others, …)."""
        axis, rest = list(self.edges).index(name), array.shape[1:]
        turned = np.moveaxis(array.reshape(*self.bin_counts, *rest), axis, 0)
        return turned.reshape(self.bin_counts[axis], -1, *rest)

    def outlines(self, values: Array) -> dict[str, Outline]:
        """One data set (cells,) as a histogram of each observable."""
        outlines = {}
        for name, edges in self.edges.items():
            contents = self.along(name, values).sum(axis=1) * (np.diff(edges) if self.positions else 1)
            outlines[name] = Outline(edges, contents, self.finest[name])
        return outlines

    def residuals(self, x: Array, data: TermData, fixed: Mask) -> Residuals:
        """The whitened residuals at one point, of the cells that tell anything."""
        mixture, columns = self.mixture(self.scope(x[None], fixed, 1)), self.columns(fixed)
        mean, slopes = mixture.value()[0], np.zeros((len(x), self.cells))
        values = self.whiten(data[0][0] - mean, mean)
        slopes[columns] = self.whiten(mixture.jacobian(columns)[0], mean)
        informative = (values != 0) | slopes.any(axis=0)
        values, slopes = values[informative], slopes[:, informative]
        if self.is_extended or not len(values):
            return Residuals(values, slopes)
        # The total is met whatever the data are, so one direction tells nothing.
        others = np.linalg.svd(self.whiten(mean, mean)[None, informative])[2][1:]
        return Residuals(others @ values, slopes @ others.T)

    def misfit(self, x: Array, data: TermData, fixed: Mask) -> Deviance | Residuals:
        if self.is_weighted:
            return self.residuals(x, data, fixed)
        possible = (self.expected(x[None])[0] > 0) | (data[0] > 0)
        if self.data_errors is not None:
            possible = self.data_errors > 0
        chi2 = 2 * float(self.nll(x[None], data, fixed)[0])
        if self.at_centres:
            chi2 = 2 * float(_deviance(data[0], self.expected(x[None])[0])[0])
        return Deviance(chi2, int(possible.sum()) - (not self.is_extended))

    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        slopes = self.residuals(x, data, fixed).slopes
        return slopes @ slopes.T

    def predict(
        self, x: Array, data: TermData, fixed: Mask, covariance: Covariance | None
    ) -> list[Prediction]:
        mixture, errors = self.mixture(self.scope(x[None], fixed, int(covariance is not None))), None
        among = None
        if covariance is not None:
            columns = self.columns(fixed)
            slopes = np.stack([mixture.jacobian(columns, [k])[0] for k in range(len(self.components))])
            slopes = np.concatenate([slopes, slopes.sum(axis=0, keepdims=True)])
            slopes = np.concatenate([slopes, slopes.sum(axis=2, keepdims=True)], axis=2)
            moved = covariance.between(columns, columns) @ slopes
            errors = np.sqrt(np.maximum((slopes * moved).sum(axis=1), 0))
            among = slopes[:-1, :, -1] @ moved[:-1, :, -1].T
        names, yields = [each.name for each in self.components], np.concatenate(mixture.each())
        # The bins of several observables are listed end to end, so they have no edges.
        edges = None if self.axis is None else self.edges[self.axis].tolist()
        gaps = list(self.gaps[self.axis]) if self.axis and self.axis in self.gaps else None
        found = Prediction(self.name, names, data[0][0], yields, errors, edges, self.data_errors, gaps=gaps)
        found = replace(found, covariance=among)
        at = self.positions[self.axis][0].tolist() if self.positions and self.axis else None
        return [replace(found, edges=None, positions=at) if at else found]

    def _of_one_event(self, each: Contribution, a: ShapeArguments) -> Any:
        cells = self._in_cells(each, a)
        is_summed = not (self.positions or self.at_centres)
        return cells / (linear(partial(np.sum, axis=1, keepdims=True), cells) if is_summed else each.area(a))

    def _in_cells(self, each: Contribution, a: ShapeArguments) -> Any:
        if self.at_centres:
            centres = crossed({name: 0.5 * (e[None, :-1] + e[None, 1:]) for name, e in self.edges.items()})
            sizes = volumes({name: np.diff(e)[None] for name, e in self.edges.items()})
            return each.node.density_at(centres, a) * without_gaps(self.gaps, centres, sizes)
        return each.node.density_at(self.positions, a) if self.positions else each.integrals_in(self.edges, a)


class CountTerm(BinnedShapeTerm):
    """Poisson counts. With `variances` they are sums of weights.

    `at_centres`, the means need not add up to the yield ν. As in RooFit, −ln L has ν for their sum.
    """

    has_bend = True

    def __init__(
        self,
        channel: ShapeChannel,
        edges: ByObservable,
        observed: Array,
        variances: Array | None = None,
        at_centres: bool = False,
    ) -> None:
        self.at_centres = at_centres
        super().__init__(channel, edges, observed)
        self.variances = variances
        self.is_weighted, self.is_counted = variances is not None, variances is None
        self.data_errors = None if variances is None else np.sqrt(variances)

    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        mean = self.mixture(scope := self.scope(x)).value()
        nll = self._missed(scope, mean)
        if (edge := self._edge(scope, data)) is not None:
            nll = nll + edge.value + edge.rescue(mean, data[0])[0]
        return nll + _deviance(data[0], mean)

    def _missed(self, scope: Scope, mean: Array) -> Array:
        """The yield less the sum of the means."""
        if not self.at_centres:
            return np.zeros(1)
        missed: Array = sum(value_of(each.fitted_events(scope))[:, 0] for each in self.components) - mean.sum(
            axis=1
        )
        return missed

    @through_rate_products
    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        columns, mixture = self.columns(fixed), self.mixture(scope := self.scope(x, fixed, 1 + exact))
        mean, jacobian, edge = mixture.value(), mixture.jacobian(columns), self._edge(scope, data)
        total.nll += self._missed(scope, mean)
        if edge is not None:
            extra, push, stiffness = edge.rescue(mean, data[0])
            total.nll += extra
        first, second = poisson_slopes(data[0], mean)
        if edge is not None:
            first, second = np.where(push, push, first), np.where(push, stiffness, second)
        weight, parts = second, [] if edge is None else [edge.add_to(total, columns)]
        is_empty = ~data[0].any(axis=1, keepdims=True)
        if (by_yields := is_empty | self.at_centres).any():
            # Without events only the yields matter. Summed over bins, the shapes leave rounding to chase.
            events = Dual.of(by_yields * sum(c.fitted_events(scope) for c in self.components if c.events))
            parts.append(add_summed(total, columns, events))
            first -= by_yields
        if exact:
            parts.append((jacobian * second[:, None]) @ jacobian.mT + mixture.curvature(columns, first))
            if total.bends is not None:
                total.bends.append(MixtureBend(mixture, columns, jacobian, second))
        else:
            # The expected curvature, which unlike the observed one does not vanish in empty bins. At the edge
            # of positivity it has no bound, and would hold the fit there.
            is_usual = (mean > 0) & ~(is_empty if edge is None else is_empty | edge.is_beyond)
            weight = np.where(is_usual, 1 / np.maximum(mean, 1e-100), np.abs(second))
        block = Block(columns) if exact else _gauss_newton(columns, weight, jacobian)
        block = replace(block, corner=reduce(np.add, parts)) if parts else block
        total.nll += _deviance(data[0], mean)
        total.gradient[:, columns] += (jacobian @ first[..., None])[..., 0]
        total.hessian.blocks.append(block)
        total.at_wall |= (mean < 0).any(axis=1)

    def projected(self, name: str, data: TermData) -> "CountTerm":
        """One data set summed over all observables but one."""
        edges = {key: own if key == name else own[[0, -1]] for key, own in self.edges.items()}
        sums = self.along(name, data[0][0]).sum(axis=1)
        variances = None if self.variances is None else self.along(name, self.variances).sum(axis=1)
        term = CountTerm((self.name, self.components, self.namespace), edges, sums[None], variances)
        term.axis = name
        return term

    def _edge(self, scope: Scope, data: TermData) -> EdgePenalty | None:
        minima = self.negative_minima(scope)
        return EdgePenalty(minima, data[0].sum(axis=1), len(scope.x)) if minima else None

    def offset(self, data: TermData) -> float:
        return poisson_offset(np.maximum(data[0], 0))

    def expected(self, x: Array) -> TermData:
        return (np.maximum(self.mixture(self.scope(x)).value(), 0),)

    def expected_spec(self, x: Array) -> CountData:
        observables = [
            BinnedObservable(k, e.tolist(), list(self.gaps.get(k, ()))) for k, e in self.edges.items()
        ]
        return CountData(observables, self.expected(x[None])[0][0].tolist(), at_centres=self.at_centres)

    def sample(self, x: Array, rng: "np.random.Generator") -> TermData:
        return (draw_counts(self.expected(x)[0], rng),)

    def resample(self, data: TermData, count: int, rng: "np.random.Generator") -> TermData:
        if self.is_weighted:
            advice = f"leave out {option('bins')}"
            raise UsageError("a bootstrap of weighted events needs the events themselves", advice)
        return (draw_counts(data[0].repeat(count, axis=0), rng),)

    def whiten(self, array: Array, mean: Array) -> Array:
        variance = mean
        if self.variances is not None:
            # A bin without events says nothing of their weights.
            typical = self.variances.sum() / (np.abs(self.observed[0]).sum() or 1.0)
            variance = np.where(self.variances > 0, self.variances, typical * mean)
        whitened: Array = array / np.sqrt(np.maximum(variance, _LEAST_MEAN))
        return whitened

    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        if self.variances is None:
            return super().score_variance(x, data, fixed)
        mixture = self.mixture(self.scope(x[None], fixed, 1))
        slopes: Array = mixture.jacobian(np.arange(len(x)))[0] / np.maximum(mixture.value(), 1e-100)
        return (slopes * self.variances) @ slopes.T


class PointTerm(BinnedShapeTerm):
    """Gaussian measurements: −ln L is χ²/2.

    Of an asymmetric error, the side that points to the prediction counts. The density is then a split normal.
    """

    # For asymmetric errors, (2, cells): the side upwards and the side downwards, over their mean.
    _sides: Array | None = None

    def __init__(self, channel: ShapeChannel, spec: PointData, kept: Mask | bool = True) -> None:
        edges = np.array(spec.edges or spec.positions)
        if spec.edges is None:
            self.positions = {spec.observable: edges[None]}
            edges = np.concatenate([edges[:1], 0.5 * (edges[:-1] + edges[1:]), edges[-1:]])
        super().__init__(channel, {spec.observable: edges}, np.array([spec.values]))
        self._spec, self.is_correlated = spec, spec.covariance is not None
        if spec.errors_below:
            mean = (sides := np.array([spec.errors, spec.errors_below])).mean(axis=0)
            self._sides = np.divide(sides, mean, out=np.ones(sides.shape), where=mean > 0)
            spec = replace(spec, errors=mean.tolist())
        # With V = L·Lᵀ: L and its inverse, or only their diagonals if the points are independent.
        # Both are zero for a bin in a gap, and for a point that is not `kept`.
        is_open = self.is_open(spec.observable) & kept
        if spec.covariance is None:
            self._root = self.data_errors = np.array(spec.errors) * is_open
            self._inverse_root = is_open / np.where(is_open, self._root, 1.0)
        else:
            block = np.ix_(is_open, is_open)
            self._root, self._inverse_root = np.zeros((2, self.cells, self.cells))
            try:
                self._root[block] = np.linalg.cholesky(np.array(spec.covariance)[block])
            except np.linalg.LinAlgError:
                raise InputError("the covariance matrix is not positive definite") from None
            self._inverse_root[block] = np.linalg.inv(self._root[block])
            self.data_errors = np.linalg.norm(self._root, axis=1)

    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        white = _apply(self._inverse_root, self.expected(x)[0] - data[0])
        white /= self._side_towards(white)
        nll: Array = 0.5 * np.vecdot(white, white)
        return nll

    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        columns, mixture = self.columns(fixed), self.mixture(self.scope(x, fixed, 1 + exact))
        white = _apply(self._inverse_root, mixture.value() - data[0])
        white /= (side := self._side_towards(white))
        jacobian = _apply(self._inverse_root, mixture.jacobian(columns))
        if self._sides is not None:
            jacobian /= side[:, None]
        if exact:
            bending = mixture.curvature(columns, _apply(self._inverse_root.T, white / side))
            block = Block(columns, jacobian @ jacobian.mT + bending)
        else:
            block = _gauss_newton(columns, np.ones(white.shape), jacobian)
        total.nll += 0.5 * np.vecdot(white, white)
        total.gradient[:, columns] += (jacobian @ white[..., None])[..., 0]
        total.hessian.blocks.append(block)

    def offset(self, data: TermData) -> float:
        diagonal = self._root if self._root.ndim == 1 else np.diagonal(self._root)
        return float((np.log(diagonal[diagonal > 0]) + LOG_ROOT_TWO_PI).sum())

    def expected(self, x: Array) -> TermData:
        return (self.mixture(self.scope(x)).value(),)

    def expected_spec(self, x: Array) -> PointData:
        return replace(self._spec, values=self.expected(x[None])[0][0].tolist())

    def sample(self, x: Array, rng: "np.random.Generator") -> TermData:
        return self.resample(self.expected(x), len(x), rng)

    def resample(self, data: TermData, count: int, rng: "np.random.Generator") -> TermData:
        z = rng.standard_normal((count, self.cells))
        if self._sides is not None:
            # Each side of a split normal holds a share in proportion to its width.
            above, below = self._sides
            z = np.abs(z) * np.where(2 * rng.random(z.shape) < above, -above, below)
        return (data[0] + _apply(self._root, z),)

    def _side_towards(self, excess: Array) -> Array:
        """The side of each error, over their mean, where the prediction lies by `excess` above the data."""
        return (
            np.ones((1, 1)) if self._sides is None else np.where(excess > 0, self._sides[0], self._sides[1])
        )

    def whiten(self, array: Array, mean: Array) -> Array:
        return _apply(self._inverse_root, array)


def _apply(matrix: Array, vectors: Array) -> Array:
    """A matrix, or a diagonal one, times the vectors along the last axis."""
    return vectors * matrix if matrix.ndim == 1 else vectors @ matrix.T


def _deviance(counts: Array, mean: Array) -> Array:
    terms = poisson_nll(counts, mean)
    if counts.min() < 0:
        # Weights can sum to less than zero, and the logarithm then still counts.
        terms = terms - np.where(counts < 0, counts * np.log(mean), 0.0)
    total: Array = terms.sum(axis=1)
    return total


def _gauss_newton(columns: Index, weight: Array, jacobian: Array) -> Block:
    rows, cells = weight.shape
    no_own = np.empty((0, cells), dtype=np.intp)
    return Block(columns, None, BinTerms(weight, jacobian.mT, no_own, np.empty((rows, 0, cells))))
