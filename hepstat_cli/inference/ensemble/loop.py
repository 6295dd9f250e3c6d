"""The one loop over the outcomes that an experiment could have had: an exact sum, or toys.

    ensemble = Ensemble(likelihood, ToyPlan(count=None, seed=1))
    blocks = ensemble.run(ModelToys(points), measure, 1000, "what the toys are for")
    value, error = average(blocks)
    ensemble.report()

`measure(likelihood, data)` gives a number or an array for each data set, with NaN first if a fit failed. It
must be picklable. The source (sources.py) says where the data come from. The blocks arrive one at a time, so
memory stays bounded if they are folded as they come, by `average` or into a `Distribution`.

- Outcomes are summed if that takes no more fits than toys would (`ToyPlan.most_outcomes`), unless the user
  fixed the number of toys. `summed` and `sampled` do just one of the two.
- Random numbers depend on the seed, the run's names, and the numbers of toys, data points and parameters.
- Identical data sets are measured once.
- Ties count into the tail: see `TIE` in distribution.py.
- Failed fits are left out and counted. `report` warns of them, or refuses the result if they are many.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, NoResultError
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.screening import Screen
from hepstat_cli.inference.ensemble.sources import ModelToys, ToySource
from hepstat_cli.likelihood import Data, Likelihood
from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.seeding import generator
from hepstat_cli.parallel.map import parallel_map

Measure = Callable[..., Array]

# Above this share of failed toys, those that are left are no fair sample.
MOST_FAILED = 0.02
# A sum may lose outcomes of this probability without a word. It is far below any Monte Carlo error.
_NEGLIGIBLE = 1e-6
# About how many sums it takes to invert a test.
_SUMS_IN_A_SEARCH = 10
_MOST_REMEMBERED = 100_000
# The toys are dealt into this many groups for a jackknife. Errors are then good to 1/√(2·GROUPS), or 16%.
GROUPS = 20


class Measured(Struct, frozen=True):
    """A block of data sets whose fits converged: their `values` (n, ...), and `weights` (n, K).

    At each of the source's K hypotheses, a weight over the sum of all is a probability. `lost` (K,) is the
    weight of the `failed` data sets. `numbers` (n,) count the toys of each hypothesis from zero.

    Toys that passed a `Screen` have `strata` (n,), and `drawn` (GROUPS, strata, K) is the weight of all toys.
    """

    values: Array
    weights: Array
    numbers: Index
    failed: int
    lost: Array
    exact: bool
    strata: Index | None = None
    drawn: Array | None = None

    @classmethod
    def of(
        cls, values: Array, weights: Array, numbers: Index, exact: bool = False, strata: Index | None = None
    ) -> "Measured":
        """From all data sets. One has failed if its first value or its weight is NaN."""
        bad = np.isnan(values.reshape(len(values), -1 if len(values) else 1)[:, 0]) | np.isnan(weights[:, 0])
        lost = np.nansum(weights[bad], axis=0)
        good = ~bad if bad.any() else slice(None)
        strata = None if strata is None else strata[good]
        return cls(values[good], weights[good], numbers[good], int(bad.sum()), lost, exact, strata)


def gathered(blocks: Iterable[Measured]) -> Measured:
    """All the blocks of a run as one, for a caller that needs every value at once."""
    every = list(blocks)
    filled = [block for block in every if len(block.values)] or every[:1]
    return Measured(
        np.concatenate([block.values for block in filled]),
        np.concatenate([block.weights for block in filled]),
        np.concatenate([block.numbers for block in filled]),
        sum(block.failed for block in every),
        np.sum([block.lost for block in every], axis=0),
        every[0].exact,
    )


def model_size(likelihood: Likelihood) -> int:
    """The numbers in the main data (bins or events), times ten more than the parameters that span bins."""
    numbers = max(likelihood.observed.flat().size - len(likelihood.constraints), 1)
    return numbers * (10 + int((~likelihood.parameters.per_bin).sum()))


class Ensemble:
    """Runs over the outcomes of one model. It keeps the `count` of data sets measured, and of those `failed`.

    `shared` replaces the likelihood as the first argument of measures and of a caller's own draws. It may be
    large, since it goes to each worker once. `largest_block` limits the toys in one task.

    A `random` measure takes the block's generator as a third argument, and sees identical toys too. A `slow`
    one takes one data set at a time, may fail by raising, and is remembered from run to run.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        plan: ToyPlan,
        *,
        shared: object = None,
        largest_block: int = 8192,
        random: bool = False,
        slow: bool = False,
    ) -> None:
        self.likelihood, self.plan = likelihood, plan
        self.count = self.failed = 0
        # The same, without the outcomes of sums.
        self.toys = self.failed_toys = 0
        self._shared = likelihood, likelihood if shared is None else shared
        self._largest_block, self._random, self._slow = largest_block, random, slow
        self._never_summed: set[type[ToySource]] = set()
        self._remembered: dict[bytes, Array | None] = {}
        self._lost_from_sums, self._first_cause = 0.0, ""

    @property
    def exact(self) -> bool:
        """Whether every run so far was a sum."""
        return not self.toys

    def run(
        self,
        source: ToySource,
        measure: Measure,
        count: int,
        *names: float | str,
        label: str = "toys",
        screen: Screen | None = None,
    ) -> Iterator[Measured]:
        """The exact sum if there is one, and else `count` toys for each hypothesis."""
        exact = self.summed(source, measure)
        if not exact and self.plan.pool and type(source) is ModelToys:
            return iter([self.plan.pool(self, source, measure, count)])
        return (
            iter([exact])
            if exact
            else self.sampled(source, measure, count, *names, label=label, screen=screen)
        )

    def plan_search(self, largest: ToySource) -> bool:
        """Before the many runs of a search: sum this kind of source only if `largest` can be; and say so."""
        if self.listing(largest, _SUMS_IN_A_SEARCH) is None:
            self._never_summed.add(type(largest))
        return type(largest) not in self._never_summed

    def listing(self, source: ToySource, repeats: int = 1) -> tuple[Data, Array] | None:
        """Every outcome and its probabilities (n, K), if few. Each costs as much as `repeats` toys."""
        if self.plan.count or type(source) in self._never_summed:
            return None
        return source.outcomes(self.likelihood, self.plan.most_outcomes // repeats)

    def summed(self, source: ToySource, measure: Measure, repeats: int = 1) -> Measured | None:
        """`measure` of every outcome in the `listing`, if there is one."""
        if (listing := self.listing(source, repeats)) is None:
            return None
        data, weights = listing
        if self._slow:
            kept = np.flatnonzero(weights.max(axis=1) > _NEGLIGIBLE)
            values, weights = self._one_by_one(measure, data.take(kept)), weights[kept]
        else:
            values = measure(self._shared[1], data, *[None] * self._random)
        return self.sum_of(values, weights)

    def sum_of(self, values: Array, weights: Array) -> Measured:
        """The outcomes of a `listing`, once they have these `values`."""
        block = Measured.of(values, weights, np.arange(len(values)), exact=True)
        self.count += len(values)
        if (lost := float(block.lost.max())) > _NEGLIGIBLE:
            self.failed, self._lost_from_sums = self.failed + block.failed, max(self._lost_from_sums, lost)
            self._refuse_above(10 * MOST_FAILED)
        return block

    def sampled(
        self,
        source: ToySource,
        measure: Measure,
        count: int,
        *names: float | str,
        label: str = "toys",
        screen: Screen | None = None,
    ) -> Iterator[Measured]:
        """`measure` of `count` toys for each hypothesis, from the random streams with these `names`.

        With a `screen`, its `pool` times as many are drawn, and about that many pass it.
        """
        block = min(block_size(self.likelihood, count * source.hypotheses), self._largest_block)
        size = max(block // source.hypotheses, 1)
        if screen:
            # A search makes many short runs. An even number of equal tasks keeps two workers busy to the end.
            count, size = (
                screen.pool * count,
                math.ceil(screen.pool * count / (2 * math.ceil(count / size / 2))),
            )
        tasks = [range(first, min(first + size, count)) for first in range(0, count, size)]
        stream: _Stream = (self.plan.seed, *names)
        if self._slow:
            drawn = (_draw(source, stream, self._shared, task) for task in tasks)
            blocks: Iterator[Measured] = (
                Measured.of(self._one_by_one(measure, data), weights, numbers)
                for data, weights, numbers, _ in drawn
            )
        else:
            work = partial(_measure_block, source, measure, stream, self._random, screen)
            blocks = parallel_map(work, self._shared, tasks, label)
        for each in blocks:
            self.add_toys(len(each.values) + each.failed, each.failed)
            yield each
        # There is no use in going on to further runs.
        self._refuse_above(10 * MOST_FAILED)

    def add_toys(self, toys: int, failed: int) -> None:
        """Count toys, which may be those of a worker's own ensemble."""
        self.count, self.toys = self.count + toys, self.toys + toys
        self.failed, self.failed_toys = self.failed + failed, self.failed_toys + failed

    def report(self) -> None:
        """Warn of failed fits, or refuse the result if they are many. Call it once, after the last run."""
        self._refuse_above(MOST_FAILED)
        if self.failed:
            journal.warn("failed-toys", f"{self._failures()}; they are left out")

    def _refuse_above(self, share: float) -> None:
        if self.failed_toys > share * self.toys or self._lost_from_sums > share:
            raise NoResultError(f"{self._failures()}, too many to trust the rest", SEE_CHECK)

    def _failures(self) -> str:
        parts = [f"{self.failed_toys} of {self.toys} toys"] * bool(self.failed_toys)
        parts += [f"outcomes with a probability of {self._lost_from_sums:.2g}"] * bool(self._lost_from_sums)
        first = f" (first with: {self._first_cause})" if self._first_cause else ""
        return f"the fits of {' and of '.join(parts)} failed{first}"

    def _one_by_one(self, measure: Measure, data: Data) -> Array:
        """A slow measure of each data set that it has not seen yet, as a task of its own."""
        from hashlib import blake2b

        known = self._remembered
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        keys = [blake2b(row.tobytes(), digest_size=16).digest() for row in data.flat()]
        new = {key: data.take(slice(row, row + 1)) for row, key in enumerate(keys) if key not in known}
        results = parallel_map(partial(measure_quietly, measure), self._shared, list(new.values()), "toys")
        for key, result in zip(new, results, strict=True):
            known[key] = None if isinstance(result, str) else result
            self._first_cause = self._first_cause or (result if isinstance(result, str) else "")
        values = [known[key] for key in keys]
        blank = next((np.full_like(each, np.nan) for each in values if each is not None), np.full(1, np.nan))
        return np.array([blank if each is None else each for each in values])


def block_size(likelihood: Likelihood, toys: int) -> int:
    """Toys for a task of about 0.1 s. A fit's work goes with the sizes of its Jacobian and its Hessian."""
    points, parameters = max(likelihood.data_points, 1), int((~likelihood.parameters.per_bin).sum())
    usual = max(4_000_000 // ((points + parameters) * (10 + parameters)), min(16, 1_000_000 // points), 1)
    # Stubborn fits share their many steps within a block, so a long run has larger ones, but at least 16.
    return min(max(toys // 16, usual), 4 * usual)


_Stream = tuple[int, *tuple[float | str, ...]]


def _draw(
    source: ToySource, stream: _Stream, shared: tuple[Likelihood, Any], toys: range
) -> tuple[Data, Array, Index, Any]:
    """The data, weights and numbers of one block, and its generator."""
    rng = generator(*stream, toys.start)
    data, weights = source.draw(*shared, len(toys), rng)
    return data, weights, np.tile(np.arange(toys.start, toys.stop), source.hypotheses), rng


def _measure_block(
    source: ToySource,
    measure: Measure,
    stream: _Stream,
    random: bool,
    screen: Screen | None,
    shared: tuple[Likelihood, Any],
    toys: range,
) -> Measured:
    data, weights, numbers, rng = _draw(source, stream, shared, toys)
    if random:
        return Measured.of(measure(shared[1], data, rng), weights, numbers)
    if not screen:
        return Measured.of(of_distinct(measure, shared, data), weights, numbers)
    chances, strata = screen(data, weights)
    drawn = np.zeros((GROUPS, len(screen.edges) + 1, source.hypotheses))
    np.add.at(drawn, (numbers % GROUPS, strata), weights)
    kept = np.flatnonzero(rng.random(len(chances)) < chances)
    values = of_distinct(measure, shared, data.take(kept)) if len(kept) else np.zeros(0)
    block = Measured.of(values, weights[kept] / chances[kept, None], numbers[kept], strata=strata[kept])
    return replace(block, drawn=drawn)


def of_distinct(measure: Measure, shared: tuple[Likelihood, Any], data: Data) -> Array:
    kept, copies = distinct(shared[0], data)
    return measure(shared[1], data) if len(kept) == len(data) else measure(shared[1], data.take(kept))[copies]


def measure_quietly(measure: Measure, shared: tuple[Likelihood, Any], data: Data) -> Array | str:
    """The value for one data set, or why there is none. Its warnings are not about the real data."""
    outer = journal.current()
    with journal.keeping(on_remark=lambda _: None) as notes:
        try:
            return np.array(measure(shared[1], data)[0], dtype=float)
        except (NoResultError, InputError) as error:
            return error.cause
        finally:
            outer.seed = outer.seed if notes.seed is None else notes.seed


def distinct(likelihood: Likelihood, data: Data) -> tuple[Index, Index]:
    """The rows that differ from one another, and for every row the place of its twin among them."""
    everything = np.arange(len(data))
    # Toys of more bins than this are hardly ever the same.
    if (counts := likelihood.counts) is None or counts.observed.size > 20:
        return everything, everything
    rows = data.flat()
    # Sorting one number per row is far faster than sorting rows. Equal numbers are then checked.
    digest = (rows * np.sin(np.arange(1, rows.shape[1] + 1) ** 1.5)).sum(axis=1)
    _, kept, copies = np.unique(digest, return_index=True, return_inverse=True)
    if len(kept) < len(data) and np.array_equal(rows[kept][copies], rows):
        return kept, copies
    return everything, everything
