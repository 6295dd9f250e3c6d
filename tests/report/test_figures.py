"""Figures against closed forms: curves, bins, cuts, panels, colours, contours and labels."""

import math
import shutil
import subprocess
from statistics import NormalDist

import numpy as np
import pytest
import uproot
from matplotlib.path import Path
from support.charts import chart_of, labels, layer, run
from support.command_line import Hepstat
from support.drawn import require_drawn, require_legible

from hepstat_cli.api.options.access import from_texts
from hepstat_cli.api.plot_requests import SeriesOptions, marks_of
from hepstat_cli.readers.root.titles import label_of_title
from hepstat_cli.report.labels import plain
from hepstat_cli.report.plots.chart import Axis, Panel, scales_of, single, split_unit
from hepstat_cli.report.plots.figure import laid_out
from hepstat_cli.report.plots.layers import Markers
from hepstat_cli.report.table import Label

RNG = np.random.default_rng(7)
MASS = np.r_[RNG.normal(5, 0.02, 300), RNG.uniform(0, 10, 700)]
TIME = np.r_[RNG.normal(0, 1, 300), RNG.uniform(-5, 5, 700)]
PEAK = "events.csv --observable m --window 0:10 --background-shape flat"
PEAK += " --signal-shape 'gauss(mean=5, sigma=0.02)'"
YIELDS = "channel,low,high,data,sig,top,w\nSR,0,1,31,8,15,5\nSR,1,2,0,1,0.1,0.1\n"
YIELDS += "CR,0,1,105,1,9,90\nCR,1,2,60,0,5,50\n"
TEMPLATES = "yields.csv -s sig -b top -b w"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, fork_server):
    hepstat = Hepstat(tmp_path_factory.mktemp("figures"), fork_server)
    hepstat.write("events.csv", "m,t\n" + "".join(f"{m},{t}\n" for m, t in zip(MASS, TIME, strict=True)))
    hepstat.write("yields.csv", YIELDS)
    return hepstat


def values(document):
    return {name: each["value"] for name, each in document["fit"]["parameters"].items()}


@pytest.mark.parametrize("more", ["", "--no-model"])
def test_points_are_drawn_where_they_were_measured(shared, more):
    shared.write("line.csv", "x,y,yerr\n1,1.4,0.2\n2,3.9,0.2\n4,6.2,0.3\n7,12.8,0.3\n")
    path, _ = run(shared, f"fit line.csv --function 'a + b*x' {more}")
    x, y, errors = np.array([[1, 2, 4, 7], [1.4, 3.9, 6.2, 12.8], [0.2, 0.2, 0.3, 0.3]])
    line, chart = np.poly1d(np.polyfit(x, y, 1, w=1 / errors)), chart_of(path)
    with laid_out(chart) as (figure, _):
        require_drawn(figure, [*zip(x, y, strict=True), *zip(x, y + errors, strict=True)])
    curve = layer(chart, "Fit")
    assert curve.y == pytest.approx(line(curve.x), rel=1e-5)
    assert chart.frames[0].below.layers[-1].y == pytest.approx((y - line(x)) / errors, abs=1e-4)


def test_the_pulls_of_points_with_errors_in_x_add_up_to_the_chi2(shared):
    shared.write("both.csv", "x,y,xerr,yerr\n1,1.4,0.1,0.2\n2,3.9,0.3,0.2\n4,6.2,0.2,0.3\n7,12.8,0.2,0.3\n")
    path, document = run(shared, "fit both.csv --function 'a + b*x'")
    pulls = chart_of(path).frames[0].below.layers[-1].y
    assert pulls @ pulls == pytest.approx(document["fit"]["goodness_of_fit"]["chi2"], rel=1e-4)


def test_curves_follow_a_narrow_peak_in_any_bins(shared):
    path, document = run(shared, f"fit {PEAK}")
    signal, background = (values(document)[f"{name}_yield"] for name in ("signal", "background"))
    chart = chart_of(path, bins=40, panel="difference")
    total, edges = layer(chart, "Fit"), np.linspace(0, 10, 41)
    peak = 0.25 * signal * np.array([NormalDist(5, 0.02).pdf(x) for x in total.x])
    assert total.y == pytest.approx(peak + background / 40, abs=0.01 * peak.max())
    assert total.y.max() == pytest.approx(
        0.25 * signal * NormalDist(0, 0.02).pdf(0) + background / 40, rel=0.02
    )
    assert layer(chart, "background").y == pytest.approx(background / 40)
    assert layer(chart, "signal").high == pytest.approx(total.y)
    counts = np.histogram(MASS, edges)[0]
    assert layer(chart, "Data").y == pytest.approx(counts)
    assert chart.frames[0].below.layers[-1].y == pytest.approx(counts - background / 40)
    assert chart.frames[0].main.x.label == "m"

    shared.text("plot", path, "--log", "y", "--overlay", 100, "-o", "log.txt")
    assert "e-" not in (shared.folder / "log.txt").read_text()

    uneven = chart_of(path, bins="0,4,4.5,10")
    assert layer(uneven, "Data").y == pytest.approx(np.histogram(MASS, [0, 4, 4.5, 10])[0] / [4, 0.5, 5.5])
    assert layer(uneven, "background").y == pytest.approx(background / 10)


def test_a_projection_with_a_cut_on_the_other_observable(shared):
    shapes = "--signal-shape 'gauss(of=m, mean=5, sigma=0.02) * gauss(of=t, mean=0, sigma=1)'"
    shapes += " --background-shape 'flat(of=m) * flat(of=t)'"
    path, document = run(
        shared, f"fit events.csv --observable m --observable t --window m=0:10 --window t=-5:5 {shapes}"
    )
    chart, fitted = (
        chart_of(path, cut="abs(t) > 1", bins=["m=10", "t=5"], panel="difference"),
        values(document),
    )
    assert layer(chart, "Data").y == pytest.approx(np.histogram(MASS[abs(TIME) > 1], 10, (0, 10))[0])
    assert layer(chart, "background").y == pytest.approx(0.8 * fitted["background_yield"] / 10)
    signal = layer(chart, "signal")
    passing = 2 * NormalDist().cdf(-1) * fitted["signal_yield"]
    assert np.trapezoid(signal.high - signal.low, signal.at) == pytest.approx(passing, rel=0.01)
    assert chart.frames[0].main.notes == ["t < −1 or t > 1"]
    # Its own cut does not apply to an observable.
    assert layer(chart, "Data", 1).y.sum() == len(TIME)
    said = shared.refusal("plot", path, "--cut", "t > m", "-o", "a.pdf", status=2)
    assert "must be a cut on one of m, t" in said


def test_binned_data_are_merged_only_at_their_edges(shared):
    path, _ = run(shared, f"fit {PEAK} --bins 0:10:20")
    assert layer(chart_of(path, bins=5), "Data").y == pytest.approx(np.histogram(MASS, 5, (0, 10))[0])
    for bins, cause in [("7", "20, 10, 5"), ("0,1.2,10", "1.2 is no edge"), ("0:12:6", "beyond the window")]:
        assert cause in shared.refusal("plot", path, "--bins", bins, "-o", "a.pdf", status=2)


def test_a_blinded_window_has_a_curve_and_no_data(shared):
    path, document = run(shared, f"fit {PEAK.replace('0.02', '0.2')} --blind 4.83:5.21")
    chart = chart_of(path)
    data = layer(chart, "Data")
    assert layer(chart, "Blinded").stretches == [(4.83, 5.21)]
    assert np.isnan(data.y[(data.x > 4.83) & (data.x < 5.21)]).tolist() == [True]
    assert layer(chart, "Fit").y == pytest.approx(values(document)["background_yield"] / 10 * 0.2)


def test_masked_and_blinded_channels(shared):
    path, _ = run(shared, f"fit {TEMPLATES} --float w --blind SR")
    chart = chart_of(path)
    assert (
        "Data" not in labels(chart)
        and chart.frames[0].main.notes[-1] == "Blinded"
        and "Data" in labels(chart, 1)
    )
    assert layer(chart, "sig (μ = 1)").y[::2] == pytest.approx([8, 1])
    assert np.isnan(layer(chart_of(path, kind="summary"), "Data").y).tolist() == [True, False]
    path, document = run(shared, f"fit {TEMPLATES} --float w --fix mu=0 --mask SR")
    chart, total = (
        chart_of(path, kind="summary", panel="pulls"),
        document["fit"]["yields"][0]["total"]["postfit"],
    )
    assert layer(chart, "Not fitted").stretches == [(-0.5, 0.5)]
    # The lower end of the Garwood interval of 31 events is 25.462.
    pull = (31 - total["value"]) / math.hypot(31 - 25.462, total["error"])
    assert chart.frames[0].below.layers[-1].high[0] == pytest.approx(pull, rel=1e-3)


def test_a_signal_is_overlaid_on_a_fit_without_it(shared):
    path, _ = run(shared, f"fit {TEMPLATES} --fix mu=0")
    assert layer(chart_of(path), "sig (μ = 1)").y[::2] == pytest.approx([8, 1])
    assert "sig" not in labels(chart_of(path))
    other, _ = run(shared, "model yields.csv -s top -b w --ignore sig", "other.json")
    chart = chart_of(path, other, overlay=5)
    assert layer(chart, "sig (μ = 5)").y[::2] == pytest.approx([40, 5])
    assert layer(chart, "other (μ = 5)", 1).y[::2] == pytest.approx([45, 25])
    assert not any("μ" in each for each in labels(chart_of(path, overlay=0)))


@pytest.mark.parametrize(("per", "heights"), [("bin", [30, 20]), ("5", [30, 5])])
def test_events_per_bin_or_per_width(shared, per, heights):
    shared.write("uneven.csv", "low,high,data,sig,bkg\n0,5,30,1,28\n5,25,20,5,16\n")
    chart = chart_of(run(shared, "fit uneven.csv")[0], per=per)
    assert (layer(chart, "Data").y.tolist(), chart.frames[0].main.y.label) == (heights, f"Events / {per}")


def test_a_sample_keeps_its_colour(shared):
    path, _ = run(shared, f"fit {TEMPLATES}")
    alone, _ = run(shared, f"model {TEMPLATES} --keep-channel SR | fit", "alone.json")
    charts = [chart_of(path, channel=name) for name in ("SR", "CR")]
    charts += [chart_of(path, kind="prefit-summary"), chart_of(alone), chart_of(path, colour="sig=k")]
    (colours,) = {tuple(layer(each, name).colour for name in ("top", "w")) for each in charts}
    assert len(set(colours)) == 2


def test_presentation_survives_edits_and_combine(shared):
    looks = r"--name 'top=$t\bar t$' --name SR=Signal --name 'mu=$\kappa$' --colour top=gold --order w,top"
    run(shared, f"model {TEMPLATES} {looks} --axis-title 'SR=$m$ [GeV]'", "one.json")
    run(shared, "model -n 12 -b 10 -s 3", "two.json")
    edits = "--rename-sample top=tt --rename-channel SR=A"
    path, _ = run(shared, f"combine one.json two.json | model {edits} | fit")
    chart = chart_of(path, channel="A")
    main = chart.frames[0].main
    assert labels(chart)[:3] == ["w", r"$t\bar t$", "sig"]
    assert layer(chart, r"$t\bar t$").colour == "#ffd700"
    assert (main.notes[0], main.x.label, main.y.label) == ("Signal", "$m$ [GeV]", "Events / 1 GeV")
    assert chart_of(path, kind="forest").frames[0].main.x.label == r"$\kappa$"
    merged = chart_of(path, kind="prefit", channel="A", name="tt,w=Both")
    assert layer(merged, "Both").high[0] == pytest.approx(20)
    assert "no name matches 'ttbar'" in shared.refusal(
        "plot", path, "--name", "ttbar=x", "-o", "a.pdf", status=2
    )
    assert "no colour" in shared.refusal("plot", path, "--colour", "w=mauvish", "-o", "a.pdf", status=2)


@pytest.mark.parametrize(
    ("title", "shown", "unit"),
    [
        ("m_{#mu#mu} [GeV]", "m_μμ [GeV]", "GeV"),
        ("#it{p}_{T} (GeV/#it{c}^{2})", "p_T (GeV/c²)", "GeV/c²"),
        ("#Delta#phi(j_{1}, j_{2})", "Δϕ(j₁, j₂)", ""),
        ("# of jets_all", "# of jets_all", ""),
        ("pt[0]", "pt[0]", ""),
        ("Axis 0", "", ""),
    ],
)
def test_titles_in_tlatex(title, shown, unit):
    label = label_of_title(title)
    assert (plain(Label(label)), plain(Label(split_unit(label)[1]))) == (shown, unit)


def test_a_histogram_gives_its_title(shared, monkeypatch):
    monkeypatch.chdir(shared.folder)
    axis = uproot.writing.identify.to_TAxis("xaxis", "Mass [GeV]", 2, 0.0, 20.0)
    with uproot.recreate("titled.root") as file:
        for name, (a, b) in {"data": (30, 20), "signal": (1, 5), "background": (28, 16)}.items():
            sums = np.array([0.0, a, b, 0.0])
            file[name] = uproot.writing.identify.to_TH1x(name, "", sums, a + b, 0, 0, 0, 0, sums, axis)
    for options in ("", "-n data --background-shape flat"):
        main = chart_of(run(shared, f"fit titled.root {options}")[0]).frames[0].main
        assert (main.x.label, main.y.label) == ("Mass [GeV]", "Events / 10 GeV")


def test_variations_before_and_after_smoothing(shared):
    nominal = np.full(12, 100.0)
    up = (nominal * (1.05 + 0.04 * (-1) ** np.arange(12))).round(6)
    rows = "".join(f"{k},{k + 1},100,1,100,{each},{200 - each}\n" for k, each in enumerate(up))
    shared.write("noisy.csv", f"low,high,data,sig,bkg,bkg_jes_up,bkg_jes_down\n{rows}")
    path, _ = run(shared, "model noisy.csv --smooth jes | model --rebin 1 --scale-lumi 2")
    chart = chart_of(path, kind="variations")
    assert layer(chart, "Up, original").y[::2] == pytest.approx(2 * up)
    smoothed = layer(chart, "Up (+5.0%)").y[::2]
    assert smoothed == pytest.approx(2.1 * nominal, rel=0.02)
    assert "original" not in shared.text("model", path, "--to", "pyhf")


def test_an_input_of_two_observables_has_its_own_ellipse(shared):
    shared.write("two.csv", "name,observable,value,stat,syst\nA,x,1,0.3,0.4\nA,y,2,0.6,0.8\nB,x,1.5,0.2,0\n")
    chart = chart_of(run(shared, "combine two.csv --correlation syst=1")[0], kind="ellipses")
    offsets = np.transpose([layer(chart, "A").x - 1, layer(chart, "A").y - 2])
    chi2 = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv([[0.25, 0.32], [0.32, 1.0]]), offsets)
    assert chi2 == pytest.approx(2.2957, abs=1e-4)
    assert (layer(chart, "B").low[0], layer(chart, "B").high[0]) == pytest.approx((1.3, 1.7))
    (mark,) = marks_of(from_texts(SeriesOptions, {"mark": ["SM=1+-0.1,2"]}), in_plane=True)
    assert (mark.label, mark.x, mark.y, mark.x_errors) == ("SM", [1], [2], ([0.1], [0.1]))


@pytest.fixture(scope="module")
def plane(shared):
    """Limits of one count, on a signal that falls with the distance from (0, 0), and their document."""
    places = [(a, b) for a in range(100, 701, 100) for b in range(0, a, 100)]
    rows = "".join(f"{a},{b},0,{20 * math.exp(1 - (a * a + b * b) / 450**2)}\n" for a, b in places)
    shared.write("signals.csv", f"m1,m2,bin,signal\n{rows}")
    shared.write("count.csv", "data,bkg\n104,100\n")
    path, document = run(shared, "limit count.csv --signals signals.csv --method asymptotic", "plane.json")
    first = document["points"][0]["limit"]
    radii = 450 * np.sqrt(100**2 / 450**2 - np.log([first["observed"], *first["expected"]]))
    return path, document, radii


def test_contours_and_their_band(plane):
    path, document, (observed, *expected) = plane
    chart = chart_of(path, forbidden="m2 > m1 - 50")
    for label, radius in (("Observed", observed), ("Expected", expected[2])):
        x, y = layer(chart, label).outline()[:, :-1]
        # Across the diagonal d of a cell, a straight line misses r² by up to d²/4.
        assert len(x) > 50 and np.hypot(x, y) == pytest.approx(radius, abs=5000 / (2 * radius) + 0.1)
    (outer, inner), angle = map(Path, layer(chart, "Expected ±1σ").rings), np.array([0.95, 0.312])
    for radius, within in (
        (expected[3] - 10, (True, True)),
        (expected[2], (True, False)),
        (expected[1] + 10, (False, False)),
    ):
        assert (outer.contains_point(radius * angle), inner.contains_point(radius * angle)) == within
    (forbidden,) = map(Path, layer(chart, "Kinematically forbidden").rings)
    assert forbidden.contains_point((300, 255)) and not forbidden.contains_point((300, 245))
    x, y = layer(chart, "Observed").outline()[:, :-1]
    assert np.transpose([x, y]) == pytest.approx(np.array(document["exclusion"]["observed"]["lines"][0]))


def test_axes_from_formulas(shared, plane):
    path, _, (observed, *_) = plane
    chart = chart_of(path, yaxis="m1 - m2", forbidden="m1 - m2 < 80")
    x, y = layer(chart, "Observed").outline()[:, :-1]
    assert np.hypot(x, x - y) == pytest.approx(observed, abs=5000 / (2 * observed) + 0.1)
    assert chart.frames[0].main.layers[1].outline()[1, :-1] == pytest.approx(80)
    assert (chart.frames[0].main.x.label, chart.frames[0].main.y.label) == ("m1", "m1 - m2")
    for option, formula, cause in [
        ("--yaxis", "m3", "no value 'm3'"),
        ("--yaxis", "m1/m2", "is no number"),
        ("--yaxis", "2*m1", "cannot draw exclusion"),
        ("--log", "y", "positive values"),
        ("--forbidden", "m1", "inequality"),
    ]:
        assert cause in shared.refusal("plot", path, option, formula, "-o", "a.pdf", status=2)


def test_y_follows_what_a_range_of_x_leaves():
    points = Markers([1, 2, 3, 4], [900, 500, 20, 10], y_errors=([1] * 4, [1] * 4))
    assert scales_of(Panel(Axis(low=2.5), Axis(tight=True), [points]))[1].limits == (9, 21)


@pytest.mark.parametrize("panel", ["ratio", "pulls", "difference"])
def test_no_panel_clips_an_error_bar(shared, panel):
    shared.write(
        "sparse.csv", "low,high,data,sig,bkg\n0,1,900,1,950\n1,2,1,0,0.05\n2,3,0,0,0.01\n3,4,0,0,3\n"
    )
    with laid_out(chart_of(run(shared, "fit sparse.csv")[0], panel=panel)) as (figure, _):
        require_legible(figure)


@pytest.mark.parametrize(("size", "log", "power"), [(1e-9, False, -9), (1e-9, True, -9), (3e7, False, 6)])
def test_a_power_of_ten_is_in_the_title(size, log, power):
    numbers = [2 * size, 5 * size]
    with laid_out(single(Panel(Axis("B", log), Axis("σ [fb]", log), [Markers(numbers, numbers)]))) as (
        figure,
        _,
    ):
        (axes,) = figure.axes
        assert (axes.get_xlabel(), axes.get_ylabel()) == (f"B [$10^{{{power}}}$]", f"σ [$10^{{{power}}}$ fb]")
        for axis in (axes.xaxis, axes.yaxis):
            shown = [float(each.get_text()) * 10.0**power for each in axis.get_ticklabels()]
            assert shown == pytest.approx(axis.get_ticklocs(), rel=1e-9, abs=0)
            assert not axis.get_offset_text().get_text()


@pytest.mark.parametrize("style", ["atlas", "cms", "lhcb", "alice", "dune"])
def test_a_style_is_silent_and_keeps_text_as_text(shared, style):
    path, _ = run(shared, f"fit {TEMPLATES}")
    words = ["--status", r"5$ \oops", "--lumi", 140, "--note", "p₀ → ℓ"]
    done = shared.run("plot", path, "--channel", "SR", "--style", style, *words, "-o", "a.pdf")
    assert (done.returncode, done.stderr) == (0, "")
    if shutil.which("pdftotext"):
        read = subprocess.run(["pdftotext", "a.pdf", "-"], cwd=shared.folder, capture_output=True, text=True)
        assert style in read.stdout.lower() and "5$" in read.stdout and "140" in read.stdout
        assert "TeV" not in read.stdout and not read.stderr


def test_only_a_style_imports_mplhep(shared):
    run(shared, f"fit {TEMPLATES}")
    assert (
        "mplhep"
        not in shared.shell("PYTHONPROFILEIMPORTTIME=1 hepstat plot result.json --channel SR -o a.svg").stderr
    )
