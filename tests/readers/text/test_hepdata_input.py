"""HEPData's YAML and CSV as templates, points, measurements and matrices."""

import math
from contextlib import suppress

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support.reading import modifiers, read_samples, read_spec

from hepstat_cli.errors import HepstatError
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.templates.columns import column_entries
from hepstat_cli.readers.text.hepdata_tables import measurement_table
from hepstat_cli.readers.text.matrix import read_matrix

PLAIN = "low,high,data,signal,background,background_err\n0,1,41,4,40,5\n1,2,12,6,10,2\n"
BINS = {"header": {"name": "MET", "units": "GeV"}, "values": [{"low": 0, "high": 1}, {"low": 1, "high": 2}]}
YIELDS = """\
independent_variables:
- header: {name: MET, units: GeV}
  values: [{low: 0, high: 1}, {low: 1, high: 2}]
dependent_variables:
- header: &events {name: Events, units: Events / bin}
  qualifiers: [{name: Process, value: data}, &energy {name: SQRT(S), value: 13000}]
  values: [{value: 41, errors: [{asymerror: {plus: 7.5, minus: -6.4}}]}, {value: 12}]
- header: *events
  qualifiers: [{name: Process, value: signal}, *energy]
  values: [{value: 4}, {value: 6, errors: []}]
- header: *events
  qualifiers: [{name: Process, value: background}, *energy]
  values:
  - {value: 40, errors: [{symerror: 3, label: stat}, {symerror: 10%, label: syst}]}
  - {value: 10, errors: [{asymerror: {plus: 2, minus: -2}}]}
"""
AXIS = "MET [GEV],MET [GEV] LOW,MET [GEV] HIGH"
PACKED = f'{AXIS},data,signal,background,stat +,stat -,"sys,x +","sys,x -"\n'
PACKED += "0.5,0,1,41,4,40,3,-3,10%,-10%\n1.5,1,2,12,6,10,2,-2,0,0\n"
BACKWARDS = "#: name: Table 1\nerror -,error +,background,signal,data,m HIGH,m LOW,m\n"
BACKWARDS += "-5,5,40,4,41,1,0,0.5\n-2,2,10,6,12,2,1,1.5\n"
BLOCKS = f"""\
#: name: Table 1
#: description: Yields, in 2 bins,
and a second line, 3
#: data_file: data1.yaml
#: Process,,,data
{AXIS},Events
0.5,0.0,1.0,41
1.5,1.0,2.0,12

#: Process,,,signal
{AXIS},Events
0.5,0.0,1.0,4
1.5,1.0,2.0,6

#: Process,,,background
{AXIS},Events,error +,error -
0.5,0.0,1.0,40,5,-5
1.5,1.0,2.0,10,2,-2

"""


def variable(name, *values, **header):
    cells = [each if isinstance(each, dict) else {"value": each} for each in values]
    return {"header": {"name": name, **header}, "values": cells}


def table(axes, *variables, **more):
    return yaml.dump({"independent_variables": axes, "dependent_variables": list(variables), **more})


def measured(value, **errors):
    return {"value": value, "errors": [{"symerror": size, "label": name} for name, size in errors.items()]}


@pytest.mark.parametrize(
    ("text", "title"),
    [(YIELDS, "MET [GeV]"), (BACKWARDS, "m")]
    + [(each, "MET [GEV]") for each in (PACKED, BLOCKS, BLOCKS.replace("\n", "\r\n"))],
)
def test_yields_with_their_errors(hepstat, text, title):
    plain = read_spec(hepstat, hepstat.write("plain", PLAIN), "--axis-title", f"main={title}")
    assert read_spec(hepstat, hepstat.write("t.yaml", text)) == plain
    assert read_spec(hepstat, "t.yaml", "-s", "signal", "-b", "background") == plain
    assert read_spec(hepstat, "-n", "t.yaml:data", "-s", "t.yaml:signal", "-b", "t.yaml:background") == plain


@pytest.mark.parametrize("name", ["out.yaml", "out.zip", "out.tar.gz"])
def test_our_own_output_is_read(hepstat, name):
    hepstat.text("fit", hepstat.write("plain", PLAIN), "--format", "hepdata", "-o", name)
    samples = read_samples(hepstat, name, "-s", "signal prefit", "-b", "background prefit")
    assert samples["signal prefit"]["data"] == approx([4, 6])
    assert modifiers(samples["background prefit"]) == {("shapesys", "background prefit_err"): approx([5, 2])}
    assert "Yields in main" in hepstat.refusal("model", f"{name}:nothing", status=2)


def test_points_are_fitted_where_they_lie(hepstat):
    x, y, errors = np.array([5, 15, 30.0]), np.array([1.0, 1.2, 1.3]), np.array([0.05, 0.1, 0.13])
    rows = ["5,0,10,1.0,0.03,-0.03,0.04,-0.04", "15,10,20,1.2,0.1,-0.1,0,0", "30,20,40,1.3,0,0,10%,-10%"]
    hepstat.write("t", "\n".join([f"{AXIS},R,stat +,stat -,sys +,sys -", *rows, "50,40,60,-,0,0,0,0"]))
    found = hepstat("fit", "t", "--background-shape", "formula(a+b*x)")["fit"]["parameters"]
    line = np.polyfit(x, y, 1, w=1 / errors)
    assert [found[f"background_{name}"]["value"] for name in "ba"] == approx(line, rel=1e-4)


def sided(value, plus, minus, label=""):
    return {"value": value, "errors": [{"asymerror": {"plus": plus, "minus": minus}, "label": label}]}


@pytest.mark.parametrize(("count", "plus", "minus"), [(30, 8, 2), (70, 8, 2), (30, 8, 0), (45, 0, 5)])
def test_an_asymmetric_error_keeps_its_sides(hepstat, count, plus, minus):
    """A second bin without signal changes nothing, so this is the counting model."""
    samples = variable("signal", 5, 0), variable("background", sided(40, plus, -minus), sided(9, 1, -1))
    hepstat.write("t", table([BINS], variable("data", count, 9), *samples))
    typed = "-n", count, "-s", 5, "-b", f"40+{plus}-{minus}", "--constraint", "gaussian"
    found, expected = (hepstat("limit", *each, "--method", "asymptotic")["limit"] for each in (["t"], typed))
    assert found["observed"] == approx(expected["observed"], rel=1e-3)


def test_points_keep_both_sides(hepstat):
    hepstat.write("t", table([variable("x", 1, 2)], variable("R", sided(10, 1, -0.5), sided(15, 0, -2))))
    hepstat.write("plain", "x,y,err_up,err_down\n1,10,1,0.5\n2,15,2,2\n")
    found, plain = (
        hepstat("fit", each, "--function", "a+0*x")["fit"]["parameters"] for each in ("t", "plain")
    )
    assert found == plain


def test_a_correlated_error_is_one_systematic(hepstat):
    background = variable("background", measured(40, stat=3, lumi="10%"), measured(10, stat=1, lumi="10%"))
    hepstat.write("t", table([BINS], variable("signal", 4, 6), background))
    found = modifiers(read_samples(hepstat, "t", "--correlated-error", "lumi")["background"])
    assert found == {
        ("shapesys", "background_err"): approx([3, 1]),
        ("normsys", "lumi"): approx({"hi": 1.1, "lo": 0.9}),
    }
    assert "matches no error" in hepstat.refusal("model", "t", "--correlated-error", "jes", status=2)


def test_named_rows_are_measurements_of_one_quantity(hepstat):
    mass = variable("m", measured(10, stat=1, lumi=2), measured(12, stat=1, lumi=2), units="GeV")
    hepstat.write("t", table([variable("Channel", "ee", "mumu")], mass, variable("Pull", -1, 1)))
    found = hepstat("combine", "t", "--correlation", "lumi=1")["combine"]
    assert (found["value"], found["error"]) == approx((11, math.sqrt(4.5)))


def test_bins_are_observables_and_variables_must_be_named(hepstat):
    ee = variable("ee", measured(10, stat=1), measured(5, stat=1))
    mm = variable("mm", measured(12, stat=1), measured(7, stat=1))
    hepstat.write("t", table([BINS], ee, mm))
    assert "FILE:VARIABLE" in hepstat.refusal("combine", "t", status=2)
    found = hepstat("combine", "t:ee", "t:mm")["combine"]["observables"]
    assert {each["name"]: each["value"] for each in found} == approx({"[0, 1)": 11, "[1, 2)": 6})


@pytest.mark.parametrize(
    "text",
    [
        table([variable("i", 2, 2, 1, 1), variable("j", 2, 1, 2, 1)], variable("V", 4, 0.5, 0.5, 1)),
        table(
            [variable("i", "b", "a", "a"), variable("j", "b", "b", "a")],
            variable("V", 400, 50, 100, units="%"),
        ),
        table([variable("i", "a", "b")], variable("a", 1, 0.5), variable("b", 0.5, 4)),
        "#: name: Covariance\nBin,Bin,Covariance\n1,1,1\n1,2,0.5\n2,1,0.5\n2,2,4\n",
        f"{AXIS},{AXIS},V\n.5,0,1,.5,0,1,1\n.5,0,1,1.5,1,2,0.5\n1.5,1,2,1.5,1,2,4\n",
    ],
)
def test_matrices(text):
    assert read_matrix(InputFile("t", text.encode()), ["a", "b"]).tolist() == [[1, 0.5], [0.5, 4]]


def test_yields_and_their_covariance_in_one_submission(hepstat):
    pairs = [variable("i", 1, 1, 2), variable("j", 1, 2, 2)]
    covariance = table(pairs, variable("V", 25, 6, 4), name="Covariance")
    hepstat.write("s.yaml", f"comment: a search\n---\nname: Yields\n{YIELDS}---\n{covariance}")
    hepstat.write("v", "25,6\n6,4")
    plain = read_spec(
        hepstat,
        hepstat.write("plain", PLAIN),
        "--background-covariance",
        "v",
        "--axis-title",
        "main=MET [GeV]",
    )
    assert read_spec(hepstat, "s.yaml", "--background-covariance", "s.yaml") == plain
    assert read_spec(hepstat, "s.yaml:Yields", "--background-covariance", "s.yaml:Cov*/V") == plain


BOMB = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (YIELDS.replace("{value: 4}", "{value: 4, error: 1}"), "unknown field `error`"),
        (YIELDS.replace("{value: 4}", "{value: <0.1}"), "'signal', row 1: '<0.1'"),
        (YIELDS.replace("{value: 4}, ", ""), "same number of values"),
        (YIELDS.replace("Events / bin", "Events / GeV"), "it is in Events / GeV"),
        (YIELDS[:-20], "line 16: not valid YAML"),
        (f"a0: &a0 [1]\n{BOMB}{YIELDS}", "past the limit"),
        (f"a: {'[' * 150}{']' * 150}\n{YIELDS}", "past the limit"),
        (BLOCKS.replace("1.5,1.0,2.0,6", "2,1.0,3.0,6"), "same bins"),
    ],
    ids=lambda text: text[-12:],
)
def test_faults(hepstat, text, words):
    assert words in hepstat.refusal("model", hepstat.write("t", text))


@settings(max_examples=400)
@given(
    st.sampled_from([YIELDS, PACKED, BLOCKS]),
    st.integers(0, 600),
    st.integers(0, 30),
    st.text("-,:\n %[{*1", max_size=2),
)
def test_any_damage_is_read_or_refused(text, start, length, patch):
    file = InputFile("t", (text[:start] + patch + text[start + length :]).encode())
    for read in (column_entries, measurement_table, lambda each: read_matrix(each, ["a", "b"])):
        with suppress(HepstatError):
            assert file.kind != "hepdata" or read(file) is not None or read is measurement_table
