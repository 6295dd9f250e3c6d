"""The table of yields, and the choice of a table by its name."""

import csv
import io
import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from pytest import approx

from hepstat_cli.api.functions import output, run
from hepstat_cli.errors import UsageError

BACKGROUNDS = ["top", "single_top", "wjets", "zjets", "diboson", "ttv", "multijet", "fakes"]


def workspace(regions):
    """Background k has 1000/2^k events in each of two bins. Errors: 10% its own, 5% shared, 2% by bin."""

    def sample(name, events, *modifiers):
        return {
            "name": name,
            "data": [events] * 2,
            "modifiers": [dict(zip(("name", "type", "data"), m, strict=True)) for m in modifiers],
        }

    def linear(name, events, share):
        return (
            name,
            "histosys",
            {"hi_data": [events * (1 + share)] * 2, "lo_data": [events * (1 - share)] * 2},
        )

    def channel(name):
        samples = [sample("signal", 8.0, ("mu", "normfactor", None))]
        for k, each in enumerate(BACKGROUNDS):
            n = 1000 / 2**k
            by_bin = f"stat_{name}", "staterror", [0.02 * n] * 2
            samples.append(sample(each, n, linear(f"of_{each}", n, 0.1), linear("lumi", n, 0.05), by_bin))
        return {"name": name, "samples": samples}

    names = [f"region{number}" for number in range(regions)]
    return {
        "channels": list(map(channel, names)),
        "observations": [{"name": name, "data": [2017 + 3 * n, 1994]} for n, name in enumerate(names)],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def records(document, table="yields"):
    rows = csv.DictReader(io.StringIO(output("model", document, table=table, format="csv").decode()))
    return {(row["Stage"], row["Sample"]): row for row in rows}


@pytest.fixture(scope="module")
def forty():
    return run("fit", workspace(40))


def test_sums_of_backgrounds_have_their_correlated_errors():
    model = run("model", workspace(4), name={"ttv": "Other", "multijet": "Other", "top": r"$t\bar t$"})
    found = records(run("fit", model))
    events = 2000 / 2.0 ** np.arange(8)
    per_bin = 0.02 * math.hypot(*events) / events.sum() / math.sqrt(2)
    for label, part in (("Total background", events), ("Other", events[5:7]), (r"$t\bar t$", events[:1])):
        row = found["Before the fit", label]
        error = math.hypot(*(0.1 * part), 0.05 * part.sum(), per_bin * part.sum())
        assert [float(row["region2"]), float(row["region2 error"])] == approx([part.sum(), error])
    assert found["", "Data"]["region3"] == str(2017 + 9 + 1994)


def test_backgrounds_of_a_fit_of_functions_add_up_with_their_covariance(tmp_path):
    rows = (f"{m},{m + 1},{round(300 * 0.7**m + 50 + 40 * (m == 10))}\n" for m in range(20))
    (tmp_path / "m.csv").write_text("low,high,data\n" + "".join(rows))
    shapes = {"signal_shape": "gauss(mean=10.5, sigma=0.4)", "background_shape": ["a=exp", "b=flat"]}
    document = run("fit", tmp_path / "m.csv", **shapes, derive="both=a_yield+b_yield")
    row = records(document)["After the fit", "Total background"]
    derived = list(
        csv.DictReader(io.StringIO(output("model", document, table="derived", format="csv").decode()))
    )
    assert [float(each) for each in list(row.values())[2:]] == approx(
        [float(derived[0][k]) for k in ("Value", "error")]
    )


@pytest.mark.parametrize("format", ["table", "latex", "markdown", "html"])
def test_forty_regions_keep_every_sample(forty, format):
    text = output("model", forty, table="yields", format=format).decode()
    parts = text.count("After the fit")
    assert parts > 3
    assert re.findall(r"region(\d+)", text) == [str(number) for number in range(40)]
    assert text.count("multijet") == text.count("Total background") == 2 * parts
    if format == "table":
        assert max(map(len, text.splitlines())) <= 80


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_forty_regions_and_long_names_fit_the_page(forty, tmp_path):
    named = run("model", forty, name={"of_top": "A_VERY_LONG_NAME_" * 8, "wjets": "words and words " * 9})
    tables = [
        output("model", named, table=name, format="latex").decode()
        for name in ("yields", "parameters", "correlation")
    ]
    start = r"\documentclass{article}\usepackage{booktabs}\textwidth=16cm\parindent=0pt\begin{document}"
    (tmp_path / "t.tex").write_text("\n\n".join([start, *tables, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0
    assert "Overfull" not in done.stdout


def test_masked_and_blinded_regions_are_marked():
    document = run("fit", workspace(4), mask="region1", blind=["region2", "region3[0]"])
    data = records(document)["", "Data"]
    names = ["region0", "region1 (masked)", "region2 (blinded)", "region3 (partly blinded)"]
    assert [data[name] for name in names] == ["4011", "4014", "", ""]
    by_bin = records(document, "bins")["", "Data"]
    assert [by_bin["region3 [0] (blinded)"], by_bin["region3 [1]"]] == ["", "1994"]


def test_a_table_is_picked_from_any_result_of_the_document(hepstat):
    fit = hepstat("fit", "-n", 9, "-b", "4+-1")
    assert hepstat.text("limit", "--method", "asymptotic", "--table", "parameters", stdin=fit).startswith(
        "Fit\n"
    )
    assert "After the fit" in hepstat.text("model", "--table", "yields", stdin=fit)
    assert "After the fit" not in hepstat.text("model", "--table", "model.yields", stdin=fit)
    rows = csv.reader(
        io.StringIO(hepstat.text("fit", "--table", "correlation", "--format", "csv", stdin=fit))
    )
    # The signal is n − b, with the variance 9 + 1.
    assert float(list(rows)[1][2]) == approx(-1 / math.sqrt(10), rel=1e-3)
    names = "parameters, yields, postfit, prefit, bins, correlation"
    assert names in hepstat.refusal("fit", "--table", "limit", stdin=fit, status=2)
    assert "JSON" in hepstat.refusal("fit", "--table", "yields", "-o", "a.json", stdin=fit, status=2)
    with pytest.raises(UsageError, match="no document"):
        run("fit", data=9, background=4, table="yields")


def test_headings_wrap_before_a_table_is_split():
    names = {f"region{n}": f"The control region of sample {n}" for n in range(4)}
    document = run("model", run("fit", workspace(4)), name=names)
    table = output("model", document, table="yields", format="latex").decode()
    assert table.count(r"\begin{tabular}") == 1
    assert all(name in table for name in names.values())
