"""Parameters from an earlier fit, such as tails from simulation: fixed, or constrained by its covariance."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.api.inputs.options import ParameterOptions
from hepstat_cli.api.options.access import parsed_each
from hepstat_cli.document import Document
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.likelihood import Parameters
from hepstat_cli.likelihood.compile import parameters_of
from hepstat_cli.readers.files import open_input, split_object
from hepstat_cli.spec.config import ALL_DATA, Config, Settings
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.syntax.assignments import split_list
from hepstat_cli.syntax.formula import quoted
from hepstat_cli.syntax.names import require_matching

# A constrained parameter stays within so many errors of its value, as a template's nuisance does.
_REACH = 5.0


def with_earlier_fits(spec: ModelSpec, options: ParameterOptions) -> ModelSpec:
    """The model with the parameters that the options take from stored fits."""
    parameters, config = parameters_of(spec), spec.config
    chosen = partial(_chosen, parameters)
    fixed, constrained = (parsed_each(options, key, chosen) for key in ("fix_from", "constrain_from"))
    taken = [name for _, names in (*fixed, *constrained) for name in names]
    if twice := dict.fromkeys(name for name in taken if taken.count(name) > 1):
        raise UsageError(f"{listed(twice)} would come from an earlier fit twice", "name each parameter once")
    for fit, names in fixed:
        config = config.updated(*(Settings(n, [fit.parameters[n].value], fixed=True) for n in names))
    for fit, names in constrained:
        with located(option("constrain_from")):
            config = _constrained(config, fit, names, parameters, kind_of(spec) == "parametric")
    return spec.with_config(config)


def _chosen(parameters: Parameters, text: str) -> tuple[FitResult, list[str]]:
    """The fit in FILE:NAMES, and the parameters that those match in both it and the model."""
    name, patterns = split_object(text)
    if (file := open_input(name)).kind != "document":
        raise InputError("this is not what 'hepstat fit' writes", place=file.name)
    fit = Document.from_fields(file.fields, file.name).result(FitResult)
    if not patterns:
        raise UsageError(
            f"name the parameters to take, as in {name}:NAME", f"it has {listed(fit.parameters)}"
        )
    with located(file.name):
        found = [require_matching(each, fit.parameters, "parameter") for each in split_list(patterns)]
    for matches in found:
        if not set(matches) & set(parameters.names):
            raise UsageError(f"the model lacks {listed(matches)}", f"it has {listed(parameters.names)}")
    return fit, [
        each for each in fit.parameters if each in parameters.names and any(each in m for m in found)
    ]


def _constrained(
    config: Config, fit: FitResult, names: Sequence[str], parameters: Parameters, has_shapes: bool
) -> Config:
    """With a multivariate Gaussian constraint: x = x̂ + L·z, for unit Gaussians z and the covariance L·Lᵀ.

    L is lower triangular, so the first parameter is constrained as it stands. Each later one becomes a
    formula, with NAME_residual for the part of it that those before it leave open.
    """
    known = {name: fit.parameters[name] for name in names}
    config = config.updated(
        *(Settings(n, [each.value], fixed=True) for n, each in known.items() if each.fixed)
    )
    if not (names := [name for name in names if not known[name].fixed]):
        return config
    for name in (name for name in names if name not in fit.correlation.names):
        cause = f"{name} has no covariance in that fit ({known[name].reason or fit.correlation.reason})"
        raise InputError(cause, f"take it with {option('fix_from')}")
    # A parameter of interest must stay a parameter.
    first, *later = names = sorted(names, key=lambda name: name not in config.pois)
    for name in later:
        if name in config.pois or not has_shapes:
            cause = f"{name} cannot be constrained together with {first}"
            raise UsageError(cause, "that needs a fit of functions, and at most one parameter of interest")
    places = [fit.correlation.names.index(name) for name in names]
    values, errors = np.array([(known[name].value, known[name].error) for name in names], dtype=float).T
    try:
        root = errors[:, None] * np.linalg.cholesky(np.array(fit.correlation.matrix)[np.ix_(places, places)])
    except np.linalg.LinAlgError:
        raise InputError(f"{listed(names)} are fully correlated in that fit", "leave one out") from None
    residuals, (value, error) = [f"{name}_residual" for name in later], (float(values[0]), float(errors[0]))
    if clash := [name for name in residuals if name in parameters.names]:
        raise UsageError(f"the model already has a parameter {clash[0]}")
    units = [f"({quoted(first)} - {value!r}) / {error!r}", *map(quoted, residuals)]
    derived = {
        name: " + ".join(
            [repr(float(values[k])), *(f"{float(root[k, j])!r} * {units[j]}" for j in range(k + 1))]
        )
        for k, name in enumerate(later, 1)
    }
    measured = partial(Settings, fixed=False, constraint="gaussian")
    config = config.updated(
        measured(first, [value], auxdata=[value], sigmas=[error], sigmas_below=[error]),
        *(measured(name, [0.0], [(-_REACH, _REACH)], auxdata=[0.0], sigmas=[1.0]) for name in residuals),
    )
    kept = [each for each in config.parameters if each.name not in derived]
    return replace(config, parameters=kept, derived=(config.derived or {}) | derived or None)


def fit_in(document: Document, point: str | None) -> FitResult | None:
    """The fit that came down the pipe, if one did: of the model, or at one of its points."""
    results = next((each.results for each in document.points if each.name == point), document.results)
    with located(document.origin):
        return results.get(FitResult)


def at_fitted_values(document: Document, fit: FitResult | None, names: Sequence[str]) -> list[Settings]:
    """Settings that fix parameters where the `fit` of the piped `document` has them, if there is one."""
    if fit is None:
        if "points.fit" in document.result_keys:
            advice = f"choose one with {option('point')}, or give a value"
            raise UsageError(f"{listed(names)} has a fitted value at each point", advice)
        if any(step.arguments[:1] == ["fit"] for step in document.provenance):
            cause = f"the model has changed since its fit, so {listed(names)} is fixed at its nominal value"
            journal.warn("fit-outdated", cause)
        return [Settings(name, fixed=True) for name in names]
    if new := [name for name in names if name not in fit.parameters]:
        raise UsageError(f"the fit in the input has no {listed(new)}", "give a value, or fit again")
    if loose := [name for name in names if fit.parameters[name].undetermined]:
        raise UsageError(f"the fit in the input did not determine {listed(loose)}", "give a value")
    seen = tuple(each.name for each in fit.yields if len(each.unfitted) < len(each.data))
    source = (ALL_DATA,) if len(seen) == len(fit.yields) else seen
    found = ((name, fit.parameters[name]) for name in names)
    return [
        Settings(n, [each.value], fixed=True, from_data=None if each.fixed else source) for n, each in found
    ]
