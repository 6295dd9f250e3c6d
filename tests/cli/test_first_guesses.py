"""What people type before they have read the manual: it works, or is answered with what was meant."""

import math
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.command_line import ROOT

from hepstat_cli import api
from hepstat_cli.api.registry import COMMANDS
from hepstat_cli.cli.guessing.advice import explained
from hepstat_cli.cli.guessing.rewriting import Rewriting
from hepstat_cli.cli.manual.examples import EXAMPLES
from hepstat_cli.errors import UsageError

MEANT = {
    "fc 3 1.2": "belt -n 3 -b 1.2",
    "average 10+-1 12 +- 2 --rho 0.5": "combine 10+-1 12+-2 --correlation 0.5",
    "pvalue 10 3": "significance -n 10 -b 3",
    "pvalue 0.001": "significance --p-value 0.001",
    "chi2 73 40": "significance --chi2 73 --dof 40",
    "efficiency 48/50": "efficiency -n 48 --trials 50",
    "eff -k 48 -n 50": "efficiency -n 48 --trials 50",
    "limit 3 1.2 --cl 90": "limit -n 3 -b 1.2 --cl 90%",
    "limit -n 3 -b 1.2 --method fc": "belt -n 3 -b 1.2",
    "limit -n 3 -b 1.2 --two-sided": "belt -n 3 -b 1.2",
    "limit --obs=3 --bkg 1.2 --bkg-error 0.3 --bayes": "limit -n 3 -b 1.2+-0.3 --method bayes",
    "limt –n 3 -b 1 -b 1 —cl 0.9 -seed 2 --metod toy": "limit -n 3 -b 1 -b 1 --cl 0.9 --seed 2 --method toys",
    "-n 3 -b 1 limit": "limit -n 3 -b 1",
    "limit in --observed": "limit in",
    "propagate a=3+-1 a^2": "propagate a=3+-1 --derive 'result=a^2'",
    "pyhf fit in --fix mu 0 --stat-only out.tex": "fit in --fix mu=0 --fix systematics -o out.tex",
    "plot in a.pdf --logy --type pull": "plot in --log y --kind pulls -o a.pdf",
    "lee --local-z 3 --trials 40": "lee --local-z 3 --regions 40",
    "cls in": "limit in --at 1",
    "cls in -p p.json --test-poi 2 --calctype toybased": "limit in --patch p.json --at 2 --method toys",
    "combine -M AsymptoticLimits -d in -m 125 -n .x --run blind": (
        "limit in --mass 125 --asimov 0 --method asymptotic"
    ),
    "combine in -M Significance -t -1 --expectSignal=1 -s 7": "significance in --asimov 1 --seed 7",
    "limit in -t -1": "limit in --asimov 0",
    "combine -M MultiDimFit in --rMin -5 --setParameters x=1,mask_SR=1 --freezeParameters x": (
        "profile in --range r=-5: --fix x=1 --mask SR"
    ),
}


@pytest.mark.parametrize("typed", MEANT)
def test_the_answer_is_the_command_line_that_was_meant(hepstat, typed):
    hepstat.write("in", "")
    assert hepstat.refusal(*typed.split(), status=2).endswith(f"; did you mean: hepstat {MEANT[typed]}\n")


def test_where_nothing_can_be_guessed(hepstat):
    assert "one of profile, limit" in hepstat.refusal("fit", "--cl", 0.9, status=2)
    assert "| hepstat plot" in hepstat.refusal("limit", "-n", 3, "--plot", status=2)
    assert "--asimov MU" in hepstat.refusal("fit", "--asimov", "--format", "table", status=2)
    assert "without --zebra" in hepstat.refusal("fc", "-n", 3, "--zebra", 2, status=2)
    hepstat.write("secret", "-n 4711")
    assert "4711" not in hepstat.refusal("fc", "@secret", "-b", 1, status=2)


def test_no_guess_hides_the_fault_of_a_well_formed_line():
    manual = "\n".join([*EXAMPLES.values(), *(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))])
    lines = re.findall(
        r"(?:^|\| ) *hepstat ([a-z](?:[^|'\"\n#>&`]|'[^']*')*)$", manual.replace("\\\n", ""), re.MULTILINE
    )
    assert len(lines) > 100
    for words in map(shlex.split, lines):
        guess = Rewriting(words)
        assert not (guess.cause or guess.unknown or guess.wanting), words


WORDS = [*COMMANDS, "fc", "cls", "-M", "--method", "-n", "-b", "-t", "-1", "3", "±", "+-", "--", "-", "", "="]
WORDS += ["a=", "--bkg-err", "--chi2", "3/4", "--setParameters", "--derive", "–", "--rMin", "{}", "--cl="]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), min_size=1, max_size=6))
def test_guessing_never_fails(words):
    assert explained(UsageError("wrong"), words).status == 2


def test_levels_and_probabilities_in_per_cent_or_sigmas():
    assert api.limit(observed=0, b=0, cl="90%").observed == pytest.approx(math.log(10))
    assert api.belt(n=3, b=1, cl="2σ").cl == pytest.approx(0.9544997361)
    assert [each.cl for each in api.profile(n=300, b=200, cl=["68%", 0.9]).intervals] == [0.68, 0.9]
    assert api.lee(local_p="0.1%", regions=40).global_p == pytest.approx(1 - 0.999**40)
    assert api.significance(z="5sigma").p_value == pytest.approx(stats.norm.sf(5))


@pytest.mark.parametrize(
    ("options", "z", "p"),
    [
        ({"p_value": "5%", "two_sided": True}, 1.959964, 0.05),
        ({"p_value": 1, "two_sided": True}, 0, 1),
        ({"z": -2, "two_sided": True}, 2, 0.04550026),
        (
            {"chi2": 73, "ndf": 40, "two_sided": True},
            stats.norm.isf(stats.chi2.sf(73, 40) / 2),
            stats.chi2.sf(73, 40),
        ),
        ({"delta_chi2": 25}, 5, 2.866516e-7),
        ({"delta_chi2": 0}, 0, 0.5),
        ({"delta_nll": -12.5, "two_sided": True}, 5, 5.733031e-7),
        # The PDG's table of Δχ² for two parameters.
        ({"delta_chi2": 11.829158, "dof": 2}, 3, 0.002699796),
    ],
)
def test_conversions(options, z, p):
    result = api.significance(**options)
    assert (result.z, result.p_value) == pytest.approx((z, p), rel=1e-6)


def test_a_correlation_without_a_source(hepstat):
    # Of equal errors σ, the mean has σ√((1 + ρ)/2).
    assert api.combine("10+-2", "12+-2", correlation=0.5).error == pytest.approx(math.sqrt(3))
    assert api.combine("10+-4+-2", "12+-4+-2", correlation="50%").error == pytest.approx(math.sqrt(8 + 3))
    difference = api.propagate("a=3+-1", "b=2+-1", derive="d=a-b", correlation=-0.5).quantities["d"]
    assert difference.error == pytest.approx(math.sqrt(3))
    assert "no two inputs" in hepstat.refusal("combine", "1+-1(a)", "2+-1(b)", "--correlation", 0.5, status=2)


def test_tables_take_the_concise_forms(hepstat):
    hepstat.write("short.csv", "name,value\na,1.519(4)e-9\nb,(1.527+0.011-0.009)×10⁻⁹\n")
    hepstat.write("long.csv", "name,value\na,1.519e-9+-0.004e-9\nb,1.527e-9+0.011e-9-0.009e-9\n")
    assert hepstat("combine", "short.csv")["combine"] == hepstat("combine", "long.csv")["combine"]
    hepstat.write("short.csv", "data,signal,background\n50,2,42.0(15)\n30,1,(2.5±0.3)e1\n")
    hepstat.write("long.csv", "data,signal,background\n50,2,42+-1.5\n30,1,25+-3\n")
    assert hepstat("model", "short.csv")["model"] == hepstat("model", "long.csv")["model"]


@pytest.mark.parametrize("method", ["auto", "asymptotic", "toys"])
@pytest.mark.parametrize("background", ["3", "30+-3"])
def test_the_expected_significance_at_a_value_is_that_of_so_much_signal(method, background):
    job = {"n": 40 if "+" in background else 7, "b": background, "method": method}
    scaled, nominal = api.significance(at=8, **job), api.significance(s=8, **job)
    assert scaled.expected_z == pytest.approx(
        nominal.expected_z, abs=0.1 if scaled.expected_z_error else 1e-5
    )


def test_no_table_has_an_expected_significance_for_a_signal_that_nobody_chose(hepstat):
    def table(*options):
        return hepstat.text("significance", "-b", 3, *options, "--format", "markdown")

    hepstat.save("br.json", "model", "-n", 9, "-b", 3, "-s", 5e9, "--rename-syst", "mu=BR")
    assert "Expected Z" not in hepstat.text("significance", "br.json", "--format", "markdown")
    assert "Expected Z for BR = 1e-09" in hepstat.text(
        "significance", "br.json", "--at", 1e-9, "--format", "markdown"
    )
    assert "Expected Z" not in table("-n", 9)
    assert "Expected Z for mu = 1 " in table("-n", 9, "-s", 5)
    assert "Expected Z for mu = 1 event" in table()
    assert "expected_z" in hepstat("significance", "br.json")["significance"]


def test_points_that_fail_for_one_reason_say_it(hepstat):
    hepstat.write("bins.csv", "data,background\n50,50\n")
    hepstat.write("signals.csv", "mass,signal\n100,0\n200,0\n300,9\n")
    done = hepstat.run("limit", "bins.csv", "--signals", "signals.csv", "--method", "asymptotic")
    reason = re.search(r'"failed": ?\{\s*"limit": ?"([^"]+)"', done.stdout)[1]
    assert done.returncode == 6
    assert done.stderr.endswith(f"2 of 3 points failed, all as at mass=100: {reason}\n")


@pytest.mark.parametrize("flag", [[], ["--save"], ["-O"], ["--outpt"]])
def test_no_guess_would_write_over_a_file(hepstat, tmp_path, flag):
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text("{}")
    refusal = hepstat.refusal("limit", tmp_path / "a.json", *flag, tmp_path / "b.json", status=2)
    assert "did you mean" not in refusal
