"""Edits of factors that are named bin by bin."""

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.twin import modifier, sample, signal, workspace

from hepstat_cli.editing.bin_factors import as_families
from hepstat_cli.editing.edits import ModelEdits
from hepstat_cli.editing.pyhf.export import to_pyhf
from hepstat_cli.editing.select import Selection
from hepstat_cli.errors import InputError, UsageError
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.spec.workspace import Workspace


def factors(stem):
    return modifier(stem, "binfactors", [f"{stem}_bin_0", f"{stem}_bin_1"])


def model(*others, measured=1.02):
    pooled, own, free = map(factors, ("pooled", "own", "free"))
    settings = [
        {"name": "pooled_bin_0", "constraint": "gaussian", "sigmas": [0.1], "auxdata": [measured]},
        {"name": "pooled_bin_1", "constraint": "gaussian", "sigmas": [0.2], "auxdata": [1.0]},
        {"name": "own_bin_0", "constraint": "poisson", "factors": [50.0], "auxdata": [50.0]},
        {"name": "own_bin_1", "constraint": "poisson", "factors": [20.0], "auxdata": [20.0]},
    ]
    first = (
        [45, 70],
        signal([3, 6]),
        sample("a", [30, 20], pooled, free),
        sample("b", [10, 40], pooled, own),
    )
    channels = {"SR": first, "CR": ([90, 55], sample("a", [100, 50], free, *others))}
    return msgspec.convert(workspace(channels, settings), Workspace)


def twice_nll(spec, values):
    likelihood = compile_model(spec)
    x = np.array([[values[name] for name in likelihood.parameters.names]])
    return likelihood.twice_nll(likelihood.nll(x, likelihood.observed)[0], likelihood.observed)


@pytest.mark.parametrize("rewrite", [as_families, lambda spec: to_pyhf(spec, approximate=False)])
def test_they_become_the_modifiers_of_equal_likelihood(rewrite):
    names = compile_model(model()).parameters.names
    values = dict(zip(names, np.random.default_rng(0).uniform(0.8, 1.2, len(names)), strict=True))
    renamed = {name.replace("_bin_", "[") + "]" * (name != "mu"): value for name, value in values.items()}
    assert_allclose(twice_nll(rewrite(model()), renamed), twice_nll(model(), values), rtol=1e-12)


def test_merged_bins_add_their_errors():
    merged = compile_model(ModelEdits(binnings=[("*", 2)]).apply(model(measured=1.0)))
    widths = merged.constraints.priors(merged.observed.aux, len(merged.parameters))[1]
    assert_allclose(widths[merged.parameters.index("own[0]")], np.hypot(10 / 50**0.5, 40 / 20**0.5) / 50)


def test_a_factor_that_acts_elsewhere_too_is_not_merged_or_exported():
    tied = model(modifier("own_bin_0", "normfactor"))
    with pytest.raises(UsageError, match="factors of their own"):
        ModelEdits(binnings=[("*", 2)]).apply(tied)
    with pytest.raises(InputError, match=r"factors of single bins \(own\)"):
        to_pyhf(tied, approximate=True)


def test_one_is_dropped_and_another_renamed():
    edits = ModelEdits(systematics=Selection(drop=["own_bin_1"]), new_parameters={"own_bin_0": "k"})
    assert edits.apply(model()).channels[0].samples[2].modifiers[1].data == ["k", ""]
