"""Named formulas of parameters, and Gaussian terms on formulas: couplings and effective field theories."""

import math
from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from hepstat_cli.api.inputs.options import ParameterOptions
from hepstat_cli.api.options.access import parsed_by_name, parsed_each
from hepstat_cli.errors import UsageError, in_option, listed, option
from hepstat_cli.inference.fit.derive import Requested
from hepstat_cli.likelihood import Parameters
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.config import Config, FormulaConstraint, Settings
from hepstat_cli.spec.conventions import measured_parameter
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.workspace import BIN_POSITION
from hepstat_cli.syntax.formula import Formula, parse_formulas, parse_named_formula, quoted
from hepstat_cli.syntax.quantities import Quantity, parse_quantity


def with_formulas(spec: ModelSpec, options: ParameterOptions) -> ModelSpec:
    """The model with its definitions, and then with its constraints."""
    if definitions := parsed_by_name(options, "define", parse_named_formula):
        with in_option("define"):
            spec = _defined(spec, definitions)
    if constraints := parsed_each(options, "constrain", _constraint):
        with in_option("constrain"):
            spec = _constrained(spec, constraints)
    return spec


def _constrained(spec: ModelSpec, constraints: list[FormulaConstraint]) -> ModelSpec:
    """A free nuisance on its own gets an ordinary constraint, so that it has a pull, and a prior in toys."""
    model, config = compile_model(spec.first() if isinstance(spec, SignalGrid) else spec), spec.config
    parameters = model.parameters
    taken = parameters.holding(*parameters.pois, *model.constraints.index.tolist())
    free = {parameters.names[index]: index for index in np.flatnonzero(~taken).tolist()}
    for each in constraints:
        _require_known(Formula(each.formula), [*parameters.names, *(config.derived or {})])
        if (index := free.pop(name := each.formula.strip("`"), None)) is None:
            config = config.constrained(each)
            continue
        lower, upper = (
            end if math.isfinite(end) else None
            for end in (parameters.lower[index].item(), parameters.upper[index].item())
        )
        measured = Quantity(each.value, each.error, each.error_below or each.error)
        config = config.updated(measured_parameter(name, measured, (lower, upper)))
    return spec.with_config(config)


def derived_formulas(options: Mapping[str, object], config: Config) -> Requested | None:
    """What `derive` asks for. A name alone is a parameter, or a formula that the model defines."""

    def named(text: str) -> tuple[str, Formula]:
        return parse_named_formula(text) if "=" in text else (text.strip(), Formula(quoted(text.strip())))

    if not (formulas := parsed_by_name(options, "derive", named)):
        return None
    used = [name for formula in formulas.values() for name in formula.names]
    return Requested(formulas, parse_formulas(config.derived or {}, used))


def regularised(config: Config, width: float) -> Config:
    """With Σ((μᵢ₋₁ − 2μᵢ + μᵢ₊₁)/width)² as its only penalty: over the true bins, or else over the POIs."""
    names = [quoted(name) for name in (config.spectrum.pois if config.spectrum else config.pois)]
    if len(names) < 3:
        raise UsageError(f"{option('regularise')} needs at least three true bins or parameters of interest")
    bends = (f"{a} - 2*{b} + {c}" for a, b, c in zip(names, names[1:], names[2:], strict=False))
    measured = [each for each in config.constraints or () if not each.penalty]
    penalties = (FormulaConstraint(text, error=width, penalty=True) for text in bends)
    return replace(config, constraints=[*measured, *penalties])


def _constraint(text: str) -> FormulaConstraint:
    formula, _, written = text.rpartition("=")
    if not formula.strip() or not (measured := parse_quantity(written)).has_error:
        raise UsageError(f"{text!r} is not of the form FORMULA=VALUE+-ERROR")
    if min(measured.plus, measured.minus) <= 0:
        raise UsageError(f"in {text!r}, an error is zero", f"{option('define')} makes a relation exact")
    below = None if measured.is_symmetric else measured.minus
    return FormulaConstraint(formula.strip(), measured.value, measured.plus, below)


def _require_known(formula: Formula, known: Collection[str]) -> None:
    if not formula.names:
        raise UsageError(f"{formula.text!r} uses no parameter")
    if unknown := [name for name in formula.names if name not in known]:
        raise UsageError(f"there is no parameter {unknown[0]!r}", f"there are {listed(known)}")


def _defined(spec: ModelSpec, definitions: Mapping[str, Formula]) -> ModelSpec:
    """A definition replaces the parameter of its name. The new names behind those become free parameters."""
    one = spec.first() if isinstance(spec, SignalGrid) else spec
    model, config = compile_model(one), spec.config
    before, old = model.parameters, one.config.derived or {}
    for index in (index for index in model.constraints.index if before.names[index] in definitions):
        cause = f"{before.names[index]!r} has a constraint, which a formula in its place would lose"
        raise UsageError(cause, f"tie it to the formula with {option('constrain')}")
    for name in (name for name, own in zip(before.names, before.per_bin, strict=True) if own):
        if name in definitions or name.rpartition("[")[0] in definitions:
            raise UsageError(f"{name!r} is a per-bin parameter, and cannot be a formula")
    # Those that a yield's formula uses are in the model already.
    texts = {
        name: f.text
        for name, f in definitions.items()
        if old.get(name) not in (f.text, f.renamed(BIN_POSITION))
    }
    replaced = [name for name in texts if name in before.names or name in old]
    acting = parse_formulas(old | texts, replaced)
    new = [name for name in _inputs(acting) if name not in before.names]
    for name, formula in parse_formulas(old | texts, list(texts)).items():
        # Otherwise a misspelt name would leave the model as it was.
        if name in texts and (unknown := set(formula.names) - {*before.names, *new, *old, *texts}):
            cause = f"{name!r} replaces no parameter, and there is no parameter {min(unknown)!r}"
            raise UsageError(cause, f"there are {listed([*before.names, *new])}")
    starts = _starts(acting, new, before)
    is_guessed = any(before.guessed[before.index(name)] for name in replaced if name not in old)
    declared = [
        Settings(name, None if is_guessed else [starts[name]], [(None, None)])
        for name in new
        if not config.settings(name).inits
    ]
    pois: list[str] = []
    for poi in config.pois:
        behind = _inputs(parse_formulas(old | texts, [poi])) if poi in texts else [poi]
        pois += [
            name
            for name in behind
            if name in config.pois or (name in new and not config.settings(name).constraint)
        ]
    kept = [each for each in config.parameters if each.name not in texts]
    config = replace(config, parameters=kept, derived=(config.derived or {}) | texts)
    return spec.with_config(config.updated(*declared).with_pois(list(dict.fromkeys(pois))))


def _inputs(formulas: Mapping[str, Formula]) -> list[str]:
    """The parameters that the formulas use."""
    return list(
        dict.fromkeys(name for each in formulas.values() for name in each.names if name not in formulas)
    )


def _starts(formulas: Mapping[str, Formula], new: list[str], before: Parameters) -> dict[str, float]:
    """1 for a new parameter, or 0 if that keeps the replaced ones nearer their nominal values.

    So couplings start at 1 and Wilson coefficients at 0.
    """
    nominal = dict(zip(before.names, before.start.tolist(), strict=True))

    def distance(starts: dict[str, float]) -> float:
        values = nominal | starts
        for name, formula in formulas.items():
            values[name] = float(formula(values))
        total = sum(abs(values[name] - nominal.get(name, values[name])) for name in formulas)
        return total if math.isfinite(total) else math.inf

    best = min(dict.fromkeys(new, 1.0), dict.fromkeys(new, 0.0), key=distance)
    for name in new:
        best = min(best, best | {name: 1 - best[name]}, key=distance)
    return best
