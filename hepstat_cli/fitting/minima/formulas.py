"""Other minima along a parameter that enters a yield through a curved formula.

A yield that is quadratic in a coupling, say, takes each value twice, with a high wall between the solutions.
"""

import numpy as np

from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.product import BATCH_NUMBERS
from hepstat_cli.likelihood.term import Term, TermData
from hepstat_cli.numerics.arrays import Array, Index

# In units of the error. A second solution is at least about 1.5 times as far away as the wall before it.
_DISTANCES = 0.5 * 1.5 ** np.arange(42)
# A finite range is also tried in even steps, for formulas that oscillate.
_EVEN_STEPS = 64
_MOST_DIPS, _SCATTERED, _MOST_PULL = 8, 24, 4
# Batches are sized for derivatives, which take far more room than values.
_NUMBERS = 16 * BATCH_NUMBERS


def moved_along_formulas(likelihood: Likelihood, x: Array, data: Data, indices: Index) -> Array:
    """Copies of `x` (P,), each with one of the parameters `indices` at another dip of −ln L along it."""
    binned = likelihood.binned(data)
    parameters, data, starts = likelihood.parameters, binned.observed, []
    curvatures = binned.derivatives(x[None], data, exact=False).hessian.scale()[0]
    terms = list(binned.shares(data))
    uses = [{k for each in term.structure() for k in each.parameters.tolist()} for term, _ in terms]
    for index in indices.tolist():
        lower, upper = parameters.lower[index], parameters.upper[index]
        # At a turning point of the formula there is no curvature to give a scale.
        error = min(curvatures[index] ** -0.5, 1 + abs(x[index]))
        even = np.linspace(lower, upper, _EVEN_STEPS) if np.isfinite(upper - lower) else x[:0]
        values = np.concatenate([x[index] + error * np.append(-_DISTANCES, _DISTANCES), [x[index]], even])
        values = np.unique(np.clip(values, lower, upper))
        points = np.tile(x, (len(values), 1))
        points[:, index] = values
        nll = _along(binned, [pair for pair, own in zip(terms, uses, strict=True) if index in own], points)
        beside = np.pad(nll, 1, constant_values=np.inf)
        dips = np.flatnonzero((nll < np.minimum(beside[:-2], beside[2:]) - 1e-6) & (values != x[index]))
        starts.append(points[dips[np.argsort(nll[dips])][:_MOST_DIPS]])
    if len(indices) > 1:
        starts.append(_scattered(likelihood, x, data, indices))
    return np.concatenate(starts)


def _along(likelihood: Likelihood, terms: list[tuple[Term, TermData]], points: Array) -> Array:
    """−ln L on a line, up to a constant, from those of its `terms` that change along it."""
    line = Likelihood(likelihood.parameters, likelihood.constraints, terms, likelihood.observed.aux)
    rows = line.batch_rows(numbers=_NUMBERS)
    parts = np.array_split(points, -(-len(points) // rows))
    return np.concatenate([line.nll(each, line.observed) for each in parts])


def _scattered(likelihood: Likelihood, x: Array, data: Data, indices: Index) -> Array:
    """Copies of `x` with all these parameters moved at once, for minima that lie along none of them."""
    parameters = likelihood.parameters
    shares = scattered(_SCATTERED, len(indices))
    reach = 2 * np.maximum(np.maximum(np.abs(x), np.abs(parameters.start)), 0.5)
    # Far from its constraint, a parameter would only be pulled back, step by step.
    centres, widths = likelihood.constraints.priors(data.aux, len(x))
    least = np.fmax(np.minimum(centres, x) - _MOST_PULL * widths, -reach)
    most = np.fmin(np.maximum(centres, x) + _MOST_PULL * widths, reach)
    lower, upper = np.maximum(parameters.lower, least)[indices], np.minimum(parameters.upper, most)[indices]
    starts = np.tile(x, (_SCATTERED, 1))
    starts[:, indices] = lower + shares * (upper - lower)
    return starts


def scattered(count: int, dimensions: int) -> Array:
    """Points (count, dimensions) that fill the unit cube evenly: multiples of square roots of primes."""
    primes = [n for n in range(2, 12 * dimensions) if all(n % k for k in range(2, n))][:dimensions]
    points: Array = np.arange(1.0, count + 1)[:, None] * np.sqrt(primes) % 1
    return points
