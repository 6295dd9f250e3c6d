"""The means of template channels to first order, ν + J·δ, for a minimiser that treats the counts itself."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.likelihood.templates.term import TemplateTerm
from hepstat_cli.likelihood.term import Term
from hepstat_cli.numerics.arrays import Array, Index, with_spare_column
from hepstat_cli.numerics.hessian import BinTerms, Hessian


def poisson_templates(terms: Sequence[Term]) -> list[TemplateTerm]:
    """The terms, if all are templates of Poisson counts, and else none."""
    templates = [term for term in terms if isinstance(term, TemplateTerm) and term.is_counted]
    return templates if len(templates) == len(terms) else []


class LinearisedMeans:
    """At the points `x` (n, P). `means` are (n, B), for the bins of all terms end to end.

    `hessian` computes J, so it comes before `along` and `pull`.
    """

    def __init__(self, terms: Sequence[TemplateTerm], x: Array, rough: bool) -> None:
        self._shape, self._yields, first = x.shape, [], 0
        for term in terms:
            for yields in term.yields_at(x, with_derivatives=True, rough=rough):
                bins = yields.block.bins
                self._yields.append((np.where(bins < 0, -1, first + bins), yields))
            first += term.bins
        # A spare last column takes the padding.
        means = np.empty((len(x), first + 1))
        for bins, yields in self._yields:
            means[:, bins] = yields.mean
        self.means = means[:, :-1]
        self._jacobians: list[tuple[Index, Index, BinTerms]] = []

    def hessian(self, slope: Array, weight: Array) -> Hessian:
        """Jᵀ·diag(weight)·J, and the diagonal of Σ slope·∂²ν."""
        hessian, slope, weight = (
            Hessian(np.zeros(self._shape), []),
            with_spare_column(slope),
            with_spare_column(weight),
        )
        for bins, yields in self._yields:
            block, diagonal = yields.hessian_block(slope.take(bins, axis=1), weight.take(bins, axis=1), False)
            assert block.bins is not None
            hessian.diagonal[:, block.columns] += diagonal
            hessian.blocks.append(block)
            self._jacobians.append((bins, block.columns, block.bins))
        return hessian

    def along(self, step: Array) -> Array:
        """J·step, (n, B)."""
        change = with_spare_column(self.means)
        for bins, columns, terms in self._jacobians:
            own = (terms.own_jacobian * step.take(terms.own, axis=1)).sum(axis=1)
            change[:, bins] = (terms.jacobian @ step.take(columns, axis=1)[..., None])[..., 0] + own
        return change[:, :-1]

    def pull(self, slope: Array) -> Array:
        """Jᵀ·slope, (n, P)."""
        gradient, slope = np.zeros((self._shape[0], self._shape[1] + 1)), with_spare_column(slope)
        for bins, columns, terms in self._jacobians:
            own_slope = slope.take(bins, axis=1)[:, None]
            gradient[:, columns] += (own_slope @ terms.jacobian)[:, 0]
            gradient[:, terms.own] = own_slope * terms.own_jacobian
        return gradient[:, :-1]
