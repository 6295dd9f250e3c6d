"""A model as plain HistFactory JSON, which pyhf reads to the same likelihood."""

import math

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing.bin_factors import as_families
from hepstat_cli.editing.parts import modifiers_of, per_bin_lists
from hepstat_cli.editing.pyhf.modifiers import Approximations, with_plain_modifiers
from hepstat_cli.errors import InputError, option
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.templates.build import with_expected_data
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.workspace import Channel, Lumi, NormFactor, ShapeFactor, ShapeSys, Workspace
from hepstat_cli.syntax.names import family_of

# pyhf's upper bound on every kind of factor.
_DEFAULT_BOUND = 10.0
# A factor's bound lies this many times beyond what the data allow, to leave room for systematics.
_HEADROOM = 10.0
_ROWS_AT_ONCE = 64


def to_pyhf(spec: ModelSpec, approximate: bool) -> Workspace:
    """The model without our extensions. What would change its likelihood needs `approximate`."""
    if not isinstance(spec, Workspace):
        advice = f"choose one with {option('point')}" if (is_grid := kind_of(spec) == "grid") else ""
        what = "many signal points" if is_grid else f"a {kind_of(spec)} model"
        raise InputError(f"a pyhf workspace cannot express {what}", advice)
    if any(channel.trials for channel in spec.channels):
        raise InputError("a pyhf workspace cannot express binomial counts")
    if hidden := [channel.name for channel in spec.channels if channel.blinded]:
        advice = f"write expected data with {option('asimov', 0)}"
        raise InputError(f"a pyhf workspace cannot express the blinded data of {hidden[0]!r}", advice)
    if hidden := [channel.name for channel in spec.channels if channel.masked]:
        advice = f"use {option('unmask')} or {option('drop_channel')}"
        raise InputError(f"a pyhf workspace cannot express the mask on {hidden[0]!r}", advice)
    changes = Approximations()
    plain = with_plain_modifiers(as_families(spec), changes)
    changes.refuse_or_warn(approximate)
    if not plain.observations:
        journal.warn("no-data", "pyhf needs observations, so the expected background is written as the data")
        plain = with_expected_data(plain, dict.fromkeys(plain.config.pois, 0.0))
    observed = {each.name: each for each in plain.observations}
    channels = [Channel(each.name, each.samples) for each in plain.channels]
    plain = replace(plain, channels=channels, observations=[observed[each.name] for each in channels])
    # pyhf has room for one parameter of interest. Any others float, as they do in a fit of the first.
    return plain.with_config(Config("".join(plain.config.pois[:1]), _plain_settings(plain)))


def _plain_settings(workspace: Workspace) -> list[Settings]:
    """Settings by whole parameter, with finite bounds."""
    likelihood = compile_model(workspace)
    parameters, constraints = likelihood.parameters, likelihood.constraints
    kinds = {modifier.name: type(modifier) for _, _, modifier in modifiers_of(workspace)}
    members: dict[str, list[int]] = {}
    for number, name in enumerate(parameters.names):
        members.setdefault(family_of(name) if parameters.per_bin[number] else name, []).append(number)
    given: dict[str, list[Settings]] = {}
    for each in workspace.config.parameters:
        given.setdefault(each.name if each.name in members else family_of(each.name), []).append(each)

    _, width = constraints.priors(likelihood.observed.aux, len(parameters))
    aux, tau = np.zeros((2, len(parameters)))
    aux[constraints.index], tau[constraints.poisson] = likelihood.observed.aux[0], constraints.tau
    # A well-constrained factor stays far inside pyhf's own bound.
    loose = np.flatnonzero(((width == 0) | (width > 0.3) | (parameters.start > 2)) & ~parameters.fixed)
    reach = _rounded_up(2 * np.abs(parameters.start) + 10 * width * (1 + width))
    reach[loose] = np.maximum(reach[loose], _rounded_up(_HEADROOM * _room(likelihood, loose)))
    low, high = parameters.lower, parameters.upper
    lower = np.where(np.isfinite(low), low, np.minimum(2 * high, -reach))
    upper = np.where(np.isfinite(high), high, np.maximum(2 * low, reach))
    # pyhf refuses a start outside the bounds even for a fixed parameter.
    lower, upper = np.minimum(lower, parameters.start), np.maximum(upper, parameters.start)

    written = []
    for name, numbers in members.items():
        fields = {field for each in given.get(name, ()) for field in per_bin_lists(each)}
        fixed, start = parameters.fixed[numbers], parameters.start[numbers]
        is_fixed = bool(fixed.all()) and any(each.fixed for each in given.get(name, ()))
        # pyhf fixes a whole parameter or none of it; equal bounds hold a single bin.
        pinned = fixed & (not is_fixed) & any(each.fixed for each in given.get(name, ()))
        ends = np.where(pinned, start, [lower[numbers], upper[numbers]])
        is_free = kinds[name] in (NormFactor, ShapeFactor)
        if is_free or pinned.any() or kinds[name] is Lumi or ends.max() > _DEFAULT_BOUND:
            fields |= {"bounds"}
        if "bounds" in fields:
            fields |= {"inits"}
        if fields & {"factors", "sigmas"}:
            fields |= {"auxdata", "factors"}
        # Only a shapesys has factors, and only other constraints have widths.
        fields -= {"auxdata", "factors", "sigmas"} if is_free else set()
        fields -= {"sigmas" if kinds[name] is ShapeSys else "factors"}
        lists = {"inits": start, "auxdata": aux[numbers], "sigmas": width[numbers], "factors": tau[numbers]}
        bounds = list(zip(*ends.tolist(), strict=True)) if "bounds" in fields else None
        stated = {field: values.tolist() for field, values in lists.items() if field in fields}
        settings = Settings(name, bounds=bounds, fixed=is_fixed or None, **stated)
        if settings != Settings(name):
            written.append(settings)
    # A background-only model keeps the settings of the signal that a patch will add.
    absent = [
        each
        for each in workspace.config.parameters
        if members.keys().isdisjoint((each.name, family_of(each.name)))
    ]
    return written + list(map(_for_later, absent))


def _for_later(settings: Settings) -> Settings:
    is_bounded = all(end is not None for ends in settings.bounds or () for end in ends)
    bounds = settings.bounds if is_bounded else None
    return replace(settings, bounds=bounds, constraint=None, sigmas_below=None, firm=None, from_data=None)


def _room(likelihood: Likelihood, numbers: Index) -> Array:
    """How far each of these parameters can move before some bin rises 5σ and 10 events above its data."""
    parameters = likelihood.parameters
    is_at_zero = ~parameters.fixed & (parameters.start == 0) & (parameters.lower == 0)
    start = np.where(is_at_zero, 1e-3, parameters.start)
    nominal = likelihood.main_expected(start[None])[0]
    counts = np.maximum(likelihood.observed.main[0], nominal)
    room = []
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        moved = numbers[first : first + _ROWS_AT_ONCE]
        points = np.tile(start, (len(moved), 1))
        points[np.arange(len(moved)), moved] += 1
        slopes = np.abs(likelihood.main_expected(points)[0] - nominal)
        steepest = (slopes / (counts + 5 * np.sqrt(counts) + 10)).max(axis=1)
        room += [1 / each if 1e-30 < each < math.inf else 0.0 for each in steepest]
    return np.array(room)


def _rounded_up(values: Array) -> Array:
    rounded: Array = 10 ** np.ceil(np.log10(np.maximum(values, _DEFAULT_BOUND)))
    return rounded
