"""Factors that are named bin by bin, as the shapefactor, staterror or shapesys that has their likelihood.

Those can be merged with their bins, and pyhf reads them. The parameters become `NAME[0]`, `NAME[1]`, …
"""

from collections import Counter
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from hepstat_cli.editing import parts
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.workspace import (
    BinFactors,
    Channel,
    Modifier,
    Sample,
    ShapeFactor,
    ShapeSys,
    StatError,
    Workspace,
)
from hepstat_cli.syntax.names import stem_of

_Uses = list[tuple[Channel, Sample]]


def as_families(workspace: Workspace, channels: Collection[str] | None = None) -> Workspace:
    """With the bin factors of some channels, or of all, rewritten wherever that changes no result."""
    uses: dict[tuple[str, ...], _Uses] = {}
    config, elsewhere = workspace.config, Counter(workspace.config.pois)
    for channel, sample, modifier in parts.modifiers_of(workspace):
        if isinstance(modifier, BinFactors):
            uses.setdefault(tuple(modifier.data), []).append((channel, sample))
        else:
            elsewhere[modifier.name] += 1
    if not uses:
        return workspace
    elsewhere.update(["", *(config.derived or {}), *(name for names in uses for name in names)])
    formulas = [*(config.derived or {}).values(), *(each.formula for each in config.constraints or ())]
    elsewhere.update(name for text in formulas for name in parts.formula_names(text))
    settings = {each.name: each for each in config.parameters}
    new: dict[tuple[tuple[str, ...], int], Modifier] = {}
    new_names: dict[str, str] = {}
    for names, carriers in uses.items():
        is_wanted = channels is None or any(channel.name in channels for channel, _ in carriers)
        if not is_wanted or any(elsewhere[name] > 1 for name in names):
            continue
        family = stem_of(names[0])
        while family in elsewhere:
            family += "_"
        own = [settings.get(name, Settings(name)) for name in names]
        if (found := _equivalent(family, own, carriers)) is None:
            continue
        elsewhere[family] += 1
        new |= {(names, id(sample)): each for (_, sample), each in zip(carriers, found[0], strict=True)}
        new_names |= {name: f"{family}[{number}]" for number, name in enumerate(names)}
        settings |= {each.name: each for each in found[1]}

    def rewritten(sample: Sample, modifier: Modifier) -> Modifier:
        return (
            new.get((tuple(modifier.data), id(sample)), modifier)
            if type(modifier) is BinFactors
            else modifier
        )

    config = replace(config, parameters=[each for name, each in settings.items() if name not in new_names])
    config = parts.regrouped(config, lambda name: [new_names.get(name, name)])
    return parts.map_modifiers(workspace, rewritten).with_config(config)


def _equivalent(
    family: str, own: list[Settings], carriers: _Uses
) -> tuple[list[Modifier], list[Settings]] | None:
    """Each carrier's modifier, and the settings that its defaults leave to be said."""
    kinds = {
        each.constraint or "none"
        for each in own
        if not each.fixed or each.constraint in ("gaussian", "poisson")
    }
    settings = [_departures(f"{family}[{number}]", each) for number, each in enumerate(own)]
    if kinds <= {"none"}:
        return [ShapeFactor(family)] * len(carriers), settings
    if (
        len(kinds) > 1
        or len({channel.name for channel, _ in carriers}) > 1
        or any(e.sigmas_below for e in own)
    ):
        return None
    is_count = kinds == {"poisson"}
    widths = np.array([_width(each) for each in own])
    yields = np.array([sample.data for _, sample in carriers])
    total = yields.sum(axis=0)
    # These modifiers hold a bin without events, or without an error, at 1.
    idle = [own[number] for number in np.flatnonzero((total <= 0) | (widths == 0))]
    if not all(each.fixed and each.inits in (None, [1.0]) for each in idle):
        return None
    errors = (
        np.abs(yields) * widths * np.maximum(total, 0) / np.maximum(np.linalg.norm(yields, axis=0), 1e-300)
    )
    for number, each in enumerate(own):
        nominal = widths[number] ** -2 if is_count and widths[number] else 1.0
        if each.auxdata and not np.isclose(each.auxdata[0], nominal, rtol=1e-12):
            settings[number] = replace(settings[number], auxdata=each.auxdata)
    if is_count and len(carriers) == 1:
        return [ShapeSys(family, errors[0].tolist())], settings
    settings += [Settings(family, constraint="poisson")] * is_count
    return [StatError(family, each) for each in errors.tolist()], settings


def _width(settings: Settings) -> float:
    if settings.constraint == "poisson" and settings.factors:
        return float(settings.factors[0] ** -0.5)
    return (settings.sigmas or [1.0])[0] if settings.constraint in ("gaussian", "poisson") else 0.0


def _departures(name: str, settings: Settings) -> Settings:
    start = None if settings.inits == [1.0] else settings.inits
    bounds = None if settings.bounds == [(0.0, None)] else settings.bounds
    return Settings(name, start, bounds, settings.fixed or None, firm=settings.firm)
