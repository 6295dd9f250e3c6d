"""What a user can choose about toys. Every command imports this, so it stays free of NumPy."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.errors import UsageError, option
from hepstat_cli.numerics.seeding import DEFAULT_SEED

Nuisances = Literal["auto", "plug-in", "hybrid", "supremum", "berger-boos"]
DEFAULT_PRECISION = 0.01
DEFAULT_BETA = 0.001
# Toys for each hypothesis in a first look, which shows how many are needed.
FIRST_COUNT = 400
T = TypeVar("T")


class ToyPlan(Struct, frozen=True, kw_only=True):
    """`count` toys for each hypothesis; or, with `None`, as many as `precision` needs, or an exact sum."""

    count: int | None = None
    # Relative on a limit or an interval's end, absolute on a significance.
    precision: float = DEFAULT_PRECISION
    nuisances: Nuisances = "auto"
    # For Berger–Boos: the chance that the nuisances lie outside the region searched.
    beta: float = DEFAULT_BETA
    seed: int = DEFAULT_SEED
    # In a study of coverage, what gives the plug-in toys in place of `Ensemble.run`: see pool.py.
    pool: Callable[..., Any] | None = None

    @property
    def most_count(self) -> int:
        """Where `precision` is given up. A usual test needs a fiftieth of this."""
        return max(math.ceil(10 / self.precision**2), 10_000)

    @property
    def most_outcomes(self) -> int:
        """About as many toys as a limit or an interval takes for `precision`; 50,000 by default."""
        return min(max(round(5 / self.precision**2), 10_000), 500_000)

    def until_precise(self, attempt: Callable[[int], tuple[T, float]], goal: float, of: str) -> T:
        """The result of `attempt(toys)`, with more and more toys until the error that it gives meets `goal`.

        `of` formats that error for a warning, should the toys run out.
        """
        toys = self.count or FIRST_COUNT
        while True:
            result, error = attempt(toys)
            if self.count or error <= goal:
                return result
            if toys >= self.most_count:
                if error < math.inf:
                    journal.warn(
                        "toy-precision", f"the toys ran out at a Monte Carlo error of {of.format(error)}"
                    )
                return result
            # The error falls as 1/√toys. It is itself uncertain, so a margin spares a third attempt.
            toys = min(math.ceil(toys * min(max(1.3 * (error / goal) ** 2, 1.5), 100)), self.most_count)

    def per_point(self, toys: int, points: int) -> int:
        """Many points share their toys, so each needs fewer, unless the user fixed the number."""
        return toys if toys == self.count or points <= 4 else max(4 * toys // points, min(toys, 20))

    def require_beta_below(self, tail: float) -> None:
        """Refuse a β of Berger and Boos that keeps every p-value above `tail`."""
        if self.nuisances == "berger-boos" and self.beta >= tail:
            raise UsageError(
                f"{option('beta')} must be below {tail:g} at this level, or no value is rejected"
            )

    def added_to_p(self, shifts: int) -> float:
        """What is added to the largest p-value among `shifts` values of the nuisances."""
        return self.beta if self.nuisances == "berger-boos" and shifts > 1 else 0.0
