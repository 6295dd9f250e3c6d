"""Figures and tables in the user's own terms: derived limits, predictions, typed digits and table names."""

import math
import re
from itertools import pairwise

import numpy as np
import pytest
import yaml
from support.charts import chart_of, labels, layer, run
from support.command_line import ROOT

from hepstat_cli.api.figures import every_figure
from hepstat_cli.api.inputs.source import document_in, opened
from hepstat_cli.report.plots.figure import laid_out
from hepstat_cli.report.table_names import _OF_RESULT

# Without background and events, the limit on a count is −ln(1 − CL).
HALF_LIFE = "limit -n 0 -b 0 --cl 0.9 --derive 'T [yr]=1e26/mu'"


def test_a_limit_is_drawn_in_the_derived_quantity(hepstat):
    path, _ = run(hepstat, HALF_LIFE)
    chart = chart_of(path, kind="limits")
    assert chart.frames[0].main.x.label == "90% CL lower limit on T [yr]"
    assert layer(chart, "Observed").x == pytest.approx([1e26 / math.log(10)], rel=1e-4)
    curve = layer(chart_of(path, kind="cls"), "Observed")
    assert curve.y[1:] == pytest.approx(np.exp(-1e26 / curve.x[1:]), rel=1e-6)
    poi = chart_of(path, kind="limits", only="mu")
    assert layer(poi, "Observed").x == pytest.approx([math.log(10)], rel=1e-4)


def test_a_posterior_takes_the_jacobian(hepstat):
    chart = chart_of(run(hepstat, f"{HALF_LIFE} --method bayes")[0])
    curve = layer(chart, labels(chart)[-1])
    rate = 1e26 / curve.x[1:]
    assert curve.y[1:] == pytest.approx(np.exp(-rate) * rate**2 / 1e26, rel=0.02, abs=0)


def test_the_curve_of_toys_is_smooth_and_shows_their_points(hepstat):
    path, document = run(hepstat, "limit -n 0 -b 3+-0.5 --method toys --toys 2000")
    chart = chart_of(path, kind="cls")
    curve = layer(chart, "Observed")
    assert (curve.x[0], curve.y[0]) == (0, 1)
    assert (np.diff(curve.y) <= 0).all()
    # Without events, CLs is exp(−μ) whatever the background.
    assert curve.y == pytest.approx(np.exp(-curve.x), abs=0.15)
    points = layer(chart, "Toys, with their errors")
    assert list(points.y) == [each["expected"][2] for each in document["limit"]["curve"]]


def test_an_average_shows_its_prediction_over_legible_numbers(hepstat):
    path, _ = run(hepstat, "combine a=116592040+-54 b=116592089+-63 --prediction 116591810+-43")
    chart = chart_of(path)
    main = chart.frames[0].main
    assert (main.y.names[-1], main.margin[-1]) == ("Prediction", "116591810 ± 43")
    assert "4.2σ from the prediction" in main.notes
    with laid_out(chart) as (figure, _):
        boxes = [each.get_window_extent() for each in figure.axes[0].get_xticklabels()]
    assert len(boxes) > 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_fixed_poi_has_no_forest(hepstat):
    path, _ = run(hepstat, "fit -n 7 -b 4+-1 --fix mu=1")
    kinds = [each.kind for each in every_figure(document_in(opened(str(path))))]
    assert "pulls" in kinds
    assert "forest" not in kinds


def test_typed_zeros_reach_hepdata_and_csv(hepstat):
    text = hepstat.text("combine", "a=1.50+-0.10", "b=1.600+0.020-0.030", "--format", "hepdata")
    table = list(yaml.load_all(text, yaml.BaseLoader))[1]
    first, second = table["dependent_variables"][0]["values"][1:]
    assert first == {"value": "1.50", "errors": [{"symerror": "0.10"}]}
    assert second == {"value": "1.600", "errors": [{"asymerror": {"plus": "0.020", "minus": "-0.030"}}]}
    assert list(yaml.safe_load_all(text))[1]["dependent_variables"][0]["values"][1]["value"] == 1.5
    hepstat.write("errors.csv", "source,mass\nValue,172.50\nscale,0.30\nmodel,0.40\n")
    assert "Value,172.50" in hepstat.text("syst-table", "errors.csv", "--format", "csv")


@pytest.mark.parametrize("cells", [("1.0 ± 0.1", "2.0 ± 0.2"), ("1.0(1)", "2.00(20)"), ("1+-10%", "2+-10%")])
def test_points_take_errors_in_their_cells(hepstat, cells):
    hepstat.write("points.csv", "x,y\n1,{}\n2,{}\n".format(*cells))
    (found,) = run(hepstat, "fit points.csv --function a+0*x")[1]["fit"]["parameters"].values()
    assert (found["value"], found["error"]) == pytest.approx((150 / 125, 125**-0.5), rel=1e-4)


@pytest.mark.parametrize(
    ("table", "advice"),
    [("nonsense", "limit, "), ("correlation", "of a fit"), ("derived", "--derive"), ("fit.yields", "yields")],
)
def test_a_wrong_table_is_refused_before_the_work(hepstat, table, advice):
    # The work itself would be refused, as nothing is scanned.
    words = f"limit -n 3 -b 1 --checkpoints x --table {table}".split()
    assert advice in hepstat.refusal(*words, status=2)


def test_every_name_of_a_table_is_listed():
    sources = "".join(path.read_text() for path in (ROOT / "hepstat_cli/report/tables").glob("*.py"))
    names = set(re.findall(r'(?:\bname=|_summary\(\s*)"([\w-]+)"', sources))
    assert len(names) > 25
    assert names <= set(" ".join(_OF_RESULT.values()).split())


def test_plot_writes_a_page_with_its_names(hepstat):
    path, _ = run(hepstat, "combine a=1+-1 b=2+-1 --prediction 0")
    assert hepstat.text("plot", path, "--format", "html").count("<img") == 1
    path, _ = run(hepstat, "limit -n 0 -b 0")
    hepstat.text("plot", path, "--name", "background=Fakes", "-o", "page.html")
    assert "Fakes" in (hepstat.folder / "page.html").read_text()
    assert "to a page" in hepstat.refusal("plot", path, "--kind", "cls", "-o", "page.html", status=2)


def test_a_gaussian_measurement_takes_its_error(hepstat):
    """Table X of Feldman and Cousins, at 1.5."""
    belt = run(hepstat, "belt --gaussian 0.150(100)")[1]["belt"]
    assert (belt["lower"], belt["upper"]) == pytest.approx((0.022, 0.314), abs=6e-4)


@pytest.mark.parametrize(("header", "error"), [("syst (68% CL)", 4), ("syst 95%", 4), ("syst in %", 0.4)])
def test_a_confidence_level_in_a_header_is_no_unit(hepstat, header, error):
    hepstat.write("values.csv", f"name,value,stat,{header}\na,10,3,4\nb,10,3,4\n")
    average = run(hepstat, "combine values.csv --correlation 0")[1]["combine"]
    assert average["error"] == pytest.approx(math.hypot(3, error) / math.sqrt(2))


def test_a_wide_matrix_has_numbered_columns(hepstat):
    sources = [f"--norm-syst=a_rather_long_name_of_source_{n}:background=5%" for n in range(5)]
    words = ["fit", "-n", "30", "-b", "10", *sources, "--table", "correlation", "--format"]
    assert hepstat.text(*words, "latex").count(r"\begin{tabular}") == 1
    assert hepstat.text(*words, "csv").startswith("Parameter,mu,a_rather")


def test_a_styled_pdf_embeds_truetype_fonts(hepstat):
    path, _ = run(hepstat, "limit -n 0 -b 0")
    hepstat.text("plot", path, "--style", "atlas", "--lumi", "140", "--energy", "13", "-o", "styled.pdf")
    content = (hepstat.folder / "styled.pdf").read_bytes()
    assert b"/Type3" not in content
    assert b"TeXGyreHeros" in content
