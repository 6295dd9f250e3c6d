"""Samples added into one."""

from collections.abc import Sequence

import numpy as np

from hepstat_cli.errors import InputError, listed
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.analysis.modifiers import VariedYields, split
from hepstat_cli.spec.workspace import HistoSys, Modifier, NormFactor, NormSys, Sample, StatError


def merged(name: str, parts: Sequence[Sample], region: str) -> Sample:
    """The sum, whose yields with any one systematic at ±1σ are the sum of the parts'."""
    factors = [{each.name for each in part.modifiers if isinstance(each, NormFactor)} for part in parts]
    if uneven := set.union(*factors) - set.intersection(*factors):
        cause = f"in {region}, only some of the samples in {name!r} are scaled by {listed(sorted(uneven))}"
        raise InputError(cause, "merge only samples with the same NormFactors")
    nominal = np.sum([part.data for part in parts], axis=0)
    errors = [each for part in parts for each in part.modifiers if isinstance(each, StatError)]
    modifiers: list[Modifier] = [each for each in parts[0].modifiers if isinstance(each, NormFactor)]
    if errors:
        modifiers.insert(
            0, StatError(errors[0].name, np.linalg.norm([e.data for e in errors], axis=0).tolist())
        )
    shifts: dict[str, Array] = {}
    for part in parts:
        for parameter, sides in _varied(part).items():
            shifts[parameter] = shifts.get(parameter, 0) + (sides - part.data)
    for parameter, sides in shifts.items():
        modifiers += split(parameter, nominal, VariedYields(*(nominal + sides)), f"{region}/{name}")
    return Sample(name, nominal.tolist(), modifiers)


def _varied(sample: Sample) -> dict[str, Array]:
    """For each systematic, the yields at +1σ and −1σ."""
    shapes = {each.name: each.templates for each in sample.modifiers if isinstance(each, HistoSys)}
    rates = {m.name: [[m.data.hi], [m.data.lo]] for m in sample.modifiers if isinstance(m, NormSys)}
    return {
        name: np.multiply(shapes.get(name, [sample.data] * 2), rates.get(name, 1.0))
        for name in rates | shapes
    }
