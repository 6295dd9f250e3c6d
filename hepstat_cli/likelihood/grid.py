"""A grid of signal points: a collection of models, each with its own likelihood."""

from collections.abc import Callable, Sequence
from itertools import count

import msgspec
import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.completion import completed
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.templates import build as templates
from hepstat_cli.likelihood.templates.declare import SampleCache
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.grid import GridPoint, SignalGrid
from hepstat_cli.spec.workspace import Lumi, NormFactor, NormSys, Sample, ShapeFactor, names_in

# The names of the factors that hold a point's yields begin with this, which no file's would.
_YIELDS = "\0yields "


class PointCompiler:
    """Compiles points, and each sample of their background only once."""

    def __init__(self, grid: SignalGrid) -> None:
        self._grid = grid
        self._cache: SampleCache = {}
        self._background = {id(sample) for channel in grid.background.channels for sample in channel.samples}

    def __call__(self, point: GridPoint) -> Likelihood:
        try:
            workspace = self._grid.workspace(point)
            return completed(templates.build(workspace, self._cache), workspace)
        finally:
            # Memory stays flat in the number of points.
            for key in self._cache.keys() - self._background:
                del self._cache[key]


def alike_but_for_yields(spec: SignalGrid, numbers: Sequence[int]) -> list[int]:
    """The most of these points that differ in the yields of their own samples alone.

    Those samples may have no modifier whose effect depends on the yields, as errors and shapes do.
    """
    groups: dict[bytes, list[int]] = {}
    for number in numbers:
        point = spec.points[number]
        modifiers = (modifier for sample in _own_samples(point) for modifier in sample.modifiers)
        is_linear = all(sample.morph == "linear" for sample in _own_samples(point))
        if (
            not point.fault
            and is_linear
            and all(isinstance(m, NormFactor | Lumi | NormSys) for m in modifiers)
        ):
            layout = _with_own_samples(replace(point, name="", values={}), _of_unit_yields)
            groups.setdefault(msgspec.json.encode(layout), []).append(number)
    return max(groups.values(), key=len, default=[])


def common_likelihood(spec: SignalGrid, numbers: Sequence[int]) -> tuple[Likelihood, dict[str, Array]]:
    """One likelihood for points that are alike, with their yields as fixed parameters; and those by point."""
    labels, first = count(), spec.points[numbers[0]]

    def with_factors(sample: Sample) -> Sample:
        modifiers = [*sample.modifiers, ShapeFactor(f"{_YIELDS}{next(labels)}")]
        return replace(_of_unit_yields(sample), modifiers=modifiers)

    workspace, yields = spec.workspace(_with_own_samples(first, with_factors)), dict[str, Array]()
    by_sample = list(zip(*(_own_samples(spec.points[number]) for number in numbers), strict=True))
    for label, samples in enumerate(by_sample):
        table = np.array([sample.data for sample in samples], dtype=float)
        yields |= {f"{_YIELDS}{label}[{k}]": column for k, column in enumerate(table.T)}
    fixed = (Settings(f"{_YIELDS}{label}", fixed=True) for label in range(len(by_sample)))
    workspace = workspace.with_config(workspace.config.updated(*fixed))
    return completed(templates.build(workspace), workspace), yields


def _own_samples(point: GridPoint) -> list[Sample]:
    changed = (channel for channel in point.channels if not isinstance(channel, str))
    return [sample for channel in changed for sample in channel.samples if not isinstance(sample, str)]


def _with_own_samples(point: GridPoint, edit: Callable[[Sample], Sample]) -> GridPoint:
    channels = [
        c
        if isinstance(c, str)
        else replace(c, samples=[s if isinstance(s, str) else edit(s) for s in c.samples])
        for c in point.channels
    ]
    return replace(point, channels=channels)


def _of_unit_yields(sample: Sample) -> Sample:
    return replace(sample, data=[1.0] * len(sample.data))


def grid_parameters(spec: SignalGrid) -> Parameters:
    """The parameters of all points together."""
    compile_point = PointCompiler(spec)
    seen: set[str] = set()
    likelihoods: list[Likelihood] = []
    fault = InputError("there are no signal points")
    for point in spec.points:
        names = {
            name for sample in _own_samples(point) for each in sample.modifiers for name in names_in(each)
        }
        # Only a point that brings new names needs compiling.
        if not likelihoods or not names <= seen:
            try:
                likelihoods.append(compile_point(point))
                seen |= names
            except InputError as error:
                fault = error
    if not likelihoods:
        raise fault
    return _union([each.parameters for each in likelihoods])


def with_expected_data(spec: SignalGrid, values: dict[str, float]) -> SignalGrid:
    """Each point with its own expectation as data. The background keeps no observed count either."""
    points = []
    for point in spec.points:
        try:
            expected = templates.with_expected_data(spec.workspace(point), values).observations
            points.append(replace(point, observations=expected))
        except InputError as error:
            points.append(replace(point, observations=None, fault=str(error)))
    return replace(spec, background=replace(spec.background, observations=[]), points=points)


def _union(tables: list[Parameters]) -> Parameters:
    names = [name for table in tables for name in table.names]
    rows = np.sort(np.unique(names, return_index=True)[1])
    fields = ("start", "lower", "upper", "fixed", "per_bin", "soft_upper", "guessed")
    columns = {field: np.concatenate([getattr(table, field) for table in tables])[rows] for field in fields}
    return Parameters(
        names=tuple(names[row] for row in rows),
        pois=tables[0].pois,
        tests_first=tables[0].tests_first,
        **columns,
    )
