"""Errors of yields, to first order in the parameters."""

import numpy as np

from hepstat_cli.likelihood.templates.block import YieldsAt
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.covariance import Covariance


class YieldErrors:
    """For one block at one point. The last of the S + 1 rows is the sum of the samples."""

    def __init__(self, yields: YieldsAt, covariance: Covariance) -> None:
        terms = yields.sample_jacobians()
        self.width = yields.block.morph.nominal.shape[2]
        self.jacobian = np.concatenate([terms.jacobian, [terms.jacobian.sum(axis=0)]])
        self.own_jacobian = np.concatenate([terms.own_jacobian, [terms.own_jacobian.sum(axis=0)]])
        columns, own = yields.block.parameters, terms.own
        self.column_root, self.own_root = covariance.common[columns], covariance.common[own]
        self.signs = covariance.signs
        self.column_private = np.square(covariance.private[columns]).sum(axis=1)

        cell, private = covariance.cell[own], covariance.private[own]
        self.within_bin = np.einsum("jbv,kbv->jkb", private, private) * (cell[:, None] == cell)
        coupling = self.own_root @ self.column_root.T
        moved = covariance.times_among(columns, self.jacobian)
        moved += 2 * np.einsum("skb,kbg->sbg", self.own_jacobian, coupling)
        self.variance = np.einsum("sbg,sbg->sb", moved, self.jacobian) + self._form(self.within_bin)
        self.variance += self._form(np.einsum("jbv,kbv->jkb", self.own_root, self.own_root))

    def _form(self, among_slots: Array) -> Array:
        form: Array = np.einsum("sjb,jkb,skb->sb", self.own_jacobian, among_slots, self.own_jacobian)
        return form

    def of_channel(self, lane: int, samples: int, bins: slice) -> tuple[Array, Array]:
        """The errors (samples + 1, bins + 1) with the sums last, and the covariance of the samples' sums."""
        rows = [*range(samples), -1]
        at = slice(lane * self.width + bins.start, lane * self.width + bins.stop)
        summed, own = self.jacobian[rows, at].sum(axis=1), self.own_jacobian[rows, :, at]
        common = summed @ self.column_root + np.tensordot(own, self.own_root[:, at], 2)
        among = (common * self.signs) @ common.T + (summed * self.column_private) @ summed.T
        among += np.tensordot(
            np.einsum("sjb,jkb->skb", own, self.within_bin[:, :, at]), own, ([1, 2], [1, 2])
        )
        variances: Array = np.column_stack([self.variance[rows, at], np.diag(among)])
        return np.sqrt(np.where(variances > 0, variances, 0.0)), among[:-1, :-1]
