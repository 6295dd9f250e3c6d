"""From the parts that the naming rule found to a workspace."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.readers.histogram import Histogram, Sides, aligned, axis_titles, total, warn_of_flow
from hepstat_cli.readers.templates.choice import Entry, TemplatePart
from hepstat_cli.readers.templates.doubts import (
    TemplateRules,
    refuse_summed_bins,
    refuse_summed_sample,
    refuse_unlike_yields,
    refuse_weighted,
)
from hepstat_cli.readers.templates.naming import Role, companions
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.conventions import ONLY_CHANNEL, POI, SMALLEST_YIELD, assemble, with_unread
from hepstat_cli.spec.model import presented
from hepstat_cli.spec.workspace import (
    Channel,
    HistoSys,
    HistoSysData,
    Modifier,
    NormFactor,
    NormSys,
    NormSysData,
    Observation,
    Sample,
    ShapeSys,
    StatError,
    Workspace,
)
from hepstat_cli.syntax.names import fold
from hepstat_cli.syntax.regions import whole_channels

# Differences below this fraction of a yield are rounding.
_SAME = 1e-12
_DEFAULTS = TemplateRules()
_ERROR_NAMES = ("err", "error", "errors", "unc", "uncertainty")
# The field of a histogram that holds each kind of error.
_SQUARES = {"err": "error_squares", "plus": "error_squares", "minus": "squares_below", "staterr": "variances"}

# A sample's errors and variations, by kind and, for a variation, by systematic.
_Extras = dict[tuple[str, str], Histogram]


class Templates(Struct, frozen=True):
    """The contents of the data or of one sample, in one channel."""

    role: Role
    name: str
    channel: str
    nominal: Histogram


def load(parts: Sequence[TemplatePart], rules: TemplateRules = _DEFAULTS) -> list[Templates]:
    """Read every part, and sum those of one name and channel."""
    channels: dict[str, list[TemplatePart]] = {}
    for part in parts:
        channels.setdefault(fold(part.channel), []).append(part)
    spellings: dict[tuple[str, str], str] = {}
    simulated, observed = list[Histogram](), list[Histogram]()
    found = []
    for members in channels.values():
        channel, groups = members[0].channel or ONLY_CHANNEL, dict[str, list[Templates]]()
        names = [
            "" if p.role == "data" else spellings.setdefault(("", fold(p.name)), p.name) for p in members
        ]
        for part, name, histogram in zip(members, names, _read(members, names, rules), strict=True):
            if (group := groups.setdefault(name, [])) and group[0].role != part.role:
                advice = "name one, as in NAME=FILE"
                raise InputError(f"a signal and a background are both called {name!r}", advice)
            group.append(Templates(part.role, name, channel, histogram))
            (observed if part.role == "data" else simulated).append(histogram)
        summed = {name: _summed(group, rules) for name, group in groups.items()}
        for each in _with_named_variations(summed, rules):
            varied = {
                spellings.setdefault(("syst", fold(k)), k): v for k, v in each.nominal.variations.items()
            }
            found.append(replace(each, nominal=replace(each.nominal, variations=varied)))
    warn_of_flow(simulated, observed)
    return found


def build_workspace(found: Sequence[Templates], origin: str, rules: TemplateRules = _DEFAULTS) -> Workspace:
    """The model, with `mu` on every signal."""
    channels: dict[str, list[Templates]] = {}
    for each in found:
        channels.setdefault(each.channel, []).append(each)
    unread = whole_channels(rules.blind, channels)
    for members in channels.values():
        histograms = aligned([each.nominal for each in members])
        members[:] = [replace(each, nominal=new) for each, new in zip(members, histograms, strict=True)]
    with located(origin):
        _refuse_gaps(channels, unread)
        if not rules.no_totals:
            refuse_summed_bins({k: {each.name: each.nominal for each in v} for k, v in channels.items()})
    built, observations, settings = [], [], list[Settings]()
    for name, members in channels.items():
        samples = [each for each in members if each.role != "data"]
        if not rules.no_totals:
            signals = [each.nominal for each in samples if each.role == "signal"]
            refuse_summed_sample({s.name: s.nominal for s in samples if s.role == "background"}, signals)
        suffix = f"_{name}" if len(channels) > 1 else ""
        shape = members[0].nominal
        modelled = [_sample(each, suffix, rules.mc_stat, settings) for each in samples]
        built.append(Channel(name, modelled, shape.edges, shape.bin_labels()))
        observations += [Observation(name, each.nominal.values) for each in members if each.role == "data"]
    _warn(found, rules.mc_stat)
    titles = axis_titles({name: [each.nominal for each in members] for name, members in channels.items()})
    workspace = presented(assemble(built, observations, settings), titles)
    return with_unread(workspace, unread - {each.name for each in observations})


def _read(parts: list[TemplatePart], names: list[str], rules: TemplateRules) -> list[Histogram]:
    """The histograms of one channel's parts, each with its errors and variations."""

    def histogram(entry: Entry, name: str, is_variation: bool = False) -> Histogram:
        # A dash in a variation could mean no change or no events, so it is no number there.
        is_strict = is_variation and entry.holds != "nothing"
        found = (entry.load if is_strict else entry.load_yields or entry.load)(name or None)
        found.refuse_huge()
        return found

    samples = {part.nominal.where for part in parts if part.role != "data"}
    found = []
    for part, name in zip(parts, names, strict=True):
        nominal = histogram(part.nominal, name)
        # Data have errors at most, and no variations.
        own = {key: entry for key, entry in part.companions.items() if name or not key[1]}
        if (error := own.get(("err", ""))) and error.below:
            own["minus", ""] = error.below
        extras = {key: histogram(entry, name or "data", bool(key[1])) for key, entry in own.items()}
        found.append(_with_extras(nominal, extras, rules))
        if part.role == "data":
            nominal.refuse_negative("an observed count")
            # In a closure test, a sample stands in for the data.
            if not rules.weighted_data and part.nominal.where not in samples:
                refuse_weighted(found[-1])
    return found


def _with_extras(nominal: Histogram, extras: _Extras, rules: TemplateRules) -> Histogram:
    """With the errors and variations that lie beside it."""
    sides: dict[str, list[list[float] | None]] = {}
    if nominal.places and rules.variations is None:
        extras = _with_error_sides(nominal, extras)
    has_upper, has_lower = any((kind, "") in extras for kind in ("err", "plus")), ("minus", "") in extras
    if (has_lower and not has_upper) or (("plus", "") in extras and not has_lower):
        raise InputError("an asymmetric error needs both of its sides", place=nominal.where)
    nominal, *beside = aligned([nominal, *extras.values()])
    for (kind, systematic), histogram in zip(extras, beside, strict=True):
        values = histogram.values
        if kind in ("up", "down"):
            if rules.variations == "factors":
                values = [factor * value for factor, value in zip(values, nominal.values, strict=True)]
            known = next((known for known in sides if fold(known) == fold(systematic)), systematic)
            sides.setdefault(known, [None, None])[kind == "down"] = values
            continue
        if kind != "minus":
            histogram.refuse_negative("an error")
        if kind in ("err", "plus") and nominal.error_squares:
            raise InputError(f"{nominal.where} has its errors already", "keep one", histogram.where)
        squares = [error * error for error in values]
        nominal = replace(nominal, **{_SQUARES[kind]: squares})
    variations = dict(nominal.variations)
    for systematic, (up, down) in sides.items():
        old_up, old_down = variations.get(systematic, (None, None))
        if (up and old_up and up != old_up) or (down and old_down and down != old_down):
            raise InputError(
                f"the systematic {systematic!r} is given twice, and differs", place=nominal.where
            )
        variations[systematic] = up or old_up, down or old_down
        if rules.variations is None:
            refuse_unlike_yields(nominal, systematic, variations[systematic])
    return replace(nominal, variations=variations)


def _with_error_sides(nominal: Histogram, extras: _Extras) -> _Extras:
    """The columns X_err_up and X_err_down are the sides of X's error, unless they may be yields around X."""
    sides = {key: each for key, each in extras.items() if fold(key[1]) in _ERROR_NAMES}
    sums = [sum(each.values) for each in sides.values()]
    if sums and (
        len(sums) != 2 or ("err", "") in extras or 0 < min(sums) <= sum(nominal.values) <= max(sums)
    ):
        advice = f"call errors X_err_plus and X_err_minus, or add {option('variations', 'yields')}"
        raise InputError("it may hold an error or varied yields", advice, next(iter(sides.values())).where)
    return {
        ({"up": "plus", "down": "minus"}[key[0]], "") if key in sides else key: each
        for key, each in extras.items()
    }


def _with_named_variations(samples: dict[str, Templates], rules: TemplateRules) -> list[Templates]:
    """A sample that was given the name X_NAMEUp or X_err beside a sample X belongs to X."""
    belonging = companions(samples)
    extras: dict[str, _Extras] = {}
    for name, sample in samples.items():
        if own := belonging.get(fold(name)):
            extras.setdefault(own.owner, {})[own.kind, own.systematic] = sample.nominal
    return [
        replace(each, nominal=_with_extras(each.nominal, extras[name], rules)) if name in extras else each
        for name, each in samples.items()
        if fold(name) not in belonging
    ]


def _summed(group: Sequence[Templates], rules: TemplateRules) -> Templates:
    """A part that lacks a variation adds its nominal yields to it."""
    if len(group) == 1:
        return group[0]
    parts = aligned([each.nominal for each in group])
    if group[0].role != "data" and rules.mc_stat and any(each.variances for each in parts):
        parts = [_as_unweighted(each) if each.lacks_sumw2 and not each.variances else each for each in parts]

    folded = [{fold(name): sides for name, sides in each.variations.items()} for each in parts]

    def side(name: str, which: int) -> list[float] | None:
        varied = [by_fold.get(fold(name), (None, None))[which] for by_fold in folded]
        filled = [values or each.values for values, each in zip(varied, parts, strict=True)]
        return total(filled) if any(varied) else None

    names = {fold(name): name for each in parts for name in each.variations}.values()
    whole = replace(
        parts[0],
        values=total(each.values for each in parts),
        variances=total(each.variances for each in parts if each.variances) or None,
        error_squares=total(each.error_squares for each in parts if each.error_squares) or None,
        squares_below=total(filter(None, (each.squares_below or each.error_squares for each in parts)))
        or None,
        variations={name: (side(name, 0), side(name, 1)) for name in names},
    )
    return replace(group[0], nominal=whole)


def _as_unweighted(part: Histogram) -> Histogram:
    """Without Sumw2, whole contents are counts of unweighted events, and so their own variances."""
    if any(value % 1 or value < 0 for value in part.values):
        cause = "it is weighted but stores no Sumw2, so the error of the sum that it is part of is not known"
        raise InputError(cause, f"store Sumw2, or add {option('no_mc_stat')}", part.where)
    return replace(part, variances=part.values)


def _refuse_gaps(channels: dict[str, list[Templates]], unread: set[str]) -> None:
    blind = [name for name, members in channels.items() if all(each.role != "data" for each in members)]
    empty = [name for name, members in channels.items() if all(each.role == "data" for each in members)]
    if len(empty) == len(channels):
        shapes = f"{option('signal_shape')} and {option('background_shape')}"
        advice = f"add {option('signal')} and {option('background')}, or fit functions with {shapes}"
        raise InputError("there is no signal or background", advice)
    lacking = [name for name in blind if name not in unread] if len(blind) < len(channels) else []
    if empty or lacking:
        name, cause = (empty[0], "data but no sample") if empty else (lacking[0], "no data, but others do")
        advice = f"add what it lacks, or {option('ignore', name)}" + f" or {option('blind', name)}" * (
            not empty
        )
        raise InputError(f"channel {name!r} has {cause}", advice)


def _sample(sample: Templates, suffix: str, mc_stat: bool, settings: list[Settings]) -> Sample:
    """The sample with its modifiers, whose settings join `settings`."""
    nominal, name = sample.nominal, f"{sample.name}_err{suffix}"
    errors = list(map(math.sqrt, nominal.error_squares or ()))
    uneven = _asymmetric_bins(nominal)
    errors = [0.0 if index in uneven else error for index, error in enumerate(errors)]
    # As for a single count, 0 ± σ is an empty sideband in which one event stands for σ.
    empty = {n: error for n, error in enumerate(errors) if error and nominal.values[n] <= 0}
    for index in empty:
        others = (
            nominal.values,
            nominal.variances,
            *(each for v in nominal.variations.values() for each in v),
        )
        if any(each[index] for each in others if each):
            cause = "an error needs a positive yield here, or a zero one without variations or statistics"
            raise nominal.fault(index, cause, "give a yield, or set the error to 0")
        settings.append(Settings(f"{name}[{index}]", [0.0], [(0.0, None)], auxdata=[0.0], factors=[1.0]))

    def filled(bins: list[float]) -> list[float]:
        return [empty.get(index, value) for index, value in enumerate(bins)] if empty else bins

    modifiers: list[Modifier] = [NormFactor(POI)] if sample.role == "signal" else []
    for systematic, sides in nominal.variations.items():
        rate, shape = _split(nominal.values, sides)
        modifiers += [NormSys(systematic, rate)] if rate else []
        modifiers += [HistoSys(systematic, HistoSysData(*map(filled, shape)))] if shape else []
    if any(errors):
        modifiers.append(ShapeSys(name, errors))
    if uneven:
        name = f"{sample.name}_asymerr{suffix}"
        widths = [0.0] * len(errors)
        # As for a single count: a Gaussian with a width for each side. A side of no width is a bound.
        for index, (plus, minus) in uneven.items():
            widths[index], bounds = plus or minus, (0.0 if minus else 1.0, None if plus else 1.0)
            below = [minus / nominal.values[index]] if plus and minus else None
            settings.append(Settings(f"{name}[{index}]", bounds=[bounds], sigmas_below=below))
        modifiers.append(StatError(name, widths))
    if mc_stat and any(errors := nominal.errors()):
        # A signal has factors of its own: pooled with the backgrounds', they would depend on its scale.
        owner = f"{sample.name}_" if sample.role == "signal" else ""
        modifiers.append(StatError(f"staterror_{owner}{sample.channel}", errors))
    return Sample(sample.name, filled(nominal.values), modifiers)


def _asymmetric_bins(nominal: Histogram) -> dict[int, tuple[float, float]]:
    """The errors upwards and downwards, where they differ. An empty bin cannot fall, so it has only one."""
    sides = zip(nominal.values, nominal.error_squares or (), nominal.squares_below or (), strict=False)
    uneven = {n: (up**0.5, down**0.5) for n, (value, up, down) in enumerate(sides) if value and up != down}
    for index in (index for index in uneven if nominal.values[index] < 0):
        raise nominal.fault(index, "an error needs a positive yield here", "set the error to 0")
    return uneven


def _split(nominal: list[float], sides: Sides) -> tuple[NormSysData | None, list[list[float]]]:
    """The change of the total, and the two sides of any change of shape. A missing side is the mirror."""
    whole = sum(nominal)
    # Without positive totals there is no ratio, and the histosys carries everything.
    is_split = all(sum(each) > SMALLEST_YIELD for each in (nominal, *sides) if each)
    hi, lo = (None if side is None else sum(side) / whole if is_split else 1.0 for side in sides)
    up, down = (
        [value / ratio for value in side] if side and ratio else None
        for side, ratio in zip(sides, (hi, lo), strict=True)
    )
    mirror = [2 * centre - value for centre, value in zip(nominal, up or down or nominal, strict=True)]
    factors = NormSysData(hi or 1 / (lo or 1), lo or 1 / (hi or 1))
    shapes = [up or mirror, down or mirror]
    pairs = zip(shapes[0] + shapes[1], nominal * 2, strict=True)
    is_flat = all(math.isclose(a, b, rel_tol=_SAME) for a, b in pairs)
    return factors if max(
        abs(factors.hi - 1), abs(factors.lo - 1)
    ) > _SAME else None, [] if is_flat else shapes


def _warn(found: Sequence[Templates], mc_stat: bool) -> None:
    mirrored = [f"{k} on {s.name}" for s in found for k, v in s.nominal.variations.items() if None in v]
    backgrounds = [each.nominal for each in found if each.role == "background" and mc_stat]
    bare = [each.where for each in backgrounds if each.lacks_sumw2 and not each.variances]
    for code, message, places in (
        ("mirrored-variation", "only one side is given, and is mirrored for the other", mirrored),
        ("no-sumw2", "no Sumw2 is stored, so simulation statistics are left out", bare),
    ):
        if places:
            journal.warn(code, f"{message}: {listed(dict.fromkeys(places), 6)}")
