"""A workspace's samples as arrays, and the parameters that their modifiers call for."""

import math
from collections import Counter
from collections.abc import Container

import numpy as np
from msgspec import Struct, field

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.parameter_table import Parameter, apply_settings, unit_gaussian
from hepstat_cli.likelihood.templates.bin_factors import Uses, in_slots
from hepstat_cli.likelihood.templates.validate import check_sample
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.spec.config import Config
from hepstat_cli.spec.workspace import (
    AdditiveError,
    BinFactors,
    Channel,
    HistoSys,
    NormSys,
    PerBinModifier,
    Sample,
    ShapeFactor,
    ShapeSys,
)

# The samples of a channel that have one per-bin modifier, by their row.
_Carriers = list[tuple[int, PerBinModifier]]


class CompiledSample(Struct, frozen=True):
    """A sample, less the modifiers that do nothing. Signal points that share a background share these."""

    spec: Sample
    nominal: Array
    # The type of every modifier, by name, with "normsys" for histosys too.
    kinds: list[tuple[str, str]]
    factors: list[str]
    rates: list[NormSys]
    per_bin: list[PerBinModifier]
    # The parameter α of each shape systematic, whose shift is odd·α + even·g(α).
    morphs: list[str]
    # A stretched parameter is a derived quantity, with this formula.
    stretched: dict[str, str]
    odd: Array  # (B, morphs)
    even: Array
    # The names of its rate and shape systematics, and the bins in which any of its templates has events.
    systematics: set[str]
    filled: Mask


# By the identity of the Sample, which the entry keeps alive.
SampleCache = dict[int, CompiledSample]


def compile_sample(sample: Sample, bins: int, cache: SampleCache) -> CompiledSample:
    """Check and compile a sample, unless the cache holds it."""
    known = cache.get(id(sample))
    if known is not None and known.spec is sample and len(known.nominal) == bins:
        return known
    check_sample(sample, bins)
    kinds, factors, rates, per_bin, shapes = [], [], [], [], []
    for modifier in sample.modifiers:
        kind = "normsys"
        if isinstance(modifier, BinFactors):
            continue
        if isinstance(modifier, HistoSys):
            if not modifier.data.hi_data == modifier.data.lo_data == sample.data:
                shapes.append(modifier)
        elif isinstance(modifier, NormSys):
            if not modifier.data.hi == modifier.data.lo == 1:
                rates.append(modifier)
        else:
            kind = str(modifier.__struct_config__.tag)
            if isinstance(modifier, PerBinModifier):
                per_bin.append(modifier)
            else:
                factors.append(modifier.name)
        kinds.append((modifier.name, kind))
    nominal = np.array(sample.data, dtype=float)
    up = template_shifts([shape.data.hi_data for shape in shapes], nominal, sample.morph == "log")
    down = template_shifts([shape.data.lo_data for shape in shapes], nominal, sample.morph == "log")
    half_blend = np.array([shape.blend / 2 for shape in shapes])
    morphs, stretched = [], {}
    for shape in shapes:
        stretch = shape.scale / shape.blend
        morphs.append(shape.name if stretch == 1 else f"{shape.name} × {stretch!r}")
        if stretch != 1:
            stretched[morphs[-1]] = f"{stretch!r} * `{shape.name}`"
    odd, even = (up - down).T * half_blend, (up + down).T * half_blend
    systematics = {each.name for each in (*rates, *shapes)}
    filled = (nominal != 0) | up.any(axis=0) | down.any(axis=0)
    cache[id(sample)] = CompiledSample(
        sample, nominal, kinds, factors, rates, per_bin, morphs, stretched, odd, even, systematics, filled
    )
    return cache[id(sample)]


def template_shifts(templates: list[list[float]], nominal: Array, logarithmic: bool) -> Array:
    """Each template's departure from the nominal one, on the scale on which it is interpolated."""
    varied: Array = np.array(templates, dtype=float).reshape(len(templates), len(nominal))
    if not logarithmic:
        return varied - nominal
    return np.log(np.divide(varied, nominal, out=np.ones_like(varied), where=(varied > 0) & (nominal > 0)))


# The bounds that pyhf gives a per-bin factor, and that Combine gives a Gaussian autoMCStats parameter.
_SMALLEST_FACTOR = 1e-10
_ADDITIVE_REACH = 7.0


class CompiledPerBin(Struct, frozen=True):
    """One per-bin modifier in one channel."""

    additive: bool
    parameters: Index  # (B,)
    active: Mask  # (B,), false where there is no error to act on
    effect: Array  # (S, B): 1 on the samples that a factor multiplies, or the additive errors
    # Those of its parameters that another term uses too, so that they cannot be eliminated bin by bin.
    tied: Mask | None = None


class CompiledChannel(Struct, frozen=True):
    """A channel's compiled samples and per-bin modifiers."""

    spec: Channel
    samples: list[CompiledSample]
    per_bin: list[CompiledPerBin]
    # Its bin factors. Those that are one bin's own parameters move to `per_bin` as they are declared.
    named: Uses = field(default_factory=dict)


def declare_parameters(
    channels: list[CompiledChannel], config: Config, in_formulas: list[str]
) -> list[Parameter]:
    """The parameter table, with the POIs first. Fills each channel's `per_bin`."""
    kinds = _kinds(channels)
    derived = config.derived or {}
    bins_with = Counter(name for channel in channels for name, _ in channel.named)
    elsewhere = {*kinds, *in_formulas, *derived, *config.pois}
    own = dict.fromkeys(name for name, bins in bins_with.items() if bins == 1 and name not in elsewhere)
    for name in bins_with:
        if name not in own and kinds.setdefault(name, "normfactor") not in ("normsys", "normfactor", "lumi"):
            raise InputError(f"the bin factor {name!r} has the name of a {kinds[name]}")
    for name in in_formulas:
        if kinds.get(name.rpartition("[")[0], "normsys") in ("normsys", "normfactor", "lumi"):
            is_gaussian = config.settings(name).constraint == "gaussian"
            kinds.setdefault(name, "normsys" if is_gaussian else "normfactor")
    table = [
        _scalar(name, kind, config)
        for name, kind in sorted(kinds.items(), key=lambda item: item[0] not in config.pois)
        if kind in ("normsys", "normfactor", "lumi") and name not in derived
    ]
    families: dict[str, list[int]] = {}
    idle = []
    # As in pyhf, a file that frees a per-bin parameter frees its bins without an error too.
    freed = {each.name for each in config.parameters if each.fixed is False and not each.firm}
    # HistFactory numbers a staterror that spans channels in the order of their names.
    for channel in sorted(channels, key=lambda each: each.spec.name):
        carriers: dict[str, _Carriers] = {}
        for row, sample in enumerate(channel.samples):
            for modifier in sample.per_bin:
                carriers.setdefault(modifier.name, []).append((row, modifier))
        for name, users in carriers.items():
            compiled = _compile_per_bin(channel, users, table, families.setdefault(name, []))
            compiled.active[:] |= name in freed
            channel.per_bin.append(compiled)
            idle += compiled.parameters[~compiled.active].tolist()
        _declare_own_factors(channel, own, table)
    if len({parameter.name for parameter in table}) < len(table) or families.keys() & derived.keys():
        raise InputError("a parameter or a formula has the name of a per-bin parameter")
    apply_settings(table, config)
    for number in idle:
        table[number].fixed = True
    return table


def _declare_own_factors(channel: CompiledChannel, own: Container[str], table: list[Parameter]) -> None:
    """Add the channel's bin factors that act nowhere else to `table`, as per-bin parameters."""
    uses = {use: channel.named.pop(use) for use in list(channel.named) if use[0] in own}
    numbers = {name: number for number, (name, _) in enumerate(uses, len(table))}
    table.extend(Parameter(name, soft_upper=True, family="") for name in numbers)
    channel.per_bin.extend(CompiledPerBin(False, *slot) for slot in in_slots(channel.spec, uses, numbers))


def _kinds(channels: list[CompiledChannel]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for channel in channels:
        for sample in channel.samples:
            for name, kind in sample.kinds:
                if kinds.setdefault(name, kind) != kind:
                    raise InputError(
                        f"{name!r} is a {kind} here and a {kinds[name]} elsewhere",
                        "one name is one parameter",
                        f"channel {channel.spec.name!r}: sample {sample.spec.name!r}",
                    )
    return kinds


def _scalar(name: str, kind: str, config: Config) -> Parameter:
    if kind == "normsys":
        return unit_gaussian(name)
    if kind == "normfactor":
        return Parameter(name, soft_upper=True)
    settings = config.settings(name)
    if not (settings.auxdata and settings.sigmas):
        raise InputError(
            f"the lumi modifier {name!r} needs auxdata and sigmas in the measurement's parameters"
        )
    return Parameter(name, start=settings.auxdata[0], constraint="gaussian")


def _compile_per_bin(
    channel: CompiledChannel, users: _Carriers, table: list[Parameter], family: list[int]
) -> CompiledPerBin:
    """One modifier in one channel. New parameters join `table`, and their numbers `family`."""
    first, bins = users[0][1], channel.spec.bins
    where = f"channel {channel.spec.name!r}: {first.__struct_config__.tag} {first.name!r}"
    if isinstance(first, ShapeSys) and (family or len(users) > 1):
        raise InputError(
            "a shapesys belongs to one sample in one channel, but this name is reused", "", where
        )
    if isinstance(first, ShapeFactor) and family and len(family) != bins:
        raise InputError(f"it has {bins} bins here and {len(family)} in another channel", place=where)

    errors, carried = np.zeros((2, len(channel.samples), bins))
    for row, modifier in users:
        errors[row], carried[row] = modifier.data or 1, 1
    total = sum(channel.samples[row].nominal for row, _ in users)
    error = np.sqrt(np.square(errors).sum(axis=0))
    active = (error > 0) & (isinstance(first, ShapeFactor | AdditiveError) | (total > 0))
    if not (isinstance(first, ShapeFactor) and family):
        # A bin without an error keeps a fixed parameter and a constraint of unit width, as in HistFactory.
        for sigma in np.divide(
            error, np.maximum(total, 1e-100), out=np.ones(bins), where=active & (total > 0)
        ).tolist():
            table.append(_per_bin_parameter(first, f"{first.name}[{len(family)}]", sigma))
            family.append(len(table) - 1)
    additive = isinstance(first, AdditiveError)
    return CompiledPerBin(additive, np.array(family[-bins:]), active, errors if additive else carried)


def _per_bin_parameter(modifier: PerBinModifier, name: str, sigma: float) -> Parameter:
    if isinstance(modifier, AdditiveError):
        parameter = unit_gaussian(name, _ADDITIVE_REACH)
    elif isinstance(modifier, ShapeFactor):
        parameter = Parameter(name, soft_upper=True)
    else:
        parameter = Parameter(name, lower=_SMALLEST_FACTOR, upper=math.inf, sigma=max(sigma, 1e-12))
        parameter.constraint = "poisson" if isinstance(modifier, ShapeSys) else "gaussian"
    parameter.family = modifier.name
    return parameter
