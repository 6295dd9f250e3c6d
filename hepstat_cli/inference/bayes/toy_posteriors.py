"""The posteriors of toys, from one integral over the nuisances for the Asimov data.

Other data change ln ∫L dθ at each value of the POI. To first order, they change it by as much as ln L at the
Asimov data's mode of the nuisances. That is cheap, and exact in the Gaussian limit. With few events the mode
is refitted, and the change is that of Laplace's approximation, ln L − ½·ln det H at the mode (Tierney and
Kadane, J. Am. Stat. Assoc. 81 (1986) 82). Most of the error of that approximation cancels in the change.
"""

import math

import numpy as np

from hepstat_cli.fitting.newton import minimise
from hepstat_cli.inference.bayes.coordinates import with_jacobian
from hepstat_cli.inference.bayes.posterior import FineGrid, Marginal
from hepstat_cli.inference.bayes.ridge import Ridge
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.numerics.covariance import STIFF

# Where ln(density) is this far below the tail that the credibility leaves out, no fit can move the limit.
_IRRELEVANT = 4.5


class ToyPosteriors:
    """For toys of `model`, which is the ridge's with any unbinned events as counts.

    `asimov` are its data at the point `background`, and `lowest` is below every limit.
    """

    def __init__(self, ridge: Ridge, marginal: Marginal, background: Array, cl: float) -> None:
        self.ridge, self._marginal, self._cl = ridge, marginal.estimates[0], cl
        self._grid, self._peak = FineGrid(ridge, 200), int(ridge.relevance().argmax())
        self.model = ridge.plain
        if not self.model.counts:
            from hepstat_cli.likelihood.shapes.node_counts import at_nodes

            self.model = at_nodes(self.model, ridge.x[self._peak])
        self.asimov, self._null = self.model.expected(background[None]), background[ridge.poi]
        self._means = [term.expected(ridge.x)[0] if term.is_counted else None for term in self.model.terms]
        self.lowest = float(ridge.values(ridge.t[:1])[0])
        self._laplace: dict[int, float] = {}

    def first_order(self, toys: Data) -> Array:
        """Each toy's limit, without a fit."""
        return self._limits(self._first_order(toys))

    @np.errstate(all="ignore")
    def refitted(self, toys: Data) -> Array:
        """Each toy's limit, with its own modes; NaN if a fit failed where that matters."""
        ridge, rough, floor = self.ridge, self._first_order(toys), math.log(1 - self._cl) - _IRRELEVANT
        modes, likely = ridge.coordinates.to_y(ridge.x), ridge.log_densities(rough)[:, 0] > floor
        found, failed = np.full(rough.shape, -np.inf), np.zeros(rough.shape, dtype=bool)
        correction, offsets = np.zeros(rough.shape), np.zeros((*rough.shape, modes.shape[1]))
        # Outwards from the peak, each fit starts where the last one ended, until the density has fallen.
        for node in [*range(self._peak, len(modes)), *range(self._peak - 1, -1, -1)]:
            last, heights = node - np.sign(node - self._peak), found + ridge.log_weight[0]
            correction[:, node], offsets[:, node] = correction[:, last], offsets[:, last]
            going = likely[:, node] | (heights[:, last] >= heights.max(axis=1) + floor)
            if len(rows := np.flatnonzero(going)) and ridge.log_likelihood[node] > -1e200:
                start = ridge.coordinates.to_x(modes[node] + offsets[rows, node])
                x, change, converged = self._refit(toys.take(rows), start, node)
                failed[rows, node], rows = ~converged, rows[converged]
                offsets[rows, node] = ridge.coordinates.to_y(x[converged]) - modes[node]
                found[rows, node] = self._marginal[node] + change[converged]
                correction[rows, node] = found[rows, node] - rough[rows, node]
        lost = (failed & (ridge.log_densities(rough + correction)[:, 0] > floor)).any(axis=1)
        return np.where(lost, np.nan, self._limits(rough + correction))

    def gaussian(self, sigmas: Array) -> Array:
        """The limits for Gaussian data, in which a fluctuation of Nσ adds N·√(−2Δln L) to the Asimov ln L."""
        ridge = self.ridge
        root = np.sqrt(2 * (ridge.log_likelihood.max() - ridge.log_likelihood))
        return self._limits(
            self._marginal + np.outer(sigmas, np.sign(ridge.values(ridge.t) - self._null) * root)
        )

    def least_limit(self) -> float:
        """No data exclude more than no event does: with a flat prior, −ln(1 − CL) events of a signal μ·s."""
        ridge, counts = self.ridge, self.model.counts
        if (
            not counts
            or ridge.priors[0].kind != "flat"
            or ridge.support != (0, math.inf)
            or not ridge.is_linear
        ):
            return -math.inf
        x = ridge.x[[0, 0]]
        x[:, ridge.poi] = 0, ridge.x[self._peak, ridge.poi]
        signal = np.diff(counts.means(x), axis=0) / x[1, ridge.poi]
        return -math.log(1 - self._cl) / signal.sum() if signal.min() >= 0 else -math.inf

    def _limits(self, log_likelihoods: Array) -> Array:
        return self._grid.upper_limits(self.ridge.log_densities(log_likelihoods)[:, 0], self._cl)

    def _first_order(self, toys: Data) -> Array:
        """ln ∫L dθ (n, K). For counts, the change of ln L is Σ (n − n_Asimov)·ln ν: one matrix product."""
        model, points = self.model, self.ridge.x[:, None]
        nll, fixed = model.constraints.nll, model.parameters.fixed
        total = self._marginal + np.stack(
            [nll(x, self.asimov.aux) - nll(x, toys.aux) for x in points], axis=1
        )
        shares = zip(model.shares(toys), model.shares(self.asimov), self._means, strict=True)
        for (term, own), (_, expected), means in shares:
            if means is None:
                total += np.stack([term.nll(x, expected, fixed) - term.nll(x, own, fixed) for x in points], 1)
            else:
                total += (own[0] - expected[0]) @ np.log(np.maximum(means, 1e-100)).T
        return np.where(self.ridge.log_likelihood > -1e200, total, -1e200)

    def _refit(self, toys: Data, start: Array, node: int) -> tuple[Array, Array, Mask]:
        """The modes, the change of Laplace's approximation from the Asimov data, and which fits converged."""
        likelihood = with_jacobian(self.model, self.ridge.coordinates)
        if node not in self._laplace:
            self._laplace[node] = self._log_integrals(likelihood, self.asimov, self.ridge.x[[node]]).item()
        fits = minimise(likelihood, toys, start, self.ridge.held, precise=False, tolerance=1e-2)
        change = self._log_integrals(likelihood, toys, fits.x) - self._laplace[node]
        return fits.x, change, fits.converged & np.isfinite(change)

    def _log_integrals(self, likelihood: Likelihood, data: Data, modes: Array) -> Array:
        """Laplace's approximation in the coordinates y, less a constant, from the `modes` (n, P)."""
        held, coordinates = self.ridge.held.copy(), self.ridge.coordinates
        # The curvature along an interpolated systematic changes within one σ, so it says little of the width.
        held[likelihood.constraints.gaussian] |= ~likelihood.parameters.per_bin[
            likelihood.constraints.gaussian
        ]
        total: Array = -coordinates.log_slope(coordinates.to_y(modes))[:, ~held].sum(axis=1)
        # The Gauss–Newton Hessian of shapes is the expected one, which knows nothing of the toy.
        exact = any(term.family == "shapes" for term in likelihood.terms)
        for rows in likelihood.batches(len(modes), int((~likelihood.parameters.per_bin).sum()) ** 2):
            at = likelihood.derivatives(modes[rows], data.take(rows), exact)
            diagonal = np.where(held | (at.hessian.scale() == 0), STIFF**2, at.hessian.diagonal)
            schur, parts = at.hessian.eliminate(diagonal)
            alone = np.ones(len(held) + 1, dtype=bool)
            alone[at.hessian.shared] = False
            log_det = np.linalg.slogdet(schur)[1]
            for part in parts:
                alone[part.own] = False
                log_det -= 2 * np.log(np.diagonal(part.inverse_root, axis1=1, axis2=2)).sum(axis=(1, 2))
            total[rows] -= at.nll + 0.5 * (log_det + np.log(diagonal[:, alone[:-1]]).sum(axis=1))
        return total
