"""A grid of signal points: a collection of models, each with its own likelihood."""

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.completion import completed
from hepstat_cli.likelihood.parameters import Parameters
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.templates import build as templates
from hepstat_cli.likelihood.templates.declare import SampleCache
from hepstat_cli.spec.grid import GridPoint, SignalGrid
from hepstat_cli.spec.workspace import names_in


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


def grid_parameters(spec: SignalGrid) -> Parameters:
    """The parameters of all points together."""
    compile_point = PointCompiler(spec)
    seen: set[str] = set()
    likelihoods: list[Likelihood] = []
    fault = InputError("there are no signal points")
    for point in spec.points:
        changed = (channel for channel in point.channels if not isinstance(channel, str))
        own = (sample for channel in changed for sample in channel.samples if not isinstance(sample, str))
        names = {name for sample in own for modifier in sample.modifiers for name in names_in(modifier)}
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
