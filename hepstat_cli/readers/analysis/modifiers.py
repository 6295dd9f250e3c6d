"""Systematics as modifiers: each variation is split into a change of rate and one of shape."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.analysis.keys import SystematicEntry
from hepstat_cli.readers.analysis.smoothing import smoothed_variation
from hepstat_cli.spec.workspace import HistoSys, HistoSysData, NormSys, NormSysData


class VariedYields(Struct, frozen=True):
    """The yields at +1σ and −1σ. A side that is `None` mirrors the other."""

    up: Array | None
    down: Array | None


def parameter_names(systematic: SystematicEntry, region: str, sample: str) -> list[str]:
    """The parameters that a systematic has on one sample in one region."""
    count = len(systematic.members) // {"Hessian": 1, "Replicas": 1, "HessianPairs": 2}.get(
        systematic.type, 1
    )
    is_single = not systematic.is_set or systematic.type == "Envelope"
    ending = "".join(
        f"_{name}"
        for key, name in (("Regions", region), ("Samples", sample))
        if key in systematic.decorrelate
    )
    numbers = [""] if is_single else [f"_{number}" for number in range(1, count + 1)]
    return [f"{systematic.parameter}{number}{ending}" for number in numbers]


def modifiers_of(
    systematic: SystematicEntry, region: str, sample: str, nominal: Array, templates: Sequence[Array]
) -> Iterator[NormSys | HistoSys]:
    """The modifiers of one sample in one region. `templates` are the histograms that were requested."""
    names = parameter_names(systematic, region, sample)
    if systematic.type == "Normalization":
        up, down = (
            None if not s or s.symmetrize else s.normalization for s in (systematic.up, systematic.down)
        )
        if up is not None and down is not None:
            yield NormSys(names[0], NormSysData(1 + up, 1 + down))
        else:
            given = 1 + (up or down or 0.0)
            yield NormSys(names[0], NormSysData(*(given, _mirrored(given))[:: -1 if up is None else 1]))
        return
    if (smoothing := systematic.smoothing) and region in smoothing.regions and sample in smoothing.samples:
        plain = partial(modifiers_of, replace(systematic, smoothing=None), region, sample, nominal)
        before = {each.name: each for each in plain(templates) if isinstance(each, HistoSys)}
        for each in plain([smoothed_variation(template, nominal) for template in templates]):
            was = before.get(each.name)
            yield was.treated(*each.templates) if was and isinstance(each, HistoSys) else each
        return
    if systematic.scale != 1:
        templates = [nominal + systematic.scale * (each - nominal) for each in templates]
    for name, variation in zip(names, _variations(systematic, nominal, templates), strict=True):
        yield from split(name, nominal, variation, f"{region}/{sample}", systematic.only)


def _variations(
    systematic: SystematicEntry, nominal: Array, templates: Sequence[Array]
) -> list[VariedYields]:
    match systematic.type:
        case "Envelope":
            return [
                VariedYields(np.max([nominal, *templates], axis=0), np.min([nominal, *templates], axis=0))
            ]
        case "Hessian":
            return [VariedYields(each, None) for each in templates]
        case "Replicas":
            # With a unit Gaussian for each, the yields of all bins have the replicas' covariance.
            shifts = (templates - np.mean(templates, axis=0)) / math.sqrt(len(templates) - 1)
            return [VariedYields(nominal + each, None) for each in shifts]
        case "NormPlusShape" if len(templates) == 1:
            has_down = systematic.up and systematic.up.symmetrize
            return [VariedYields(None, templates[0]) if has_down else VariedYields(templates[0], None)]
    return [VariedYields(up, down) for up, down in zip(templates[::2], templates[1::2], strict=True)]


def _mirrored(factor: float) -> float:
    """The opposite change of rate. From +100% on that would leave nothing, so the logarithm is mirrored."""
    return 2 - factor if factor < 2 else 1 / factor


def split(
    name: str, nominal: Array, variation: VariedYields, place: str, only: str | None = None
) -> Iterator[NormSys | HistoSys]:
    """A normsys, and a histosys that keeps the total. Where a total vanishes, a histosys carries both."""
    sides = [each for each in (variation.up, variation.down) if each is not None]
    total, order = float(nominal.sum()), -1 if variation.up is None else 1
    factors = [float(each.sum()) / total if total else 0.0 for each in sides]
    if has_rate := all(1e-30 < each < 1e30 for each in factors):
        sides = [each / factor for each, factor in zip(sides, factors, strict=True)]
    elif only or not any(each.any() for each in (nominal, *sides)):
        yield NormSys(name, NormSysData(1.0, 1.0))
        return
    else:
        message = "a total is zero or changes its sign, so the variation is interpolated linearly"
        journal.warn("linear-variation", message, f"{place}: {name}")
    if len(sides) == 1:
        sides, factors = [*sides, 2 * nominal - sides[0]], [*factors, _mirrored(factors[0])]
    if has_rate:
        yield NormSys(name, NormSysData(*([1.0, 1.0] if only == "Shape" else factors[::order])))
    if not has_rate or (len(nominal) > 1 and only != "Normalization"):
        yield HistoSys(name, HistoSysData(*(each.tolist() for each in sides[::order])))
