"""Formulas that are computed together, and their powers, against each formula by itself."""

import numpy as np
import pytest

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
