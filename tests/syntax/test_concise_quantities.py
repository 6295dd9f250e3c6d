"""Values with errors as papers print them."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepstat_cli.errors import InputError
from hepstat_cli.syntax.quantities import Quantity, parse_measurement, parse_quantity, starts_as_number


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("1.519(4)", (1.519, 0.004, 0.004)),
        ("−1.519 (12)", (-1.519, 0.012, 0.012)),
        ("1520(40)", (1520, 40, 40)),
        ("12.3(1.2)", (12.3, 1.2, 1.2)),
        ("1.519(+4-3)e-12", (1.519e-12, 4e-15, 3e-15)),
        ("6.67430(15)×10⁻¹¹", (6.6743e-11, 1.5e-15, 1.5e-15)),
        ("(3.09+0.46-0.43)e-9", (3.09e-9, 0.46e-9, 0.43e-9)),
        ("(4 ± 10%) x 10^3", (4000, 400, 400)),
        ("(4+-1)*10**-3", (4e-3, 1e-3, 1e-3)),
        ("(4 ± 1)", (4, 1, 1)),
        (r"$\left(3.09^{+0.46}_{-0.43}\right) \times 10^{-9}$", (3.09e-9, 0.46e-9, 0.43e-9)),
        (r"3.09_{-0.43}^{+0.46}\times10^{-9}", (3.09e-9, 0.46e-9, 0.43e-9)),
        ("4×10^5 ± 1×10^4", (4e5, 1e4, 1e4)),
    ],
)
def test_forms(text, meant):
    assert parse_quantity(text) == Quantity(*meant)
    assert starts_as_number(text)


@pytest.mark.parametrize(
    "text",
    [
        "4 ± 1 × 10^5",
        "1.5(4",
        "1.5()",
        "(4)",
        "1.5(1.2.3)",
        "(4+-1)e999",
        "(4+-1e300)e99",
        "(4)(1)",
        "(4+-1)e",
    ],
)
def test_what_is_ambiguous_or_malformed_is_refused(text):
    with pytest.raises(InputError):
        parse_quantity(text)


def test_several_errors_with_their_sources():
    value, errors = parse_measurement("1.519(4)(stat)(12)(lumi)e3")
    assert (value, [(each.plus, each.source) for each in errors]) == (1519, [(4, "stat"), (12, "lumi")])
    value, errors = parse_measurement("(3+-0.4(stat)+-0.2(syst))e-9")
    assert (value, [(each.plus, each.source) for each in errors]) == (
        3e-9,
        [(4e-10, "stat"), (2e-10, "syst")],
    )


@given(st.integers(-(10**9), 10**9), st.integers(1, 999), st.integers(0, 9), st.integers(-40, 40))
def test_the_concise_form_agrees_with_decimal_arithmetic(digits, error, decimals, power):
    value, size = (float(Decimal(each).scaleb(power - decimals)) for each in (digits, error))
    text = f"{Decimal(digits).scaleb(-decimals):f}({error})e{power}"
    assert parse_quantity(text) == Quantity(value, size, size)
