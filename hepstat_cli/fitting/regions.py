"""Making a likelihood with masked or blinded regions ready to be fitted."""

from contextlib import suppress
from itertools import compress

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import NoResultError, listed
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.fitting.newton import minimise
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.regions import Regions, acting
from hepstat_cli.numerics.arrays import Mask, with_value
from hepstat_cli.syntax.names import family_of

# A POI that the remaining data put so many errors from zero is no signal that is absent from them.
_PLAINLY_THERE = 5.0
# About the share of a Gaussian beyond five widths.
_FAR_TAIL = 1e-6


def started(likelihood: Likelihood) -> Likelihood:
    """With starting values from the fitted data alone, and the parameters that those leave open fixed."""
    regions, parameters = likelihood.regions, likelihood.parameters
    assert regions is not None
    loose = ~parameters.holding(*likelihood.constraints.index.tolist())
    loose &= ~acting(likelihood.terms, len(parameters))
    whole = regions.whole
    if has_shapes := any(term.family == "shapes" for term, _ in whole):
        for poi in set(parameters.pois).difference(likelihood.constraints.index.tolist()):
            loose[poi] |= not parameters.fixed[poi] and _is_hidden(likelihood, poi)
    likelihood = likelihood.with_parameters(replace(parameters, fixed=parameters.fixed | loose))
    if has_shapes:
        from hepstat_cli.fitting.starts.shapes import initialise_shapes
        from hepstat_cli.likelihood.shapes.term import ShapeTerm

        likelihood = initialise_shapes(likelihood) if likelihood.terms else likelihood
        with np.errstate(all="ignore"):
            x = likelihood.parameters.start
            whole = [(term.refined(x) if isinstance(term, ShapeTerm) else term, data) for term, data in whole]
    return likelihood.with_regions(Regions(regions.spec, whole, frozenset(compress(parameters.names, loose))))


@np.errstate(all="ignore")
def _is_hidden(likelihood: Likelihood, poi: int) -> bool:
    """Whether the samples that vanish with a parameter reach the fitted data only with their far tails."""
    if not all(each.vanishes_with(poi) for each in likelihood.whole.samples() if poi in each.parameters):
        return False

    def events(model: Likelihood) -> float:
        one, none = (model.predict(with_value(model.parameters.start, poi, at)) for at in (1.0, 0.0))
        return sum(float(np.abs(a.yields - b.yields).sum()) for a, b in zip(one, none, strict=True))

    return events(likelihood) < _FAR_TAIL * events(likelihood.whole)


def undetermined(likelihood: Likelihood) -> Mask:
    """The parameters that `started` has fixed."""
    loose = likelihood.regions.undetermined if likelihood.regions else frozenset()
    return np.array([name in loose for name in likelihood.parameters.names], dtype=bool)


def signal_strengths(likelihood: Likelihood) -> Mask:
    """The free POIs that scale a sample, unless the fitted data plainly need them, like a background."""
    parameters, samples = likelihood.parameters, likelihood.whole.samples()
    strengths, is_free = np.zeros(len(parameters), dtype=bool), ~parameters.fixed | undetermined(likelihood)
    for poi in parameters.pois:
        strengths[poi] = is_free[poi] and any(poi in sample.powers for sample in samples)
    strengths[likelihood.constraints.index] = False
    if not (strengths & ~parameters.fixed).any():
        return strengths
    plain = np.zeros(len(parameters), dtype=bool)
    with suppress(NoResultError), journal.keeping():
        best = best_fit(likelihood, likelihood.observed)
        for poi in np.flatnonzero(strengths & ~parameters.fixed & (best.x != 0)).tolist():
            error = best.covariance.errors[poi]
            if error > 0 and not best.covariance.degenerate[poi]:
                plain[poi] = abs(best.x[poi]) > _PLAINLY_THERE * error
            else:
                plain[poi] = _rise_at_zero(best, poi) > _PLAINLY_THERE**2
    # The true bins of an unfolding, mu[i], go together.
    families = {family_of(name) for name in compress(parameters.names, plain)}
    plain = strengths & [family_of(name) in families for name in parameters.names]
    if families:
        cause = f"the open data put {listed(sorted(families))} over {_PLAINLY_THERE:g}σ from 0"
        journal.warn("signal-outside", f"{cause}, so their fit takes that for a background, which floats")
    return strengths & ~plain


def _rise_at_zero(best: Minimum, poi: int) -> float:
    """Of −2 ln L, for a parameter that has no error."""
    held = best.likelihood.parameters.holding(poi)
    without = minimise(best.likelihood, best.data, with_value(best.x, poi, 0.0)[None], held)
    return 2 * (float(without.nll[0]) - best.nll)


def without_signal(likelihood: Likelihood, strengths: Mask) -> Likelihood:
    """With the strengths fixed at zero, and the free parameters that then do nothing fixed too."""
    parameters = likelihood.parameters
    needed = parameters.holding(*likelihood.constraints.index.tolist())
    needed |= acting(likelihood.terms, len(parameters), np.flatnonzero(strengths).tolist())
    start, guessed = np.where(strengths, 0.0, parameters.start), parameters.guessed & ~strengths
    fixed = parameters.fixed | strengths | ~needed
    likelihood = likelihood.with_parameters(replace(parameters, start=start, fixed=fixed, guessed=guessed))
    if not strengths.any() or all(term.family != "shapes" for term in likelihood.terms):
        return likelihood
    from hepstat_cli.fitting.starts.shapes import initialise_shapes

    # The first starting values were found beside a signal.
    again = initialise_shapes(
        likelihood.with_parameters(replace(likelihood.parameters, guessed=guessed & ~fixed))
    )
    return likelihood.with_parameters(replace(likelihood.parameters, start=again.parameters.start))
