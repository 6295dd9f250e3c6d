"""Counting datacards: the grammar, and each directive against its closed form."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.combine_twin import log_normal
from support.model_probe import nll_at, parameter, totals_at, yields_at

from hepstat_cli import journal
from hepstat_cli.errors import HepstatError, InputError
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.readers.datacard.build import read_datacard
from hepstat_cli.readers.datacard.parameters import Strengths
from hepstat_cli.readers.files import InputFile

HEADER = """\
imax 2
jmax 2
kmax *
bin         ee  mm
observation 12  30
bin      ee   ee  ee  mm   mm
process  ggH  VBF tt  ggH  tt
process  0    -1  1   0    1
rate     2    1   10  4    25
"""


def card(*lines, header=HEADER, **options):
    return read_datacard(InputFile("card.txt", (header + "\n".join(lines)).encode()), **options)


@given(st.floats(-4, 4))
def test_asymmetric_lnn_blends_within_half_a_sigma(theta):
    found = yields_at(card("jes lnN 0.8/1.1 - 1.3 0 1"), jes=theta)
    assert found["ee", "ggH"] == pytest.approx(2 * log_normal(theta, 0.8, 1.1))
    assert found["ee", "tt"] == pytest.approx(10 * 1.3**theta)
    assert [found["ee", "VBF"], found["mm", "ggH"], found["mm", "tt"]] == [1, 4, 25]


def test_lnu_is_flat_between_its_ends():
    spec = card("flat lnU - - 2 - -")
    assert parameter(spec, "flat") == (0, -1, 1, False)
    assert len(compile_model(spec).constraints) == 0
    assert yields_at(spec, flat=-1)["ee", "tt"] == pytest.approx(5)


def test_gmn_is_a_sideband_and_survives_being_empty():
    spec = card("side gmN 40 - - 0.25 - -")
    assert yields_at(spec, side=36)["ee", "tt"] == pytest.approx(9)
    # Poisson(12 | 3 + n/4) × Poisson(40 | n)
    expected = (3 + 9 - 12 * math.log(12) + 36 - 40 * math.log(36)) - (
        13 - 12 * math.log(13) + 40 - 40 * math.log(40)
    )
    assert nll_at(spec, side=36) - nll_at(spec, side=40) == pytest.approx(expected)
    empty = card("side gmN 0 - - 0.25 - -", header=HEADER.replace("10  4", "0  4"))
    assert yields_at(empty, side=2)["ee", "tt"] == pytest.approx(0.5)


def test_gmm_is_a_gamma_density():
    spec = card("g gmM - - 0.5 - -", header=HEADER.replace("observation 12", "observation 0"))
    # 10x from the empty bin, and −ln(x³·e^(−4x)).
    assert nll_at(spec, g=2) - nll_at(spec, g=1) == pytest.approx(10 - 3 * math.log(2) + 4)


def test_rate_parameters_share_by_name_and_formulas_may_look_ahead():
    spec = card(
        "both rateParam mm t* (@0*@1 + b) a,b",
        "a rateParam * tt 2 [0, 5]",
        "a rateParam ee VBF 7",
        "b extArg 3 [const]",
    )
    found = yields_at(spec, a=0.5, r=2)
    assert (found["ee", "tt"], found["ee", "VBF"], found["mm", "tt"]) == (5, 1, 25 * 0.5 * 4.5)
    assert parameter(spec, "a") == (2, 0, 5, False)
    assert parameter(spec, "b") == (3, -math.inf, math.inf, True)


def test_a_rate_parameter_is_unbounded_unless_it_scales_a_whole_channel():
    assert parameter(card("k rateParam ee tt 1"), "k")[1] == -math.inf
    assert parameter(card("k rateParam mm * 1"), "k")[1] == 0


def test_a_factor_given_twice_acts_twice():
    assert yields_at(card("k rateParam * tt 1", "k rateParam ee tt 1"), k=3)["ee", "tt"] == pytest.approx(90)


def test_param_constrains_a_rate_parameter_with_two_widths():
    spec = card("k rateParam ee VBF 5 [0,9]", "k param 1 -0.1/+0.2")
    assert parameter(spec, "k") == pytest.approx((1, 0.6, 1.8, False))
    rises = [nll_at(spec, r=0, k=k) - nll_at(spec, r=0, k=1) for k in (0.8, 1.2)]
    assert rises == pytest.approx([2, 0.5])


def test_the_mass_is_a_constant_for_formulas():
    assert yields_at(card("k rateParam ee tt @0/100 MH", mass=125))["ee", "tt"] == pytest.approx(12.5)


def test_signals_take_their_own_strengths():
    each = card(strengths=Strengths(each=True))
    assert each.config.pois == ("r_ggH", "r_VBF")
    assert totals_at(each, r_ggH=2, r_VBF=5) == pytest.approx([19, 33])
    mapped = card(strengths=Strengths([("muons", "mm/*")]))
    assert totals_at(mapped, muons=3) == pytest.approx([13, 37])
    assert compile_model(mapped).parameters.names == ("muons",)


def test_groups():
    spec = card("a lnN 1.1 - - - -", "b lnN - 1.1 - - -", "c lnN - - - - -", "g group = a c", "g group += b")
    assert spec.config.groups == {"g": ["a", "b"]}


A, B = "a lnN 1.2 - 1.2 1.2 -", "b lnN - - 1.1 - 0.9/1.1"


@pytest.mark.parametrize(
    ("edit", "meant"),
    [
        ("add tt m. c lnN 1.3", [A, B, "c lnN - - - - 1.3"]),
        ("add ggH ee a lnN 1.5 overwrite", ["a lnN 1.5 - 1.2 1.2 -", B]),
        ("add ggH ee a lnN 1.2 addq", [f"a lnN {1.2 ** math.sqrt(2)} - 1.2 1.2 -", B]),
        ("drop ggH * a", ["a lnN - - 1.2 - -", B]),
        ("drop gg ee a ifexists", [A, B]),
        ("rename a c", [A.replace("a", "c"), B]),
        ("rename ggH|VBF ee a c", ["a lnN - - 1.2 1.2 -", B, "c lnN 1.2 - - - -"]),
        ("changepdf a lnU", [A.replace("lnN", "lnU"), B]),
        ("changepdf a trG", ["a trG {0} - {0} {0} -".format(math.log(1.2)), B]),
        ("rename tt ee a b overwrite", ["a lnN 1.2 - - 1.2 -", "b lnN - - 1.2 - 0.9/1.1"]),
        ("merge * * a b", [f"a lnN 1.2 - {math.exp(math.hypot(math.log(1.2), math.log(1.1)))} 1.2 0.9/1.1"]),
        ("split tt ee a c d 1.1 1.15", ["a lnN 1.2 - - 1.2 -", B, "c lnN - - 1.1 - -", "d lnN - - 1.15 - -"]),
        ("flip tt * b p2n", [A, f"b lnN - - {1 / 1.1} - {1 / 0.9}/{1 / 1.1}"]),
        ("flip tt * b n2p", [A, B]),
    ],
)
def test_an_edit_equals_the_card_written_out(edit, meant):
    edited, written = card(A, B, f"nuisance edit {edit}"), card(*meant)
    names = compile_model(written).parameters.names
    assert set(compile_model(edited).parameters.names) == set(names)
    point = {name: 0.3 + 0.2 * number for number, name in enumerate(names)}
    assert nll_at(edited, **point) == pytest.approx(nll_at(written, **point))


def test_freeze_and_the_kmax_check():
    spec = card(A, B, "nuisance edit freeze b", header=HEADER.replace("kmax *", "kmax 7"))
    assert [parameter(spec, name)[3] for name in "ab"] == [False, True]


@pytest.mark.parametrize(
    "changed",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("  ", "\t").replace("\n", "  # note\n\n------\n"),
        lambda text: "Simple shape analysis\n" + text.replace("observation", "Observation"),
        lambda text: text.replace("bin         ee  mm\n", "").replace("imax 2\njmax 2\nkmax *\n", ""),
        lambda text: text.replace("process  0    -1  1   0    1\n", "").replace(
            "process ", "process 0 -1 1 0 1\nprocess "
        ),
        lambda text: text + " 20% on all of them",
    ],
)
def test_other_spellings_give_the_same_model(changed):
    assert card(header=changed(HEADER + A)) == card(A)


def test_a_card_without_observations_has_no_data():
    assert card(header=HEADER.replace("observation 12  30\n", "")).observations == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER[:-12], "line 9 has 2 entries"),
        (HEADER[: HEADER.index("rate")], "no 'rate' line"),
        (HEADER.replace("kmax *", "kmax 2") + A, "line 3: kmax is 2, but there are 1"),
        (HEADER.replace("imax 2", "imax 3"), "line 1: imax is 3"),
        (HEADER.replace("12  30", "12"), "line 5: 1 observations, but 2 channels"),
        (HEADER.replace("12  30", "12 -1"), "line 5: the observation is -1.* in mm; .*--asimov"),
        (HEADER.replace("25", "nan"), "line 9: the rate of 'tt': 'nan' is not a finite"),
        (HEADER.replace("25", "-1"), "is -1, but no 'shapes' line"),
        (HEADER.replace("VBF", "ggH"), "process 'ggH' twice"),
        (HEADER.replace("rate", f"{A}\nrate"), "line 9: this lnN line is above"),
        (HEADER + "a lnN 1.1 -", "line 10: 'a' has 2 entries, but the card has 5"),
        (HEADER + "lum", "line 10: nothing follows"),
        (HEADER + "a lnN -1.1 - - - -", "not positive"),
        (HEADER + "a lnN 1,1 - - - -", "'1,1' is not a finite number"),
        (HEADER + "a dFD 2 0.1 - - - -", "'dFD' is not supported"),
        (HEADER + "a lnN 1.1 - - - - 1.2 comment", "'a' has 6 entries.*put #"),
        (HEADER + "nuisance edit drop none * a", "nothing matches.*ifexists"),
        (HEADER + f"{A}\n{B}\nnuisance edit rename tt * a b", "discards the effect of 'b'.*overwrite"),
        (HEADER + "k rateParam * tt 1\nc constr k-1 k", "the width 'k' is no constant"),
        (HEADER + "a lnn 1.1 - - - -", "unknown directive 'lnn'"),
        (HEADER + "a shape 1 - - - -", "'a' is a shape, but no 'shapes' line"),
        (HEADER + "a gmN 4 - - 0.25 - -", "4 × 0.25 events, but its rate is 10"),
        (HEADER + "k rateParam tt ee 1", "no channel matches 'tt'"),
        (HEADER + "k rateParam ee tt 7 [0,5]", "outside its range"),
        (HEADER + "k rateParam ee tt w.root:w", "there is no file 'w.root'"),
        (HEADER + "k rateParam ee tt @0*2 q", "'q' is not defined"),
        (HEADER + "k rateParam ee tt @1 r", "uses @1, but has 1"),
        (HEADER + "k rateParam ee tt open(@0) r", "'open' is not one of the functions"),
        (HEADER + "x extArg 0\nk rateParam ee tt 1/@0 x", "formula of 'k' is not finite"),
        (HEADER + "g group = a", "group 'g' has a, which the card lacks"),
        (HEADER + f"{A}\n{A.replace('lnN', 'lnU')}", "line 11: an earlier line gives 'a' another constraint"),
        (HEADER + f"{A}\nnuisance edit drop ee ggH a", "a process comes before a channel"),
        (HEADER + f"{A}\nnuisance edit drop (g*)*x * a", "too involved"),
    ],
)
def test_refusals_name_the_line_and_the_cause(text, message):
    with pytest.raises(InputError, match=f"^card.txt: .*{message}"):
        card(header=text)


def test_what_combine_passes_over_in_silence_is_warned_of():
    with journal.keeping() as notes:
        card("k param 1 0.1", "* autoMCStats 0")
    assert {each.code for each in notes.caveats} == {"idle-parameter", "no-mc-errors"}


def test_trg_and_unif_are_linear():
    spec = card("t trG 0.5 - -0.25 - -", "u unif -1 3 - - - - 0.2")
    assert (parameter(spec, "t"), parameter(spec, "u")) == ((0, -2, 4, False), (1, -1, 3, False))
    assert totals_at(spec, t=1, u=2) == pytest.approx([3 + 1 + 7.5, 4 + 35])
    # Only the trG has a constraint.
    idle = card("t trG 1e-9 - - - -", "u unif -1 3 1e-9 - - - -")
    assert nll_at(idle, t=2, u=3) - nll_at(idle, t=0, u=0) == pytest.approx(2)


@pytest.mark.parametrize(
    "line", ["k-2*j 0.5", "@0-2*@1 k,j delta[0.5]", "k-@2*j {k,j,two[2.]} 0.5", "x[0]-2*x[1] k,j w"]
)
def test_constr_is_a_gaussian_on_a_formula(line):
    lines = "k rateParam ee tt 1", "j rateParam mm tt 1", "w extArg 0.5 [const]"
    with journal.keeping():
        plain, constrained = card(*lines), card(*lines, f"c constr {line}")
    rises = [nll_at(spec, k=1.5, j=1.2) - nll_at(spec, k=2, j=1) for spec in (plain, constrained)]
    assert rises[1] - rises[0] == pytest.approx(0.5 * (0.9 / 0.5) ** 2)


def test_a_card_with_a_constr_is_fitted_and_tested(hepstat):
    text = "bin a\nobservation 130\nbin a a\nprocess s b\nprocess 0 1\nrate 10 100\nk rateParam a b 1\n"
    twins = [text + "c constr k-1 0.1", text + "k param 1 0.1"]
    one, other = (hepstat("limit", "--method", "asymptotic", stdin=each)["limit"] for each in twins)
    assert one["observed"] == pytest.approx(other["observed"], rel=1e-4)
    assert one["expected"] == pytest.approx(other["expected"], rel=1e-4)


def test_a_constr_keeps_the_starts_and_constraints_of_its_arguments(hepstat):
    text = HEADER + f"{A}\nc constr r_ggH-r_VBF+a 0.5"
    found = hepstat("fit", "--poi-per-signal", "--asimov", "1", stdin=text)["fit"]["parameters"]
    assert [found[name]["value"] for name in ("r_ggH", "r_VBF", "a")] == pytest.approx([1, 1, 0], abs=1e-4)
    assert found["a"]["constraint"] < 1


# The values of ROOT 6.38's RooFormulaVar at 3, and whether its author can have meant them.
@pytest.mark.parametrize(
    ("text", "value", "is_meant"),
    [
        ("@0*1/2", 1.5, True),
        ("x[0]/2", 1.5, True),
        ("2^2/8*@0", 1.5, True),
        ("4/2*@0", 6, True),
        ("pi*@0", 9.42477796076938, True),
        ("TMath::Gaus(@0,1,2)", 0.6065306597126334, True),
        ("(@0>5?1:@0>2?sq(@0):0)", 9, True),
        ("1+1/2*@0", 1, False),
        ("-7/2+@0*2", 3, False),
        ("pow(@0,1/2)", 1, False),
        ("1+(@0>1)/2", 1, False),
        ("1<@0<2", 1, False),
    ],
)
def test_formulas_are_computed_as_in_root(text, value, is_meant):
    with journal.keeping() as notes:
        spec = card(f"f rateParam mm tt {text} a", "a extArg 3")
    assert yields_at(spec)["mm", "tt"] == pytest.approx(25 * value)
    assert [each.code for each in notes.caveats] == ["cpp-arithmetic"] * (not is_meant)


def test_a_blind_card_has_no_data():
    assert card(header=HEADER.replace("12  30", "-1 -1")).observations == []
    assert card(header=HEADER.replace("12  30", "12 -1"), needs_data=False).observations == []


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_line_ends(hepstat, end):
    text = HEADER + A + "\n"
    assert hepstat("model", stdin=text.replace("\n", end))["model"] == hepstat("model", stdin=text)["model"]


FULL = HEADER + "\n".join(
    [
        A,
        B,
        "n gmN 40 - - 0.25 - -",
        "m gmM - 0.2 - - -",
        "k rateParam * tt 1 [0,5]",
        "f rateParam ee VBF (@0/@1) k,x",
        "x extArg 2",
        "k param 1 -0.1/+0.2",
        "g group = a b",
        "* autoMCStats 0 1 2",
        "nuisance edit add tt * c lnN 1.1 addq",
        "nuisance edit merge * * a b",
        "nuisance edit split tt ee a d e 1.1 1.2",
        "nuisance edit rename * * c z",
        "nuisance edit flip * * a p2n",
    ]
)
ODD = "shapes FAKE shape? lnU freeze changepdf drop -1 0/0 1e149 1e-149 1e999 [ [,] ` @9 ( [[ \\ $MASS ٣ \0"
ODD += " constr trG unif ? : x[1] 1/2"
WORDS = st.sampled_from([*sorted(set(FULL.split())), *ODD.split(), "", "\n"])


@settings(max_examples=600)
@given(st.lists(st.tuples(st.integers(0, 999), WORDS | st.text(max_size=3)), min_size=1, max_size=3))
def test_no_mutation_gives_a_traceback(mutations):
    words = FULL.replace("\n", " \n ").split(" ")
    words = [word for word in words if word]
    for place, word in mutations:
        words[place % len(words)] = word
    try:
        likelihood = compile_model(card(header=" ".join(words)))
    except HepstatError as error:
        assert str(error)
    else:
        assert np.isfinite(likelihood.parameters.start).all()


def test_the_card_that_is_mutated_is_sound():
    assert "z" in compile_model(card(header=FULL)).parameters.names


def test_the_command_line(hepstat):
    name = hepstat.write("card.txt", HEADER + A)
    spec = hepstat("model", name, "--mass", 125, "--poi-map", "vbf=VBF")["model"]["spec"]
    assert spec["measurements"][0]["config"]["poi"] == "vbf"
    assert "does not apply" in hepstat.refusal("model", name, "--measurement", "m", status=2)
    assert "no signal matches" in hepstat.refusal("model", name, "--poi-map", "x=tt", status=2)


@pytest.mark.parametrize(("count", "rate"), [(40, 10), (0, 0)])
def test_the_nominal_point_of_a_gmn_gives_the_rate_and_fits_back(hepstat, count, rate):
    text = HEADER.replace("10  4", f"{rate}  4") + f"side gmN {count} - - 0.25 - -"
    found = hepstat("fit", "--asimov", 2, stdin=text)
    assert found["model"]["spec"]["observations"][0]["data"] == pytest.approx([2 * 3 + rate])
    assert found["fit"]["parameters"]["r"]["value"] == pytest.approx(2, abs=1e-4)


def test_a_frozen_gmn_stays_where_combine_starts_it():
    spec = card("side gmN 40 - - 0.25 - -", "nuisance edit freeze side")
    assert yields_at(spec)["ee", "tt"] == pytest.approx(41 * 0.25)
