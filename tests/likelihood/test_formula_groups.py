"""Formulas that are computed together, and their powers, against each formula by itself."""

import numpy as np
import pytest
from support.twin import compiled, modifier, sample, signal, workspace

from hepstat_cli.likelihood.derived import Derived
from hepstat_cli.likelihood.structure import FormulaPowers
from hepstat_cli.syntax.formula import Formula, parse_formulas

FORMS = [
    "1+{}*a+{}*a*b",
    "{}^2 * a - {}**2",
    "a*{} ^ 2 + pow(b, {})",
    "2^{}*a/{}",
    "(a<{})*({} + b)",
    "{}*a -{}",
    "1e-3*{} + a*2.5e-1-{}",
    "max({}, {} * a)",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_group_keeps_the_signs_of_its_numbers(form):
    numbers = [("0.5", "1.25"), ("-0.75", "2.5e-1"), ("1.5", "-0.5"), ("-2.0", "-1.5")]
    formulas = {f"f{k}": Formula(form.format(*pair)) for k, pair in enumerate(numbers)}
    x = np.random.default_rng(1).uniform(0.2, 2, (5, 2))
    values, _ = Derived(formulas, {"a": 0, "b": 1}, 2).evaluate(x, False)
    alone = [each({"a": x[:, 0], "b": x[:, 1]}) for each in formulas.values()]
    np.testing.assert_allclose(values.T, alone, rtol=1e-13)


def test_formulas_that_differ_in_signs_are_one_group():
    formulas = {f"f{k}": Formula(f"1+{c}*a+{-c}*a*a") for k, c in enumerate([0.5, -0.25, 1.5])}
    assert len(Derived(formulas, {"a": 0}, 1).groups) == 1


def test_powers_of_all_parameters_through_other_formulas():
    texts = {"u": "a * b**2", "v": "(1 + u) * c / a", "w": "v * exp(d) * sqrt(e) * f / f"}
    powers = FormulaPowers(parse_formulas(texts, ["w"]))["w"].powers
    assert powers == {"a": {-1, 0}, "b": {0, 2}, "c": {1}, "d": None, "e": {0.5}}


def test_the_hessian_through_several_blocks_of_formulas_matches_differences():
    rng, derived, channels = np.random.default_rng(2), {}, {}
    for k in range(120):
        slopes = rng.normal(0, 0.2, 3).round(3)
        derived |= {f"u{k}": f"exp({slopes[0]} * a + {slopes[1]} * b)", f"v{k}": f"1 + {slopes[2]} * a * b"}
        factors = [modifier(name, "normfactor") for name in (f"u{k}", f"v{k}")]
        rate = modifier("rate", "normsys", {"hi": 1.1, "lo": 0.95})
        channels[f"c{k}"] = ([int(rng.poisson(20))], signal([2.0]), sample("b", [18.0], *factors, rate))
    spec = workspace(channels)
    spec["measurements"][0]["config"]["derived"] = derived
    likelihood = compiled(spec)
    assert len(likelihood.terms[0].blocks) > 1
    x, steps = rng.uniform(0.3, 0.8, (1, 4)), 1e-5 * np.eye(4)
    above, below = (
        likelihood.derivatives(x + each, likelihood.observed).gradient for each in (steps, -steps)
    )
    hessian = likelihood.derivatives(x, likelihood.observed).hessian.matrix()[0]
    np.testing.assert_allclose(hessian, (above - below) / 2e-5, rtol=1e-6, atol=1e-6)
