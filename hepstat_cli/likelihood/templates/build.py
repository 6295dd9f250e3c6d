"""From a workspace to its likelihood."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, located
from hepstat_cli.likelihood.parameter_table import tabulate
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.regions import Regions
from hepstat_cli.likelihood.templates.bin_factors import uses_in
from hepstat_cli.likelihood.templates.declare import (
    CompiledChannel,
    SampleCache,
    compile_sample,
    declare_parameters,
)
from hepstat_cli.likelihood.templates.term import TemplateTerm
from hepstat_cli.likelihood.templates.validate import check_layout
from hepstat_cli.likelihood.term import Prediction, Term, TermData
from hepstat_cli.spec.workspace import BIN_POSITION, Observation, Workspace

if TYPE_CHECKING:
    from hepstat_cli.syntax.formula import Formula


def build(spec: Workspace, cache: SampleCache | None = None) -> Likelihood:
    """Check and compile a workspace. Workspaces that share Sample objects can share a `cache`."""
    check_layout(spec)
    channels = _compile_channels(spec, {} if cache is None else cache)
    formulas = _formulas(spec, channels)
    in_formulas = [name for formula in formulas.values() for name in formula.names]
    in_formulas = [name for name in in_formulas if name not in BIN_POSITION.values()]
    table = declare_parameters(channels, spec.config, in_formulas)
    parameters, constraints, aux = tabulate(table, spec.config.pois)
    numbers = {name: number for number, name in enumerate(parameters.names)}
    if spec.config.constraints:
        from hepstat_cli.likelihood.formula_constraints import constrained_names

        tied = [numbers[name] for name in constrained_names(spec.config) if name in numbers]
        for channel in channels:
            channel.per_bin[:] = [replace(m, tied=np.isin(m.parameters, tied)) for m in channel.per_bin]
    observed, terms = {observation.name: observation.data for observation in spec.observations}, []
    for kind, own in _by_kind(channels):
        term = kind(own, formulas, numbers, len(parameters))
        if observed:
            counts = np.concatenate([observed[channel.spec.name] for channel in own], dtype=float)[None]
        else:
            (counts,) = term.expected(parameters.start_at(dict.fromkeys(spec.config.pois, 0.0))[None])
        terms.append((term, (counts,)))
    whole = Likelihood(parameters, constraints, terms, aux, bool(observed))
    if not any(each.masked or each.blinded for each in spec.channels):
        return whole
    fitted = _fitted_terms(whole, formulas)
    return Likelihood(parameters, constraints, fitted, aux, bool(observed)).with_regions(Regions(spec, terms))


def _fitted_terms(whole: Likelihood, formulas: dict[str, "Formula"]) -> list[tuple[Term, TermData]]:
    """Without the masked and the blinded bins."""
    from hepstat_cli.likelihood.templates.regions import NOTHING, fitted_parts

    terms: list[tuple[Term, TermData]] = []
    for term, (counts,) in whole.shares(whole.observed):
        assert isinstance(term, TemplateTerm)
        each_own = np.split(counts[0], np.cumsum([channel.spec.bins for channel in term.channels])[:-1])
        parts = [part for pair in zip(term.channels, each_own, strict=True) for part in fitted_parts(*pair)]
        if any(name == NOTHING for channel, _ in parts for name, _ in channel.named):
            from hepstat_cli.syntax.formula import Formula

            formulas = formulas | {NOTHING: Formula("0")}
        if parts:
            fitted = type(term)([channel for channel, _ in parts], formulas, term.numbers, term.size)
            terms.append((fitted, (np.concatenate([own for _, own in parts])[None],)))
    return terms


def _by_kind(channels: list[CompiledChannel]) -> list[tuple[type[TemplateTerm], list[CompiledChannel]]]:
    """The channels of Poisson counts and those of binomial ones, each with their kind of term."""
    if not (binomial := [each for each in channels if each.spec.trials]):
        return [(TemplateTerm, channels)]
    from hepstat_cli.likelihood.templates.binomial import BinomialTerm

    poisson = [each for each in channels if not each.spec.trials]
    used = (
        {k for c in own for each in c.per_bin for k in each.parameters.tolist()}
        for own in (poisson, binomial)
    )
    if set.intersection(*used) - {-1}:
        raise InputError("Poisson and binomial channels cannot share a per-bin parameter")
    return [(kind, own) for kind, own in ((TemplateTerm, poisson), (BinomialTerm, binomial)) if own]


def with_expected_data(spec: Workspace, values: dict[str, float]) -> Workspace:
    """The workspace with its observations replaced by their expectation at these parameter values."""
    # A start that makes one bin's count possible is no nominal value, and would tell of that count.
    lifted = {
        each.name
        for each in spec.config.parameters
        if "".join(each.from_data or ()).endswith("]") and not each.fixed
    }
    spec = spec.with_config(
        replace(spec.config, parameters=[each for each in spec.config.parameters if each.name not in lifted])
    )
    likelihood = build(spec).whole
    return observing(spec, likelihood.predict(likelihood.parameters.start_at(values)))


def observing(spec: Workspace, predictions: Iterable[Prediction]) -> Workspace:
    """The workspace with what is predicted for its channels as their data, of which none is then blinded."""
    observations, channels = [], {each.name: replace(each, blinded=None) for each in spec.channels}
    for prediction in (each for each in predictions if each.channel in channels):
        total = prediction.yields.sum(axis=0)
        if not (total >= 0).all():
            place = f"channel {prediction.channel!r}: bin {total.argmin()}"
            raise InputError("the expectation is negative", place=place)
        observations.append(Observation(prediction.channel, total.tolist()))
    return replace(spec, channels=list(channels.values()), observations=observations)


def _compile_channels(spec: Workspace, cache: SampleCache) -> list[CompiledChannel]:
    channels = []
    for channel in spec.channels:
        samples = []
        for sample in channel.samples:
            with located(f"channel {channel.name!r}: sample {sample.name!r}"):
                samples.append(compile_sample(sample, channel.bins, cache))
        channels.append(CompiledChannel(channel, samples, [], uses_in(channel)))
    return channels


def _formulas(spec: Workspace, channels: list[CompiledChannel]) -> dict[str, "Formula"]:
    """The derived quantities that the samples use, stretched morphing parameters among them."""
    samples = [sample for channel in channels for sample in channel.samples]
    stretched = {name: text for sample in samples for name, text in sample.stretched.items()}
    if not spec.config.derived and not stretched:
        return {}
    from hepstat_cli.syntax.formula import parse_formulas

    used = dict.fromkeys(name for sample in samples for name, _ in sample.kinds)
    used |= dict.fromkeys(name for channel in channels for name, _ in channel.named)
    return parse_formulas((spec.config.derived or {}) | stretched, [*used, *stretched])
