"""What makes a workspace meaningless, each fault named by channel, sample and bin."""

import math
from collections.abc import Iterable, Sequence

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.spec.conventions import LARGEST_YIELD
from hepstat_cli.spec.workspace import BinErrors, BinFactors, Channel, HistoSys, NormSys, Sample, Workspace

MAX_BINS = 1_000_000


def check_layout(workspace: Workspace) -> None:
    """Check the channels and the observations. Samples are checked as they are compiled."""
    if not workspace.channels:
        raise InputError("the model has no channels")
    if not workspace.measurements:
        raise InputError("the model has no measurement")
    _require_distinct((channel.name for channel in workspace.channels), "channel")
    _require_distinct((observation.name for observation in workspace.observations), "observation")
    _require_distinct((settings.name for settings in workspace.config.parameters), "parameter setting")
    observed = {observation.name: observation.data for observation in workspace.observations}
    for channel in workspace.channels:
        with located(f"channel {channel.name!r}"):
            _check_channel(channel)
            if observed and channel.name not in observed:
                raise InputError("it has no observation", f"there are observations for {listed(observed)}")
            if observed:
                _check_bins(observed[channel.name], channel.bins, "the observation", signed=False)
            if channel.trials is not None:
                _check_trials(channel.trials, observed.get(channel.name, [0.0] * channel.bins))
    if (bins := sum(channel.bins for channel in workspace.channels)) > MAX_BINS:
        raise InputError(f"{bins} bins are more than the limit of {MAX_BINS}")


def check_sample(sample: Sample, bins: int) -> None:
    """Check a sample's yields and modifiers."""
    _check_bins(sample.data, bins, "the yield")
    seen = set()
    for modifier in sample.modifiers:
        key = (type(modifier), modifier.name)
        try:
            if key in seen:
                raise InputError("it appears twice")
            seen.add(key)
            if isinstance(modifier, HistoSys):
                # Published workspaces repeat the nominal yields in most of their variations.
                if not modifier.data.hi_data == modifier.data.lo_data == sample.data:
                    _check_bins(modifier.data.hi_data, bins, "hi_data")
                    _check_bins(modifier.data.lo_data, bins, "lo_data")
                if not (math.isfinite(modifier.scale) and 0 < modifier.blend < math.inf):
                    raise InputError("its scale must be finite, and its blend positive")
            elif isinstance(modifier, NormSys):
                if not (1e-30 < modifier.data.hi < 1e30 and 1e-30 < modifier.data.lo < 1e30):
                    raise InputError(
                        f"its factors {modifier.data.hi:g} and {modifier.data.lo:g} must be positive, from "
                        "1e-30 to 1e30, as their logarithm is interpolated",
                        "use a histosys for −100%",
                    )
            elif isinstance(modifier, BinFactors) and len(modifier.data) != bins:
                raise InputError(f"it names {len(modifier.data)} factors, but the channel has {bins} bins")
            elif isinstance(modifier, BinErrors):
                _check_bins(modifier.data, bins, "the error", signed=False)
        except InputError as error:
            raise error.within(f"{modifier.__struct_config__.tag} {modifier.name!r}") from None


def _check_channel(channel: Channel) -> None:
    if not channel.samples or not channel.bins:
        raise InputError("it has no samples" if not channel.samples else "it has no bins")
    _require_distinct((sample.name for sample in channel.samples), "sample")
    if channel.edges is not None and len(channel.edges) != channel.bins + 1:
        raise InputError(f"{len(channel.edges)} edges do not fit {channel.bins} bins")
    for number in (
        k for k in (*(channel.masked or ()), *(channel.blinded or ())) if not 0 <= k < channel.bins
    ):
        raise InputError(f"it has no bin {number} to mask or blind")


def _check_trials(trials: list[float], passed: list[float]) -> None:
    _check_bins(trials, len(passed), "the number of trials", signed=False)
    for number, (most, count) in enumerate(zip(trials, passed, strict=True)):
        if most % 1:
            raise InputError(f"bin {number}: the number of trials is {most:g}, which is not whole")
        if count > most:
            raise InputError(f"bin {number}: {count:g} passed, of only {most:g} trials")


def _check_bins(values: Sequence[float], bins: int, what: str, signed: bool = True) -> None:
    if len(values) != bins:
        raise InputError(f"{what} has {len(values)} bins, but the channel has {bins}")
    if math.hypot(*values) <= LARGEST_YIELD and (signed or min(values) >= 0):
        return
    for number, value in enumerate(values):
        if not math.isfinite(value):
            raise InputError(f"bin {number}: {what} is {value}, which is not a finite number")
        if abs(value) > LARGEST_YIELD:
            raise InputError(f"bin {number}: {what} is {value:g}, beyond the limit of {LARGEST_YIELD:g}")
        if value < 0 and not signed:
            raise InputError(f"bin {number}: {what} is negative ({value:g})")


def _require_distinct(names: Iterable[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"duplicate {what} {name!r}")
        seen.add(name)
