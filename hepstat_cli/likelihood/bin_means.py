"""Formulas of the position in a bin, such as the probability of an oscillation.

A formula f(x) becomes its mean over each bin, ∫ f dx / (high − low), by Gauss–Legendre quadrature. The panels
are halved until the mean and its slopes settle, so f may oscillate many times within a bin.
"""

from functools import cache
from typing import Any

import numpy as np

from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.syntax.formula import Formula

# The finest rule follows about 1,000 periods in a bin. Beyond that it samples them, to about 1%.
_NODES, _MOST_PANELS = 12, 512
# Between two rules, relative to the mean of |f|. The finer one is then far better.
_SETTLED = 1e-6
_BATCH_NUMBERS = 100_000


class BinMeans:
    """One formula in the bins of one channel, as a group of quantities from the entry `first` on.

    The last of `formulas` is that one, and may use the others.
    """

    def __init__(
        self, formulas: dict[str, Formula], inputs: dict[str, int], edges: list[float], first: int
    ) -> None:
        self.formulas, self.inputs = formulas, inputs
        self.entries = first + np.arange(len(edges) - 1)
        self.arguments = np.array(list(inputs.values()), dtype=np.intp)[:, None].repeat(len(self.entries), 1)
        self.low, self.high = np.array(edges[:-1]), np.array(edges[1:])
        self._varies = any("bin.x" in formula.names for formula in formulas.values())

    @np.errstate(all="ignore")
    def evaluate(self, z: Array, with_derivatives: bool) -> Dual:
        """The mean in each bin, (n, bins)."""
        numbers, bins = list(self.inputs.values()), len(self.low)
        # Toys often share the values that matter here, and these may all be held.
        values, copies = _distinct_rows(z[:, numbers])
        cells, panels = np.arange(len(values) * bins), 1
        means, _ = self._by_rule(values, cells, panels, with_derivatives)
        while self._varies and len(cells) and panels < _MOST_PANELS:
            panels *= 2
            finer, sizes = self._by_rule(values, cells, panels, with_derivatives)
            moved = [np.abs(finer[key] - means[key][cells]) > _SETTLED * size for key, size in sizes.items()]
            for key, mean in finer.items():
                means[key][cells] = mean
            cells = cells[np.any(moved, axis=0)]
        by_bin = {key: mean.reshape(-1, bins)[copies] for key, mean in means.items()}
        first = {key: each for key, each in by_bin.items() if isinstance(key, int)}
        second = {key: each for key, each in by_bin.items() if isinstance(key, tuple)}
        return Dual(by_bin[None], first, second)

    def _by_rule(
        self, values: Array, cells: Any, panels: int, with_derivatives: bool
    ) -> tuple[dict[Any, Array], dict[Any, Array]]:
        """For cells (row·bins + bin): the means of f (key `None`) and its derivatives, and their sizes."""
        shares, weights = _rule(panels) if self._varies else (np.array([0.5]), np.ones(1))
        means: dict[Any, Array] = {}
        sizes: dict[Any, Array] = {}
        step = max(_BATCH_NUMBERS // len(shares), 1)
        for start in range(0, max(len(cells), 1), step):
            rows, bins = np.divmod(cells[batch := slice(start, start + step)], len(self.low))
            low, high = self.low[bins, None], self.high[bins, None]
            known: dict[str, Any] = {"bin.x": low + shares * (high - low), "bin.low": low, "bin.high": high}
            known["bin.centre"] = (low + high) / 2
            for column, name in enumerate(self.inputs):
                value = values[rows, column, None]
                known[name] = Dual.variable(value, column) if with_derivatives else value
            for name, formula in self.formulas.items():
                known[name] = formula(known)
            f = Dual.of(known[name])
            parts: dict[Any, Any] = {None: f.value}
            for key, part in (parts | f.first | f.second).items():
                at_nodes = np.broadcast_to(part, (len(rows), len(shares)))
                means.setdefault(key, np.empty(len(cells)))[batch] = at_nodes @ weights
                if not isinstance(key, tuple):
                    sizes.setdefault(key, np.empty(len(cells)))[batch] = np.abs(at_nodes) @ weights
        return means, sizes


def _distinct_rows(values: Array) -> tuple[Array, Any]:
    if (values == values[:1]).all():
        return values[:1], np.zeros(len(values), dtype=np.intp)
    order = np.lexsort(values.T)
    is_new = np.append(True, (np.diff(values[order], axis=0) != 0).any(axis=1))
    return values[order[is_new]], (np.cumsum(is_new) - 1)[np.argsort(order)]


@cache
def _rule(panels: int) -> tuple[Array, Array]:
    """Nodes from 0 to 1, and weights that add up to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    shares = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    return shares.ravel(), np.tile(weights / 2 / panels, panels)
