"""The intervals of a scan where few events decide. They are those of a belt, with the unified ordering."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.document.results.limit import MethodChoice
from hepstat_cli.document.results.profile import Interval
from hepstat_cli.errors import NoResultError, UsageError, option
from hepstat_cli.fitting.profiler import Profiler
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.fit.intervals import ProfileEnds
from hepstat_cli.inference.testing.belt.plan import BeltPlan
from hepstat_cli.inference.testing.belt.regime import interval_regime, worst_regime
from hepstat_cli.inference.testing.method import ProfileMethod
from hepstat_cli.inference.testing.regime import choose_method


class Calibration(Struct, frozen=True):
    """The method that was `asked` for, and the `toys` that it may take."""

    asked: ProfileMethod
    toys: ToyPlan

    def choose(self, profilers: Sequence[Profiler]) -> tuple[bool, MethodChoice]:
        """Whether to calibrate, and why. A region of two parameters that would need it is refused."""
        # The 1σ intervals decide for all levels, so that these stay nested.
        regime = worst_regime(interval_regime(each, each.interval(1.0)) for each in profilers)
        if len(profilers) == 1:
            size = profilers[0].likelihood.size
            # The size only adds a remark that toys are slow.
            return choose_method(self.asked, regime, size if regime.shortfall(size) else 0)
        # A second parameter blurs the steps of single events.
        regime = replace(regime, half_step=0.0)
        advice = f"'hepstat belt' gives the region by toys, and {option('method', 'asymptotic')} by χ²"
        if self.asked == "toys":
            raise UsageError("toys calibrate the interval of one parameter, and no region of two", advice)
        if self.asked == "auto" and (shortfall := regime.shortfall(0)):
            raise NoResultError(f"{shortfall[1]} for the contours to have their coverage", advice)
        return choose_method(self.asked, regime)

    def intervals(self, profiler: Profiler, levels: Sequence[float]) -> tuple[str, list[Interval]]:
        """The method that ran, "exact" or "toys", and the interval at each level."""
        from hepstat_cli.inference.testing.belt.model import parameter_belt

        try:
            belts = [
                parameter_belt(
                    profiler.likelihood, profiler.index, BeltPlan(cl=cl, ends_only=True), self.toys
                )
                for cl in levels
            ]
        except NoResultError as error:
            advice = f"{option('method', 'asymptotic')} gives the likelihood's own intervals"
            raise NoResultError(error.cause, "; ".join(filter(None, (error.advice, advice)))) from None
        intervals = [
            replace(
                ProfileEnds.explained(profiler, belt.lower, belt.upper, belt.gaps).interval(
                    profiler, belt.cl
                ),
                lower_error=belt.lower_error,
                upper_error=belt.upper_error,
            )
            for belt in belts
        ]
        return "toys" if any(belt.method == "profile" for belt in belts) else "exact", intervals
