"""Many signal points, each a model of its own: the likelihood of each, and a task's outcome at it.

The points of a scan share one likelihood, in which they fix some parameters. Those of a grid have their
own signals.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from hepstat_cli import journal
from hepstat_cli.document import Document, Point, Results
from hepstat_cli.document.results import Record
from hepstat_cli.errors import InputError, NoResultError, UsageError, listed, located, option
from hepstat_cli.fitting.initialise import initialise
from hepstat_cli.inference.poi import focused
from hepstat_cli.journal import Caveat
from hepstat_cli.likelihood import Likelihood, Parameters
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.soundness import require_sound
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec

MOST_POINTS = 100_000
# The array elements in one batch of points. It affects speed and memory, and no number.
_BATCH_NUMBERS = 500_000
Task = Callable[[Likelihood], Record]


class Shared(Struct, frozen=True):
    """One likelihood for a test at the points `numbers`. Their `starts` (n, P) differ in fixed parameters."""

    numbers: list[int]
    model: Likelihood
    poi: int
    starts: Array


class Scan:
    """One likelihood, with some parameters fixed at each point's values."""

    def __init__(self, spec: ModelSpec, model: Likelihood, points: Sequence[Point]) -> None:
        self.spec = spec
        self.model = model
        self.points = [Point(point.name, point.values) for point in points]
        self.scanned = {name: model.parameters.index(name) for name in points[0].values}
        if any(p.values.keys() != self.scanned.keys() or str in map(type, p.values.values()) for p in points):
            cause = f"each must have a number for {listed(self.scanned)}, and nothing else"
            raise InputError(cause, place="points")
        self._values = np.array([[p.values[name] for name in self.scanned] for p in points], dtype=float)
        columns, parameters = list(self.scanned.values()), model.parameters
        # Beyond its bounds a value may be one that the model forbids, such as a negative width.
        beyond = (self._values < parameters.lower[columns]) | (self._values > parameters.upper[columns])
        self.within_bounds = [not any(row) for row in beyond.tolist()]

    def at(self, x: Array, numbers: Sequence[int] | Index) -> Array:
        """A row for each of these points: `x`, (P,) or a row for each, with the scanned values set."""
        moved = np.array(np.broadcast_to(x, (len(numbers), x.shape[-1])))
        moved[:, list(self.scanned.values())] = self._values[np.asarray(numbers)]
        return moved

    def shared(self, numbers: Sequence[int], poi: str | None = None) -> Shared | None:
        """For those of some points that lie within the bounds."""
        if not (numbers := [number for number in numbers if self.within_bounds[number]]):
            return None
        model, index = focused(self.model.with_parameters(self._parameters(numbers[0])), poi, "test")
        # The scan numbers the parameters of the whole model, of which this may be a part.
        whole = self.model.parameters
        columns = [whole.index(each) for each in model.parameters.names]
        return Shared(numbers, model, index, self.at(whole.start, numbers)[:, columns])

    def batch_size(self) -> int:
        """How many points to work on together."""
        return self.model.batch_rows(numbers=_BATCH_NUMBERS)

    def _parameters(self, number: int) -> Parameters:
        parameters = self.model.parameters
        for index, value in zip(self.scanned.values(), self._values[number].tolist(), strict=True):
            parameters = parameters.fixed_at(index, value)
        return parameters

    def likelihood(self, number: int) -> Likelihood:
        """The likelihood of one point, checked."""
        config = self.spec.config
        values = dict(zip(self.scanned, self._values[number].tolist(), strict=True))
        if not self.within_bounds[number]:
            # Compiling refuses a value that the model forbids.
            settings = (Settings(name, inits=[value], fixed=True) for name, value in values.items())
            initialise(compile_model(self.spec.with_config(config.updated(*settings))))
        return require_sound(self.model.with_parameters(self._parameters(number)), config.needed_pois)


class GridModels:
    """A likelihood for each point of a grid, with the samples that they share compiled once."""

    def __init__(self, spec: SignalGrid) -> None:
        from hepstat_cli.likelihood.grid import PointCompiler

        self.spec = spec
        self.points = [Point(point.name, point.values) for point in spec.points]
        self._compile = PointCompiler(spec)

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiler knows shared samples by their identity, which pickling loses, so workers start afresh.
        return GridModels, (self.spec,)

    def shared(self, numbers: Sequence[int]) -> Shared | None:
        """For those of some points that differ in their signal's yields alone."""
        from hepstat_cli.likelihood.grid import alike_but_for_yields, common_likelihood

        if len(numbers := alike_but_for_yields(self.spec, numbers)) < 2:
            return None
        whole, yields = common_likelihood(self.spec, numbers)
        if whole.regions:
            return None
        model, index = focused(whole, None, "test")
        columns = zip(model.parameters.names, model.parameters.start, strict=True)
        starts = np.column_stack([yields.get(name, np.full(len(numbers), start)) for name, start in columns])
        return Shared(numbers, model, index, starts)

    def batch_size(self) -> int:
        """How many points to work on together."""
        from hepstat_cli.likelihood.grid import alike_but_for_yields

        with suppress(InputError):
            if len(alike := alike_but_for_yields(self.spec, range(len(self.points)))) > 1:
                return self._compile(self.spec.points[alike[0]]).batch_rows(numbers=_BATCH_NUMBERS)
        return 1

    def likelihood(self, number: int) -> Likelihood:
        """The likelihood of one point, checked."""
        return require_sound(
            initialise(self._compile(self.spec.points[number])), self.spec.config.needed_pois
        )


SignalPoints = Scan | GridModels
# Does a task at many points together, and leaves out those that it cannot do. For each of the
# others it gives what finishes that point, and may warn or fail as the task would.
Batch = Callable[[SignalPoints, Sequence[int]], Mapping[int, Callable[[], Record]]]


def scan_points(axes: dict[str, list[float]]) -> list[Point]:
    """Every combination of the axes' values; the last axis runs fastest."""
    if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
        raise UsageError(f"{count} points are more than the limit of {MOST_POINTS}", place=option("scan"))
    combinations = [dict[str, float | str](zip(axes, each, strict=True)) for each in product(*axes.values())]
    return [Point(",".join(f"{k}={v:.12g}" for k, v in values.items()), values) for values in combinations]


def signal_points(document: Document, scan: Sequence[Point]) -> SignalPoints:
    """The points of the document's grid, or else those of `scan` on its model."""
    if isinstance(document.spec, SignalGrid):
        return GridModels(document.spec)
    with located(document.origin):
        return Scan(document.spec, initialise(compile_model(document.spec)), scan)


def varying_axes(points: Sequence[Point]) -> list[str]:
    """The names of the numbers that differ from point to point."""
    columns = {name: {point.values.get(name, "") for point in points} for name in points[0].values}
    return [name for name, seen in columns.items() if len(seen) > 1 and str not in map(type, seen)]


class PointOutcome(Struct, frozen=True):
    """What a task gave at one point: its result as JSON or the reason for none, and what it noted."""

    result: Raw
    failure: str | None
    caveats: list[Caveat]
    seed: int | None


def portions(points: SignalPoints) -> list[range]:
    """The groups of points that a batch can work on. They depend on the model alone."""
    count, size = len(points.points), points.batch_size()
    groups = (range(first, min(first + size, count)) for first in range(0, count, size))
    return [group for group in groups if len(group) > 1]


def attempt_together(batch: Batch, points: SignalPoints, numbers: range) -> dict[int, PointOutcome]:
    """The outcomes at those points that the batch can do."""
    with suppress(InputError, NoResultError):
        return {number: _outcome(finish) for number, finish in batch(points, numbers).items()}
    return {}


def attempt(task: Task, points: SignalPoints, numbers: range) -> dict[int, PointOutcome]:
    """The outcomes at some points, one by one."""

    def alone(number: int) -> Record:
        return task(points.likelihood(number))

    return {number: _outcome(partial(alone, number)) for number in numbers}


def _outcome(work: Callable[[], Record]) -> PointOutcome:
    """A usage error holds for all points, and is let through."""
    with journal.keeping() as notes:
        try:
            (result,) = Results().adding(work()).stored.values()
            return PointOutcome(result, None, notes.caveats, notes.seed)
        except (InputError, NoResultError) as error:
            return PointOutcome(Raw(b"null"), str(error), [], notes.seed)


def record(points: Sequence[Point], outcomes: Sequence[PointOutcome], name: str) -> tuple[Point, ...]:
    """The points with their outcomes under `name`. Their warnings are passed on, merged by code."""
    recorded = []
    warned: dict[str, dict[str, Caveat]] = {}
    for point, outcome in zip(points, outcomes, strict=True):
        stored = point.results.without(name).stored
        failed = {command: reason for command, reason in point.failed.items() if command != name}
        if outcome.failure is None:
            stored[name] = outcome.result
        else:
            failed[name] = outcome.failure
        recorded.append(Point(point.name, point.values, Results(stored), failed))
        for caveat in outcome.caveats:
            warned.setdefault(caveat.code, {}).setdefault(point.name, caveat)
        if outcome.seed is not None:
            journal.current().seed = outcome.seed
    for caveats in warned.values():
        (first, caveat), *others = caveats.items()
        if len(caveats) == len(points) and len(set(caveats.values())) == 1:
            journal.repeat([caveat], "at every point: ")
        else:
            rest = f" (likewise at {listed((point for point, _ in others), 4)})" if others else ""
            journal.repeat([caveat], f"at {first}{rest}: ")
    return tuple(recorded)
