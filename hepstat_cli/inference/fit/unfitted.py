"""What a fit says of the regions that it predicts, and does not fit."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.fit import ChannelYields, SampleYield
from hepstat_cli.errors import listed, option
from hepstat_cli.fitting.minimum import Minimum
from hepstat_cli.fitting.regions import signal_strengths, undetermined, without_signal
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.structure import SampleStructure
from hepstat_cli.numerics.arrays import Mask
from hepstat_cli.spec.regions import channels_of


def as_fitted(likelihood: Likelihood, is_blind: bool) -> tuple[Likelihood, dict[str, str]]:
    """The likelihood to fit, which has no signal if it `is_blind`; and why some parameters are fixed."""
    assert likelihood.regions is not None
    regions, names, reasons = likelihood.regions, likelihood.parameters.names, {}
    if is_blind:
        strengths, was_fixed = signal_strengths(likelihood), likelihood.parameters.fixed
        likelihood = without_signal(likelihood, strengths)
        reasons = dict.fromkeys(compress(names, strengths), "held at 0 while data are blinded")
        loose = regions.undetermined.union(compress(names, likelihood.parameters.fixed & ~was_fixed))
        likelihood = likelihood.with_regions(regions := replace(regions, undetermined=loose - reasons.keys()))
    return likelihood, reasons | dict.fromkeys(regions.undetermined, "no fitted data depend on it")


def marked(channels: list[ChannelYields], best: Minimum) -> list[ChannelYields]:
    """With the unfitted bins named, blinded data null, and no prediction that rests on an unknown value."""
    likelihood = best.likelihood
    assert likelihood.regions is not None
    parameters, specs = (
        likelihood.parameters,
        {each.name: each for each in channels_of(likelihood.regions.spec)},
    )
    # A flat direction leaves the fitted yields as they are, and moves the others.
    unknown = undetermined(likelihood) | best.covariance.degenerate
    at_zero = np.flatnonzero(parameters.fixed & ~unknown & (best.x == 0)).tolist()
    needed: dict[str, None] = {}

    def known(sample: SampleYield, structures: Sequence[SampleStructure]) -> SampleYield:
        present = [
            each for each in structures if each.filled.any() and not any(map(each.vanishes_with, at_zero))
        ]
        lacking = dict.fromkeys(
            parameters.names[k] for each in present for k in each.parameters if unknown[k]
        )
        if not lacking:
            return sample
        needed.update(lacking)
        return replace(
            sample, postfit=None, in_gaps=None, reason=f"the fit does not determine {listed(lacking)}"
        )

    found = []
    for channel, structure in zip(channels, likelihood.whole.structure(), strict=False):
        spec = specs[channel.name]
        if spec.masked or spec.blinded:
            samples = [
                known(each, [own]) for each, own in zip(channel.samples, structure.samples, strict=True)
            ]
            whole = replace(channel, samples=samples, total=known(channel.total, structure.samples))
            if (among := whole.background_covariance) and any(not s.postfit for s in samples if not s.signal):
                whole = replace(whole, background_covariance=replace(among, postfit=None))
            along = [_hidden(each, spec, each.name) for each in channel.projections or ()]
            channel = replace(
                _hidden(whole, spec), projections=along if along and whole.total.postfit else None
            )
        found.append(channel)
    if needed:
        advice = f"give a value with {option('fix', f'{next(iter(needed))}=VALUE')}"
        journal.warn(
            "undetermined",
            f"the fitted data do not determine {listed(needed)}, so some yields are null; {advice}",
        )
    return found


def _hidden(channel: ChannelYields, spec: Any, along: str | None = None) -> ChannelYields:
    """A projection `along` one observable is of the fitted data alone, so its masked bins are null too."""
    masked, blinded = (_bins_in(channel, spec, own, along) for own in (spec.masked, spec.blinded))
    absent = masked | blinded if along else blinded
    data = [None if is_absent else count for count, is_absent in zip(channel.data, absent, strict=True)]
    return replace(channel, data=data, unfitted=np.flatnonzero(masked | blinded).tolist())


def _bins_in(channel: ChannelYields, spec: Any, hidden: Any, along: str | None) -> Mask:
    """The shown bins that reach into what is hidden: a list of bins, or stretches by observable."""
    size = len(channel.data)
    if not hidden or isinstance(hidden, list):
        return np.isin(np.arange(size), hidden or [])
    from hepstat_cli.likelihood.shapes.hidden import remaining
    from hepstat_cli.spec.parametric import EventData

    if not along and not isinstance(spec.data, EventData):
        return ~remaining(spec.data, hidden)
    if channel.edges is None:
        # The bins of events in several observables have no edges to tell them by.
        return np.ones(size, dtype=bool)
    pieces = hidden.get(along or next(iter(hidden)), ())
    return np.array([any(a < high and low < b for low, high in pieces) for a, b in pairwise(channel.edges)])
