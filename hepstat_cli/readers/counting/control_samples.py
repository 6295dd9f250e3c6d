"""Models made of counts in control samples: the ABCD and double-tag methods."""

from collections.abc import Sequence

from msgspec.structs import replace

from hepstat_cli.errors import InputError, option
from hepstat_cli.spec.config import ALL_DATA, Config, Settings
from hepstat_cli.spec.conventions import POI, WIDE, assemble, log_normal, measured_parameter
from hepstat_cli.spec.workspace import Channel, Modifier, NormFactor, NormSys, Observation, Sample, Workspace
from hepstat_cli.syntax.quantities import Quantity

_REGIONS = "ABCD"


def abcd_model(
    counts: Sequence[float], signal: Quantity, leakage: Sequence[float], closure: Quantity
) -> Workspace:
    """Four regions, with the background in the signal region D equal to closure·B·C/A.

    Without a count for D there are no data. `leakage` is the signal in A, B and C, relative to that in D.
    """
    if counts[0] == 0:
        raise InputError("region A is empty, so B·C/A bounds no background", "widen A", option("abcd"))
    # Products of these keep the likelihood smooth where a count is zero; a quotient would not.
    starts = {"background_A": counts[0], "background_C": counts[2], "transfer": counts[1] / counts[0]}
    settings = [Settings(name, inits=[start], from_data=("A", "B", "C")) for name, start in starts.items()]
    signal_error, closure_error = (
        [NormSys(name, log_normal(size))] if size.has_error else []
        for name, size in (("signal_err", signal), ("closure", closure))
    )
    settings += [Settings(modifier.name, bounds=[WIDE]) for modifier in signal_error + closure_error]
    channels = []
    for region, share in zip(_REGIONS, [*leakage, 1.0], strict=True):
        modifiers: list[Modifier] = [NormFactor("background_A" if region in "AB" else "background_C")]
        modifiers += [NormFactor("transfer")] if region in "BD" else []
        modifiers += closure_error if region == "D" else []
        samples = [Sample("background", [closure.value if region == "D" else 1.0], modifiers)]
        if share:
            samples.insert(0, Sample("signal", [share * signal.value], [NormFactor(POI), *signal_error]))
        channels.append(Channel(region, samples))
    observations = [Observation(region, [count]) for region, count in zip(_REGIONS, counts, strict=False)]
    return assemble(channels, observations if len(counts) == len(_REGIONS) else [], settings)


def double_tag_model(counts: Sequence[float], mistag: Quantity) -> Workspace:
    """Events with 0, 1 and 2 tags, each with two independent chances of one.

    A `fraction` of the `events` is tagged with the `efficiency`, the POI, and the rest at the `mistag` rate.
    """
    if not counts[1] + counts[2]:
        cause = "no event is tagged, so the efficiency and the fraction cannot be told apart"
        raise InputError(cause, place=option("double_tag"))
    kinds = (("signal", "fraction", "efficiency"), ("background", "(1 - fraction)", "mistag"))
    channels, derived = [], {}
    for tags, chance in enumerate(("(1 - {0})**2", "2 * {0} * (1 - {0})", "{0}**2")):
        samples = []
        for name, share, rate in kinds:
            derived[f"{name}_{tags}_tags"] = f"events * {share} * {chance.format(rate)}"
            samples.append(Sample(name, [1.0], [NormFactor(f"{name}_{tags}_tags")]))
        channels.append(Channel(f"{tags}_tags", samples))
    unit = (0.0, 1.0)
    rate_settings = replace(measured_parameter("mistag", mistag, unit), fixed=not mistag.has_error or None)
    # The starting values must not reveal the counts, which Asimov data are used to hide.
    settings = [
        Settings("efficiency", [(1 + mistag.value) / 2], [unit], firm=True),
        Settings("fraction", [0.5], [unit], firm=True),
        Settings("events", [float(f"{sum(counts):.1g}")], from_data=(ALL_DATA,)),
        rate_settings,
    ]
    observations = [Observation(each.name, [count]) for each, count in zip(channels, counts, strict=True)]
    return assemble(channels, observations, []).with_config(Config("efficiency", settings, derived))
