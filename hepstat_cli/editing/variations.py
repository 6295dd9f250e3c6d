"""Pruning and symmetrising systematic variations."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing import parts
from hepstat_cli.editing.select import Selection, systematics_of
from hepstat_cli.errors import listed
from hepstat_cli.likelihood.templates.declare import template_shifts
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.config import Config
from hepstat_cli.spec.workspace import HistoSys, Modifier, NormSys, NormSysData, Sample, Workspace
from hepstat_cli.syntax.names import require_matching


def prune(workspace: Workspace, threshold: float) -> Workspace:
    """Without the rate and shape variations that move no bin of their sample by that fraction of it."""
    config = workspace.config
    # These have no unit Gaussian about 0, so a small effect at ±1 does not make them negligible.
    exempt = {*config.pois, *(config.derived or {})} | {
        each.name
        for each in config.parameters
        if any(each.inits or ()) or any(each.auxdata or ()) or each.sigmas or each.constraint == "none"
    }

    def kept(sample: Sample, modifier: Modifier) -> Modifier | None:
        if isinstance(modifier, NormSys):
            is_small = max(abs(modifier.data.hi - 1), abs(modifier.data.lo - 1)) < threshold
        elif isinstance(modifier, HistoSys):
            is_small = all(
                varied == nominal or abs(modifier.scale * (varied - nominal)) < threshold * abs(nominal)
                for side in modifier.templates
                for varied, nominal in zip(side, sample.data, strict=True)
            )
        else:
            return modifier
        return None if is_small and modifier.name not in exempt else modifier

    pruned = parts.map_modifiers(workspace, kept, ("prune", threshold, *sorted(exempt)))
    before, after = (len(list(parts.modifiers_of(each))) for each in (workspace, pruned))
    left = set(parts.parameter_names(pruned))
    gone = [name for name in parts.parameter_names(workspace) if name not in left]
    wholly = f"; nothing is left of {listed(gone)}" if gone else ""
    journal.remark(f"pruned {before - after} of {before} modifiers{wholly}")
    return parts.without_leftovers(workspace, pruned)


def named_systematics(workspace: Workspace, patterns: Sequence[str]) -> frozenset[str]:
    """The systematics that globs, or names of groups, stand for."""
    names = systematics_of(workspace)
    spelt_out = Selection(patterns).with_groups(workspace.config, names).keep
    return frozenset(require_matching(spelt_out, names, "systematic"))


def symmetrise(workspace: Workspace, patterns: Sequence[str]) -> Workspace:
    """With each variation's two sides mirroring one another."""
    names = named_systematics(workspace, patterns)
    with np.errstate(divide="ignore", invalid="ignore"):
        edited = parts.map_samples(workspace, lambda _, s: _symmetrised(s, names), ("symmetrise", names))
    return edited.with_config(with_symmetric_constraints(workspace.config, names))


def with_symmetric_constraints(config: Config, names: Collection[str]) -> Config:
    """With the two widths of these parameters' Gaussians replaced by their mean."""
    parameters = list(config.parameters)
    for number, each in enumerate(parameters):
        if each.name in names and each.sigmas_below:
            mean = np.mean([each.sigmas or [1.0], each.sigmas_below], axis=0)
            parameters[number] = replace(each, sigmas=mean.tolist(), sigmas_below=None)
    return replace(config, parameters=parameters)


def _symmetrised(sample: Sample, names: Collection[str]) -> Sample:
    nominal = np.array(sample.data)
    # A systematic's rate and shape are judged together, so that they keep their relative sign.
    effects: dict[str, Array] = {}
    for each in sample.modifiers:
        if isinstance(each, NormSys | HistoSys) and each.name in names:
            shifts = _shifts(each, sample)
            in_events = shifts * nominal if isinstance(each, NormSys) or sample.morph == "log" else shifts
            effects[each.name] = effects.get(each.name, 0) + in_events

    def mirrored(modifier: Modifier) -> Modifier:
        if not isinstance(modifier, NormSys | HistoSys) or modifier.name not in names:
            return modifier
        shift = _weights(*effects[modifier.name]) @ _shifts(modifier, sample)
        if isinstance(modifier, NormSys):
            return replace(modifier, data=NormSysData(*np.exp([shift[0], -shift[0]]).tolist()))
        sides = np.array([shift, -shift])
        if sample.morph == "log":
            return modifier.treated(*(nominal * np.exp(sides)).tolist())
        # Mirroring must not make a negative yield out of templates that had none.
        least = np.min([sample.data, *modifier.templates], axis=0).clip(max=0)
        return modifier.treated(*np.maximum(nominal + sides, least).tolist())

    return replace(sample, modifiers=list(map(mirrored, sample.modifiers)))


def _shifts(modifier: NormSys | HistoSys, sample: Sample) -> Array:
    """Up and down, (2, bins or 1), on the scale on which the modifier is interpolated."""
    if isinstance(modifier, NormSys):
        return np.log([[modifier.data.hi], [modifier.data.lo]])
    return template_shifts(modifier.templates, np.array(sample.data), sample.morph == "log")


def _weights(up: Array, down: Array) -> Array:
    """The weights of up and down in the new shift: half their difference if opposite, else the larger."""
    if up @ down < 0:
        return np.array([0.5, -0.5])
    return np.array([1.0, 0.0] if up @ up >= down @ down else [0.0, -1.0])
