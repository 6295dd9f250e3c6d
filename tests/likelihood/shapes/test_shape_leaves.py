"""Each shape against SciPy, and each derivative against finite differences."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, interpolate, special, stats
from support.shape_models import STAIRS, as_counts, as_events, check_derivatives, diphoton, model_of

from hepstat_cli.likelihood.shapes.nodes import make_node
from hepstat_cli.likelihood.shapes.nodes.base import ShapeArguments
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.spec.parametric import PointData, Shape
from hepstat_cli.syntax.formula import Formula

EDGES = np.array([100, 101, 107.5, 119, 124.2, 125, 127, 133, 151, 160.0])


def two_sided(x):
    z = (x - 125) / 2
    low, high = stats.crystalball(1.2, 3).pdf, stats.crystalball(0.8, 1.5).pdf
    return np.where(z < 0, low(z) / low(0), high(-z) / high(0))


PEAK = {"mean": 125, "sigma": 2}
REFERENCES = [
    (Shape("gauss"), PEAK, stats.norm(125, 2).pdf),
    (Shape("breit_wigner"), {"mean": 125, "width": 3}, stats.cauchy(125, 1.5).pdf),
    (Shape("voigt"), PEAK | {"width": 3}, lambda x: special.voigt_profile(x - 125, 2, 1.5)),
    (
        Shape("voigt"),
        {"mean": 125, "sigma": 0.02, "width": 0.004},
        lambda x: special.voigt_profile(x - 125, 0.02, 0.002),
    ),
    (Shape("crystal_ball"), PEAK | {"alpha": 1.2, "n": 3}, stats.crystalball(1.2, 3, 125, 2).pdf),
    (
        Shape("crystal_ball"),
        PEAK | {"alpha": -1.2, "n": 3},
        lambda x: stats.crystalball.pdf(-x, 1.2, 3, -125, 2),
    ),
    (
        Shape("double_crystal_ball"),
        PEAK | {"alpha_low": 1.2, "n_low": 3, "alpha_high": 0.8, "n_high": 1.5},
        two_sided,
    ),
    (
        Shape("bifurcated_gauss"),
        {"mean": 125, "sigma_low": 3, "sigma_high": 5},
        lambda x: np.exp(-0.5 * ((x - 125) / np.where(x < 125, 3, 5)) ** 2),
    ),
    (Shape("johnson"), PEAK | {"gamma": 0.7, "delta": 1.3}, stats.johnsonsu(0.7, 1.3, 125, 2).pdf),
    (Shape("landau"), {"mean": 107, "sigma": 2}, stats.landau(107 + 2 * np.log(np.pi / 2), np.pi).pdf),
    (Shape("decay"), {"tau": 0.1}, stats.expon(100, 0.1).pdf),
    (Shape("flat"), {}, np.ones_like),
    (Shape("exp"), {"slope": -0.03}, stats.expon(0, 1 / 0.03).pdf),
    (Shape("exp"), {"slope": 1e-9}, lambda x: np.exp(1e-9 * x)),
    (Shape("exp"), {"slope": 2}, lambda x: np.exp(2 * (x - 160))),
    (Shape("power"), {"exponent": -4.5}, stats.pareto(3.5).pdf),
    (Shape("power"), {"exponent": -1}, stats.loguniform(1, 1000).pdf),
    (Shape("argus"), {"endpoint": 155, "slope": -4.5, "power": 0.5}, stats.argus(3, 0, 155).pdf),
    (
        Shape("dijet", order=4),
        {"p1": 8, "p2": 5, "p3": 0.2, "sqrt_s": 900},
        lambda x: (1 - x / 900) ** 8 / (x / 900) ** (5 + 0.2 * np.log(x / 900)),
    ),
    (
        Shape("bernstein", order=2),
        {"c0": 1, "c1": 0.2, "c2": 0.5},
        interpolate.BPoly([[1], [0.2], [0.5]], [100, 160]),
    ),
    (
        Shape("chebyshev", order=3),
        {"c0": 1, "c1": -0.4, "c2": 0.1, "c3": 0.2},
        np.polynomial.Chebyshev([1, -0.4, 0.1, 0.2], [100, 160]),
    ),
    (
        Shape("template", template=STAIRS),
        {},
        stats.rv_histogram((STAIRS.contents, STAIRS.edges), density=False).pdf,
    ),
    (Shape("formula", formula="sqrt(x - 100) * exp(-x/t)"), {"t": 20}, stats.gamma(1.5, 100, 20).pdf),
]


@pytest.mark.parametrize(("shape", "values", "reference"), REFERENCES, ids=[r[0].kind for r in REFERENCES])
def test_density_and_bin_integrals_match_scipy(shape, values, reference):
    node = make_node(shape, {"x": (100, 160)})
    arguments = ShapeArguments({role: np.array([[float(value)]]) for role, value in values.items()})
    breaks = [110.5, 124, 124.9, 125.1, 126.5, 150, 155]
    wanted = np.array(
        [
            integrate.quad(reference, a, b, points=breaks, epsabs=0, epsrel=1e-10, limit=200)[0]
            for a, b in pairwise(EDGES)
        ]
    )
    integrals = np.ravel(node.integrals_in({"x": EDGES}, arguments))
    np.testing.assert_allclose(integrals / integrals.sum(), wanted / wanted.sum(), rtol=2e-6, atol=1e-25)
    x = np.linspace(100.1, 159.9, 47)
    area = np.ravel(node.area(arguments))
    np.testing.assert_allclose(
        np.ravel(node.density_at({"x": x[None]}, arguments)) / area, reference(x) / wanted.sum(), rtol=1e-6
    )
    means = 20_000 * wanted / wanted.sum()
    counts = np.histogram(node.sampler(arguments)(20_000, np.random.default_rng(1))["x"], EDGES)[0]
    assert (np.abs(counts - means) < 4 * np.sqrt(means) + 1).all()


def test_a_gaussian_keeps_its_digits_far_above_its_mean():
    form = make_node(Shape("gauss"), {"x": (0, 31)})
    integrals = form.integrals(np.array([0, 30, 31.0]), {"mean": np.zeros((1, 1)), "sigma": np.ones((1, 1))})
    assert integrals[0, 1] / np.sqrt(2 * np.pi) == pytest.approx(stats.norm.sf(30), rel=1e-10, abs=0)


MIXTURES = [
    ("gauss(sigma=2+-0.3, scale=1+-0.01)", "exp"),
    ("breit_wigner", "power"),
    ("voigt(mean~125, sigma~1.5, width~2)", "chebyshev(2)"),
    ("voigt(mean~125, sigma~0.3, width~4)", "flat"),
    ("crystal_ball(mean~125, sigma~2, alpha~1.1, n~1)", "bernstein(2)"),
    ("crystal_ball(mean~125, sigma=1.5%, alpha~-0.8, n~4)", "dijet(4, sqrt_s=900, p1~2, p2~3, p3~0.1)"),
    (
        "dcb(mean~125, sigma~2, alpha_low~1, n_low~3, alpha_high~1.3, n_high~5)",
        "argus(endpoint~175, power~0.7)",
    ),
    ("johnson(mean~125, sigma~2, gamma~0.4, delta~1.2)", "decay(tau~30)"),
    ("landau(mean~124, sigma~1)", "bifurcated_gauss(mean~112, sigma_low~20, sigma_high~30)"),
    ("template(stairs, yield=mu^2 * 30, mu~2)", "formula(exp(-a*x) * (1 + b*sin(x/9)), a~0.03, b~0.1)"),
]


def data_of(kind):
    values = diphoton(1, 150, 600)
    counts = as_counts(values, EDGES)
    if kind in ("events", "weighted"):
        return as_events(values, np.linspace(-0.2, 2, len(values)) if kind == "weighted" else None)
    if kind == "counts":
        return counts
    errors = np.sqrt(counts.counts) + 1
    if kind == "positions":
        return PointData(
            (counts.counts / np.diff(EDGES)).tolist(), EDGES[1:].tolist(), errors=errors.tolist()
        )
    return PointData(counts.counts, edges=EDGES.tolist(), covariance=(np.diag(errors**2) + 4).tolist())


@pytest.mark.parametrize("kind", ["counts", "events", "weighted", "positions", "covariance"])
@pytest.mark.parametrize(("signal", "background"), MIXTURES)
def test_derivatives_match_finite_differences(signal, background, kind):
    model = model_of(data_of(kind), [signal], [background])
    free = np.flatnonzero(~model.parameters.fixed)
    x = model.parameters.start.copy()
    x[free] = x[free] * 1.002 + 0.003
    check_derivatives(model, x, free)


def test_derivatives_hold_at_an_argus_endpoint_inside_the_window():
    model = model_of(data_of("counts"), [], ["argus(endpoint~157, slope~2, power~0.5)"])
    check_derivatives(model, model.parameters.start * 1.001, np.arange(4))


def test_derivatives_hold_where_the_intensity_is_pushed_below_zero(monkeypatch):
    # This far beyond the edge, the Hessian is otherwise tamed for the sake of the steps.
    monkeypatch.setattr("hepstat_cli.likelihood.shapes.positivity._MOST_PULL", np.inf)
    values = diphoton(2, 0, 300)
    model = model_of(as_events(values[np.abs(values - 125) > 4]), ["gauss(mean~125, sigma~1)"], ["exp"])
    x = model.parameters.start_with(model.parameters.free_poi(), -15)
    assert model.nll(x[None], model.observed)[0] > 1e3
    check_derivatives(model, x, np.arange(len(x)))


FORMULAS = [
    "a*b - b/a + a^b + 2^a + b^3",
    "sqrt(a) * exp(-b) * log(a + b) + log10(b) + abs(a - 5)",
    "sin(a) * cos(b) + tan(a/4) + sinh(a) * cosh(b) * tanh(a*b)",
    "asin(a/4) + acos(b/4) * atan(a) + atan2(a, -b) + hypot(a, b)",
    "erf(a - b) * erfc(b/a)",
    "max(a*a, 99) + min(a*b, 99) + where(a > 0, b*b/a, a)",
]


@given(st.sampled_from(FORMULAS), st.floats(0.3, 3), st.floats(0.3, 3))
def test_duals_match_finite_differences(text, a, b):
    formula, point, step = Formula(text), np.array([a, b]), 1e-5 * np.eye(2)

    def dual(at, curved=True):
        return formula({name: Dual.variable(at[k], k, curved) for k, name in enumerate("ab")})

    here = dual(point)
    assert here.value == pytest.approx(formula({"a": a, "b": b}))
    assert not dual(point, curved=False).second
    for i in range(2):
        up, down = dual(point + step[i], False), dual(point - step[i], False)
        assert here.first[i] == pytest.approx((up.value - down.value) / 2e-5, rel=1e-6, abs=1e-6)
        for j in range(i, 2):
            wanted = (up.first[j] - down.first[j]) / 2e-5
            assert here.second.get((i, j), 0) == pytest.approx(wanted, rel=1e-6, abs=1e-6)
