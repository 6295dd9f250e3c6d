"""Datacards with histograms, against a plain twin of Combine's formulas."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.card_inputs import write_root
from support.combine_twin import log_normal, morphed
from support.model_probe import nll_at, parameter, totals_at, yields_at

from hepstat_cli import journal
from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.readers.datacard.build import read_datacard
from hepstat_cli.readers.files import open_input

BKG, BKG_VARIANCES = [50, 20, 4, 1.5], [25, 10, 4, 4]
JES, JER = ([45, 22, 7, 2], [58, 19, 2, 0.5]), ([52, 18, 4, 1.52], [49, 21, 4, 1.49])
HISTOGRAMS = {
    "sr/data_obs": [48, 25, 9, 3],
    "sr/sig125": ([1, 2, 4, 3], [0.04, 0.04, 0.04, 0.04]),
    "sr/bkg": (BKG, BKG_VARIANCES),
    "sr/bkg_jesDown": JES[0],
    "sr/bkg_jesUp": JES[1],
    "sr/bkg_jerDown": JER[0],
    "sr/bkg_jerUp": JER[1],
    "sr/bkg_shortUp": [1, 2, 3],
    "sr/bkg_shortDown": [1, 2, 3],
    "sr/bkg_movedUp": (BKG, None, 0.0, 8.0),
    "sr/bkg_movedDown": BKG,
    "sr/dipped": ([6, -1, 3, 2], [1, 1, 1, 1]),
}
HEADER = """\
shapes * * h.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
shapes sig * h.root $CHANNEL/$PROCESS$MASS
bin sr
observation -1
bin     sr  sr
process sig bkg
process 0   1
rate    -1  75.9
"""


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    write_root(folder / "h.root", HISTOGRAMS)
    rows = [
        f"sr,{name[3:].replace('_je', ',je') if '_je' in name else name[3:] + ',nominal'},{number}.0,{w},{ww}"
        for name, content in HISTOGRAMS.items()
        for number, (w, ww) in enumerate(
            zip(*(content[:2] if name.endswith(("g", "5")) else [content] * 2), strict=True)
        )
        if "short" not in name and "moved" not in name and "dipped" not in name
    ]
    (folder / "h.csv").write_text("\n".join(["channel,process,systematic,bin,sum_w,sum_ww", *rows]))

    def read(*lines, header=HEADER, mass=125.0, **options):
        (folder / "card.txt").write_text(header + "\n".join(lines))
        return read_datacard(open_input(str(folder / "card.txt")), mass, **options)

    return read


@pytest.fixture(scope="module")
def morphs(card):
    lines = ["jes {0} - 0.5", "jer {0} - 1"]
    return [
        (card(*(line.format(kind) for line in lines), extra), options)
        for kind, extra, options in [
            ("shape", "", {"rate": 75.9}),
            ("shapeN", "", {"rate": 75.9, "log": True}),
            ("shape", "sr autoMCStats -1", {"mc_stats_mode": 1}),
            ("shape", "sr autoMCStats -1 0 2", {"mc_stats_mode": 2}),
            ("shapeN", "sr autoMCStats -1", {"mc_stats_mode": 1, "log": True}),
        ]
    ]


@given(jes=st.floats(-3, 2.5) | st.just(4.0), jer=st.floats(-3, 3))
def test_morphs(morphs, jes, jer):
    for spec, options in morphs:
        expected = morphed(BKG, [(jes, 0.5, *JES), (jer, 1, *JER)], **options)
        assert yields_at(spec, jes=jes, jer=jer)["sr", "bkg"] == pytest.approx(expected, abs=1e-9)


def test_ranges_rates_and_data(card):
    spec = card("jes shape - 1", "jer shape? - 1")
    assert [parameter(spec, name)[2] for name in ("jes", "jer", "r")] == [4, 7, math.inf]
    assert sum(spec.channels[0].samples[0].data) == pytest.approx(10)
    assert spec.observations[0].data == [48, 25, 9, 3]
    assert spec.channels[0].edges == [0, 1, 2, 3, 4]


def test_an_optional_shape_is_an_lnn_without_its_histograms(card):
    found = yields_at(card("jes shape? 0.9/1.2 1"), jes=0.3)
    assert found["sr", "sig"].sum() == pytest.approx(10 * log_normal(0.3, 0.9, 1.2))
    assert found["sr", "bkg"] == pytest.approx(morphed(BKG, [(0.3, 1, *JES)], 75.9))


def test_a_renamed_shape_keeps_its_histograms(card):
    spec = card("jes shape - 1", "nuisance edit rename bkg sr jes scale", "nuisance edit rename scale final")
    assert yields_at(spec, final=1)["sr", "bkg"] == pytest.approx(np.array(JES[1]) * 75.9 / 75.5)


def test_a_negative_bin_is_floored_and_the_rate_kept(card):
    spec = card(header=HEADER.replace("bkg", "dipped").replace("75.9", "10"))
    assert yields_at(spec)["sr", "dipped"] == pytest.approx(np.array([6, 0, 3, 2]) * 10 / 11)


def test_auto_mc_stats_pools_rich_bins_and_splits_poor_ones(card):
    # The background has 100, 40, 4 and 1 effective events; the signal's last two bins 400 and 225.
    spec = card("sr autoMCStats 10")
    parameters = compile_model(spec).parameters
    assert {name for name, fixed in zip(parameters.names, parameters.fixed, strict=True) if not fixed} == {
        "r",
        "prop_binsr[0]",
        "prop_binsr[1]",
        "prop_binsr_sig[2]",
        "prop_binsr_sig[3]",
        "prop_binsr_bkg_poisson[2]",
        "prop_binsr_bkg[3]",
    }
    moved = {
        "prop_binsr[0]": 1,
        "prop_binsr_sig[2]": 2,
        "prop_binsr_bkg_poisson[2]": 1.5,
        "prop_binsr_bkg[3]": 1,
    }
    expected = [55 + math.sqrt(25 + 25 * 0.04), 30, 20 + 5 * 2 * 0.2 + 6, 16.5 + 2]
    assert totals_at(spec, r=5, **moved) == pytest.approx(expected)
    # Poisson(9 | 4γ) × Poisson(4 | 4γ)
    rise = nll_at(spec, r=0, **{"prop_binsr_bkg_poisson[2]": 2}) - nll_at(spec, r=0)
    assert rise == pytest.approx(8 - 13 * math.log(2))


def test_the_signal_can_count_towards_the_threshold(card):
    def pooled(*lines):
        return np.flatnonzero(
            next(m.data for m in card(*lines).channels[0].samples[1].modifiers if m.name == "prop_binsr")
        )

    # With the signal, the third bin has 8²/4.04 = 16 events; ten times the background hides it again.
    assert list(pooled("sr autoMCStats 10 1")) == [0, 1, 2]
    assert list(pooled("sr autoMCStats 10 1", "k rateParam sr bkg 10")) == [0, 1]


def test_csv_shapes_equal_root_ones(card):
    header = HEADER.replace("h.root", "h.csv").replace("/", ":").replace("_$", ":$")
    lines = "jes shape - 1", "none shape? 1.1 -", "* autoMCStats 5"
    assert card(*lines, header=header).channels[0].samples == card(*lines).channels[0].samples


def test_keywords_and_fake_channels(card):
    header = HEADER.replace("$CHANNEL", "$DIR").replace("bin sr", "shapes * cr FAKE\nbin sr cr")
    for old, new in [
        ("-1\nbin", "-1 7\nbin"),
        ("sr  sr", "sr sr cr"),
        ("bkg", "bkg bkg"),
        ("0   1", "0 1 1"),
        ("75.9", "75.9 6"),
    ]:
        header = header.replace(old, new)
    spec = card(header=header, keywords={"DIR": "sr"})
    assert (spec.channels[1].samples[0].data, spec.observations[1].data) == ([6], [7])
    with pytest.raises(InputError, match=r"\$DIR has no value"):
        card(header=header)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "none shape - 1", "line 1: .*h.root has no histogram 'sr/bkg_noneDown'"),
        (HEADER + "short shape - 1", "line 1: .*has 3 bins, but .* has 4"),
        (HEADER + "moved shape - 1", "different bin edges"),
        (HEADER + "jes shape - 1\njer shapeN - 1", "line 10: .*only one kind"),
        (HEADER + "jes shape 1 -", "no 'shapes' line names the variations of 'sig'"),
        (HEADER.replace("75.9", "80"), "line 8: .*is 80, but its histogram sums to 75.5"),
        (HEADER.replace("observation -1", "observation 80"), "line 4: .*data_obs sums to 85"),
        (HEADER.replace("h.root", "gone.root"), "line 2: there is no file 'gone.root'"),
        (HEADER.replace("$CHANNEL/$PROCESS$MASS", "w:sig"), "line 2: .*has no workspace 'w'"),
    ],
)
def test_refusals(card, text, message):
    with pytest.raises(InputError, match=message):
        card(header=text)


def test_a_missing_mass_is_named(card):
    with pytest.raises(InputError, match=r"no histogram 'sr/sig0'.*--mass"):
        card(mass=None)


def write_card(folder, background, *lines, data=(100, 1)):
    folder.mkdir(exist_ok=True)
    varied = {"b_xUp": [110, 1], "b_xDown": [90, 2]}
    write_root(folder / "s.root", {"data_obs": list(data), "s": [5, 0], "b": background} | varied)
    top = "shapes * * s.root $PROCESS $PROCESS_$SYSTEMATIC\nbin a\nobservation -1\n"
    (folder / "card.txt").write_text(
        top + "bin a a\nprocess s b\nprocess 0 1\nrate -1 -1\n" + "\n".join(lines)
    )
    return str(folder / "card.txt")


@pytest.mark.parametrize(("kind", "is_flat"), [("shapeU", 1), ("shapeU?", 0), ("shapeNU", 0), ("shape1", 0)])
def test_only_shapeu_is_flat(tmp_path, kind, is_flat):
    with journal.keeping() as notes:
        spec = read_datacard(open_input(write_card(tmp_path, [100, 1], f"x {kind} - 1")))
    assert parameter(spec, "x")[1:3] == ((-1, 1) if is_flat else (-7, 7))
    assert len(compile_model(spec).constraints) == 1 - is_flat
    assert [each.code for each in notes.caveats] == ["not-flat"] * ("U" in kind and not is_flat)


def test_automcstats_lifts_a_negative_bin(hepstat):
    write_card(hepstat.folder, ([100, -0.3], [1, 0.36]), "* autoMCStats 0")
    found = hepstat("fit", "card.txt")["fit"]["parameters"]
    # The minimum of 0.6x − ln(0.6x) + x²/2.
    assert found["prop_bina_b[1]"]["value"] == pytest.approx(math.sqrt(1.09) - 0.3, rel=1e-4)


def test_each_card_takes_the_shapes_beside_it(hepstat):
    write_card(hepstat.folder, [100, 1])
    write_card(hepstat.folder / "other", [50, 2], data=(48, 3))
    joint = hepstat("combine", "card.txt", "other/card.txt", "--no-fit")["model"]["spec"]
    assert [each["data"] for each in joint["observations"]] == [[100, 1], [48, 3]]
    assert "other/s.root or s.root, which differ" in hepstat.refusal("model", "other/card.txt")
    hepstat.write("s.root", (hepstat.folder / "other/s.root").read_bytes())
    assert hepstat("model", "other/card.txt")["model"]["spec"]["observations"][0]["data"] == [48, 3]


def test_a_limit_below_bands_that_are_unbounded(hepstat):
    """The signal is off at −1/0.45σ, which is beyond the median limit, but not the bands above it."""
    histograms = {"data_obs": [120], "sig": ([20], [81]), "bkg": ([100], [1])}
    write_root(hepstat.folder / "h.root", histograms)
    text = "shapes * * h.root $PROCESS\nbin a\nobservation -1\n"
    text += "bin a a\nprocess sig bkg\nprocess 0 1\nrate -1 -1\n"
    limit = hepstat("limit", "--method", "asymptotic", stdin=text + "* autoMCStats 0\n")["limit"]
    assert limit["expected"][3:] == [None, None]
    assert limit["observed"] > limit["expected"][2]
