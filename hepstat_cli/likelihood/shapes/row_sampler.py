"""Random events from a shape of one observable whose arguments differ from event to event."""

import numpy as np

from hepstat_cli.likelihood.shapes.gaps import Gaps, without_gaps
from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments, ShapeNode
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Pieces
from hepstat_cli.likelihood.shapes.sampler import one_from_each
from hepstat_cli.numerics.arrays import Array, Index


def one_from_rows(
    node: ShapeNode, a: ShapeArguments, size: int, rows: Index, gaps: Gaps, rng: "np.random.Generator"
) -> ByObservable:
    """One event for each of `rows`, which are among the `size` rows of the arguments."""
    ((name, ends),) = node.windows.items()
    edges = {name: np.union1d(np.linspace(*ends, 33), np.ravel(gaps.get(name, ())))}
    cuts = Pieces(edges, {name: node.knots_along(name, a)}).cuts[name]

    def density(places: Array) -> Array:
        return without_gaps(gaps, {name: places}, node.density_at({name: places}, a) * np.ones(places.shape))

    return {name: one_from_each(np.broadcast_to(cuts, (size, cuts.shape[1])), density, rows, rng)}
