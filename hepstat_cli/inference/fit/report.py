"""The maximum-likelihood fit, with everything that is reported about it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.fit import (
    BackgroundCovariance,
    ChannelYields,
    Correlation,
    FitResult,
    FittedParameter,
    SampleYield,
    Yield,
)
from hepstat_cli.errors import NoResultError, UsageError, listed, option
from hepstat_cli.fitting.best_fit import BestFit, best_fit, other_minima
from hepstat_cli.fitting.minimum import Minimizer, Minimum
from hepstat_cli.inference.fit.goodness import goodness_of_fit
from hepstat_cli.inference.fit.intervals import ProfileEnds, minos_ends, profiler_of
from hepstat_cli.likelihood import Likelihood, Parameters, Prediction
from hepstat_cli.numerics.arrays import Index
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.spec.spectrum import TrueSpectrum

if TYPE_CHECKING:
    from hepstat_cli.inference.ensemble.plan import ToyPlan
    from hepstat_cli.inference.fit.derive import Requested

# Beyond this many parameters, the correlation matrix keeps only those that matter most to the POIs.
MOST_CORRELATED = 250
# A parameter on a bound gets its profile interval unasked, unless there are more of them than this.
MOST_AT_BOUND = 20
# Another minimum is mentioned if −2 ln L is less than this higher there.
SECOND_MINIMUM = 4.0
# For a peak, only if the signal is so many errors from zero. Noise has many minima, and that is no news.
_CLEAR_SIGNAL = 4.0
_IN_CORNER = "the fit ends in a corner of an interpolation, so the error is half of the profile interval"


def fit_model(
    likelihood: Likelihood,
    minos: Sequence[str] = (),
    minimizer: Minimizer = "newton",
    formulas: "Requested | None" = None,
    full_correlation: bool = False,
    toys: "ToyPlan | None" = None,
    prediction: dict[str, float] | None = None,
    spectrum: TrueSpectrum | None = None,
    is_blind: bool = False,
) -> FitResult:
    """Fit the observed data. `minos` names, or globs, the parameters that get a profile interval.

    A fit that `is_blind` is without signal.
    """
    require_data(likelihood)
    nominal, why_fixed = likelihood.parameters, dict[str, str]()
    if likelihood.regions:
        from hepstat_cli.inference.fit.unfitted import as_fitted

        likelihood, why_fixed = as_fitted(likelihood, is_blind)
    if likelihood.is_weighted:
        likelihood.require_one_shape("a fit to weighted events")
    parameters = likelihood.parameters
    wanted = {index for index in parameters.matching(*minos) if not parameters.fixed[index]}
    if minos:
        likelihood.require_unweighted()
        if not wanted:
            raise UsageError(f"{listed(minos)} is fixed, so it has no interval", place=option("minos"))
    search = BestFit(best_fit(likelihood, likelihood.observed, minimizer=minimizer))
    intervals = search.settled(lambda: _intervals(search, wanted))
    best = search.best.with_emptied_bins()
    warn_about(best)
    derived = None
    if formulas:
        from hepstat_cli.inference.fit.derive import derive

        derived = derive(formulas, best)
    result = FitResult(
        poi=parameters.names[parameters.pois[0]] if parameters.pois else None,
        converged=True,
        minimizer=best.minimizer,
        twice_nll=likelihood.twice_nll(best.nll, best.data),
        parameters=_parameters(best, intervals, why_fixed),
        goodness_of_fit=goodness_of_fit(best, toys),
        correlation=_correlation(best, full_correlation),
        yields=_yields(best, nominal),
        derived=derived,
        members=_members(best),
    )
    if len(parameters.pois) < 2 and not prediction and not spectrum:
        return result
    from hepstat_cli.inference.fit.several import with_several_pois

    return with_several_pois(result, best, prediction, spectrum, toys)


def _members(best: Minimum) -> dict[str, str] | None:
    envelopes, names = best.likelihood.envelopes, best.likelihood.parameters.names
    return {names[e.index]: e.labels[int(e.chosen(best.x))] for e in envelopes.each} if envelopes else None


def require_data(likelihood: Likelihood) -> None:
    """Refuse a model that has observed nothing."""
    if not likelihood.has_data:
        raise UsageError(
            "the model has no observed data",
            f"give them with {option('data')}, or use expected ones with {option('asimov', 'MU')}",
        )


def _intervals(search: BestFit, wanted: set[int]) -> dict[int, ProfileEnds]:
    """The 1σ intervals of the `wanted` parameters, and of those on a bound."""
    best, likelihood = search.best, search.likelihood
    at_bound = np.flatnonzero(best.with_emptied_bins().at_bound & (not likelihood.is_weighted)).tolist()
    if len(at_bound) > MOST_AT_BOUND:
        at_bound = [index for index in at_bound if index in likelihood.parameters.pois]
    intervals = {}
    for index in sorted(k for k in wanted.union(at_bound) if not best.idle[k]):
        profiler = profiler_of(best, index)
        try:
            intervals[index] = minos_ends(profiler, index in wanted)
        except NoResultError as error:
            if index in wanted:
                raise
            intervals[index] = ProfileEnds(None, None, f"no interval was found: {error}")
        search.offer(profiler.best.x, profiler.best.nll)
        if search.best is not best:
            break
    return intervals


def warn_about(best: Minimum) -> None:
    """Warn of parameters on bounds, of a second minimum, and of flat directions."""
    names = best.likelihood.parameters.names
    edge = "where the density reaches zero"
    for stuck, where in ((best.at_bound & ~best.at_edge, "at a bound"), (best.at_edge, edge)):
        if bounded := listed(f"{names[index]} = {best.x[index]:.5g}" for index in np.flatnonzero(stuck)):
            journal.warn(
                "at-bound", f"{bounded} is {where}, so it has no Hesse error; other errors hold it there"
            )
    pois = list(best.likelihood.parameters.pois)
    is_clear = bool((np.abs(best.x[pois]) > _CLEAR_SIGNAL * best.covariance.errors[pois]).any())
    for other in other_minima(best, SECOND_MINIMUM, peaks=is_clear).x[:1]:
        index, rise = best.moved_most(other), 2 * (best.likelihood.nll(other[None], best.data)[0] - best.nll)
        journal.warn(
            "second-minimum",
            f"another minimum, at {names[index]} = {other[index]:.3g}, is only {abs(rise):.2g} higher in "
            "−2 ln L; the errors describe the deeper one, and other programs may stop in either",
        )
    if best.covariance.degenerate.any():
        flat = listed(names[index] for index in np.flatnonzero(best.covariance.degenerate))
        journal.warn("degenerate", f"the data do not determine {flat}: other values fit just as well")


def _parameters(
    best: Minimum, intervals: dict[int, ProfileEnds], why_fixed: dict[str, str]
) -> dict[str, FittedParameter]:
    parameters, covariance = best.likelihood.parameters, best.covariance
    centres, widths = best.likelihood.constraints.priors(best.data.aux, len(parameters))
    columns = (
        best.x,
        covariance.errors,
        parameters.fixed,
        best.at_bound,
        covariance.degenerate,
        centres,
        widths,
    )
    fitted, loose = {}, best.likelihood.regions.undetermined if best.likelihood.regions else ()
    for index, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        value, error, fixed, at_bound, degenerate, centre, width = row
        lacking = "fixed" if fixed else "at a bound" if at_bound else "degenerate" if degenerate else None
        lacking = why_fixed.get(parameters.names[index], lacking)
        if best.idle[index] and not fixed:
            lacking = "its member of the envelope was not chosen"
        is_profiled = len(best.in_corners) and (index in best.in_corners or index in parameters.pois)
        source = _IN_CORNER if is_profiled else None
        ends = intervals.get(index, ProfileEnds(None, None, None))
        fitted[parameters.names[index]] = FittedParameter(
            value=value,
            error=None if lacking else error,
            lower=ends.lower,
            upper=ends.upper,
            gaps=ends.gaps,
            at_bound=at_bound,
            fixed=fixed,
            undetermined=parameters.names[index] in loose,
            reason="; ".join(filter(None, (lacking or source, ends.reason))) or None,
            pull=(value - centre) / width if width and not fixed else None,
            constraint=error / width if width and not lacking else None,
        )
    return fitted


def _correlation(best: Minimum, full: bool) -> Correlation:
    parameters, covariance = best.likelihood.parameters, best.covariance
    kept = np.flatnonzero((covariance.errors > 0) & ~covariance.degenerate & ~best.at_bound)
    reason = None
    if len(kept) > MOST_CORRELATED and not full:
        reason = (
            f"{MOST_CORRELATED} of {len(kept)} parameters are shown; {option('full_correlation')} gives all"
        )
        matter = 2.0 * ~parameters.per_bin[kept]
        for poi in set(parameters.pois).intersection(kept.tolist()):
            matter += np.abs(covariance.column(poi)[kept]) / covariance.errors[kept] / covariance.errors[poi]
        kept = np.sort(kept[np.argsort(-matter, kind="stable")[:MOST_CORRELATED]])
    matrix = covariance.between(kept, kept) / covariance.errors[kept] / covariance.errors[kept, None]
    names = [parameters.names[index] for index in kept]
    return Correlation(names=names, matrix=(np.clip(matrix, -1, 1).round(12) + 0.0).tolist(), reason=reason)


def _yields(best: Minimum, parameters: Parameters) -> list[ChannelYields]:
    """`parameters` has the nominal values, with the signal that a blind fit leaves out."""
    likelihood = best.likelihood.whole.with_parameters(parameters)
    widths = likelihood.constraints.priors(best.data.aux, len(parameters))[1]
    prior = Covariance.independent(widths * ~parameters.fixed)
    before, projected, in_gaps = likelihood.predict(parameters.start, prior), {}, {}
    if any(term.family == "shapes" for term in likelihood.terms):
        from hepstat_cli.inference.fit.projections import agreement_of, projected_channels, yields_in_gaps

        projected, in_gaps = projected_channels(best), yields_in_gaps(best)
    strengths = [poi for poi in parameters.pois if not widths[poi]]
    channels = []
    for prefit, structure, postfit in zip(
        before, likelihood.structure(), likelihood.predict(best.x, best.covariance), strict=True
    ):
        is_signal = [
            bool(sample.filled.any()) and any(poi in sample.parameters for poi in strengths)
            for sample in structure.samples
        ]
        used = [*(sample.parameters for sample in structure.samples), structure.parameters]
        reasons = [_why_no_prefit(parameters, each) for each in used]
        projections = []
        for name, term in projected.get(postfit.channel, {}).items():
            stages = ((parameters.start, prior), (best.x, best.covariance))
            one, other = (term.predict(x, term.observed, parameters.fixed, spread)[0] for x, spread in stages)
            seen = _channel(one, other, is_signal, reasons)
            projections.append(replace(seen, name=name, goodness_of_fit=agreement_of(best, term)))
        whole = _channel(prefit, postfit, is_signal, reasons)
        if postfit.channel in in_gaps:
            pairs = zip([*whole.samples, whole.total], in_gaps[postfit.channel], strict=True)
            *samples, total = (replace(sample, in_gaps=events) for sample, events in pairs)
            whole = replace(whole, samples=samples, total=total)
        among = _among_backgrounds(whole, prefit, postfit)
        channels.append(replace(whole, projections=projections or None, background_covariance=among))
    if best.likelihood.regions:
        from hepstat_cli.inference.fit.unfitted import marked

        return marked(channels, best)
    return channels


def _channel(
    prefit: Prediction, postfit: Prediction, is_signal: list[bool], reasons: list[str | None]
) -> ChannelYields:
    """`reasons` say why each sample, and then their total, has no yield before the fit."""
    names = [*postfit.samples, "total"]
    rows = zip(names, _rows(prefit), _rows(postfit), [*is_signal, False], reasons, strict=True)
    *samples, total = (
        SampleYield(name=n, prefit=None if why else a, postfit=b, signal=signal, reason=why)
        for n, a, b, signal, why in rows
    )
    return ChannelYields(
        name=postfit.channel,
        data=postfit.data.tolist(),
        samples=samples,
        total=total,
        edges=postfit.edges,
        positions=postfit.positions,
        data_errors=None if postfit.data_errors is None else postfit.data_errors.tolist(),
        trials=None if postfit.trials is None else postfit.trials.tolist(),
        gaps=postfit.gaps,
    )


def _among_backgrounds(channel: ChannelYields, *stages: Prediction) -> BackgroundCovariance | None:
    rows = [number for number, sample in enumerate(channel.samples) if not sample.signal]
    if len(rows) < 2 or channel.positions:
        return None
    blocks = (each.covariance[np.ix_(rows, rows)] for each in stages if each.covariance is not None)
    before, after = (each.tolist() if np.isfinite(each).all() else None for each in blocks)
    samples = [channel.samples[row] for row in rows]
    before = before if all(each.prefit for each in samples) else None
    return BackgroundCovariance(samples=[each.name for each in samples], prefit=before, postfit=after)


def _why_no_prefit(parameters: Parameters, used: Index) -> str | None:
    guessed = [parameters.names[index] for index in used[parameters.guessed[used]]]
    return f"there is no pre-fit yield without a nominal value for {listed(guessed)}" if guessed else None


def _rows(prediction: Prediction) -> list[Yield]:
    assert prediction.errors is not None
    values = np.vstack([prediction.yields, prediction.yields.sum(axis=0)]).tolist()
    return [
        Yield(value=sum(bins), error=errors[-1], bins=bins, bin_errors=errors[:-1])
        for bins, errors in zip(values, prediction.errors.tolist(), strict=True)
    ]
