"""Coverage from tests of the true value alone."""

import numpy as np
import pytest
from scipy import stats

from hepstat_cli import api
from hepstat_cli.inference.ensemble.loop import Ensemble
from hepstat_cli.inference.ensemble.plan import ToyPlan
from hepstat_cli.inference.ensemble.pool import ToyPool
from hepstat_cli.inference.ensemble.sources import ModelToys
from hepstat_cli.inference.studies.verdicts import mean_verdict


@pytest.mark.parametrize("blur", [0.0, 0.03, 0.1])
def test_a_few_verdicts_give_the_mean_of_all_within_the_stated_error(blur):
    pulls, judged = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        verdicts = np.abs(np.sort(rng.normal(size=1000)) + blur * rng.normal(size=1000)) < 1.645

        def judge(number, verdicts=verdicts):
            judged.append(number)
            return verdicts[[number]].astype(float)

        (mean,), error = mean_verdict(judge, np.ones(1000), 0.004)
        pulls.append((mean - verdicts.mean()) / error)
    assert abs(np.mean(pulls)) < 0.6
    assert np.std(pulls) < 1.4
    assert len(judged) < 60 * 100


def test_pooled_toys_serve_other_points_and_are_drawn_only_where_they_lack():
    likelihood = api.model(background="5+-1", constraint="gaussian").likelihood()
    ensemble, pool, measured = Ensemble(likelihood, ToyPlan()), ToyPool("test"), []

    def count(_, data):
        measured.append(len(data))
        return data.main[0][:, 0]

    def mean_at(signal):
        x = likelihood.parameters.start.copy()
        x[likelihood.parameters.pois[0]] = signal
        block = pool.run(ensemble, ModelToys(x[None]), count, 4000)
        return np.average(block.values, weights=block.weights[:, 0])

    assert [mean_at(3), mean_at(3.3)] == pytest.approx([8, 8.3], abs=0.15)
    assert sum(measured) == 4000
    assert [mean_at(40), mean_at(0)] == pytest.approx([45, 5], rel=0.03)


@pytest.mark.parametrize(("command", "signal"), [("limit", 4.0), ("belt --ordering central --cl 0.8", 6.0)])
def test_two_like_bins_cover_as_their_sum_does(hepstat, tmp_path, command, signal):
    (table := tmp_path / "bins.csv").write_text("signal,background\n0.5,0.5\n0.5,0.5\n")
    study = hepstat("toys", str(table), "--inject", f"mu={signal}", "--coverage", command)["toys"]["coverage"]
    counts, total = np.arange(40), stats.poisson(signal + 1)
    if command == "limit":
        held = total.cdf(counts) / stats.poisson.cdf(counts, 1) >= 0.05
    else:
        held = (total.cdf(counts) > 0.1) & (total.sf(counts - 1) > 0.1)
    assert study["worst"]["coverage"] == pytest.approx(total.pmf(counts)[held].sum(), abs=0.004)
    assert study["worst"]["error"] <= 0.002
