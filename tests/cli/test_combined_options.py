"""Several POIs, constraints, regularisation and figures, where they meet other readers and commands."""

import zipfile

import numpy as np
import pytest
import yaml
from iminuit import Minuit

from hepstat_cli import api
from hepstat_cli.document.results.fit import FitResult
from hepstat_cli.report.plots.samples import legend_entries
from hepstat_cli.spec.presentation import Presentation

CARD = """imax *
jmax *
kmax *
bin a b
observation 260 170
bin a a a b b b
process ggH VBF bkg ggH VBF bkg
process -1 0 1 -1 0 1
rate 50 0 200 10 40 100
"""


def test_each_signal_of_a_card_is_a_poi_and_tests_take_the_first(hepstat):
    card = hepstat.write("card.txt", CARD), "--poi-per-signal"
    assert hepstat("fit", *card)["fit"]["pois"]["names"] == ["r_ggH", "r_VBF"]
    observed = hepstat("model", *card, "--asimov", 0)["model"]["spec"]["observations"]
    assert [each["data"] for each in observed] == [[200], [100]]
    hepstat.run("model", *card, "-o", "model.json")
    for command in ("limit", "significance", "profile"):
        first = hepstat(command, *card, "--poi", "r_ggH")[command]
        assert hepstat(command, "model.json")[command] == first
    scanned = hepstat("limit", *card, "--scan", "r_VBF=0,1")["points"][0]["limit"]["observed"]
    hepstat.run("model", *card, "--drop-sample", "VBF", "-o", "alone.json")
    assert hepstat("limit", "alone.json")["limit"]["observed"] == pytest.approx(scanned, rel=1e-3)
    assert "one parameter of interest" in hepstat.refusal("limit", *card, "--poi", "r_*", status=2)


def test_a_constraint_on_per_bin_parameters(hepstat):
    data, signal, background, errors = np.array([[130, 90, 60], [20, 10, 1], [100, 80, 50], [10, 12, 5]])
    rows = "".join(
        f"{','.join(map(str, row))}\n" for row in zip(data, signal, background, errors, strict=True)
    )
    table = hepstat.write("t.csv", "data,signal,background,background_err\n" + rows)
    names = [name for name in hepstat("fit", table)["fit"]["parameters"] if name != "mu"]
    found = hepstat("fit", table, "--constrain", f"`{names[0]}` / `{names[2]}` * mu=1.2+-0.1")["fit"]
    tau = (background / errors) ** 2

    def twice_nll(x):
        means = x[0] * signal + x[1:] * background
        counted = (means - data * np.log(means) + tau * (x[1:] - np.log(x[1:]))).sum()
        return 2 * counted + ((x[1] / x[3] * x[0] - 1.2) / 0.1) ** 2

    (peer := Minuit(twice_nll, np.ones(4))).tol = 1e-5
    peer.migrad().hesse()
    for name, value, error in zip(["mu", *names], peer.values, peer.errors, strict=True):
        own = found["parameters"][name]
        assert (own["value"], own["error"]) == pytest.approx((value, error), rel=2e-3)


def test_a_regularised_model_is_not_compared(hepstat):
    table = hepstat.write("t.csv", "data,a,b,c\n100,90,9,1\n120,9,90,9\n90,1,9,90\n")
    hepstat.run("model", table, "--response", "a,b,c", "-o", "free.json")
    hepstat.run("model", "free.json", "--regularise", 0.1, "-o", "smooth.json")
    assert "regularisation" in hepstat.refusal("compare", "smooth.json", "free.json", status=2)


def test_a_glob_in_the_brackets_of_bins(hepstat):
    table = hepstat.write("t.csv", "data,a,b\n100,90,9\n120,9,90\n")
    assert hepstat("fit", table, "--response", "a,b", "--poi", "mu[*]")["fit"]["pois"]["names"] == [
        "mu[0]",
        "mu[1]",
    ]


def test_an_unfolding_is_written_for_pyhf(hepstat):
    table = hepstat.write("t.csv", "data,a,b\n99,90,9\n189,9,90\n")
    hepstat.run("model", table, "--response", "a,b", "--to", "pyhf", "-o", "workspace.json")
    found = [each["value"] for each in hepstat("fit", "workspace.json")["fit"]["parameters"].values()]
    assert found == pytest.approx(np.linalg.solve([[90, 9], [9, 90]], [99, 189]), rel=1e-4)


def test_a_file_of_options_is_not_overwritten(hepstat):
    words = hepstat.write("words", "-n 5 -b 3")
    assert "would be lost" in hepstat.refusal("limit", f"@{words}", "-o", words, status=2)


def test_dropping_a_sample_keeps_the_colours_of_the_others():
    columns = {"data": [60], "signal": [5], "a": [10], "b": [20], "c": [30], "d": [5]}

    def colours(document):
        look = document.spec.config.presentation or Presentation()
        return {
            e.label: e.colour for e in legend_entries(api.run("fit", document).result(FitResult).yields, look)
        }

    model = api.run("model", columns, background=list("abcd"))
    whole = colours(model)
    for dropped in "ac":
        model = api.run("model", model, drop_sample=dropped)
        del whole[dropped]
        assert colours(model) == whole


def test_an_axis_title_passes_from_hepdata_to_hepdata(hepstat):
    edges = [{"low": low, "high": low + 50} for low in (100, 150)]
    columns = {"data": (50, 30), "signal": (5, 10), "background": (45, 20)}
    table = {
        "independent_variables": [{"header": {"name": "$m_T$", "units": "GeV"}, "values": edges}],
        "dependent_variables": [
            {"header": {"name": name}, "values": [{"value": v} for v in own]} for name, own in columns.items()
        ],
    }
    document = hepstat("fit", hepstat.write("table.yaml", yaml.safe_dump(table)))
    assert list(document["model"]["spec"]["measurements"][0]["config"]["presentation"]["axes"].values()) == [
        "$m_T$ [GeV]"
    ]
    hepstat.run("fit", "table.yaml", "-o", "out.zip")
    with zipfile.ZipFile(hepstat.folder / "out.zip") as files:
        tables = [yaml.safe_load(files.read(each)) for each in files.namelist() if "submission" not in each]
    headers = [axis["header"] for each in tables for axis in each["independent_variables"]]
    assert {"name": "$m_{T}$", "units": "GeV"} in headers


def test_a_constraint_leaves_a_grid_blinded(hepstat):
    table = hepstat.write("t.csv", "channel,data,top\nCR,1100,1000\nSR,130,100\n")
    signals = hepstat.write("s.csv", "mass,channel,bin,signal\n200,SR,0,30\n300,SR,0,20\n")
    options = [
        "-b",
        "top",
        "--float",
        "top",
        "--blind",
        "SR",
        "--constrain",
        "2*top_norm=2+-0.1",
        "--method",
        "asymptotic",
    ]
    whole = hepstat("limit", table, "--signals", signals, *options)["points"][0]
    alone = hepstat("limit", table, "--signals", signals, "--point", whole["name"], *options)["limit"]
    assert whole["limit"]["observed"] is None and whole["limit"]["expected"] == pytest.approx(
        alone["expected"]
    )
