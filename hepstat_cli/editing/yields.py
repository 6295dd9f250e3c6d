"""Scaling yields: by formulas of parameters, as for interference, or to another luminosity."""

import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing import parts
from hepstat_cli.editing.bin_factors import as_families
from hepstat_cli.errors import UsageError, in_option, listed, option
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.workspace import (
    BIN_POSITION,
    Channel,
    NormFactor,
    Sample,
    ShapeSys,
    StatError,
    Workspace,
)
from hepstat_cli.syntax.formula import Formula, parse_formulas
from hepstat_cli.syntax.names import family_of, require_samples, split_index


def with_yield_formulas(
    workspace: Workspace,
    formulas: Sequence[tuple[str, str]],
    declared: Sequence[Settings],
    definitions: Mapping[str, str],
) -> Workspace:
    """With samples multiplied by formulas, in place of any POI that scaled them.

    Each formula comes with a glob of SAMPLE or CHANNEL/SAMPLE. `declared` are the new parameters. Unless
    a parameter has such a name, those of `BIN_POSITION` stand for the position in a bin. Of the
    `definitions`, this adds those that the formulas use and that replace no parameter.
    """
    config = workspace.config
    known = list(dict.fromkeys([*config.pois, *parts.parameter_names(workspace), *(config.derived or ())]))
    for each in declared:
        if each.name in known or "`" in each.name or split_index(each.name)[1] is not None:
            advice = f"{option('fix')} and {option('range')} change a parameter"
            raise UsageError(f"the name {each.name!r} is taken", advice, option("parameter"))
        known.append(each.name)
    starts = dict.fromkeys(config.pois, 1.0)
    starts |= {each.name: each.inits[0] for each in (*config.parameters, *declared) if each.inits}
    places = [(channel.name, sample.name) for channel in workspace.channels for sample in channel.samples]
    derived = dict(config.derived or {})
    factors: dict[tuple[str, str], str] = {}
    used = {name for text in definitions.values() for name in Formula(text).names}
    position = {word: name for word, name in BIN_POSITION.items() if word not in known}
    new = {name: text for name, text in definitions.items() if name not in known}
    with in_option("define"):
        named = parse_formulas(new, [name for _, text in formulas for name in Formula(text).names])
        for name, formula in named.items():
            derived[name] = _checked(formula.renamed(position), known, starts).text
            known.append(name)
    with in_option("yield_"):
        for pattern, text in formulas:
            text = Formula(text).renamed(position) if position.keys() & Formula(text).names else text
            names = _checked(text, known, starts).names
            used.update(names)
            if names != (factor := text.strip("`"),) or factor in position.values():
                factor = _unused_name(f"{pattern}_scale", [*known, *derived])
                derived[factor] = text
            for channel, sample in require_samples(pattern, places, "sample"):
                if factors.setdefault((channel, sample), factor) != factor:
                    raise UsageError(f"sample {sample!r} in channel {channel!r} is given two formulas")
    if idle := [each.name for each in declared if each.name not in used]:
        raise UsageError(f"no {option('yield_')} formula uses {listed(idle)}", place=option("parameter"))

    def scaled(channel: Channel, sample: Sample) -> Sample:
        if (channel.name, sample.name) not in factors:
            return sample
        others = [m for m in sample.modifiers if not (isinstance(m, NormFactor) and m.name in config.pois)]
        return replace(sample, modifiers=[NormFactor(factors[channel.name, sample.name]), *others])

    config = replace(config.updated(*declared), derived=derived)
    return parts.without_leftovers(workspace, parts.map_samples(workspace, scaled).with_config(config))


def _checked(text: str, known: list[str], starts: dict[str, float]) -> Formula:
    formula = Formula(text)
    # A misspelt name must not become a free parameter.
    if unknown := [name for name in formula.names if family_of(name) not in (*known, *BIN_POSITION.values())]:
        advice = f"declare it with {option('parameter', f'{unknown[0]}=VALUE')}, or use {listed(known)}"
        raise UsageError(f"{unknown[0]!r} is unknown", advice)
    if set(formula.names) <= starts.keys() and not math.isfinite(formula(starts)):
        raise UsageError(f"{text!r} is not a finite number at its parameters' starting values")
    return formula


def _unused_name(wanted: str, taken: Sequence[str]) -> str:
    name = "".join(letter if letter.isalnum() else "_" for letter in wanted)
    while name in taken:
        name += "_"
    return name


def scale_luminosity(workspace: Workspace, factor: float, shrink_errors: bool) -> Workspace:
    """With every yield multiplied, and without data.

    Relative errors stay, unless `shrink_errors`: simulated samples and sidebands then grow by the factor too.
    """
    workspace = as_families(workspace) if shrink_errors else workspace
    error_factor = math.sqrt(factor) if shrink_errors else factor
    key = "luminosity", factor, error_factor
    scaled = parts.map_samples(workspace, lambda _, sample: parts.scaled(sample, factor, error_factor), key)
    if workspace.observations:
        journal.remark(
            "the data belong to the old luminosity and are left out; results will be expected ones"
        )
    channels = [replace(each, trials=_times(each.trials, factor), blinded=None) for each in scaled.channels]
    scaled = replace(scaled, channels=channels, observations=[])
    if not shrink_errors:
        return scaled
    per_bin, counts = (
        parts.modifier_names(workspace, StatError | ShapeSys),
        parts.modifier_names(workspace, ShapeSys),
    )

    def shrunk(settings: Settings) -> Settings:
        family = family_of(settings.name)
        is_count = settings.constraint == "poisson" if settings.constraint else family in counts
        # A single parameter with a count of its own, such as a gmN, is a sideband too.
        if family not in per_bin and not (is_count and settings.auxdata):
            return settings
        return replace(
            settings,
            auxdata=_times(settings.auxdata, factor if is_count else 1),
            factors=_times(settings.factors, factor),
            sigmas=_times(settings.sigmas, factor**-0.5),
            sigmas_below=_times(settings.sigmas_below, factor**-0.5),
        )

    return scaled.with_config(replace(scaled.config, parameters=list(map(shrunk, scaled.config.parameters))))


def _times(values: list[float] | None, factor: float) -> list[float] | None:
    return values and [value * factor for value in values]
