"""Toys of many unbinned events as counts at a few nodes, so that their cost does not grow with the events.

A likelihood ratio is a sum over events, in which events that pull the parameters alike can stand for one
another. The nodes are accepted only if they give the POI the same error as the events do.
"""

from functools import cache, partial

import numpy as np

from hepstat_cli.inference.testing.floating import floating_with_signal
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.numerics.arrays import Array, with_value
from hepstat_cli.numerics.covariance import Eigendecomposition

# A model is condensed above this many events. Nodes are doubled from the first number to the second.
_MANY_EVENTS, _FEWEST_NODES, _MOST_NODES = 300, 64, 1024
# On the POI's error, without signal and with one of so many σ.
_TOLERANCE, _SIGMAS = 0.003, 3


@np.errstate(all="ignore")
def condensed(likelihood: Likelihood, poi: int, background: Array) -> Likelihood:
    """For toys from no signal, at the point `background` (P,), to some σ; or itself, where that cannot be."""
    if likelihood.counts or likelihood.envelopes or likelihood.data_points <= _MANY_EVENTS:
        return likelihood
    if all(term.family != "shapes" for term in likelihood.terms):
        return likelihood
    from hepstat_cli.likelihood.shapes.events import EventTerm
    from hepstat_cli.likelihood.shapes.node_counts import NodeCounts, with_events_as

    terms = [term for term in likelihood.terms if isinstance(term, EventTerm)]
    # The nodes follow the shapes as they are, so no peak may be free to move.
    is_yield = all(sample.is_linear_in(poi) for sample in likelihood.samples())
    if not (terms and is_yield and all(term.is_extended for term in terms)) or floating_with_signal(
        likelihood, poi
    ):
        return likelihood
    error = _errors(likelihood, background)[poi]
    # With few events under the peak, the error grows with the signal.
    error = _errors(likelihood, with_value(background, poi, background[poi] + _SIGMAS * error))[poi]
    points = np.stack([background, with_value(background, poi, background[poi] + _SIGMAS * error)])
    wanted = np.array([_errors(likelihood, point) for point in points])
    if not (np.isfinite(wanted).all() and wanted[:, poi].all()):
        return likelihood
    # The POI's own pull counts for more than that of a nuisance.
    scales, fixed = with_value(wanted[1], poi, 2 * wanted[1, poi]), likelihood.parameters.fixed
    nodes, count = cache(lambda term: NodeCounts(term, points[1])), _FEWEST_NODES

    def merged(count: int, term: EventTerm) -> NodeCounts:
        return nodes(term).merged(points, scales, fixed, count)

    while count <= _MOST_NODES:
        other = with_events_as(likelihood, partial(merged, count))
        errors = np.array([_errors(other, point)[poi] for point in points])
        if (np.abs(errors / wanted[:, poi] - 1) < _TOLERANCE).all():
            return other
        count *= 2
    return likelihood


def _errors(likelihood: Likelihood, x: Array) -> Array:
    """Those that the Asimov data at `x` give."""
    hessian = likelihood.derivatives(x[None], likelihood.expected(x[None]), exact=False).hessian
    return Eigendecomposition(hessian, likelihood.parameters.fixed).covariance().errors
