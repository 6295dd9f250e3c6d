"""Limits and intervals on formulas of the parameter of interest."""

import math

import pytest
from pytest import approx

from hepstat_cli.api.functions import belt, limit, run
from hepstat_cli.document.results.limit import LimitResult
from hepstat_cli.errors import UsageError


def test_a_falling_formula_gives_a_lower_limit():
    # Without events, the limit on the signal is −ln(1 − CL).
    result = limit(data=0, background=4, cl=0.9, derive={"T": "log(2)*1e26/mu", "rate": "1/T"})
    life, rate = result.derived["T"], result.derived["rate"]
    assert (life.side, life.observed) == ("lower", approx(math.log(2) * 1e26 / math.log(10)))
    assert life.expected == approx(sorted(math.log(2) * 1e26 / each for each in result.expected))
    assert (rate.side, rate.expected) == ("upper", approx([1 / each for each in life.expected[::-1]], abs=0))


def test_errors_from_toys_follow_their_bands():
    result = limit(data=3, background="2+-0.5", method="toys", toys=300, derive="T=1/mu")
    pairs = list(zip(result.expected, result.expected_errors, strict=True))[::-1]
    assert result.derived["T"].expected_errors == approx([error / x**2 for x, error in pairs], rel=1e-4)


def test_a_formula_may_use_the_values_of_a_point(tmp_path):
    (path := tmp_path / "s.csv").write_text("m,bin,signal\n100,0,5\n200,0,2\n")
    (data := tmp_path / "d.csv").write_text("data,bkg\n0,3\n")
    points = run("limit", data, signals=path, derive="scale=m/sqrt(mu)").points
    found = [point.results.get(LimitResult).derived["scale"].observed for point in points]
    assert found == approx([m * math.sqrt(s / math.log(20)) for m, s in ((100, 5), (200, 2))], rel=1e-4)


def test_the_ends_of_a_belt_change_places():
    # Feldman and Cousins, Phys. Rev. D 57 (1998) 3873, Table IV.
    both, one = (belt(data=n, background=0, derive="T=1/mu").derived["T"] for n in (3, 0))
    assert [1 / both.upper, 1 / both.lower] == approx([1.10, 7.42], abs=0.01)
    assert (1 / one.lower, one.upper) == (approx(2.44, abs=0.01), None)
    assert belt(data=5, trials=5, derive="odds=efficiency/(1-efficiency)").derived["odds"].upper is None


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("(mu-2)^2", "turns near 2"),
        ("1/(mu-1.23456)", "not monotonic"),
        ("mu*log(1e4*mu)", "not monotonic"),
        ("min(mu, 2)", "is flat"),
        ("asin(mu)", "not finite"),
        ("3", "does not change"),
        ("1/s", "'s' has no value"),
    ],
)
def test_a_formula_that_does_not_keep_the_order_is_refused(formula, cause):
    with pytest.raises(UsageError, match=cause):
        limit(data=3, background=2.5, derive={"T": formula})
