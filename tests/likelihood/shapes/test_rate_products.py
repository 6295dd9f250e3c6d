import math

import numpy as np
import pytest
from support.shape_models import as_counts, as_events, check_derivatives, diphoton

from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.parametric import Component, ParametricChannel, ParametricModel, Shape
from hepstat_cli.syntax.formula import Formula


def test_the_lnn_function_is_that_of_a_datacard():
    factor = Formula("lnN(t, 0.8, 1.1)")
    assert [factor({"t": t}) for t in (-2, -1, 0, 0.5, 1)] == pytest.approx([0.64, 0.8, 1, 1.1**0.5, 1.1])
    # S(1/2) is 203/256.
    up, down = math.log(1.1), -math.log(0.8)
    assert factor({"t": 0.25}) == pytest.approx(math.exp((up + down + 203 / 256 * (up - down)) / 8))
    assert Formula("lnN(t, 1.2)")({"t": -0.3}) == pytest.approx(1.2**-0.3)


def model(data, times):
    derived = {
        "on_signal": times.join(["lnN(a, 0.9, 1.2)", "lnN(`b c`, 1.1)", "lnN(held, 1.3)"]),
        "on_background": times.join(["lnN(d, 1.02)", "lnN(a, 1.03, 0.99)"]),
    }
    components = [
        Component("s", Shape("gauss", {"mean": "125 + a", "sigma": "2"}), "300 * mu * on_signal", True),
        Component("b", Shape("exp", {"slope": "slope"}), "5000 * on_background"),
    ]
    starts = {"mu": 1.1, "slope": -0.03, "a": 0.3, "b c": -1.2, "d": 0.7}
    settings = [Settings(name, [value]) for name, value in starts.items()]
    config = Config("mu", [*settings, Settings("held", [0.4], fixed=True)], derived)
    return compile_model(ParametricModel(config, [ParametricChannel("c", components, data)]))


@pytest.mark.parametrize("form", [as_counts, as_events])
def test_a_product_of_lnn_factors_gives_what_the_plain_formula_does(form):
    fast, plain = (model(form(diphoton(1)), times) for times in (" * ", " * 1 * "))
    assert fast.terms[0].rate_products
    assert not plain.terms[0].rate_products
    start, free = fast.parameters.start, np.flatnonzero(~fast.parameters.fixed)
    check_derivatives(fast, start, free)
    x = np.array([start, 0.9 * start])
    for exact in (True, False):
        one, other = (each.derivatives(x, each.observed, exact) for each in (fast, plain))
        np.testing.assert_allclose(one.nll, other.nll, rtol=1e-10)
        np.testing.assert_allclose(one.hessian.matrix(), other.hessian.matrix(), rtol=1e-8, atol=1e-8)
    one, other = (
        each.terms[0].score_variance(start, each.observed.main, ~(start < np.inf)) for each in (fast, plain)
    )
    np.testing.assert_allclose(one, other, rtol=1e-8)
