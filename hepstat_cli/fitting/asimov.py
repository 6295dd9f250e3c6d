"""A model's spec with its data replaced by their expectation. For shapes that takes a fit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.likelihood.compile import compile_model, parameters_of
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.regions import awaits_data, is_blinded

if TYPE_CHECKING:
    from hepstat_cli.likelihood import Likelihood, Parameters
    from hepstat_cli.likelihood.shapes.controls import Controls
    from hepstat_cli.spec.grid import SignalGrid
    from hepstat_cli.spec.parametric import ParametricModel
    from hepstat_cli.spec.workspace import Workspace


def with_expected_data(spec: ModelSpec, values: dict[str, float]) -> ModelSpec:
    """The model with Asimov data: the expectation at `values`, and otherwise at the nominal point.

    That of a blinded model is the fit to its remaining data, without signal.
    """
    if kind_of(spec) == "grid" and is_blinded(spec):
        return cast("SignalGrid", spec).edited(
            lambda each: cast("Workspace", with_expected_data(each, values))
        )
    if awaits_data(spec):
        from hepstat_cli.fitting.blinded import expecting

        return expecting(compile_model(spec), values)
    spec = _with_expected_events(spec, values)
    return _with_expected_constraints(spec, values) if spec.config.constraints else spec


def _with_expected_constraints(spec: ModelSpec, values: dict[str, float]) -> ModelSpec:
    """Guessed parameters are where the Asimov events alone put them."""
    from hepstat_cli.likelihood.formula_constraints import with_expected_values

    found = [parameters_of(spec)]
    if found[0].guessed.any():
        alone = spec.with_config(replace(spec.config, constraints=None))
        found.append(initialise(compile_model(alone)).parameters)
    point = {n: x for each in found for n, x in zip(each.names, each.start_at(values).tolist(), strict=True)}
    return spec.with_config(with_expected_values(spec.config, point))


def _with_expected_events(spec: ModelSpec, values: dict[str, float]) -> ModelSpec:
    match kind_of(spec):
        case "histfactory":
            from hepstat_cli.likelihood.templates import build as templates

            return templates.with_expected_data(cast("Workspace", spec), values)
        case "parametric":
            return _of_shapes(cast("ParametricModel", spec), values)
        case "grid":
            from hepstat_cli.likelihood import grid

            return grid.with_expected_data(cast("SignalGrid", spec), values)
    from hepstat_cli.spec.joint import JointModel, parts_of

    blinded = [_with_expected_events(part, values) for part in parts_of(spec)]
    # A part may have pinned starting values that it used to take from its data.
    known = set(map(id, spec.config.parameters))
    changes = [each for part in blinded for each in part.config.parameters if id(each) not in known]
    return JointModel.of(spec.config.updated(*changes), [part for each in blinded for part in parts_of(each)])


@np.errstate(all="ignore")
def _of_shapes(spec: "ParametricModel", values: dict[str, float]) -> "ParametricModel":
    """What is not given comes from a fit without the signal, so the signal's own parameters must be given."""
    from hepstat_cli.fitting.blinded import shapes_at
    from hepstat_cli.fitting.regions import started, undetermined
    from hepstat_cli.likelihood.shapes.controls import Controls
    from hepstat_cli.likelihood.shapes.term import YIELD

    def prepared(own: ModelSpec) -> "Likelihood":
        # One part of a joint model may be masked whole.
        compiled = compile_model(own)
        return started(compiled) if compiled.regions else initialise(compiled)

    model = prepared(spec)
    parameters, names = model.parameters, model.parameters.names
    signals = [each for each in Controls.of(model.whole) if each.component.signal]
    present = (each for each in signals if each.is_present(parameters.start_at(values)))
    guessed = (names[k] for each in present for k in each.columns.tolist() if parameters.guessed[k])
    bumps = (names[k] for k in _able_to_follow_a_bump(Controls.of(model), parameters))
    if from_data := dict.fromkeys(name for name in (*guessed, *bumps) if name not in values):
        raise UsageError(
            f"{option('asimov')} would take {listed(from_data)} from the data, and so unblind them",
            "give a value in the shape, as in mean=125, or mean~125 to let it float",
        )
    if strengths := {each.component.drivers.get(YIELD, "") for each in signals} & values.keys():
        absent = spec.config.updated(*(Settings(name, [0.0], fixed=True) for name in strengths))
        parameters = prepared(spec.with_config(absent)).parameters
    x, unknown = parameters.start_at(values), undetermined(model) & parameters.guessed
    channels = shapes_at(spec, model.whole, x, unknown & [name not in values for name in names]).channels
    # What is fixed at a value from the old data must not move with the new.
    kept = [
        Settings(name, [value])
        for name, value in zip(names, x.tolist(), strict=True)
        if spec.config.settings(name).fixed and not spec.config.settings(name).inits
    ]
    return replace(spec, config=spec.config.updated(*kept), channels=channels)


def _able_to_follow_a_bump(components: list["Controls"], parameters: "Parameters") -> Iterator[int]:
    """The guessed parameters of background peaks that can move, or that lie on a signal and look like it."""
    guessed, x = parameters.guessed, parameters.start[None]
    for each in (each for each in components if not each.component.signal):
        others = [other for other in components if other.place == each.place and other is not each]
        signals = [
            other.place_and_width(peak, x)
            for other in others
            for peak in other.component.node.peaks()
            if other.component.signal and not guessed[other.behind(peak.location)].any()
        ]
        for peak in each.component.node.peaks():
            # A peak that is all of the background has to describe the whole window.
            if peak.is_whole and all(other.component.signal for other in others):
                continue
            if guessed[moving := each.behind(peak.location)].any():
                yield from moving[guessed[moving]].tolist()
                continue
            place, width = each.place_and_width(peak, x)
            # A guessed width came from the data, and must not decide even this.
            width = width * (not guessed[each.behind(*peak.widths)].any())
            # Within three widths two peaks overlap, and five times as wide is no bump.
            if any(abs(place - at) < 3 * (width + size) and width < 5 * size for at, size in signals):
                yield from each.columns[guessed[each.columns]].tolist()
