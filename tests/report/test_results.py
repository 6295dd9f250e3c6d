"""The real output of every command: against the schema, in every format, and as every kind of plot."""

import csv
import io
import json
import math
import re
import shlex
import xml.etree.ElementTree as ET
from functools import cache
from typing import get_args

import jsonschema
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support.awkward_labels import AWKWARD, random_labels
from support.command_line import ROOT, Hepstat
from support.drawn import promised_points, require_drawn, require_legible

from hepstat_cli import journal
from hepstat_cli.api.figures import every_figure
from hepstat_cli.api.options.access import from_texts
from hepstat_cli.api.plot_inputs import read_series
from hepstat_cli.api.plot_requests import PlotKind, SeriesOptions
from hepstat_cli.api.registry import COMMANDS
from hepstat_cli.report import symbols
from hepstat_cli.report.catalogue import every_table, subjects
from hepstat_cli.report.hepdata.submission import as_yaml
from hepstat_cli.report.page import Section, page
from hepstat_cli.report.plots import kinds
from hepstat_cli.report.plots.artists import mathtext
from hepstat_cli.report.plots.chart import Axis, Panel, single
from hepstat_cli.report.plots.colours import RED
from hepstat_cli.report.plots.comparison import garwood
from hepstat_cli.report.plots.figure import laid_out, picture
from hepstat_cli.report.plots.layers import Curve
from hepstat_cli.report.plots.subject import PlotRequest
from hepstat_cli.report.plots.text import drawing
from hepstat_cli.report.render import render
from hepstat_cli.spec.presentation import Presentation

# hepdata-validator uses an interface that jsonschema has deprecated, and leaves its files open.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*RefResol:DeprecationWarning", "ignore:unclosed file.*yaml:ResourceWarning"
)

PEAK = "peak.csv --signal-shape 'gauss(sigma=2)' --background-shape exp"
MASSES = "--scan signal_mean=106:114:9"
FILES = {
    "yields.csv": "low,high,data,sig,bkg,bkg_err\n0,10,53,2,50,5\n10,20,41,9,30,4\n20,40,17,4,15,2\n",
    "peak.csv": "low,high,data\n"
    + "".join(
        f"{m},{m + 1},{round(400 * 0.95 ** (m - 100) + 25 * (108 < m < 112))}\n" for m in range(100, 120)
    ),
    "flat.csv": "low,high,data\n" + "".join(f"{m},{m + 1},{900 - 30 * (m - 100)}\n" for m in range(100, 120)),
    "regions.csv": "channel,data,sig,top,w\nSR,31,8,15,5\nCR,105,1,90,10\n",
    "reconstructed.csv": "data\n110\n64\n25\n",
    "response.csv": "80,10,0\n15,50,6\n0,8,20\n",
    "varied.csv": "low,high,data,sig,bkg,bkg_jes_up,bkg_jes_down\n0,1,53,2,50,56,47\n1,2,41,9,30,29,32\n",
    "true-bins.csv": "data,bkg,t0,t1\n90,5,70,8\n61,5,20,40\n30,5,0,30\n",
    "truth.csv": "low,high,events\n0,1,150\n1,3,120\n",
    "background.csv": "data,bkg,bkg_err\n55,50,4\n",
    "theory.csv": "signal_mean,cross_section,error\n106,300,30\n114,20,2\n",
    "signals.csv": "m1,m2,bin,signal\n"
    + "".join(f"{a},{b},0,{4000 / (a + b):.3f}\n" for a in (100, 200, 300) for b in (0, 50, 100)),
    "masses.csv": "name,observable,value,stat,scale\na,x,10,1,1\nb,x,11,2,1\nc,y,5,1,0.5\n",
    "typed.csv": "Source,$\\tau$\nπ^0 efficiency,0.3\n1-2,<0.1\nFit,+0.2 -0.4\n",
    "events.csv": "x,y\n" + "".join(f"{n % 7},{n % 5}\n" for n in range(200)),
}
GRID = "background.csv --signals signals.csv"
# Each job, with its default kind of plot and then its others.
JOBS = {
    "fit yields.csv --derive r=2*mu --minos mu": ["postfit", "prefit", "pulls", "correlation", "forest"],
    "fit regions.csv -s sig -b top -b w --poi mu --poi top_norm --float top": [
        "postfit",
        "summary",
        "prefit-summary",
        "ellipses",
    ],
    "fit reconstructed.csv --response response.csv --no-mc-stat": ["spectrum", "forest"],
    "fit true-bins.csv --response t* --true-spectrum truth.csv:events --luminosity 2/fb": [],
    "syst-table true-bins.csv --response t* --norm-syst lumi=2% --derive r=mu[0]/mu[1]": [],
    "fit -n 0 -b 3+-1": ["postfit"],
    f"fit {PEAK} {MASSES}": ["best-fit"],
    "profile yields.csv": ["scan"],
    "profile yields.csv --poi mu --poi bkg_err[1] --grid 9": ["contour"],
    "limit yields.csv": ["cls", "limits"],
    "limit -b 30+-3": ["cls"],
    "limit -b 3 --derive T=1e26/mu": [],
    "limit yields.csv --at 1": ["limits"],
    "limit -n 7 -b 4+-1.2 --method toys": ["cls", "toys"],
    "limit -n 7 -b 4 --method bayes": ["posterior"],
    f"limit {PEAK} {MASSES} --cross-sections theory.csv --normalised-to 1": ["brazil", "limits"],
    f"limit {GRID}": ["exclusion"],
    f"limit {GRID} --method asymptotic --derive g=m1*mu": [],
    "significance yields.csv": ["tail"],
    "significance --z 40": ["tail"],
    "significance -n 9 -b 4+-1.2 --constraint gaussian --method toys --toys 500": ["toys"],
    f"significance {PEAK} {MASSES}": ["p0"],
    f"significance {GRID}": ["p0-map"],
    f"significance {PEAK} {MASSES} | lee": ["p0", "tail"],
    "lee --local-z 3 --regions 40": ["tail"],
    "lee peak.csv --background-shape exp --method bumphunter --toys 200": ["bump"],
    "belt -n 7 -b 3 --float background --scan background_norm=0.5,1": ["intervals"],
    f"syst-table {PEAK} --scan signal_mean=109,110": ["errors"],
    "belt -n 7 -b 3 --derive T=1/mu": ["belt", "coverage"],
    "combine 10+-3.4 9+1.2-1 --prediction 7+-1": ["forest"],
    "combine masses.csv --correlation scale=1 --scan-correlation scale": [
        "forest",
        "ellipses",
        "correlation",
        "correlation-scan",
    ],
    "syst-table yields.csv --method impacts": ["ranking"],
    "syst-table typed.csv": ["ranking"],
    "toys -s 20 -b 100+-10 --toys 200": ["pulls", "toys"],
    "toys -s 20 -b 100+-10 --toys 200 --inject mu=0:2:3": ["linearity"],
    "toys -b 0.5 --coverage 'limit --method asymptotic'": ["coverage"],
    "model -n 11 -b 10 -s 5 --fix mu=0 -o b.json; model -n 11 -b 10 -s 5 --fix mu=1 | compare b.json": [
        "roc"
    ],
    "check yields.csv": ["agreement"],
    "check -n events.csv -b events.csv --observable x --bins 0:7:7 --slices y=0:5:2 --poi none": ["slices"],
    f"spurious {PEAK} --template flat.csv {MASSES}": ["spurious"],
    "model yields.csv": [],
    "fit varied.csv": ["postfit", "variations"],
    "efficiency -n 4 --trials 5": ["efficiency"],
    "fit -n 4 --trials 5": ["postfit"],
    "propagate a=3+-0.3 b=2+0.2-0.1 --derive r=a/b --derive s=a+b --derive 'pole=1/(a-2.9)'": [],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory, fork_server):
    """The path of a job's document. `|` hands a document on as the last argument."""
    folder = tmp_path_factory.mktemp("results")
    hepstat = Hepstat(folder, fork_server)
    for name, content in FILES.items():
        (folder / name).write_text(content, encoding="utf-8")

    @cache
    def make(job):
        *before, pipe = job.split(";")
        path, handed = folder / f"job{list(JOBS).index(job)}.json", []
        for command in before:
            hepstat.text(*shlex.split(command))
        for command in pipe.split("|"):
            hepstat.text(*shlex.split(command), *handed, "-o", path)
            handed = [path]
        return path

    return make


def series_of(path):
    return read_series([str(path)], from_texts(SeriesOptions, {}), [])[0]


@pytest.mark.parametrize("job", JOBS)
def test_nothing_on_asimov_data_is_called_observed_or_data(made, job):
    series = series_of(made(job))
    series = replace(series, document=replace(series.document, asimov=True))
    shown = series.document.provenance[-1].arguments[0].replace("-", "_")
    texts = [render(series.document, shown, each, False).decode() for each in ("table", "csv", "hepdata")]
    assert "(Asimov)" in texts[0]
    for kind in JOBS[job]:
        texts.append(drawing(kinds.choose(PlotRequest([series]), kind)[1], 100))
    assert not re.search(r"\b(Observed|(?<!no )observed|Data)\b", " ".join(texts))


def chart_of(path, kind=None):
    return kinds.choose(PlotRequest([series_of(path)]), kind)


def rendered(path, format, name=None):
    document = series_of(path).document
    return render(document, document.provenance[-1].arguments[0].replace("-", "_"), format, False, name)


def layer(chart, label):
    return next(each for each in chart.frames[0].main.layers if each.label == label)


def hepdata_validator():
    from hepdata_validator.full_submission_validator import FullSubmissionValidator

    return FullSubmissionValidator(autoload_remote_schemas=False)


@cache
def schema():
    content = json.loads((ROOT / "docs/document.schema.json").read_bytes())
    jsonschema.Draft202012Validator.check_schema(content)
    return jsonschema.Draft202012Validator(content)


def test_the_jobs_cover_every_command_and_kind():
    # These two write a picture and a file of events, and no document.
    assert {job.split("|")[-1].split()[0] for job in JOBS} == set(COMMANDS) - {"plot", "sweights"}
    offered = set(kinds.OF_MODEL) | {
        kind for table in (kinds.OF_RESULT, kinds.OF_POINTS) for each in table.values() for kind in each
    }
    assert {kind for each in JOBS.values() for kind in each} == offered == set(get_args(PlotKind))


@pytest.mark.parametrize("job", JOBS)
def test_a_document_in_every_form(made, job, tmp_path):
    path = made(job)
    schema().validate(json.loads(path.read_bytes()))

    assert max(map(len, rendered(path, "table").decode().splitlines())) <= 80
    assert rb"\bottomrule" in rendered(path, "latex")
    assert b"\n| --" in rendered(path, "markdown")
    rows = list(csv.reader(io.StringIO(rendered(path, "csv").decode())))
    assert len(rows) > 1 or job.startswith("check")
    assert {len(row) for row in rows} == {len(set(rows[0]))}

    document = series_of(path).document
    for subject in subjects(document):
        tables = every_table(document, subject, Presentation())
        assert page([Section(subject, tables)], [], []).count(b"<h3>") == len(tables) > 0
        for each in tables:
            assert each.title in render(
                document, "model", "table", False, table=f"{subject}.{each.name}"
            ).decode().replace("\n", " ")

    (tmp_path / "s.zip").write_bytes(rendered(path, "hepdata", "s.zip"))
    validator = hepdata_validator()
    assert validator.validate(archive=str(tmp_path / "s.zip")), validator.get_messages()
    assert any("data_file" in each for each in validator.submission_docs)

    for number, kind in enumerate(JOBS[job]):
        chosen, chart = chart_of(path, kind if number else None)
        assert chosen == kind
        assert max(map(len, drawing(chart, 80).splitlines())) <= 80
        with laid_out(chart) as (figure, _):
            require_drawn(figure, promised_points(kind, json.loads(path.read_bytes())))
            require_legible(figure)


@pytest.mark.parametrize(
    "job", [job for job in JOBS if job.startswith(("fit", "limit y", "combine m", "model y"))]
)
def test_every_figure_of_a_document(made, job):
    figures = list(every_figure(series_of(made(job)).document))
    found = {each.kind for each in figures}
    # The channels of regions.csv have one bin each, so its summaries say all.
    assert found >= set(JOBS[job]) - ({"postfit"} if "regions.csv" in job else set())
    assert len(found) == len(figures)
    if job == "fit varied.csv":
        assert ET.fromstring(figures[-1].picture()).tag.endswith("svg")


def test_the_schema_refuses_a_wrong_document(made):
    document = json.loads(made("limit yields.csv").read_bytes())
    assert not schema().is_valid(document | {"limit": document["limit"] | {"observed": "3"}})
    assert not schema().is_valid(document | {"model": {"kind": "histfactory", "spec": {"channels": 3}}})


@pytest.mark.parametrize("name", ["s.tar.gz", "s.tar", "s.yaml"])
def test_other_packings_of_a_submission(made, tmp_path, name):
    content = rendered(made("limit yields.csv"), "hepdata", name)
    (tmp_path / name).write_bytes(content)
    argument = "file" if name.endswith("yaml") else "archive"
    assert hepdata_validator().validate(**{argument: str(tmp_path / name)})


def test_the_submission_of_a_stored_document_has_all_its_results(hepstat):
    fit = hepstat.save("fit.json", "fit", "-n", 70, "-b", "60+-5")
    both = hepstat.save("both.json", "limit", fit)

    def tables(*arguments):
        return list(yaml.safe_load_all(hepstat.text(*arguments, "--format", "hepdata")))[1:]

    assert tables("model", both) == tables("fit", fit) + tables("limit", fit)


def test_hepdata_bands_are_errors_of_the_median(made):
    path = made("limit yields.csv")
    limit = json.loads(path.read_bytes())["limit"]
    observed, expected = list(yaml.safe_load_all(rendered(path, "hepdata")))[1]["dependent_variables"]
    assert observed["values"] == [{"value": limit["observed"]}]
    median, (one, two) = (
        expected["values"][0]["value"],
        (e["asymerror"] for e in expected["values"][0]["errors"]),
    )
    shifts = [two["minus"], one["minus"], 0, one["plus"], two["plus"]]
    assert [median + shift for shift in shifts] == pytest.approx(limit["expected"])


def test_data_have_garwood_intervals():
    def at_most(count, mean):
        return sum(math.exp(-mean) * mean**k / math.factorial(k) for k in range(count + 1))

    tail, counts = math.erfc(math.sqrt(0.5)) / 2, [0, 1, 2, 10]
    lower, upper = garwood(np.array(counts, dtype=float))
    assert [at_most(n, mean) for n, mean in zip(counts, upper, strict=True)] == pytest.approx([tail] * 4)
    assert [1 - at_most(n - 1, lower[i]) for i, n in enumerate(counts) if n] == pytest.approx([tail] * 3)
    assert lower[0] == 0


def test_unequal_bins_are_divided_by_their_width(made):
    _, chart = chart_of(made("fit yields.csv --derive r=2*mu --minos mu"), "prefit")
    assert layer(chart, "Data").y == pytest.approx([5.3, 4.1, 0.85])
    assert layer(chart, "sig").high[::2] == pytest.approx([5.2, 3.9, 0.95])
    assert chart.frames[0].below.layers[-1].y == pytest.approx([53 / 52, 41 / 39, 17 / 19])


def test_the_band_holds_the_limits_and_the_prediction(made):
    path = made(f"limit {PEAK} {MASSES} --cross-sections theory.csv --normalised-to 1")
    limits = [point["limit"] for point in json.loads(path.read_bytes())["points"]]
    _, chart = chart_of(path)
    assert layer(chart, "Observed").y == pytest.approx([each["observed"] for each in limits])
    assert layer(chart, "Expected ±1σ").low == pytest.approx([each["expected"][1] for each in limits])
    assert layer(chart, "Expected ±2σ").high == pytest.approx([each["expected"][4] for each in limits])
    assert layer(chart, "Theory").y[4] == pytest.approx(math.sqrt(300 * 20))


def test_no_label_breaks_a_picture():
    labels = [*AWKWARD[:-4], *AWKWARD[-2:]]
    lines = [Curve([0, 1], [0, 1], label=label) for label in labels]
    with journal.keeping() as notes:
        assert picture(single(Panel(Axis("$"), Axis("a\\$b$"), lines)), "png", 30).startswith(b"\x89PNG")
    assert [each.code for each in notes.caveats] == ["missing-glyph"]


def test_matplotlib_sets_every_known_command():
    names = [*symbols.SYMBOLS, *symbols.FUNCTIONS, *symbols.ACCENTS, *symbols.FONTS, *symbols.TEXT_FONTS]
    assert mathtext("$" + "".join(f"\\{name}{{X}}" for name in names) + "$").startswith("$")


@given(random_labels)
def test_random_labels_are_sound_mathtext(label):
    from matplotlib.cbook import is_math_text
    from matplotlib.mathtext import MathTextParser

    if is_math_text(text := mathtext(label)):
        assert MathTextParser("path").parse(text).width >= 0
    else:
        assert "$" not in text.replace("\\$", "")


@pytest.mark.parametrize("suffix", ["pdf", "png", "svg"])
def test_plot_passes_the_document_on_and_repeats_its_bytes(hepstat, made, suffix):
    text = made("limit yields.csv").read_text()
    done = hepstat.run("plot", "-o", f"a.{suffix}", stdin=text)
    assert (done.returncode, done.stdout, done.stderr) == (0, text, "")
    hepstat.write("matplotlibrc", "font.size: 30\nlines.linewidth: 9\nsavefig.transparent: True\n")
    # matplotlib reads its settings when it is imported.
    hepstat.shell(f"hepstat plot {hepstat.write('limit.json', text)} -o b.{suffix}")
    first, second = ((hepstat.folder / f"{name}.{suffix}").read_bytes() for name in "ab")
    assert first == second
    assert first.startswith({"pdf": b"%PDF", "png": b"\x89PNG", "svg": b"<?xml"}[suffix])


def test_several_documents_make_one_scan(hepstat, made):
    texts = [made(job).read_text() for job in ("limit yields.csv", "limit -b 30+-3")]
    names = [
        hepstat.write(name, text)
        for name, text in zip(["v2_m300.json", "v2_m125p5.json"], texts, strict=True)
    ]
    by_name = hepstat("plot", *names, "--scan", "m", "-o", "a.txt")
    assert [point["values"] for point in by_name["points"]] == [{"m": 300}, {"m": 125.5}]
    by_value = hepstat("plot", "--scan", "m=300,125.5", "-o", "b.txt", stdin="".join(texts))
    assert by_value["points"] == by_name["points"]
    assert by_value["points"][0]["limit"] == json.loads(texts[0])["limit"]
    assert "--scan m=V1,V2" in hepstat.refusal(
        "plot", "--scan", "m", "-o", "c.txt", stdin="".join(texts), status=2
    )


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 2, "-o FILE"),
        ("-o a.jpg", 2, ".pdf"),
        ("-o a.png --format pdf", 2, "--format"),
        ("-o a.pdf --dpi 100", 2, "--dpi does not apply"),
        ("-o a.pdf --kind roc", 2, "cls"),
        ("-o a.pdf --kind posterior", 2, "not Bayesian"),
        ("-o a.pdf --top 3", 2, "--top does not apply"),
        ("-o a.pdf --log y --ylim 0:1", 2, "positive"),
        ("-o a.pdf --kind limits --log y", 2, "names"),
        ("-o a.pdf --label a --label b", 2, "--label"),
        ("-o a.pdf yields.csv", 3, "yields.csv: this is not a result"),
    ],
)
def test_plot_refuses(hepstat, made, arguments, status, cause):
    hepstat.write("yields.csv", FILES["yields.csv"])
    assert cause in hepstat.refusal("plot", made("limit yields.csv"), *arguments.split(), status=status)
    assert not list(hepstat.folder.glob("a.*"))


def test_a_result_edited_into_nonsense_is_refused(hepstat, made):
    document = json.loads(made("profile yields.csv").read_bytes())
    document["profile"]["grid"].pop()
    assert "do not fit together" in hepstat.refusal("plot", "-o", "a.pdf", stdin=document, status=3)


def test_a_failed_point_keeps_its_row_and_leaves_a_gap(made, tmp_path):
    document = json.loads(made(f"significance {PEAK} {MASSES}").read_bytes())
    del document["points"][2]["significance"]
    document["points"][2]["failed"] = {"significance": "the fit did not converge"}
    (path := tmp_path / "failed.json").write_text(json.dumps(document))
    rows = list(csv.DictReader(io.StringIO(rendered(path, "csv").decode())))
    assert [(row["signal_mean"], row["Z"]) for row in rows if row["Status"]] == [("108.0", "")]
    assert b"the fit did not converge" in rendered(path, "table")
    assert [p is None for p in layer(chart_of(path)[1], "Observed").y] == [n == 2 for n in range(9)]


@pytest.mark.parametrize("first_null", [4, 2])
def test_an_unbounded_expected_limit(made, tmp_path, first_null):
    document = json.loads(made(f"limit {GRID}").read_bytes())
    del document["exclusion"]
    document["points"] = [point for point in document["points"] if point["values"]["m2"] == 0]
    document["points"][1]["limit"]["expected"][first_null:] = [None] * (5 - first_null)
    (path := tmp_path / "unbounded.json").write_text(json.dumps(document))
    assert rendered(path, "table").count(b"unbounded") == 5 - first_null

    (tmp_path / "s.yaml").write_bytes(content := rendered(path, "hepdata"))
    assert hepdata_validator().validate(file=str(tmp_path / "s.yaml"))
    assert (b"2 s.d., unbounded above" in content) == (first_null == 4)

    largest = max(each or 0 for point in document["points"] for each in point["limit"]["expected"])
    for kind in ("brazil", "limits"):
        chart = chart_of(path, kind)[1]
        band, panel = layer(chart, "Expected ±2σ"), chart.frames[0].main
        end, frame = (band.high[1], panel.y.high) if kind == "brazil" else (band.end[1], panel.x.high)
        assert largest < frame < 10 * largest < end
        assert picture(chart, "png", 50) and drawing(chart, 80)


@pytest.mark.parametrize(("signals", "on_top"), [("z1", "z1"), ("z?", "Signal")])
def test_signals_are_on_top_whatever_their_names(hepstat, signals, on_top):
    hepstat.write("y.csv", "data,z1,z2,z3,z4,sigma_b\n60,1,2,3,4,50\n30,1,1,1,1,25\n")
    document = hepstat("fit", "y.csv", "-s", signals, "-b", "sigma_b")
    (path := hepstat.folder / "fit.json").write_text(json.dumps(document))
    chart = chart_of(path, "prefit")[1]
    signal, background = layer(chart, on_top), layer(chart, "sigma_b")
    assert signal.colour == RED != background.colour
    assert signal.low[::2] == pytest.approx([50, 25])
    assert signal.high[::2] == pytest.approx([51, 26] if signals == "z1" else [60, 29])


@given(
    st.lists(
        st.text()
        | st.sampled_from(["no", "null", "1e5", "1.0", "-", "~", "2027-01-02", "<<", "="])
        | st.floats(allow_nan=False)
        | st.integers()
    )
)
def test_yaml_reads_back_as_written(values):
    document = {"name": "on", "values": [{"value": each} for each in values]}
    assert list(yaml.safe_load_all(as_yaml(document, document))) == [document, document]


@pytest.mark.parametrize(
    ("patterns", "shown"),
    [
        (["bkg_err"], {"bkg_err[0]", "bkg_err[1]", "bkg_err[2]"}),
        (["BKG_ERR[1]"], {"bkg_err[1]"}),
        (["bkg_err[0],bkg_err[2]"], {"bkg_err[0]", "bkg_err[2]"}),
        (["absent", "bkg_err[2]"], {"bkg_err[2]"}),
    ],
)
def test_rows_are_chosen_as_parameters_are_elsewhere(made, patterns, shown):
    series = [series_of(made("fit yields.csv --derive r=2*mu --minos mu"))]
    chart = kinds.choose(PlotRequest(series, parameters=patterns), "pulls")[1]
    assert set(chart.frames[0].main.y.names) == shown


@pytest.mark.parametrize(("kind", "flag"), [("pulls", "--only"), ("postfit", "--channel")])
def test_a_filter_that_matches_nothing_is_refused(hepstat, made, kind, flag):
    path = made("fit yields.csv --derive r=2*mu --minos mu")
    said = hepstat.refusal("plot", path, "--kind", kind, flag, "absent", "--format", "text", status=2)
    assert f"{flag}: no " in said
    assert "matches 'absent'; the result has " in said


def test_a_combination_says_why_it_has_no_test_of_compatibility(hepstat):
    def note(*inputs):
        return hepstat.text("combine", *inputs, "--format", "markdown")

    signal = hepstat.save("signal.json", "model", "-n", 11, "-b", 10, "-s", 5)
    hepstat.write("control.csv", "data,bkg,bkg_err\n55,50,4\n")
    control = hepstat.save("control.json", "model", "control.csv", "--poi", "none")
    assert "No test of compatibility: no observable is measured twice" in note("3+-1")
    assert "No test of compatibility: fewer than two inputs measure mu." in note(signal, control)
