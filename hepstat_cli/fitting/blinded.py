"""Asimov data at fitted parameters: those of any fit, or of the data that blinding has left."""

from collections.abc import Mapping
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.fitting.best_fit import best_fit
from hepstat_cli.fitting.regions import signal_strengths, started, without_signal
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import wholly_masked
from hepstat_cli.likelihood.templates.build import observing
from hepstat_cli.numerics.arrays import Array, Mask
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.workspace import Workspace

if TYPE_CHECKING:
    from hepstat_cli.spec.parametric import ParametricModel


def expecting(compiled: Likelihood, values: Mapping[str, float]) -> ModelSpec:
    """A blinded model with Asimov data at `values`, and otherwise at the open data's fit without signal."""
    model = started(compiled)
    assert compiled.regions is not None
    strengths, names = signal_strengths(model), model.parameters.names
    model, is_free = without_signal(model, strengths), ~compiled.parameters.fixed
    x, unfitted = model.parameters.start.copy(), model.parameters.fixed & is_free & ~strengths
    if model.samples():
        with journal.keeping() as notes:
            best = best_fit(model, model.observed)
        journal.repeat(notes.caveats)
        x = best.x.copy()
        if flat := listed(compress(names, best.covariance.degenerate & ~best.idle)):
            raise _undetermined(flat)
    x = np.array([values.get(*each) for each in zip(names, x.tolist(), strict=True)])
    unfitted &= [name not in values for name in names]
    unknown, spec = unfitted & model.parameters.guessed, compiled.regions.spec
    assumed = list(compress(names, unfitted & ~unknown & _in_background(spec, model, strengths)))
    for each in spec.config.parameters:
        if each.name in assumed and each.from_data == () and not each.inits:
            raise _undetermined(each.name)
    if assumed:
        journal.warn(
            "nominal-assumed", f"no open data determine {listed(assumed)}, so the nominal value is expected"
        )
    return at_point(spec, model, x, unknown, is_free & ~strengths)


def _undetermined(names: str) -> UsageError:
    cause = f"no open data determine {names}, which the expectation needs"
    return UsageError(cause, f"give a value with {option('fix', 'NAME=VALUE')}")


def _in_background(spec: ModelSpec, model: Likelihood, strengths: Mask) -> Mask:
    """The parameters of the samples that are there without signal, and are not masked whole."""
    acts, masked = np.zeros(len(strengths), dtype=bool), wholly_masked(spec)
    for seen, channel in zip(
        model.whole.predict(model.parameters.start), model.whole.structure(), strict=False
    ):
        for sample in channel.samples if seen.channel not in masked else ():
            acts[sample.parameters] |= not any(map(sample.vanishes_with, np.flatnonzero(strengths).tolist()))
    return acts


def at_point(
    spec: ModelSpec,
    model: Likelihood,
    x: Array,
    unknown: Mask,
    moved: Mask,
    source: tuple[str, ...] | None = None,
) -> ModelSpec:
    """With the main and auxiliary data that `x` expects, and with `x` as the `moved` nominal values.

    `model` is the spec's likelihood. The `unknown` parameters have no value, so the data must not need them.
    """
    names, constraints, moved = model.parameters.names, model.constraints, moved & ~unknown
    aux = dict(zip(constraints.index.tolist(), constraints.expected(x[None]).T.tolist(), strict=True))
    settings = [
        Settings(names[k], [float(x[k])], auxdata=aux.get(k), from_data=source)
        for k in np.flatnonzero(moved).tolist()
    ]
    config, whole = spec.config.updated(*settings), model.whole
    if config.constraints:
        from hepstat_cli.likelihood.formula_constraints import with_expected_values

        config = with_expected_values(config, dict(zip(names, x.tolist(), strict=True)))

    def part_at(part: Any) -> Any:
        return (
            observing(part, whole.predict(x))
            if isinstance(part, Workspace)
            else shapes_at(part, whole, x, unknown)
        )

    if kind_of(spec) != "joint":
        alone: ModelSpec = part_at(spec)
        return alone.with_config(config)
    from hepstat_cli.spec.joint import JointModel, parts_of

    return JointModel.of(config, list(map(part_at, parts_of(spec))))


@np.errstate(all="ignore")
def shapes_at(spec: "ParametricModel", whole: Likelihood, x: Array, unknown: Mask) -> "ParametricModel":
    """With Asimov data. A masked channel that needs an `unknown` parameter is left without data."""
    from hepstat_cli.likelihood.shapes.controls import Controls
    from hepstat_cli.likelihood.shapes.hidden import without_data
    from hepstat_cli.spec.parametric import PointData

    channels, every, masked = [], Controls.of(whole), wholly_masked(spec)
    for channel in spec.channels:
        own = [each for each in every if each.term.name == channel.name]
        used = (k for each in own if each.is_present(x) or not each.component.signal for k in each.columns)
        needed = listed(dict.fromkeys(whole.parameters.names[k] for k in used if unknown[k]))
        lacks_errors = bool(channel.blinded) and isinstance(channel.data, PointData)
        if (needed or lacks_errors) and channel.name in masked:
            data = without_data(channel.data, channel.masked)
            channels.append(replace(channel, data=data, blinded=channel.masked))
        elif lacks_errors:
            cause = "blinded points lose their errors too, so nothing can be expected of them"
            raise UsageError(cause, f"fit the others, or use {option('asimov', 'MU')} without blinding")
        elif needed:
            cause = f"no open data determine {needed}, which the expectation needs"
            raise UsageError(
                cause,
                f"give a value in the shape, as in mean~125, or with {option('fix', 'NAME=VALUE')}",
            )
        else:
            channels.append(replace(channel, data=own[0].term.expected_spec(x), blinded={}))
    return replace(spec, channels=channels)
