"""The inversion of a test: where p-values that fall with distance cross α. Limits and belts share it.

Each test is costly, and is exact or noisy. The search works with y = ln(−ln p) − ln(−ln α) against
x = ln(distance + offset), in which p-values lie close to a rising line; y < 0 is accepted.

Exact tests are bracketed. For noisy ones, `_posterior` gives the median and the spread of the crossing, and
the next test is made at that median, as in probabilistic bisection (Horstein, IEEE Trans. Inf. Theory 9
(1963) 136). So no noisy verdict is final. With few counts p has steps and plateaus, which the posterior
allows for. benchmarks/toy_errors.py compares the errors with the scatter over seeds.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import NoResultError, option
from hepstat_cli.inference.ensemble.distribution import error
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.roots import bracketed_root

# The slope of y is 1 for a limit with no events, and tends to 2 far out in a Gaussian tail.
_SLOPE = 1.3
_SLOPES = np.geomspace(0.15, 15, 15)
# The heights of y on either side of a step, from too small to matter up to a p-value near 0 or 1.
_STEPS = np.geomspace(0.02, 2, 6)
# The chance that a test inside the crossing falls into a gap.
_GAP_CHANCE = 0.01
# y is cut off here, so that p-values of 0 and 1 still say which way to go.
_LARGEST_Y = 3.0
# A verdict is clear if y lies this many errors from zero.
_CLEAR = 2.5
# In x: how finely exact tests are solved, and the longest step.
_TOLERANCE, _LONGEST_STEP = 1e-3, math.log(2)
# Gaps beyond a crossing are looked for in these steps of x, if exact or noisy, until y reaches the last.
_GAP_STEPS, _GAP_Y = (0.03, 0.12), 0.2
# How far in x to each side of a crossing a belt's slope is measured.
_SLOPE_STEP = 0.14
# Tests further from the crossing than this y have another variance.
_POOLED_Y = 0.6
# In units of the geometric mean of a target's variances.
_OUTLIER = 2.5
_MOST_ROUNDS = 60

NoisyTest = Callable[[float, int, int], Array]


class CurvePrior(Struct, frozen=True):
    """What is known of a p-value's curve before any test."""

    # The chance that the crossing is at a step, and the error of ln(slope).
    step_chance: float
    slope_error: float
    # How far y strays from a line, as a share of its height: nearby, and for each unit of x.
    stray: float = 0.1
    bend: float = 0.25
    # Whether p may jump back above α, so that values beyond a crossing are tested too.
    has_gaps: bool = False
    # A test takes between these multiples of the toys of those before it.
    growth: tuple[float, float] = (0.3, 4.0)
    # Whether a target's tests share one variance per toy. Where rare toys weigh much, a test that met none
    # has both a low p-value and a small error of its own, and would outvote the others.
    pools_errors: bool = False


# A limit's toys where many systematics blur the counts, and where few events make steps and plateaus.
SMOOTH, STEPPED = CurvePrior(0.001, 0.22, growth=(0.25, 2.0), pools_errors=True), CurvePrior(0.03, 0.7)
# A belt's. Next to a bound it bends the more, and its slope may be a third or thrice the usual one.
GAPPED = CurvePrior(0.2, 0.7, stray=0.15, bend=0.5, has_gaps=True)


class Target(Struct, frozen=True):
    """One p-value to invert: a `guess` of its crossing, and the relative error wanted (0 for the least)."""

    guess: float
    goal: float
    farthest: float = math.inf
    # The likeliest slope of y.
    slope: float = _SLOPE


class Crossing(Struct, frozen=True, order=True):
    """The last accepted distance, and its Monte Carlo error. Unless `precise`, the toys ran out too soon.

    It is 0 if even the nearest distance is rejected, and infinite if even the farthest is accepted.
    """

    distance: float
    error: float = 0.0
    precise: bool = True


def invert_test(
    test: NoisyTest,
    alpha: float,
    targets: Sequence[Target],
    toys: tuple[int, int],
    nearest: float = 0.0,
    offset: float = 0.0,
    prior: CurvePrior = STEPPED,
) -> list[Crossing]:
    """The outermost crossing met for each target, with `toys` the first and the most for one test.

    `test(distance, toys, target)` gives replicas (R, targets) of the p-values, as `Distribution` has them;
    NaN where the toys give none. `target` is the number of the one that it is made for. Nothing below
    `nearest` is tested. Errors are relative to the distance plus `offset`.
    """
    tests = _Tests(test, alpha, nearest, offset)
    searches = [_TargetSearch(tests, column, target, toys, prior) for column, target in enumerate(targets)]
    for _ in range(_MOST_ROUNDS):
        waiting = sorted((each for each in searches if not each.found), key=lambda each: -each.toys)
        if not waiting:
            return [each.found for each in searches if each.found]
        made = len(tests.x)
        for search in waiting:
            # Targets that coincide, as they do with few counts, share one test.
            if not (np.abs(tests.of(search.column, made)[0] - search.x) < 0.4 / math.sqrt(search.toys)).any():
                tests.make(search.x, search.toys, search.column)
        for search in waiting:
            search.advance()
    raise NoResultError("the p-value never crosses the threshold", f"try more {option('toys')}")


def beyond(distance: float) -> list[float]:
    """Where the search looks for values that exact tests accept beyond a rejected one."""
    return [distance * math.exp(x) for x in np.arange(_GAP_STEPS[0], _LONGEST_STEP / 2, _GAP_STEPS[0])]


def is_past_gaps(p_value: float, alpha: float) -> bool:
    """Whether that look ends at this p-value."""
    return bool(p_value < alpha ** math.exp(_GAP_Y))


def empty_tail() -> NoResultError:
    """The failure of a CLs whose denominator has no toy."""
    advice = f"try more {option('toys')}"
    return NoResultError("no toy falls as far below the background as the data do", advice)


class _Tests:
    """Every test so far: its x, and each target's y with its error."""

    def __init__(self, test: NoisyTest, alpha: float, nearest: float, offset: float) -> None:
        self._test, self._level, self.offset = test, math.log(-math.log(alpha)), offset
        self.floor = math.log(nearest + offset) if nearest else -math.inf
        self.x: list[float] = []
        self._rows: list[Array] = []
        # The target that each test was made for, and its toys.
        self._made_for: list[tuple[int, int]] = []
        self.exact = True

    def make(self, x: float, toys: int, column: int) -> float:
        """Test at `x`. Returns the y of the target in that `column`."""
        with np.errstate(divide="ignore"):
            y = (
                np.log(-np.log(np.minimum(self._test(math.exp(x) - self.offset, toys, column), 1)))
                - self._level
            )
        errors = [min(error(each), 1.0) if abs(each[0]) < _LARGEST_Y else 1.0 for each in y.T]
        self.exact &= len(y) == 1
        self.x.append(x)
        self._made_for.append((column, toys))
        self._rows.append(np.array([np.clip(y[0], -_LARGEST_Y, _LARGEST_Y), errors]))
        return float(self._rows[-1][0, column])

    def of(self, column: int, first: int = 0, pooled: bool = False) -> Array:
        """(3, tests): x, y and its error, where this target has a p-value; by x, then by error."""
        table = np.array([(x, *row[:, column]) for x, row in zip(self.x, self._rows, strict=True)][first:])
        table = table.reshape(-1, 3).T
        if pooled:
            columns, toys = np.array(self._made_for[first:]).T
            if (own := (columns == column) & (np.abs(table[1]) < _POOLED_Y)).any():
                variances = table[2, own] ** 2 * toys[own]
                # A test that one toy has ruined keeps its own error, and passes on only a part of it.
                usual = np.minimum(variances, _OUTLIER * np.exp(np.log(variances + 1e-300).mean()))
                shared = np.where(variances > usual, variances, np.average(usual, weights=toys[own]))
                table[2, own] = np.sqrt(shared / toys[own])
        table = table[:, ~np.isnan(table[1])]
        return table[:, np.lexsort(table[2::-2])]


class _TargetSearch:
    """Where one target is to be tested next (`x`) and with how many `toys`, until it is `found`."""

    def __init__(
        self, tests: _Tests, column: int, target: Target, toys: tuple[int, int], prior: CurvePrior
    ) -> None:
        self._tests, self.column, self._goal, self._slope = tests, column, target.goal, target.slope
        self._first, self._most, self._prior = min(toys), toys[1], prior
        self._ceiling = math.log(target.farthest + tests.offset)
        self._floor = min(tests.floor, self._ceiling)
        self.x, self.toys = self._within(math.log(target.guess + tests.offset)), self._first
        # The toys of the tests that were close to the crossing.
        self._spent = 0
        self._lacks_slope = prior.has_gaps and target.goal > 0
        self.found: Crossing | None = None

    def advance(self) -> None:
        """Read the tests so far, and either finish or move on."""
        read = self._solve if self._tests.exact else self._refine
        if self._lacks_slope and not self._tests.exact and self.toys > 2 * self._first:
            # Tests at the crossing leave the slope open, and a belt's may be so low as to ask for many toys.
            self._lacks_slope = False
            for side in (-_SLOPE_STEP, _SLOPE_STEP):
                if self._floor < self.x + side < self._ceiling:
                    self._tests.make(self.x + side, 2 * self._first, self.column)
        x, spread, settled = read()
        if settled and self._prior.has_gaps and self._look_beyond(x):
            x, spread, settled = read()
        self.x = x
        if settled:
            ends = {self._floor: 0.0, self._ceiling: math.inf}
            distance = ends.get(x, math.exp(x) - self._tests.offset)
            self.found = Crossing(distance, spread * math.exp(x), spread <= self._goal or not self._goal)

    def _solve(self) -> tuple[float, float, bool]:
        """For exact tests: the next step outwards or inwards, or the root in the outermost bracket."""
        x, y, _ = self._tests.of(self.column)
        if not len(x):
            raise empty_tail()
        last = int(np.flatnonzero(y < 0).max(initial=-1))
        if last in (-1, len(x) - 1):
            end, side = (0, -1) if last < 0 else (last, 1)
            # The step overshoots a little, so as to close the bracket.
            step = abs(y[end]) + 0.02 + 0.2 * bool(self._tests.offset)
            beyond = self._within(x[end] + side * min(step, _LONGEST_STEP))
            return beyond, 0.0, side * (beyond - x[end]) <= 0
        heights = dict(zip(x.tolist(), y.tolist(), strict=True))

        def height(at: float) -> float:
            if at not in heights:
                heights[at] = self._tests.make(at, self.toys, self.column)
            return 0.0 if abs(heights[at]) < 3 * _TOLERANCE else heights[at]

        far, near = sorted(x[last : last + 2].tolist(), key=lambda at: -abs(heights[at]))
        root = bracketed_root(height, (far, heights[far]), (near, height(near)), 2 * _TOLERANCE)
        if height(root):
            # The p-value jumps, between this test and the nearest with the other verdict.
            others = (at for at in heights if (heights[at] < 0) != (heights[root] < 0))
            root = 0.5 * (root + min(others, key=lambda at: abs(at - root)))
        else:
            # The last small step needs no test.
            root -= heights[root] * (x[last + 1] - x[last]) / (y[last + 1] - y[last])
        return self._within(float(root)), 0.0, self._tests.exact

    def _refine(self) -> tuple[float, float, bool]:
        """For noisy tests: the crossing, its error, and whether that will do. If not, `toys` may grow."""
        x, y, errors = self._tests.of(self.column, pooled=self._prior.pools_errors)
        if not len(x):
            if self.toys == self._most:
                raise empty_tail()
            self.toys = min(6 * self.toys, self._most)
            return self.x, math.inf, False
        low, median, high = _posterior(x, y, errors, self.x, self._slope, self._prior)
        if abs(median - self.x) > 2 * (high - low):
            low, median, high = _posterior(x, y, errors, median, self._slope, self._prior)
        crossing, spread = self._within(median), (self._within(high) - self._within(low)) / 2
        last = np.abs(x - self.x).argmin()
        # After a clear verdict it is the place that was wrong, as at a step, and more toys would not help.
        unclear = abs(y[last]) < _CLEAR * errors[last]
        is_inside = self._floor < crossing < self._ceiling
        is_close = abs(crossing - self.x) <= max(3 * spread, 5 * self._goal) * is_inside
        # With no more toys to add, one test's error will do. A plateau gets three tests.
        is_spent = self.toys == self._most and (spread <= errors.min() or self._spent >= 3 * self._most)
        if is_close and (spread <= self._goal or is_spent):
            return crossing, spread, True
        if unclear or (is_close and not self._goal and self.toys < self._most):
            # Earlier tests still count, so only the toys that they lack are drawn, with a margin.
            self._spent += self.toys
            lacking = np.clip(1.1 * (spread / self._goal) ** 2 - 1, *self._prior.growth) if self._goal else 12
            self.toys = min(max(math.ceil(lacking * self._spent), self._first // 2), self._most)
        return crossing, spread, False

    def _look_beyond(self, crossing: float) -> bool:
        """Test outwards until p is well below α. False if all those tests had been made before."""
        tests, step, made = self._tests, _GAP_STEPS[not self._tests.exact], len(self._tests.x)
        for at in np.arange(crossing + step, min(crossing + _LONGEST_STEP / 2, self._ceiling), step).tolist():
            x, y, _ = tests.of(self.column)
            known = y[np.abs(x - at) < step / 2]
            if (known[-1] if len(known) else tests.make(at, self._first, self.column)) > _GAP_Y:
                break
        return len(tests.x) > made

    def _within(self, x: float) -> float:
        return min(max(x, self._floor), self._ceiling)


def _posterior(
    x: Array, y: Array, errors: Array, centre: float, slope: float, prior: CurvePrior
) -> list[float]:
    """The median of the crossing c, between its ±1σ quantiles, for a flat prior within a step of `centre`.

    Either y = slope·(x − c), or y jumps at c and is level or has the usual slope on each side. The slope and
    the heights of the jump are summed over.
    """
    step_chance = prior.step_chance
    # Far or rough tests say little, and would only cost time.
    kept = np.argsort(errors + 0.15 * np.abs(x - centre))[:16]
    edges = centre + _LONGEST_STEP * np.sinh(np.linspace(-7, 7, 57)) / math.sinh(7)
    beyond = x[kept] - 0.5 * (edges[1:] + edges[:-1])[:, None]
    distance, height, is_inside = np.abs(beyond), y[kept] * np.sign(beyond), beyond < 0

    def log_densities(mean: Array, share: Array | float) -> Array:
        """(shapes, c, tests), if each mean height may be off by this share of itself."""
        variance = errors[kept] ** 2 + (share * mean) ** 2 + 1e-8
        density = np.exp(-0.5 * (height - mean) ** 2 / variance) / np.sqrt(variance)
        return np.log(density + np.where(is_inside, _GAP_CHANCE, 1e-30))

    lines = log_densities(_SLOPES[:, None, None] * distance, prior.stray + prior.bend * distance).sum(axis=2)
    chances = np.exp(-0.5 * (np.log(_SLOPES / slope) / prior.slope_error) ** 2)
    smooth = np.logaddexp.reduce(lines + np.log((1 - step_chance) * chances / chances.sum())[:, None])
    # A step may lie halfway between two of those tried.
    steps = log_densities(np.concatenate([_STEPS[:, None, None] + s * distance for s in (0, slope)]), 0.4)
    sides = (np.logaddexp.reduce((steps * side).sum(axis=2)) for side in (is_inside, ~is_inside))
    total = np.logaddexp(smooth, sum(sides) + math.log(step_chance / len(steps) ** 2))
    shares = np.append(0, np.cumsum(np.exp(total - total.max()) * np.diff(edges)))
    quantiles: list[float] = np.interp([0.1587, 0.5, 0.8413], shares / shares[-1], edges).tolist()
    return quantiles
