"""Datacards that point into RooFit workspaces, against the models that Combine's text2workspace builds.

scripts/datacard_workspaces.py wrote the files.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.model_probe import nll_at, parameter, yields_at
from support.shape_models import check_derivatives, ready

from hepstat_cli import journal
from hepstat_cli.errors import InputError
from hepstat_cli.readers.datacard.build import read_datacard
from hepstat_cli.readers.files import open_input
from hepstat_cli.spec.model import kind_of

DATA = Path(__file__).parents[2] / "data" / "roofit"
CASES = json.loads((DATA / "cards.json").read_text())
MASS = 124.3


def text_of(name):
    return CASES[name]["card"] + "\n"


@pytest.fixture
def card(tmp_path):
    shutil.copy(DATA / "cards.root", tmp_path)

    def read(text, mass=MASS, **options):
        (tmp_path / "card.txt").write_text(text)
        with journal.keeping() as kept:
            spec = read_datacard(open_input(str(tmp_path / "card.txt")), mass, **options)
        read.warnings = {each.code for each in kept.caveats}
        return spec

    return read


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_combines(card, name):
    likelihood, case = ready(card(text_of(name))), CASES[name]
    parameters, table = likelihood.parameters, np.array(case["points"])
    assert {*np.array(parameters.names)[~parameters.fixed]} == {*case["names"]} - {"index"}
    x = np.array([parameters.start_at(dict(zip(case["names"], row, strict=False))) for row in table])
    ours = likelihood.nll(x, likelihood.observed)
    # Combine keeps histograms in single precision. Its means over bins are 3e-4 from their closed form.
    tolerance = 4e-4 if name == "averaged over bins" else 2e-5
    np.testing.assert_allclose(ours - ours[0], table[:, -1] - table[0, -1], atol=tolerance, rtol=1e-6)
    check_derivatives(likelihood, x[1], np.flatnonzero(~parameters.fixed & ~likelihood.idle(x[1])))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("histogram pdf", "histfactory"),
        ("step function", "histfactory"),
        ("histograms and events", "histfactory"),
        ("morphed parametric histogram", "histfactory"),
        ("morphed histogram among pdfs", "parametric"),
        ("three kinds of channel", "joint"),
    ],
)
def test_shapes_that_share_their_bins_stay_templates(card, name, kind):
    assert kind_of(card(text_of(name))) == kind


def test_names_ranges_and_the_mass(card):
    spec = card(text_of("rate lines") + "nuisance edit freeze bkg_norm")
    assert parameter(spec, "shapeBkg_bkg_a__norm") == (280, 0, 1000, True)
    assert parameter(spec, "shift") == (1, 0.5, 2, False)
    assert parameter(spec, "MH")[::3] == (MASS, True)
    assert parameter(card(text_of("rate lines"), mass=None), "MH")[::3] == (125, True)
    assert not card.warnings


def test_an_envelope_without_a_discrete_line_keeps_its_member(card):
    spec = card(text_of("envelope").replace("index discrete", ""))
    assert parameter(spec, "index")[1:3] == (0, 0)
    assert parameter(card(text_of("envelope")), "index")[1:3] == (0, 2)


def test_a_param_line_on_a_function_replaces_it(card):
    spec = card(text_of("power") + "peak param 130 1")
    assert "name-clash" in card.warnings
    signal = yields_at(spec, peak=141)["a", "sig"]
    assert signal.argmax() == 20


def test_constants_that_differ_between_workspaces_keep_their_values(card):
    spec = card(
        "shapes data_obs * cards.root $CHANNEL:binned\nshapes * * cards.root $CHANNEL:$PROCESS\n"
        "bin w v\nobservation -1 -1\nbin w w v v\nprocess line bkg line bkg\nprocess 0 1 0 1\nrate 9 1 9 1"
    )
    assert card.warnings == {"name-clash"}
    assert [yields_at(spec)[channel, "line"].argmax() for channel in "wv"] == [10, 15]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("power", "w:binned", "u:binned", "line 4: .*has no workspace 'u'; it has w, v"),
        ("power", "w:$PROCESS ", "w:$PROCESS_x ", "line 5: .*has no dataset or pdf 'w:sig_x'"),
        ("power", "w:binned", "w:bkg", "is a RooExponential, which cannot be the data"),
        ("power", "w:$PROCESS ", "w:peak ", "RooFormulaVar, which is neither a dataset nor a pdf"),
        ("power", "w:$PROCESS ", "w:events ", "RooDataSet, which cannot be a shape"),
        ("power", "w:$PROCESS ", "w:narrow ", "does not depend on the data's m"),
        ("power", "w:$PROCESS ", "w:extended ", "it has a yield of its own"),
        ("power", "observation -1", "observation 3", "the observation is 3, but data_obs sums to"),
        ("power", "observation -1", "", "needs an 'observation' line"),
        ("power", "rate 20", "rate -1", "the rate of 'sig' in channel 'a' is -1"),
        ("power", "cards.root w:binned", "FAKE", "so data_obs must be a RooDataSet or a RooDataHist"),
        ("imports", "shift extArg", "gone extArg", "has no variable or function 'gone'"),
        ("morphed pdf", "tilt shape", "gone shape", "has no dataset or pdf 'w:bkg_goneUp'"),
        ("morphed pdf", "tilt shape", "tilt shapeN", "only one kind"),
    ],
)
def test_refusals(card, name, old, new, message):
    with pytest.raises(InputError, match=message):
        card(text_of(name).replace(old, new))


def test_a_mass_beyond_a_spline_is_refused(card):
    with pytest.raises(InputError, match="MH is 140, but the points run from 120 to"):
        card(text_of("splines"), mass=140)
    assert nll_at(card(text_of("splines")), MH=140) == np.inf


@pytest.mark.parametrize("dropped", ["c", "[ac]", "count,b"])
def test_edits_of_a_joint_card_equal_those_of_its_text(hepstat, card, dropped):
    shutil.copy(DATA / "cards.root", hepstat.folder)
    text = text_of("three kinds of channel")
    edits = ["--drop-syst", "lumi", "--drop-channel", dropped, "--rename-syst", "r=mu"]
    edited = hepstat("fit", stdin=hepstat("model", hepstat.write("card.txt", text), "--mass", MASS, *edits))
    plain = hepstat.write("plain.txt", text.replace("lumi lnN 1.1 - 1.1 - 1.1 - 1.2 -", ""))
    masked = hepstat("fit", plain, "--mass", MASS, "--mask", dropped)
    one, other = edited["fit"]["parameters"]["mu"], masked["fit"]["parameters"]["r"]
    assert (one["value"], one["error"]) == pytest.approx((other["value"], other["error"]), rel=1e-4)
