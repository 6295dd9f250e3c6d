"""The PDG's scale factor, the tension with a prediction, and the digits that were typed."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hepstat_cli.api.functions import combine, output
from hepstat_cli.errors import UsageError
from hepstat_cli.syntax.digits import typed_decimals

pytestmark = pytest.mark.filterwarnings("ignore::hepstat_cli.journal.HepstatWarning")

# Review of Particle Physics: the charged kaon's mass, and the neutron's mean life as of 2016.
KAON = "493.696+-0.007 493.636+-0.011 493.640+-0.054 493.670+-0.029 493.657+-0.020 493.691+-0.040"
NEUTRON = (
    "880.2+-1.2 887.7+-1.2+-1.9 882.5+-1.4+-1.5 880.7+-1.3+-1.2 878.5+-0.7+-0.3 889.2+-3.0+-3.8 882.6+-2.7"
)


@pytest.mark.parametrize(
    ("inputs", "options", "printed", "factor"),
    [(KAON, {}, "493.677 ± 0.013", 2.4), (NEUTRON, {"correlation": "syst=0"}, "880.2 ± 1.0", 1.9)],
)
def test_published_averages(inputs, options, printed, factor):
    result = combine(*inputs.split(), scale_factor=True, **options)
    assert round(result.scale_factor, 1) == factor
    assert math.hypot(*result.breakdown.values()) == approx(result.error)
    assert (
        printed in output("combine", *inputs.split(), scale_factor=True, format="table", **options).decode()
    )


def test_an_imprecise_input_does_not_dilute_the_factor():
    # χ² = 8 for the first two. With the third it would have two degrees of freedom.
    assert combine("8+-1", "12+-1", "10+-100", scale_factor=True).error == approx(2, rel=1e-4)
    assert combine("9.9+-1", "10.1+-1", scale_factor=True).error == approx(math.sqrt(0.5))


def test_the_muon_anomaly_of_2021():
    # Muon g−2 Collaboration, Phys. Rev. Lett. 126 (2021) 141801: (251 ± 59)e-11, or 4.2σ.
    tension = combine("116592040+-54", "116592089+-63", prediction="SM=116591810+-43").tension
    (found,) = tension.predictions
    assert (round(found.difference), round(tension.z, 1)) == (251, 4.2)
    assert found.error == approx(59, abs=0.6)
    assert tension.p_value == approx(math.erfc(tension.z / math.sqrt(2)))


def test_the_tension_takes_the_facing_sides_and_the_scaled_error():
    assert combine("10+1-3", prediction="0+4-1").tension.z == approx(2, rel=1e-4)
    assert combine("8+-1", "12+-1", scale_factor=True, prediction="14").tension.z == approx(2)


def test_several_observables_are_compared_together(tmp_path):
    (path := tmp_path / "m.csv").write_text("name,observable,value,stat,lumi\na,x,10,1,1\nb,y,20,1,1\n")
    tension = combine(path, correlation="lumi", prediction={"x": "9+-1", "y": "22+-1"}).tension
    # d = (1, −2), and V = [[3, 1], [1, 3]].
    assert (tension.chi2, tension.dof, tension.p_value) == approx((19 / 8, 2, math.exp(-19 / 16)))
    for refused in ({"prediction": "9"}, {"prediction": ["x=9", "x=8"]}, {"scale_factor": True}):
        with pytest.raises(UsageError, match="observable"):
            combine(path, correlation="lumi", **refused)


@given(st.integers(1, 10**9), st.integers(1, 999), st.integers(0, 6), st.integers(-20, 20))
def test_decimals_are_those_typed(value, error, decimals, power):
    texts = [f"{each / 10**decimals:.{decimals}f}e{power}" for each in (value, error)]
    assert typed_decimals("+-".join(texts), list(map(float, texts))) == [decimals - power] * 2


def test_inputs_are_shown_as_typed(tmp_path):
    (path := tmp_path / "m.csv").write_text(
        "name;value [GeV];error [MeV]\nA;1,40;500\nB;1,2345678901;456,78901\n"
    )
    text = output(
        "combine", "1.50+-0.40", "1.7+0.450-0.300", "0.00+-0.40+-0.50", path, format="table"
    ).decode()
    for shown in ("1.50 ± 0.40", "1.7 +0.450 -0.300", "0.00 ± 0.64", "1.40 ± 0.500", "1.2 ± 0.5"):
        assert shown in text
    assert b"1,1.50,0.40," in output("combine", "1.50+-0.40", "1+-1", format="csv")


def test_a_table_of_errors_is_shown_as_typed(tmp_path):
    typed = [
        "Value,120.0",
        "A,1.50",
        "B,0.375",
        "C,+0.10 -0.2",
        "D,<0.10",
        "E,0.40-0.5",
        "F,2",
        "Statistical,4.80",
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["Source,x", *typed]))
    cells = dict(re.findall(r"(?m)^(\w+)  +(.*)$", output("syst-table", path, format="table").decode()))
    shown = ["120.0", "±1.50", "±0.375", "+0.10 -0.2", "<0.10", "0.40–0.5", "±2", "±4.80"]
    assert [cells[each.split(",")[0]] for each in typed] == shown
