"""HS3 files as people write them by hand, against closed forms and the twin of HistFactory JSON."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import twin

from hepstat_cli import api
from hepstat_cli.errors import HepstatError, InputError, UsageError
from hepstat_cli.likelihood.compile import compile_model

DATA = Path(__file__).parents[2] / "data" / "roofit"
EVENTS = [0.3, 1.1, 1.4, 2.6]


def document(pdfs, data, *, version="0.2", likelihood=(), **more):
    """The first pdfs go with the data, in their order."""
    pairs = {"distributions": [p["name"] for p in pdfs[: len(data)]], "data": [each["name"] for each in data]}
    return {
        "metadata": {"hs3_version": version},
        "distributions": pdfs,
        "data": data,
        "likelihoods": [{"name": "L", **pairs, **dict(likelihood)}],
        "analyses": [{"name": "main", "likelihood": "L", "parameters_of_interest": ["mu"]}],
        **more,
    }


def values(**given):
    return [{"name": "start", "parameters": [{"name": name, "value": each} for name, each in given.items()]}]


def channel(name, counts, *samples, axes=None):
    axes = axes or [{"name": "x", "min": 0, "max": len(counts), "nbins": len(counts)}]
    pdf = {"name": name, "type": "histfactory_dist", "axes": axes, "samples": list(samples)}
    return pdf, {"name": f"{name}_data", "type": "binned", "axes": axes, "contents": counts}


def templates(*channels, others=(), **more):
    return document([*(pdf for pdf, _ in channels), *others], [data for _, data in channels], **more)


def sample(name, contents, *modifiers, **data):
    return {"name": name, "data": {"contents": contents, **data}, "modifiers": list(modifiers)}


def signal(contents):
    return sample("s", contents, {"type": "normfactor", "parameter": "mu"})


def rate(**more):
    return {"type": "normsys", "parameter": "a", "data": {"hi": 1.2, "lo": 0.9}, **more}


def unbinned(pdf, *others, **more):
    axes = [{"name": "x", "min": 0, "max": 3}]
    data = {"name": "events", "type": "unbinned", "axes": axes, "entries": [[each] for each in EVENTS]}
    return document([{"name": "pdf", **pdf}, *others], [data], **{"parameter_points": values(mu=1.0)} | more)


def nll_change(given, **moved):
    likelihood = compile_model(api.model(given).spec)
    x = np.array([likelihood.parameters.start, likelihood.parameters.start_at(moved)])
    return np.diff(likelihood.nll(x, likelihood.observed))[0]


def means(given, **at):
    likelihood = compile_model(api.model(given).spec)
    return likelihood.counts.means(likelihood.parameters.start_at(at)[None])[0]


@pytest.mark.parametrize(
    ("pdf", "density"),
    [
        ({"type": "exponential_dist", "x": "x", "c": "mu"}, lambda x, mu: np.exp(-mu * x)),
        ({"type": "polynomial_dist", "x": "x", "coefficients": [2, "mu"]}, lambda x, mu: 2 + mu * x),
        ({"type": "generic_dist", "expression": "1/2 + mu*x^2 + PI"}, lambda x, mu: 0.5 + mu * x**2 + np.pi),
        (
            {"type": "lognormal_dist", "x": "x", "mu": "mu", "sigma": 2},
            lambda x, mu: stats.lognorm.pdf(x, 2, 0, np.e**mu),
        ),
        (
            {"type": "generalized_normal_dist", "x": "x", "mean": "mu", "alpha": 2, "beta": 4},
            lambda x, mu: stats.gennorm.pdf(x, 4, mu, 2),
        ),
        (
            {"type": "crystalball_dist", "m": "x", "m0": "mu", "sigma": 0.5, "alpha": 1, "n": 3},
            lambda x, mu: stats.crystalball.pdf(-abs(x - mu) / 0.5, 1, 3),
        ),
    ],
)
def test_distributions_are_those_of_the_standard(pdf, density):
    from scipy.integrate import quad

    def nll(mu):
        return -np.log(density(np.array(EVENTS), mu) / quad(density, 0, 3, args=(mu,))[0]).sum()

    assert_allclose(nll_change(unbinned(pdf), mu=1.4), nll(1.4) - nll(1.0), atol=1e-4)


@pytest.mark.parametrize("datum", [0.5, "seen"])
def test_one_number_is_the_datum_of_a_constraint(datum):
    measured = {"name": "g", "type": "gaussian_dist", "x": "y", "mean": "mu", "sigma": 0.1}
    pdf = {"type": "exponential_dist", "x": "x", "c": "mu"}
    pairs = {"distributions": ["pdf", "g"], "data": ["events", datum]}
    given = unbinned(pdf, measured, likelihood=pairs, parameter_points=values(mu=1.0, y=0.0))
    given["data"].append({"name": "seen", "type": "point", "value": 0.5})
    assert_allclose(nll_change(given, mu=1.4) - nll_change(unbinned(pdf), mu=1.4), (81 - 25) / 2)


@pytest.mark.parametrize(
    "more",
    [
        {"misc": {"ROOT_internal": {"attributes": {"y": {"tags": ["Constant"]}}}}},
        {"domains": [{"name": "L_global_observables", "type": "product_domain", "axes": [{"name": "y"}]}]},
    ],
)
def test_a_global_observable_does_not_float(more):
    measured = {"name": "g", "type": "gaussian_dist", "x": "y", "mean": "mu", "sigma": 0.1}
    pdf, auxiliary = {"type": "exponential_dist", "x": "x", "c": "mu"}, {"aux_distributions": ["g"]}
    given = unbinned(pdf, measured, likelihood=auxiliary, parameter_points=values(mu=1.0, y=0.5), **more)
    given["analyses"][0]["domains"] = [each["name"] for each in more.get("domains", ())]
    assert compile_model(api.model(given).spec).parameters.names == ("mu",)
    assert_allclose(nll_change(given, mu=1.4) - nll_change(unbinned(pdf), mu=1.4), (81 - 25) / 2)


def test_a_count_alone_is_a_model():
    count = {"name": "count", "type": "poisson_dist", "x": "n", "mean": "total"}
    total = {"name": "total", "type": "sum", "summands": ["mu", 4]}
    data = [{"name": "seen", "type": "point", "value": 7}]
    given = document([count], data, functions=[total], parameter_points=values(mu=1.0, n=0))
    assert_allclose(api.fit(given).parameters["mu"].value, 3, atol=1e-3)


@pytest.mark.parametrize(
    ("version", "modifier", "penalty"),
    [
        ("0.2", rate(), 0.5),
        ("0.3.0", rate(), 0),
        ("0.3.0", rate(constraint="Gauss"), 0.5),
        ("0.3.0", rate(constraints=["wide"]), 0.125),
        ("0.2", rate(constraint_name="wide"), 0.125),
    ],
)
def test_each_way_to_state_a_constraint(version, modifier, penalty):
    wide = {"name": "wide", "type": "gaussian_dist", "x": 0, "mean": "a", "sigma": 2}
    given = templates(
        channel("c", [0], signal([1]), sample("b", [10], modifier)), others=[wide], version=version
    )
    given["distributions"] = given["distributions"][: 1 + ("wide" in str(modifier))]
    assert_allclose(nll_change(given, a=1.0), 2 + penalty)


def test_a_constraint_outside_the_likelihood_is_pointed_out():
    loose = {"name": "loose", "type": "gaussian_dist", "x": "mu", "mean": 1, "sigma": 2}
    given = templates(channel("c", [9], signal([1])), others=[loose])
    with pytest.warns(api.HepstatWarning, match=r"leaves out loose"):
        api.model(given)
    given["likelihoods"][0]["aux_distributions"] = ["loose"]
    assert_allclose(nll_change(given, mu=3.0), 2 - 9 * np.log(3) + 0.5)


@pytest.mark.parametrize(
    ("interpolation", "factor"),
    [
        ("lin", 0.95),
        (1, 0.9**0.5),
        ("parabolic", 1 - 0.075 + 0.05 / 4),
        ({"type": "mult", "in": "poly6", "out": "exp"}, twin.rate(-0.5, 1.2, 0.9)),
    ],
)
def test_each_way_to_state_an_interpolation(interpolation, factor):
    given = templates(channel("c", [9], signal([1]), sample("b", [10], rate(interpolation=interpolation))))
    assert_allclose(means(given, a=-0.5), 1 + 10 * factor)


def test_an_unknown_type_takes_the_users_formula():
    given = unbinned({"type": "falling_dist", "x": "x", "rate": "mu"})
    with pytest.raises(InputError, match=r"falling_dist 'pdf'.*x, rate"):
        api.model(given)
    supplied = api.model(given, class_formula="falling_dist=exp(-rate * x)")
    known = unbinned({"type": "exponential_dist", "x": "x", "c": "mu"})
    assert_allclose(nll_change(supplied, mu=1.4), nll_change(known, mu=1.4), atol=1e-8)


def test_a_bin_without_an_error_is_fixed():
    errors = {
        "type": "shapesys",
        "parameters": ["p", "q"],
        "constraint": "Poisson",
        "data": {"vals": [0.1, 0]},
    }
    given = templates(channel("c", [9, 9], signal([1, 1]), sample("b", [5, 5], errors)))
    parameters = compile_model(api.model(given | {"parameter_points": values(p=1, q=1)}).spec).parameters
    assert dict(zip(parameters.names, parameters.fixed, strict=True)) == {"mu": False, "p": False, "q": True}


def test_channels_may_give_one_name_to_different_axes():
    given = templates(channel("c", [4, 5, 6], signal([1, 2, 3])), channel("d", [7], signal([8])))
    assert_allclose(means(given), [1, 2, 3, 8])


def test_factors_of_two_observables_are_in_the_order_of_the_contents():
    axes = [{"name": "x", "edges": [0, 1, 4]}, {"name": "y", "min": 0, "max": 1, "nbins": 3}]
    free = {"type": "shapefactor", "parameters": list("pqrstu")}
    given = templates(
        channel("c", [1] * 6, signal([1] * 6), sample("b", [1, 2, 3, 4, 5, 6], free), axes=axes)
    )
    assert_allclose(means(given, q=10.0), [2, 21, 4, 5, 6, 7])


def test_a_custom_modifier_is_taken_at_the_centres():
    tilt = {"name": "tilt", "type": "generic_function", "expression": "1 + a * x"}
    background = sample(
        "b", [10, 20], {"type": "custom", "name": "tilt"}, {"type": "normfactor", "name": "a"}, rate()
    )
    given = templates(channel("c", [9, 9], signal([1, 1]), background), functions=[tilt])
    given["parameter_points"] = values(a=1.0)
    assert_allclose(means(given, a=2.0), 1 + 2 * 1.2**2 * np.array([10 * 2, 20 * 4]))


def test_an_analysis_has_its_own_domain_and_start():
    given = templates(
        channel("c", [9], signal([1])), parameter_points=[*values(mu=1), {**values(mu=2)[0], "name": "b"}]
    )
    given["domains"] = [
        {"name": "narrow", "type": "product_domain", "axes": [{"name": "mu", "min": 1, "max": 3}]}
    ]
    given["analyses"].append({**given["analyses"][0], "name": "other", "domain": "narrow", "init": "b"})
    with pytest.raises(UsageError, match=r"main, other"):
        api.model(given)
    settings = api.model(given, pdf="other").spec.config.settings("mu")
    assert (settings.inits, settings.bounds) == ([2], [(1, 3)])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (
            "distributions 0 samples 1 data contents",
            [1],
            "samples[1].data.contents: it has 1 entries, but needs 2",
        ),
        (
            "distributions 0 samples 1 modifiers 0 data hi",
            "x",
            'data.hi: it must be a finite number, not "x"',
        ),
        ("distributions 0 samples 1 modifiers 0 type", "lnN", "modifiers[0].type: 'lnN' is unknown"),
        (
            "distributions 0 samples 1 modifiers 0 constraint",
            "g",
            "constraint: no distribution is called 'g'",
        ),
        ("likelihoods 0 data 0", "other", "likelihoods[0].data[0]: no dataset is called 'other'"),
        ("data 0 axes", [{"name": "y", "edges": [0, 1, 2]}], "likelihoods[0]: the data 'c_data', of y, lack"),
        ("data 0 axes", [{"name": "x", "edges": [0, 0.5, 2]}], "are not those of the templates"),
        ("functions", [{"name": "f", "type": "sum", "summands": ["f"]}], "'f' depends on itself"),
        (
            "functions",
            [{"name": "f", "type": "sum", "summands": ["z"]}],
            "summands[0]: nothing is called 'z'",
        ),
    ],
)
def test_a_mistake_gets_its_file_place_and_cause(hepstat, path, value, message):
    given = json.loads(
        json.dumps(templates(channel("c", [9, 9], signal([1, 1]), sample("b", [5, 5], rate()))))
    )
    *outer, last = (int(each) if each.isdigit() else each for each in path.split())
    holder = given
    for key in outer:
        holder = holder[key]
    holder[last] = value
    with pytest.raises(InputError, match=r"^model.json: ") as caught:
        api.model(hepstat.write("model.json", given))
    assert message in str(caught.value)


def places(value):
    for key in (
        value
        if isinstance(value, dict)
        else range(len(value) if value and isinstance(value[0], dict) else min(len(value), 1))
    ):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.filterwarnings("ignore::hepstat_cli.api.HepstatWarning")
@pytest.mark.parametrize("name", ["histfactory-modifiers", "functions"])
def test_a_damaged_file_is_read_or_refused(name, rounds=30):
    original, rng = json.loads((DATA / f"{name}.hs3.json").read_text()), random.Random(name)
    refused = 0
    for _ in range(rounds):
        given = copy.deepcopy(original)
        (holder, key), (other, its_key) = rng.sample(list(places(given)), 2)
        holder[key] = rng.choice(
            [None, [], {}, "", -1, 0, 1e308, 10**400, True, [[1]], copy.deepcopy(other[its_key])]
        )
        try:
            api.model(given)
        except HepstatError:
            refused += 1
    assert 0 < refused < rounds


def test_bin_counts_are_integrals_over_the_bins():
    axes, counts = [{"name": "x", "min": 0, "max": 3, "nbins": 3}], np.array([9, 4, 1])
    falling = {"name": "falling", "type": "exponential_dist", "x": "x", "c": "mu"}
    pdf = {
        "name": "pdf",
        "type": "bincounts_extended_dist",
        "rate": 14,
        "distribution": "falling",
        "axes": axes,
    }
    data = {"name": "events", "type": "binned", "axes": axes, "contents": counts.tolist()}

    def nll(mu):
        return -counts @ np.log(np.diff(stats.truncexpon.cdf(np.arange(4), 3 * mu, scale=1 / mu)))

    given = document([pdf, falling], [data], parameter_points=values(mu=1.0))
    assert_allclose(nll_change(given, mu=1.4), nll(1.4) - nll(1.0))
