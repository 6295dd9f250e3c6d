"""The profile construction: a Neyman belt for a model with nuisances, or with several bins."""

import math
from itertools import pairwise

from msgspec.structs import replace

from hepstat_cli.document.results.belt import BeltResult
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.testing.belt.bands import with_bands
from hepstat_cli.inference.testing.belt.counting import counting_belt
from hepstat_cli.inference.testing.belt.floor import exact_floor
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.inference.testing.belt.report import interval_result
from hepstat_cli.inference.testing.belt.tester import Tester
from hepstat_cli.likelihood import Likelihood


def profile_holds(
    likelihood: Likelihood, poi: int, plan: BeltPlan, toys: ToyPlan, value: float
) -> bool | None:
    """Whether the interval of `profile_belt` holds `value`; `None` if it takes the whole construction."""
    profiler, parameters = Profiler(likelihood, likelihood.observed, poi), likelihood.parameters
    if not parameters.lower[poi] <= value <= parameters.upper[poi]:
        return None
    floor = exact_floor(profiler, plan) if toys.nuisances == "auto" else None
    if floor and (known := floor.interval) and known[0] <= value <= known[1]:
        return True
    tester = Tester(profiler, plan, toys)
    holds = profiler.settled(lambda: tester.holds(value))
    tester.ensemble.report()
    return holds and not (floor and not toys.count and floor.is_enough(profiler))


def profile_belt(likelihood: Likelihood, poi: int, plan: BeltPlan, toys: ToyPlan) -> BeltResult:
    """The interval, and unless `plan.ends_only` the belt around it."""
    profiler = Profiler(likelihood, likelihood.observed, poi)
    floor = exact_floor(profiler, plan) if toys.nuisances == "auto" else None
    if floor and not toys.count and floor.is_enough(profiler):
        return replace(counting_belt(floor.belt.experiment, plan), nuisances="negligible")
    tester, name = Tester(profiler, plan, toys), likelihood.parameters.names[poi]
    ends = None
    if likelihood.has_data:
        pieces = profiler.settled(lambda: tester.pieces(floor.interval if floor else None))
        lower, upper = pieces[0][0], pieces[-1][1]
        ends = lower.value, upper.value
        result = replace(
            interval_result(name, "profile", "signed root", plan, ends),
            gaps=[(left[1].value, right[0].value) for left, right in pairwise(pieces)] or None,
            lower_error=lower.error or None,
            upper_error=upper.error or None,
        )
    else:
        result = interval_result(name, "profile", "signed root", plan, None)
    if not plan.ends_only:
        result = with_bands(
            result, tester, floor, ends if ends and math.isfinite(ends[1] - ends[0]) else None
        )
    tester.ensemble.report()
    return replace(
        result,
        nuisances=toys.nuisances,
        kept_ties=True in tester.kinds if toys.nuisances == "auto" else None,
        toys=tester.ensemble.toys,
        failed_toys=tester.ensemble.failed,
    )
