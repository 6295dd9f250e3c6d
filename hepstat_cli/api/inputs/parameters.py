"""The options that act on any model once it is read: signals, rates, parameters and Asimov data."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain
from typing import TypeVar, cast

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.options import (
    MaskOptions,
    ParameterOptions,
    RateOptions,
    ReadingOptions,
    SignalOptions,
)
from hepstat_cli.api.options.access import (
    given,
    only_with,
    parsed,
    parsed_by_name,
    parsed_each,
    refuse,
    texts,
)
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, in_option, listed, located, option
from hepstat_cli.readers.files import open_input
from hepstat_cli.spec.config import SAVED_FIT, Settings
from hepstat_cli.spec.conventions import log_normal
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.regions import awaits_data
from hepstat_cli.spec.workspace import NormSysData, Workspace
from hepstat_cli.syntax.assignments import split_assignment, split_list, split_optional_value
from hepstat_cli.syntax.names import family_of, require_matching
from hepstat_cli.syntax.quantities import parse_error, parse_number, plain_signs
from hepstat_cli.syntax.ranges import parse_range

T = TypeVar("T")
_ALL_CONSTRAINED = "systematics"


def finished(document: Document, options: ReadingOptions) -> Document:
    """The document after the options that act on any model."""
    piped = document
    if given(options, SignalOptions):
        document = with_signals(document, options)
    if given(options, RateOptions):
        document = document.with_spec(with_rates(document.spec, options))
    if options["integrate_bins"]:
        document = document.with_spec(_with_integrated_bins(document.spec))
    document, notes = with_parameters(document, options, piped), journal.current()
    if on_model := notes.on_model:
        notes.on_model = None
        on_model(document)
    return document


def _with_integrated_bins(spec: ModelSpec) -> ModelSpec:
    from hepstat_cli.spec.joint import JointModel, parts_of
    from hepstat_cli.spec.parametric import ParametricModel

    parts = [
        each.with_integrated_bins() if isinstance(each, ParametricModel) else each for each in parts_of(spec)
    ]
    if parts == parts_of(spec):
        raise UsageError(
            f"{option('integrate_bins')} does not apply, as no shape is taken at the centres of bins"
        )
    return JointModel.of(spec.config, parts) if isinstance(spec, JointModel) else parts[0]


def with_parameters(document: Document, options: ParameterOptions, piped: Document | None = None) -> Document:
    """The document with its model changed as the options say. This ends the reading of the model.

    `piped` is the document before any edit, which may hold a fit.
    """
    journal.current().about_model = len(journal.current().caveats)
    if not given(options, ParameterOptions):
        return document
    from hepstat_cli.likelihood.compile import parameters_of

    only_with(options, "postfit", "asimov")
    piped = piped or document
    if given(options, ("define", "constrain")):
        from hepstat_cli.api.inputs.formulas import with_formulas

        document = document.with_spec(with_formulas(document.spec, options))
    if given(options, ("fix_from", "constrain_from")):
        from hepstat_cli.api.inputs.earlier_fits import with_earlier_fits

        document = document.with_spec(with_earlier_fits(document.spec, options))
    if given(options, ParameterOptions, but=(MaskOptions, "asimov", "postfit")):
        with located(document.origin):
            names = parameters_of(document.spec).names
        fixing = partial(_fixed, document.spec, piped, cast("str | None", dict(options).get("point")))
        freed, fixed = _settings(options, "range", names, _freed), _settings(options, "fix", names, fixing)
        config = document.spec.config.updated(*freed, *fixed)
        if patterns := texts(options, "poi"):
            is_none = patterns == ["none"] and "none" not in names
            config = replace(config, tests_first=False).with_pois(
                [] if is_none else chosen_pois(patterns, names)
            )
        if options["regularise"] is not None:
            from hepstat_cli.api.inputs.formulas import regularised

            config = regularised(config, options["regularise"])
        document = document.with_spec(document.spec.with_config(config))
    if given(options, MaskOptions):
        from hepstat_cli.api.inputs.regions import with_regions

        document = with_regions(document, options)
    if (strength := options["asimov"]) is None:
        refuse(options, "inject", f"without {option('asimov')}")
        return document
    values = dict.fromkeys(document.spec.config.pois, strength)
    if "inject" in options:
        from hepstat_cli.api.inputs.injection import with_injection

        injected, spec = with_injection(document.spec, options)
        values, document = values | injected, document.with_spec(spec)
    return with_asimov_data(document, values, options["postfit"], piped)


def with_asimov_data(
    document: Document, values: dict[str, float], postfit: bool = False, piped: Document | None = None
) -> Document:
    """With the data expected at `values`. With `postfit`, other parameters are at their fit."""
    from hepstat_cli.fitting.asimov import with_expected_data

    with located(document.origin):
        if postfit and not awaits_data(document.spec):
            from hepstat_cli.api.inputs.earlier_fits import fit_in
            from hepstat_cli.fitting.postfit import with_postfit_data

            # An edit that only frees a parameter leaves the fit as the user meant it.
            is_same = piped and piped.spec.with_config(document.spec.config) == document.spec
            fit = fit_in(piped, None) if piped and is_same else None
            fitted = fit and {name: each.value for name, each in fit.parameters.items()}
            spec = with_postfit_data(document.spec, values, fitted or {})
        else:
            spec = with_expected_data(document.spec, values)
    # The earlier warnings go too, since they may tell of the data.
    return Document(provenance=document.provenance, model=spec, asimov=True, origin=document.origin)


def chosen_pois(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    """The parameters that the patterns match, once each and in the patterns' order."""
    with in_option("poi"):
        return list(dict.fromkeys(chain(*(require_matching(each, names, "parameter") for each in patterns))))


def by_parameter(values: dict[str, T], names: Collection[str], keyword: str) -> dict[str, T]:
    """An option's values under the model's own names. Each key must match a parameter of its own."""
    found: dict[str, T] = {}
    with in_option(keyword):
        for pattern, value in values.items():
            name, *others = matches = require_matching(pattern, names, "parameter")
            if others or name in found:
                raise UsageError(f"{pattern!r} matches {listed(matches)}", "name each parameter once")
            found[name] = value
    return found


def _settings(
    options: ParameterOptions, keyword: str, names: Collection[str], parse: Callable[..., list[Settings]]
) -> Iterable[Settings]:
    """What an option sets. Where patterns overlap, the narrower comes last, and so wins."""

    def named(text: str) -> tuple[str, list[Settings]]:
        settings = parse(names, text)
        return ", ".join(each.name for each in settings), settings

    return chain(*sorted(parsed_by_name(options, keyword, named).values(), key=len, reverse=True))


def _freed(names: Collection[str], text: str) -> list[Settings]:
    pattern, ends = split_assignment(text, "NAME=FROM:TO")
    low, high = (end if math.isfinite(end) else None for end in parse_range(ends))
    matches = require_matching(pattern, names, "parameter")
    return [Settings(name, bounds=[(low, high)], fixed=False, firm=True) for name in matches]


def _fixed(
    spec: ModelSpec, piped: Document, point: str | None, names: Collection[str], text: str
) -> list[Settings]:
    pattern, value = split_optional_value(text)
    groups = {each: _in_group(spec, each, names) for each in split_list(pattern)}
    patterns = (
        [name for each, own in groups.items() for name in own or [each]] if any(groups.values()) else pattern
    )
    chosen = require_matching(patterns, dict.fromkeys(names), "parameter")
    if value is not None:
        # A value that is typed no longer tells of the data.
        told = {
            each.name: ()
            for each in spec.config.parameters
            if each.from_data and (not each.auxdata or SAVED_FIT in each.from_data)
        }
        return [
            Settings(name, [parse_number(value)], fixed=True, from_data=told.get(name)) for name in chosen
        ]
    from hepstat_cli.api.inputs.earlier_fits import at_fitted_values, fit_in

    return at_fitted_values(piped, fit_in(piped, point), chosen)


def _in_group(spec: ModelSpec, name: str, names: Collection[str]) -> list[str]:
    """The members of a group, unless a parameter has its name. "systematics" has all constrained ones."""
    if name in names:
        return []
    model = spec.first() if isinstance(spec, SignalGrid) else spec
    if members := set((model.config.groups or {}).get(name, ())):
        return [each for each in names if each in members or family_of(each) in members]
    if name != _ALL_CONSTRAINED:
        return []
    from hepstat_cli.likelihood.compile import compile_model

    likelihood = compile_model(model)
    constrained = (likelihood.parameters.names[index] for index in sorted(likelihood.constraints.index))
    return [each for each in constrained if each not in spec.config.pois]


def with_signals(document: Document, options: ReadingOptions) -> Document:
    """The document with its model as the background of a table's signals, and then cut down to one point."""
    spec = document.spec
    if (table := parsed(options, "signals", str)) is not None:
        from hepstat_cli.api.inputs.templates import template_rules
        from hepstat_cli.readers.points.signal_table import read_signal_grid

        if not isinstance(spec, Workspace):
            cause = f"{option('signals')} does not apply to this kind of model"
            raise UsageError(cause, "it needs one with samples in bins")
        spec = read_signal_grid(open_input(table), spec, texts(options, "axes"), template_rules(options))
    else:
        refuse(options, "axes", f"without {option('signals')}")
    if options["point"] is not None:
        if not isinstance(spec, SignalGrid):
            raise UsageError(f"{option('point')} does not apply without a patchset or a grid")
        spec = spec.workspace(spec.point(options["point"]))
    return document.with_spec(spec)


def with_rates(spec: ModelSpec, options: RateOptions) -> ModelSpec:
    """The model with rate errors and free normalisations."""
    from hepstat_cli.editing.rates import with_free_normalisation, with_rate_error

    errors = parsed_each(options, "norm_syst", _rate_error)

    def edited(workspace: Workspace) -> Workspace:
        for error in errors:
            workspace = with_rate_error(workspace, *error)
        for pattern in texts(options, "float"):
            workspace = with_free_normalisation(workspace, pattern)
        return workspace

    if isinstance(spec, Workspace | SignalGrid):
        return edited(spec) if isinstance(spec, Workspace) else spec.edited(edited)
    from hepstat_cli.readers.shapes.rates import with_yield_error
    from hepstat_cli.spec.parametric import ParametricModel

    if not isinstance(spec, ParametricModel):
        refuse(options, RateOptions, "to this kind of model; give it to each part, before combine")
        return spec
    refuse(options, "float", "to a fit of functions, where a yield that is not given floats")
    for error in errors:
        spec = with_yield_error(spec, *error)
    return spec


def split_systematic(text: str, form: str) -> tuple[str, list[str], str]:
    """NAME[:SAMPLE,…]=VALUE as its parts. No sample means all."""
    front, value = split_assignment(text, form)
    name, colon, samples = front.partition(":")
    patterns = split_list(samples) if colon else ["*"]
    if not name.strip() or not all(patterns):
        raise UsageError(f"{text!r} is not of the form {form}")
    return name.strip(), patterns, value


def _rate_error(text: str) -> tuple[str, list[str], NormSysData]:
    name, samples, value = split_systematic(text, "NAME[:[CHANNEL/]SAMPLE]=10%")
    if any("/" in each for each in samples):
        # As in SR,CR/top, a comma may stand between channels.
        samples = [",".join(samples)]
    size, plain = parse_error(value), plain_signs(value)
    if not size.has_error:
        raise UsageError(f"{value!r} is not a relative error such as 10%, 0.1 or +6%-4%")
    if "%" not in plain and max(size.plus, size.minus) >= 1:
        raise UsageError(f"{value!r} could be a factor or a percentage", "write it as in 10%")
    if not size.is_symmetric and size.minus >= 1:
        raise UsageError(f"in {value!r}, the yield cannot fall by 100% or more")
    factors = log_normal(size)
    # A leading minus makes the yield fall as the parameter rises.
    return name, samples, NormSysData(factors.lo, factors.hi) if plain.startswith("-") else factors
