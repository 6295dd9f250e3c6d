"""Upper limits from toys: the values at which the observed and the expected CLs reach 1 − CL."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.limit import SIGMAS, Cls, LimitResult
from hepstat_cli.errors import NoResultError
from hepstat_cli.fitting.minimum import SEE_CHECK
from hepstat_cli.inference.ensemble.distribution import error
from hepstat_cli.inference.ensemble.plan import FIRST_COUNT, ToyPlan
from hepstat_cli.inference.poi import is_efficiency
from hepstat_cli.inference.testing.asymptotic import Asymptotics
from hepstat_cli.inference.testing.inversion import SMOOTH, STEPPED, Crossing, Target, empty_tail, invert_test
from hepstat_cli.inference.testing.summary import toy_run
from hepstat_cli.inference.testing.toy_cls import FIRST_SCREENED, ClsTests, TestedValue
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.roots import rising_root

# In units of the precision asked for: the goal of each expected limit, and of a single CLs, which
# changes about three times as fast as the limit.
_BAND_GOALS = (3, 2, 1, 2, 3)
_CLS_GOAL = 3
# Above this `Likelihood.size` a toy takes milliseconds. Each expected limit's goal is then one unit wider,
# which halves the toys.
_LARGE_SIZE = 1500
# A limit above the median is unbounded if this multiple of the asymptotic one is not excluded.
_UNBOUNDED = 100
# With few counts, CLs can cross its threshold several times within this share of a limit.
_SAWTOOTH = 0.1
# Of sampled tests within this share of each other, the curve shows the one with the most toys.
_SAME_PLACE = 0.04


class ToyLimits:
    """Tests of the model of `asymptotics`. Without `bands`, only the observed limit is found."""

    def __init__(
        self, asymptotics: Asymptotics, cl: float, rule: str, plan: ToyPlan, bands: bool = True
    ) -> None:
        plan.require_beta_below(1 - cl)
        self._profiler, self._likelihood = asymptotics.observed, asymptotics.likelihood
        self._poi, self._cl, self._rule, self._plan = asymptotics.poi, cl, rule, plan
        self._sigmas = SIGMAS if bands else ()
        self._tests = ClsTests(asymptotics, cl, rule, plan, self._sigmas)
        self._met_impossible = False

    def at(self, value: float) -> LimitResult:
        """The test of one value."""
        if not self._is_possible(value):
            zero = 0.0 if self._likelihood.has_data else None
            cls = Cls(at=value, observed=zero, expected=[0.0] * len(SIGMAS), clsb=zero)
            return self._result(None, observed=None, expected=None, cls=cls)
        target = 0 if self._likelihood.has_data else SIGMAS.index(0)
        self._tests.keep_ties(value)

        goal = _CLS_GOAL * self._plan.precision

        def attempt(toys: int) -> tuple[float, float]:
            p_values = self._test(value, toys, target)[:, target]
            cls = float(p_values[0])
            if self._plan.pool and math.isfinite(cls):
                # A study of coverage needs only the verdict, which is clear at 2.5 errors.
                alpha = 1 - self._cl
                return cls, error(p_values) / max(alpha, abs(cls - alpha) / (2.5 * goal))
            return cls, error(p_values) / cls if cls > 0 else 0 if cls == 0 else math.inf

        if math.isnan(self._plan.until_precise(attempt, goal, "{:.1%} on CLs")):
            raise empty_tail()
        test = self._tests.made[-1]
        return self._result(test, observed=None, expected=None, cls=test.cls)

    def limits(self, guesses: Sequence[float], scale: float) -> LimitResult:
        """From `guesses` of the observed limit, if any, and the expected ones. `scale` is a typical limit."""
        plan, has_data = self._plan, self._likelihood.has_data
        is_large = self._likelihood.size > _LARGE_SIZE
        shares = [1] * has_data + [goal + is_large for goal in _BAND_GOALS]
        goals = [0.0 if plan.count else share * plan.precision for share in shares]
        guesses = [max(guess, 0.05 * scale) for guess in guesses]
        targets = [
            Target(guess, goal, _UNBOUNDED * guess if number - has_data > SIGMAS.index(0) else math.inf)
            for number, (guess, goal) in enumerate(zip(guesses, goals, strict=False))
        ]
        if at_most_one := is_efficiency(self._likelihood, self._poi):
            targets = [replace(each, farthest=1.0) for each in targets]
        largest = self._within_possible(Crossing(max(guesses)), always=True).distance
        tests, median = self._tests, guesses[has_data + SIGMAS.index(0) if self._sigmas else 0]
        tests.prepare_search(min(median, largest), largest)
        tests.keep_ties(min(guesses[0] if has_data else median, largest))
        if tests.screens and tests.is_smooth():
            slopes = (tests.screens.slope(min(each.guess, largest), k) for k, each in enumerate(targets))
            targets = [replace(each, slope=slope) for each, slope in zip(targets, slopes, strict=True)]
        # CLs+b can exclude every signal, so its search must be able to reach zero.
        offset = scale if self._rule == "clsb" else 0.0
        first = FIRST_SCREENED if tests.screens else FIRST_COUNT // (1 + is_large)
        toys, prior = (first, plan.count or plan.most_count), SMOOTH if tests.is_smooth() else STEPPED
        found = invert_test(self._test, 1 - self._cl, targets, toys, 0.02 * offset, offset, prior)
        found = [self._within_possible(min(each, Crossing(1.0)) if at_most_one else each) for each in found]
        result = self._limit_result(found[0] if has_data else None, found[has_data:])
        aimed = self._sigmas and not plan.count and not self._tests.ensemble.exact
        return replace(result, expected_precisions=goals[has_data:]) if aimed else result

    def _limit_result(self, observed: Crossing | None, bands: list[Crossing]) -> LimitResult:
        if rough := [each for each in (observed, *bands) if each and not each.precise]:
            worst = max(each.error / max(each.distance, each.error) for each in rough)
            journal.warn(
                "toy-precision", f"the toys ran out at a Monte Carlo error of {worst:.1%} on a limit"
            )
        bands = _in_order([band for band in bands if math.isfinite(band.distance)])
        shown = observed or bands[SIGMAS.index(0)]
        nearest = min(
            self._tests.made,
            key=lambda test: (
                (abs(test.cls.at - shown.distance) + 0.02 * shown.distance) / math.sqrt(test.count)
            ),
        )
        return self._result(
            nearest,
            observed=observed and observed.distance,
            observed_error=observed and observed.error,
            expected=[band.distance for band in bands] or None,
            expected_errors=[band.error for band in bands] or None,
            curve=self._curve(),
        )

    def _result(self, shown: TestedValue | None, **fields: object) -> LimitResult:
        return LimitResult(
            poi=self._likelihood.parameters.names[self._poi],
            cl=self._cl,
            method="toys",
            rule=self._rule,
            toys=toy_run(
                self._tests.ensemble, shown.distributions if shown else None, self._tests.tied is not None
            ),
            **fields,  # type: ignore[arg-type]
        )

    def _is_possible(self, value: float) -> bool:
        """A signal that lowers a bin can empty it, and the data there then exclude it outright."""
        return math.isfinite(self._profiler.rise(value, search=False)[0])

    def _within_possible(self, crossing: Crossing, always: bool = False) -> Crossing:
        """The p-value drops to zero where a bin empties, and that edge can be found without toys."""
        value = crossing.distance
        if not 0 < value < math.inf or not (always or self._met_impossible) or self._is_possible(value):
            return crossing
        edge = rising_root(lambda each: -1.0 if each == 0 or self._is_possible(each) else 1.0, 0, value, 1e-4)
        return Crossing(edge - 1e-4 * value)

    def _test(self, value: float, toys: int, target: int) -> Array:
        if self._is_possible(value):
            return self._tests.test(value, toys, target)
        self._met_impossible = True
        return np.zeros((1, self._likelihood.has_data + len(self._sigmas)))

    def _curve(self) -> list[Cls]:
        shown: list[Cls] = []
        apart = 0 if self._tests.ensemble.exact else _SAME_PLACE
        for test in sorted(self._tests.made, key=lambda test: -test.count):
            if all(abs(test.cls.at - other.at) > apart * other.at for other in shown):
                shown.append(test.cls)
        return sorted(shown, key=lambda cls: cls.at)


def _in_order(bands: list[Crossing]) -> list[Crossing]:
    """Bands that coincide, as they do with few counts, may cross by their noise, but by no more."""
    ordered = bands[:1]
    for band in bands[1:]:
        last = ordered[-1]
        if band.distance < (1 - _SAWTOOTH) * last.distance - 4 * math.hypot(band.error, last.error):
            raise NoResultError("the expected limits from toys are out of order", SEE_CHECK)
        ordered.append(band if band.distance >= last.distance else last)
    return ordered
