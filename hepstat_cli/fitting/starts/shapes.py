"""Starting values of shapes: fits to binned data, with one peak added at a time."""

from functools import reduce

import numpy as np
from msgspec.structs import replace

from hepstat_cli.fitting.minima.peak_scan import better_places
from hepstat_cli.fitting.minima.peaks import fits_from
from hepstat_cli.fitting.minima.ranges import RangeScan
from hepstat_cli.fitting.newton import Round, minimise
from hepstat_cli.fitting.starts.narrow import with_narrow_peaks
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.parameter_table import tabulate
from hepstat_cli.likelihood.shapes.controls import Controls
from hepstat_cli.likelihood.shapes.defaults import guesses_for, outlines_of
from hepstat_cli.likelihood.shapes.nodes.base import Outline
from hepstat_cli.likelihood.shapes.term import YIELD, ShapeTerm
from hepstat_cli.likelihood.shapes.validate import check_densities
from hepstat_cli.numerics.arrays import Array, Mask, with_value

# Parameters that no shape has a guess for are tried in this many combinations, and fitted from the best.
_TRIALS, _FITTED_TRIALS = 600, 12
# A start from which a few steps gain less than this in −ln L needs the same grids as the fit.
_NEAR, _FEW_STEPS = 10.0, (Round(2, exact=True, bent=True),)


@np.errstate(all="ignore")
def initialise_shapes(likelihood: Likelihood) -> Likelihood:
    """See `initialise`. Only terms that share a guessed parameter are fitted together."""
    parameters, shares = likelihood.parameters, list(likelihood.shares(likelihood.observed))
    start, lower, whole = parameters.start.copy(), parameters.lower.copy(), np.ones(1, dtype=bool)
    # A constrained parameter is given, and stays at its value, so the constraints can be left out.
    _, constraints, aux = tabulate([], ())
    is_held = parameters.fixed | np.isin(np.arange(len(start)), likelihood.constraints.index)
    for places, used in _groups(likelihood):
        numbers = np.where(used, used.cumsum() - 1, -1)
        terms = [shares[k][0].moved(numbers, int(used.sum()), whole, shares[k][1]) for k in places]
        group = _initialised(Likelihood(parameters.among(used), constraints, terms, aux))
        group = _refined_for_fit(group, is_held[used])
        start[used], lower[used] = group.parameters.start, group.parameters.lower
        for k, term in zip(places, group.terms, strict=True):
            shares[k] = term.moved(np.flatnonzero(used), len(used), whole, shares[k][1])
    parameters, observed = replace(parameters, start=start, lower=lower), likelihood.observed
    result = Likelihood(parameters, likelihood.constraints, shares, observed.aux, likelihood.has_data)
    check_densities(result.binned(observed), skipping=np.zeros(len(start), dtype=bool))
    return result


def _groups(likelihood: Likelihood) -> list[tuple[list[int], Mask]]:
    """The numbers of shape terms that guessed parameters link, and the parameters that they use."""
    guessed, groups = likelihood.parameters.guessed, list[tuple[list[int], Mask]]()
    for place, term in enumerate(likelihood.terms):
        if isinstance(term, ShapeTerm):
            places, used = [place], np.zeros(len(guessed), dtype=bool)
            used[term.columns(used)] = True
            for linked in [k for k, (_, theirs) in enumerate(groups) if (theirs & used & guessed).any()][
                ::-1
            ]:
                others, theirs = groups.pop(linked)
                places, used = sorted(others + places), used | theirs
            groups.append((places, used))
    return groups


def _initialised(model: Likelihood) -> Likelihood:
    """For a model of shapes alone."""
    given, data = ~model.parameters.guessed, model.observed
    x = _fitted(model.binned(data), given)
    while (finer := _refined(model, x)).terms != model.terms:
        model, x = finer, _best(finer.binned(data), x[None], given)
    if len(others := RangeScan(model, x, given).minima(x, data)):
        x = _best(model, np.concatenate([x[None], others]), given)
    return model.with_parameters(with_narrow_peaks(model, x))


def _refined_for_fit(model: Likelihood, held: Mask) -> Likelihood:
    """With integrals that are accurate where the data are too, if a file's values stood in for a start."""
    x, numerical = model.parameters.start, set[str]()
    for each in Controls.of(model):
        if each.component.node.gridded or any(shape.formula for shape in each.component.node.shape.walk()):
            names = {
                model.parameters.names[k] for k in each.behind(*each.component.shape_formulas) if not held[k]
            }
            numerical |= names & each.term.namespace.fenced
    while numerical:
        binned = model.binned(model.observed)
        near = minimise(binned, binned.observed, x[None], held, precise=False, rounds=_FEW_STEPS)
        gain = binned.nll(x[None], binned.observed)[0] - near.nll[0]
        x = near.x[0] if 0 < gain < _NEAR else _best(binned, x[None], held)
        if (finer := _refined(model, x)).terms == model.terms:
            break
        model = finer
    return model


def _refined(model: Likelihood, x: Array) -> Likelihood:
    """With integrals that are accurate at `x`, and at the ends of the ranges that searches will cover."""
    parameters, points, terms = model.parameters, [x], []
    for index in {k for each in Controls.of(model) for k in each.ranged(parameters, parameters.fixed)}:
        points += [with_value(x, index, end) for end in (parameters.lower, parameters.upper)]
    for term, own in model.shares(model.observed):
        assert isinstance(term, ShapeTerm)
        terms.append((reduce(ShapeTerm.refined, points, term), own))
    return Likelihood(parameters, model.constraints, terms, model.observed.aux)


def _fitted(binned: Likelihood, given: Mask) -> Array:
    """The best fit that can be reached from the first guesses."""
    parameters, components = binned.parameters, Controls.of(binned)
    x = guessed = parameters.start
    peaks = [(each, peak) for each in components for peak in each.movable_peaks(given)]
    waiting = [each for each in components if any(peak.is_whole for peak in each.movable_peaks(given))]
    # A peak with nothing under it cannot wait to be added.
    filled = {each.place for each in components if each not in waiting}
    later = [
        each for each in waiting if each.place in filled or each.component is not each.term.components[0]
    ]
    for each in later:
        x = each.setting(parameters, x[None], given, YIELD, 0.0)[0]
    held = _holding(given, later, components)
    for envelope in binned.envelopes.each if binned.envelopes else ():
        # Each member needs a good start of its own, even if it loses here.
        for k in envelope.members(parameters):
            alone = binned.with_parameters(parameters.bounded(envelope.index, k, k))
            x = with_value(x, envelope.index, k)
            x = _best(alone, _trials(alone, x, held | binned.idle(x)), held)
    x = _best(binned, np.concatenate([_trials(binned, x, held), guessed[None]]), held)
    for each, peak in sorted(peaks, key=lambda pair: pair[0] in later):
        later = [other for other in later if other is not each]
        held = _holding(given, later, components)
        broad = np.where(np.isin(np.arange(len(x)), list(each.drivers.values())) & ~held, guessed, x)
        places = better_places(binned, binned.observed, x, held, each, peak)
        x = _best(binned, np.concatenate([[x, broad], places]), held)
    for each, peak in ((c, p) for c in components for p in c.component.node.peaks()):
        variants, tails = [x], [each.drivers[role] for role in peak.tails if role in each.drivers]
        for values in peak.variants:
            variant = np.where(np.isin(np.arange(len(x)), tails), guessed, x)[None]
            for role, value in values.items():
                variant = each.setting(parameters, variant, given, role, value)
            variants += [variant[0]] if (variant[0] != x).any() else []
        if len(variants) > 1:
            x = _best(binned, np.array(variants), given)
    for each, peak in peaks if len(peaks) > 1 else ():
        places = better_places(binned, binned.observed, x, given, each, peak)
        x = _best(binned, np.concatenate([x[None], places]), given)
    return x


def _best(binned: Likelihood, starts: Array, held: Mask) -> Array:
    if held.all():
        return np.array(starts[0])
    found = fits_from(binned, starts, held)
    # Of equal minima the first wins, so that rounding does not choose.
    best = int(np.argmax(found.nll <= found.nll.min() + 1e-4))
    return np.array(found.x[best] if np.isfinite(found.nll[best]) else starts[0])


def _holding(given: Mask, absent: list[Controls], components: list[Controls]) -> Mask:
    """The given parameters, and those that only components which have not been added yet depend on."""
    held = np.ones(len(given), dtype=bool)
    for each in components:
        held[each.columns] &= given[each.columns] | (each in absent)
    return held


def _trials(binned: Likelihood, x: Array, held: Mask) -> Array:
    """The most likely of many points, in which each parameter that has no guess takes a plausible size."""
    parameters, components, is_loose = binned.parameters, Controls.of(binned), ~held
    for each in components:
        is_loose[[each.drivers[role] for role in guesses_for(binned, each, x) if role in each.drivers]] = (
            False
        )
    if not len(loose := np.flatnonzero(is_loose)):
        return x[None]
    sizes = np.concatenate([_natural_sizes(each) for each in outlines_of(binned, components[0]).values()])
    # Multiples of irrational numbers fill the combinations evenly, with no random numbers.
    strides = np.sqrt(np.arange(len(loose)) ** 2 * 4 + 2.0) % 1 + np.sqrt(3.0) / (1 + np.arange(len(loose)))
    picks = (np.arange(_TRIALS)[:, None] ** 2 * strides % 1 * len(sizes)).astype(np.intp)
    rows = x[None].repeat(_TRIALS, axis=0)
    rows[1:, loose] = np.clip(sizes[picks[1:]], parameters.lower[loose], parameters.upper[loose])
    nll = np.concatenate([binned.nll(part, binned.observed) for part in np.array_split(rows, _TRIALS // 50)])
    first_of_each = np.unique(nll, return_index=True)[1]
    return rows[[0, *first_of_each[:_FITTED_TRIALS]]]


def _natural_sizes(outline: Outline) -> Array:
    span, reach = outline.edges[-1] - outline.edges[0], np.abs(outline.edges).max()
    heights = outline.contents / np.diff(outline.edges)
    signed = np.array([0.1, 1, 3, 1 / span, 5 / span, 1 / reach, 1 / reach**2, span / 3, span / 30])
    places = np.append(outline.quantiles(0.25, 0.5, 0.75), outline.centres[np.nanargmax(heights)])
    return np.concatenate([[0.0, 0.0, 0.0, np.nanmax(heights)], signed, -signed, places])
