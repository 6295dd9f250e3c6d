import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import twin
from support.twin import compiled, modifier, named, random_workspace, sample, signal, workspace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.templates import layout
from hepstat_cli.numerics.covariance import Covariance, Eigendecomposition
from hepstat_cli.numerics.hessian import Block, Hessian
from hepstat_cli.syntax.formula import Formula

CASES = [(seed, extended) for seed in range(4) for extended in (False, True)]


@pytest.fixture(params=["one block", "a block per channel"])
def packing(request, monkeypatch):
    if request.param != "one block":
        monkeypatch.setattr(layout, "_PADDING_ALLOWANCE", -(10**9))


def points(likelihood, seed, count=3):
    start = likelihood.parameters.start
    spread = np.where(start == 0, 1.0, 0.1)
    return start + spread * np.random.default_rng(seed).normal(size=(count, len(start)))


def differences(function, x, step=1e-6):
    """Central differences of a batched function, with the parameter as the last axis."""
    moves = step * np.eye(x.shape[1])
    return np.stack([(function(x + move) - function(x - move)) / (2 * step) for move in moves], axis=-1)


@pytest.mark.parametrize(("seed", "extended"), CASES)
def test_the_likelihood_equals_its_twin(seed, extended, packing):
    spec = random_workspace(seed, extended)
    likelihood = compiled(spec)
    x = points(likelihood, seed)
    ours = [likelihood.twice_nll(nll, likelihood.observed) for nll in likelihood.nll(x, likelihood.observed)]
    assert_allclose(ours, [twin.twice_nll(spec, named(likelihood, row)) for row in x], rtol=1e-11)


def assert_derivatives(likelihood, x, tolerance=2e-5):
    data = likelihood.observed
    exact, cheap = (likelihood.derivatives(x, data, how) for how in (True, False))
    assert_allclose(exact.nll, likelihood.nll(x, data), rtol=1e-12)
    assert_allclose(exact.gradient, differences(lambda y: likelihood.nll(y, data), x), rtol=1e-6, atol=1e-6)
    assert_allclose(cheap.gradient, exact.gradient, rtol=1e-10, atol=1e-10)
    numeric = differences(lambda y: likelihood.derivatives(y, data, False).gradient, x)
    assert_allclose(exact.hessian.matrix(), numeric, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("seed", "extended"), CASES)
def test_derivatives_match_finite_differences(seed, extended, packing):
    likelihood = compiled(random_workspace(seed, extended))
    assert_derivatives(likelihood, points(likelihood, seed))


def with_bin_factors(seed):
    """Factors of one bin, of several bins and samples, of whole samples too, and formulas."""
    spec, rng = random_workspace(seed, extended=True), np.random.default_rng(seed)
    for channel in spec["channels"]:
        for one in channel["samples"]:
            for label, pool in (("a", ["", "k", "t", "u"]), ("b", ["", "f", "v"])):
                own = [f"{label}_{channel['name']}_{b}" for b in range(len(one["data"]))]
                names = [str(rng.choice([*pool, name, name])) for name in own]
                one["modifiers"].append(modifier(label, "binfactors", names))
    return spec


@pytest.mark.parametrize("seed", range(4))
def test_bin_factors_equal_the_twin_and_have_true_derivatives(seed, packing):
    spec = with_bin_factors(seed)
    likelihood = compiled(spec)
    x = points(likelihood, seed)
    ours = [likelihood.twice_nll(nll, likelihood.observed) for nll in likelihood.nll(x, likelihood.observed)]
    assert_allclose(ours, [twin.twice_nll(spec, named(likelihood, row)) for row in x], rtol=1e-11)
    assert_derivatives(likelihood, x)
    is_per_bin = dict(zip(likelihood.parameters.names, likelihood.parameters.per_bin, strict=True))
    assert all(flag for name, flag in is_per_bin.items() if name.startswith(("a_", "b_")))
    assert not is_per_bin["k"]


def test_an_exponential_rate_has_a_corner():
    rate = modifier("a", "normsys", {"hi": 1.3, "lo": 0.95}, interpolation="code1")
    likelihood = compiled(workspace({"c": ([9], signal([5]), sample("b", [10], rate))}))
    x = np.array([[0, -2.0], [0, -0.01], [0, 0.3]])
    assert_allclose(likelihood.counts.means(x)[:, 0], 10 * np.array([0.95**2, 0.95**0.01, 1.3**0.3]))
    assert_derivatives(likelihood, np.vstack([x, [1, 4e-4]]), 1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_formulas_of_one_form_for_every_bin_equal_the_twin_and_have_true_derivatives(seed, packing):
    spec, rng = random_workspace(seed), np.random.default_rng(seed)
    derived = {"line": "1.5e0 + 0.25*a", "root": "sqrt(a - 50)"}
    for channel in spec["channels"]:
        names = [f"{channel['name']}_{b}" for b in range(len(channel["samples"][0]["data"]))]
        for name in names:
            one, other = rng.choice(["a", "b", "line"], 2)
            derived[f"tf_{name}"] = f"{rng.uniform(0.5, 1):.3f}*{one}*{other} + where(a > 60, root, .1)"
            derived[name] = f"tf_{name}**2 * {rng.uniform(1, 2):.3f}**own_{name} / line"
        channel["samples"][-1]["modifiers"].append(modifier("bins", "binfactors", names))
    spec["measurements"][0]["config"]["derived"] = derived
    likelihood = compiled(spec)
    x = points(likelihood, seed)
    ours = [likelihood.twice_nll(nll, likelihood.observed) for nll in likelihood.nll(x, likelihood.observed)]
    for row, found in zip(x, ours, strict=True):
        values = named(likelihood, row)
        for name, text in derived.items():
            values[name] = float(Formula(text)(values))
        assert found == pytest.approx(twin.twice_nll(spec, values), rel=1e-11)
    assert_derivatives(likelihood, x, 2e-4)


def test_derivatives_where_a_normalisation_is_zero():
    likelihood = compiled(random_workspace(1))
    x = points(likelihood, 1)
    x[:, likelihood.parameters.free_poi()] = 0
    assert_derivatives(likelihood, x)


@pytest.mark.parametrize("morph", ["floored", "renormalised"])
def test_a_floor_holds_and_has_derivatives_in_its_corner(morph):
    shape = modifier("a", "histosys", {"hi_data": [0.0, 12.0], "lo_data": [4.0, 8.0]})
    spec = workspace({"c": ([9, 15], signal([5, 5]), sample("b", [2, 10], shape, morph=morph))})
    likelihood = compiled(spec)
    beyond = np.array([[1.0, 2.0]])
    assert_allclose(likelihood.counts.means(beyond)[0], [5, 19 if morph == "floored" else 17])
    assert_derivatives(likelihood, np.array([[1.0, 0.996], [1.0, 2.0], [1.0, 0.3]]), 1e-4)


@pytest.mark.parametrize(("seed", "extended"), CASES)
@pytest.mark.parametrize("exact", [True, False])
def test_structured_solutions_equal_dense_ones(seed, extended, exact, packing):
    likelihood = compiled(random_workspace(seed, extended))
    x = points(likelihood, seed)
    hessian = likelihood.derivatives(x, likelihood.observed, exact).hessian
    right, shift = np.random.default_rng(seed).normal(size=x.shape), np.full(x.shape, 400.0)
    solution, positive = hessian.solve(right, shift)
    assert positive.all()
    dense = hessian.matrix() + 400 * np.eye(x.shape[1])
    assert_allclose(solution, np.linalg.solve(dense, right[..., None])[..., 0], rtol=1e-8, atol=1e-12)


def test_the_solution_in_bin_space_equals_the_dense_one():
    rates = [modifier(f"r{k}", "normsys", {"hi": 1.02 + k / 100, "lo": 0.97}) for k in range(12)]
    errors = modifier("stat", "staterror", [2, 3])
    likelihood = compiled(workspace({"c": ([40, 70], signal([5, 9]), sample("b", [30, 60], errors, *rates))}))
    x = points(likelihood, 0)
    hessian = likelihood.derivatives(x, likelihood.observed, False).hessian
    solution = hessian.solve(x, np.full(x.shape, 0.01))[0]
    assert_allclose(
        solution, np.linalg.solve(hessian.matrix() + 0.01 * np.eye(15), x[..., None])[..., 0], 1e-8
    )


def test_one_indefinite_row_does_not_fail_the_batch():
    matrices = np.array([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]], [[4, 0], [0, 1]]])
    solution, positive = Hessian(np.zeros((3, 2)), [Block(np.arange(2), matrices)]).solve(
        np.ones((3, 2)), np.full((3, 2), 1e-15)
    )
    assert positive.tolist() == [True, False, True]
    assert_allclose(solution[[0, 2]], [[1 / 3, 1 / 3], [0.25, 1]])


def asimov_covariance(likelihood, held):
    x = likelihood.parameters.start[None]
    hessian = likelihood.derivatives(x, likelihood.expected(x)).hessian
    dense = np.zeros((len(held), len(held)))
    dense[np.ix_(~held, ~held)] = np.linalg.inv(hessian.matrix()[0][np.ix_(~held, ~held)])
    return Eigendecomposition(hessian, held).covariance(), dense


@pytest.mark.parametrize(("seed", "extended"), CASES)
def test_the_covariance_is_the_inverse_hessian(seed, extended, packing):
    likelihood = compiled(random_workspace(seed, extended))
    parameters = likelihood.parameters
    held = parameters.holding(parameters.index("s0"), parameters.index("stat_SR[1]"))
    covariance, dense = asimov_covariance(likelihood, held)
    every = np.arange(len(held))
    assert_allclose(covariance.between(every, every), dense, rtol=1e-6, atol=1e-10)
    assert_allclose(covariance.times(np.eye(len(held))), dense, rtol=1e-6, atol=1e-10)
    drawn = covariance.draw(4000, np.random.default_rng(seed))
    assert_allclose(drawn.std(axis=0), np.sqrt(np.diag(dense)), rtol=0.06, atol=1e-10)


@pytest.mark.parametrize(("seed", "extended"), CASES[:4])
@pytest.mark.parametrize("correlated", [True, False])
def test_errors_of_yields_match_numerical_propagation(seed, extended, correlated, packing):
    spec = random_workspace(seed, extended)
    likelihood = compiled(spec)
    x = points(likelihood, seed)[0]
    covariance, dense = asimov_covariance(likelihood, likelihood.parameters.fixed)
    if not correlated:
        covariance, dense = Covariance.independent(covariance.errors), np.diag(np.diag(dense))
    for channel, prediction in zip(spec["channels"], likelihood.predict(x, covariance), strict=True):

        def table(y, channel=channel):
            rows = twin.yields(channel, named(likelihood, y[0]))
            rows[-1] = rows.sum(axis=0)
            return np.column_stack([rows, rows.sum(axis=1)])

        slopes = differences(table, x[None])
        errors = np.sqrt(np.einsum("sbi,ij,sbj->sb", slopes, dense, slopes))
        # The twin does not share additive errors out among the samples.
        rows = slice(-1, None) if extended else slice(None)
        assert_allclose(prediction.errors[rows], errors[rows], rtol=1e-5)
        assert_allclose(prediction.yields.sum(axis=0), table(x[None])[-1, :-1])


def test_toys_have_the_expected_mean_and_fluctuate_the_auxiliary_data():
    likelihood = compiled(random_workspace(0))
    x = points(likelihood, 0)[:1]
    toys = likelihood.sample(x.repeat(4000, axis=0), np.random.default_rng(0)).flat()
    assert (toys.std(axis=0) > 0).all()
    assert np.abs((toys.mean(axis=0) - likelihood.expected(x).flat()[0]) / toys.std(axis=0)).max() < 4.5 / 63


def test_a_staterror_across_channels_is_numbered_by_channel_name():
    def channel(error):
        return [50], signal([5]), sample("b", [50], modifier("stat", "staterror", [error]))

    likelihood = compiled(workspace({"z": channel(10), "a": channel(5)}))
    widths = likelihood.constraints.priors(likelihood.observed.aux, 3)[1]
    assert dict(zip(likelihood.parameters.names, widths, strict=True)) == {
        "mu": 0,
        "stat[0]": 0.1,
        "stat[1]": 0.2,
    }


def broken(*modifiers, data=(5, 5), nominal=(4, 4)):
    return workspace({"SR": (data, signal([1, 1]), sample("top", nominal, *modifiers))})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (broken(nominal=[4]), "'SR': sample 'top': the yield has 1 bins"),
        (broken(nominal=[4, float("nan")]), "'top': bin 1: the yield is nan"),
        (broken(data=[5, -1]), "'SR': bin 1: the observation is negative"),
        (broken(data=[5]), "the observation has 1 bins"),
        (broken(modifier("e", "shapesys", [1, -1])), "shapesys 'e': bin 1: the error is negative"),
        (broken(modifier("a", "normsys", {"hi": 2, "lo": 0})), "normsys 'a'.*must be positive"),
        (broken(modifier("a", "histosys", {"hi_data": [1], "lo_data": [1, 1]})), "hi_data has 1 bins"),
        (broken(modifier("k", "normfactor"), modifier("k", "normfactor")), "'k': it appears twice"),
        (
            broken(modifier("mu", "normsys", {"hi": 1.1, "lo": 0.9})),
            "'mu' is a normsys here and a normfactor",
        ),
        (broken(modifier("lumi", "lumi")), "needs auxdata and sigmas"),
        (workspace({"SR": ([1], signal([1]), signal([1]))}), "duplicate sample 'signal'"),
        (workspace({"SR": ([1], signal([1]))}, derived={"mu": "b", "b": "mu"}), "define one another"),
    ],
)
def test_a_meaningless_workspace_is_refused_by_place(spec, words):
    with pytest.raises(InputError, match=words):
        compiled(spec)
