"""A screen for deeper minima, which same-sided and strongly curved systematics can give.

The Poisson terms are convex in the yields, so they lie above their tangent at the fit. With the tangent
in their place the likelihood falls apart into one curve per systematic. A systematic whose curve is
lowest at its fitted value cannot lead to a deeper minimum; only the others need a closer look.
They are scanned with the rest of the model linearised, and refitted where that profile lies well below the
parabola of the present minimum.
"""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from msgspec import Struct

from hepstat_cli.fitting.newton import minimise
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.likelihood.templates.term import TemplateTerm
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Eigendecomposition
from hepstat_cli.numerics.hessian import Hessian
from hepstat_cli.numerics.poisson import poisson_slopes

VALUES = np.linspace(-4, 4, 41)
# A tangent curve is suspect where it is below this times the squared distance from the fit. It is not
# zero because the curves leave out products of systematics.
SUSPECT = 0.05
# A linearised profile is rough, so a dip in it is refitted while it is within this of the minimum.
REACH = 2.0
MOST_RIVALS = 12


# Systematics whose even part has a larger χ² than this can make minima too narrow for the steps of `VALUES`.
SHARP = 10.0
# One value in each stretch of α over which an interpolated yield can be monotonic.
BRANCHES = np.array([-1.6, -0.75, -0.3, 0.0, 0.3, 0.75, 1.6])
# So many sharp systematics are moved one by one. In a model up to this size, pairs are moved together too.
MOST_SHARP, SMALL = 4, 300


class _Suspects(Struct, frozen=True):
    """For one fit: the systematics with a dip and its place, and the sharp ones that are worth moving."""

    dipping: Index
    dips: Array
    sharp: Index


def moved_systematics(likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float) -> Array:
    """Starting points for the minima up to `rise` above the one at `x`."""
    (suspects,) = _screen(likelihood, x[None], data, held, rise)
    is_moved = np.arange(len(x)) == suspects.dipping[:, None]
    if len(starts := np.where(is_moved, suspects.dips[:, None], x)):
        starts = minimise(
            likelihood, data, starts, held | is_moved, precise=False, tolerance=0.02, steps=12
        ).x
    if len(suspects.sharp):
        return np.concatenate([starts, _on_branches(likelihood, x, data, held, suspects.sharp)])
    return starts


def has_suspects(likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float) -> Mask:
    """For which of many fits `x` (n, P) there would be any such starting point."""
    batches = likelihood.batches(len(x), len(VALUES) * sum(term.cost() for term in likelihood.terms) // 4)
    found = (each for rows in batches for each in _screen(likelihood, x[rows], data.take(rows), held, rise))
    return np.array([len(each.dipping) + len(each.sharp) > 0 for each in found], dtype=bool)


def _screen(likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float) -> list[_Suspects]:
    parameters = likelihood.parameters
    curves, screened, sharpness = _tangent_curves(likelihood, x, data)
    distance = VALUES[:, None] - x[:, None]
    allowed = screened & ~held & (VALUES[:, None] >= parameters.lower) & (VALUES[:, None] <= parameters.upper)
    # A higher minimum needs a curve that falls again, away from the fit.
    falling = (np.gradient(curves, axis=1) * distance < 0) & (curves < rise)
    suspect = allowed & ((curves < SUSPECT * distance**2) | falling) & (np.abs(distance) > 0.15)
    is_sharp = allowed.any(axis=0) & (sharpness > SHARP)
    promising = (allowed & (curves < rise + SUSPECT * distance**2 + 0.02)).any(axis=1) & is_sharp
    found = []
    for row, (dipping, dips) in enumerate(_dips(likelihood, x, data, held, rise, curves, suspect)):
        sharp = np.flatnonzero(is_sharp[row] & promising[row].any())
        sharp = sharp[np.lexsort([-sharpness[row, sharp], ~promising[row, sharp]])]
        found.append(_Suspects(dipping, dips, sharp[:MOST_SHARP]))
    return found


def _on_branches(likelihood: Likelihood, x: Array, data: Data, held: Mask, sharp: Index) -> Array:
    """Copies of `x` with one sharp systematic, or two, at each of the `BRANCHES`."""
    starts = []
    for moved in combinations(sharp.tolist(), 2 if len(sharp) > 1 and likelihood.size <= SMALL else 1):
        values = np.array(list(product(BRANCHES, repeat=len(moved))))
        starts.append(np.tile(x, (len(values), 1)))
        starts[-1][:, moved] = values
    return np.concatenate(starts)


def _dips(
    likelihood: Likelihood, x: Array, data: Data, held: Mask, rise: float, curves: Array, suspect: Mask
) -> Iterator[tuple[Index, Array]]:
    """For each fit: the systematics whose linearised profile dips at a `suspect` value, and those values."""
    hessian = likelihood.derivatives(x, data, exact=False).hessian if suspect.any() else None
    terms = _template_terms(likelihood, data) if hessian else []
    means = [term.means(x) for term, _ in terms]
    for row, own in enumerate(suspect):
        value, column = np.nonzero(own)
        if hessian is None or not len(value):
            yield column, VALUES[value]
            continue
        moved, changes = np.tile(x[row], (len(value), 1)), []
        moved[np.arange(len(moved)), column] = VALUES[value]
        for (term, _), before in zip(terms, means, strict=True):
            changes.append(
                np.vstack([term.means(moved[at]) for at in likelihood.batches(len(moved))]) - before[row]
            )
        cost, variance = _rise_beyond_tangent(
            likelihood, hessian.take(np.array([row])), held, changes, column
        )
        profile, offset = curves[row][own] + cost, VALUES[value] - x[row, column]
        # Against the parabola of the present minimum. The lowest point on each side of a systematic is tried.
        depth = 2 * variance * profile / offset**2
        order = np.argsort(depth)
        order = order[(depth[order] < 0.6) & (profile[order] < REACH + rise)]
        firsts = np.unique(2 * column[order] + (offset[order] > 0), return_index=True)[1]
        chosen = order[np.sort(firsts)[:MOST_RIVALS]]
        yield column[chosen], VALUES[value[chosen]]


def _rise_beyond_tangent(
    likelihood: Likelihood, hessian: Hessian, held: Mask, changes: list[Array], column: Index
) -> tuple[Array, Array]:
    """What the tangent misses as each parameter in `column` moves, once the others respond linearly.

    `changes` are its exact effects on the yields of each template term. Also returns its variance.
    """
    blocks, by_term = iter(hessian.blocks), iter(changes)
    covariance = Eigendecomposition(hessian, held).covariance()
    cost, force = np.zeros(len(column)), np.zeros((len(column), len(held) + 1))
    for term in likelihood.terms:
        if not isinstance(term, TemplateTerm):
            # Any other term adds one block to the Hessian.
            next(blocks)
            continue
        change = next(by_term)
        for yields, block in zip(term.blocks, blocks, strict=False):
            assert block.bins is not None
            shift = yields.take(change)
            weighted = block.bins.weight * shift
            cost += 0.5 * (weighted * shift).sum(axis=1)
            force[:, block.columns] += weighted @ block.bins.jacobian[0]
            force[:, block.bins.own] = weighted[:, None] * block.bins.own_jacobian
    response = covariance.times(force[:, :-1])
    variance = np.maximum(covariance.errors[column] ** 2, 1e-300)
    # The moved parameter itself may not respond.
    relief = (response * force[:, :-1]).sum(axis=1) - response[np.arange(len(column)), column] ** 2 / variance
    return cost - 0.5 * relief, variance


def _tangent_curves(likelihood: Likelihood, x: Array, data: Data) -> tuple[Array, Mask, Array]:
    """The rise of −ln L along each parameter (n, values, P), which are systematics, and their sharpness."""
    (count, size), sharpness = x.shape, np.zeros(x.shape)
    curves, (screened, elsewhere) = np.zeros((count, len(VALUES), size)), np.zeros((2, size), dtype=bool)
    for term, counts in _template_terms(likelihood, data):
        for yields in term.yields_at(x):
            if not (yields.morph.size or yields.block.factors.rates):
                continue
            on_factor, on_template = yields.weights(poisson_slopes(yields.block.take(counts), yields.mean)[0])
            changes = list(yields.factors.changes(on_factor, VALUES))
            if morphs := yields.morph.size:
                changes.append((np.arange(morphs), yields.morph.changes(yields.factor * on_template, VALUES)))
            entries = yields.block.columns
            chi2 = (1 / np.maximum(yields.mean[:, None], 1)) @ np.square(yields.even_parts())
            sharpness[:, entries[entries < size]] += chi2[:, 0, entries < size]
            for at, change in changes:
                # Entries beyond the parameters are derived quantities.
                entries = yields.block.columns[at]
                curves[..., entries[entries < size]] += change[..., entries < size]
                screened[entries[entries < size]] = True
        if term.derived:
            # Their curves would lack what acts through formulas.
            elsewhere[list(term.derived.inputs.values())] = True
    screened &= ~elsewhere
    constraints, aux = (
        likelihood.constraints,
        data.aux.repeat(len(VALUES), axis=0) if len(data) > 1 else data.aux,
    )
    moved = constraints.terms(
        np.where(screened, VALUES[:, None], x[:, None]).reshape(count * len(VALUES), size), aux
    )
    curves[..., constraints.index] += (
        moved.reshape(count, len(VALUES), len(constraints)) - constraints.terms(x, data.aux)[:, None]
    )
    return curves, screened, sharpness


def _template_terms(likelihood: Likelihood, data: Data) -> list[tuple[TemplateTerm, Array]]:
    return [(term, own[0]) for term, own in likelihood.shares(data) if isinstance(term, TemplateTerm)]
