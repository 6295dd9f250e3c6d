"""Changing blinded data changes no byte of any output, but for the digests of the inputs."""

import json
import re
import warnings
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from support.card_inputs import XML_HISTOGRAMS, write_root, write_xml
from support.twin import modifier, sample, signal, workspace

from hepstat_cli.api import output, run
from hepstat_cli.api.writing import OutputFormat
from hepstat_cli.errors import HepstatError

PEAK = {"signal_shape": "gauss(mean=125, sigma=2)", "background_shape": "exp"}


def table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return name


def channels(secret):
    k, rate = modifier("k", "normfactor"), modifier("jes", "normsys", {"hi": 1.1, "lo": 0.9})
    return {
        "CR": ([1200.0, 790.0], sample("top", [1000.0, 700.0], k, rate)),
        "SR": ([310.0 + secret, 90.0 + 3 * secret], signal([10.0, 40.0]), sample("top", [200.0, 90.0], k)),
    }


def of_workspace(secret):
    Path("w.json").write_text(json.dumps(workspace(channels(secret))))
    return ["w.json"], {"blind": "SR"}


def of_earlier_results(secret):
    run("limit", run("fit", *of_workspace(secret)[0]), method="asymptotic", output="d.json")
    return ["d.json"], {"blind": "SR"}


def of_templates(secret):
    rows = [(0, 1, 1040, 1, 1000), (1, 2, 480, 9, 500), (2, 3, 200 + secret, 50, 220)]
    source = table("t.csv", "low,high,data,signal,background", rows)
    return [source], {"blind_above": "10%", "norm_syst": "x:background=5%"}


def of_grid(secret):
    rows = [(mass, "SR", k, mass / 10 + k) for mass in (200, 300) for k in (0, 1)]
    background = {name: (data, samples[-1]) for name, (data, *samples) in channels(secret).items()}
    Path("w.json").write_text(json.dumps(workspace(background)))
    return ["w.json"], {"signals": table("s.csv", "mass,channel,bin,signal", rows), "blind": "SR[1],SR[0]"}


def of_typed_counts(secret):
    return [], {"data": 200 + secret, "signal": 30, "background": "190+-5", "blind": "*"}


def of_abcd(secret):
    return [run("model", abcd=f"500,{700 + secret},300,{420 + secret}", signal=50)], {"blind": "B,D"}


def of_datacard(secret):
    histograms = {"a/data_obs": [110, 95], "a/s": [0.1, 0.1], "a/b": [100, 100]}
    histograms |= {"b/data_obs": [300 + secret, secret], "b/s": [30, 5], "b/b": ([300, 0], [30, 4])}
    write_root("h.root", histograms)
    lines = [
        "imax *",
        "jmax *",
        "kmax *",
        "shapes * * h.root $CHANNEL/$PROCESS",
        "bin a b",
        "observation -1 -1",
    ]
    lines += ["bin a a b b", "process s b s b", "process 0 1 0 1", "rate -1 -1 -1 -1", "x lnN - 1.1 - 1.1"]
    Path("card.txt").write_text("\n".join([*lines, "* autoMCStats 0"]))
    return ["card.txt"], {"blind": "b[:]"}


def of_xml(secret):
    top = write_xml(Path())
    write_root("h.root", XML_HISTOGRAMS | {"sr/data": [131, 70 + secret, 33]})
    return [top], {"blind": "SR[1]"}


def of_spectrum(secret):
    rows = [(x, x + 2, int(900 * 0.97 ** (x - 100)) + secret * (x == 124)) for x in range(100, 160, 2)]
    return [table("m.csv", "low,high,data", rows)], PEAK | {"blind": "121:129"}


def events(secret):
    rng = np.random.default_rng(1)
    masses = [*(100 + rng.exponential(40, 700)), *np.linspace(121, 129, secret)]
    return table("e.csv", "m,t", zip(masses, rng.random(len(masses)), strict=True))


def of_events(secret):
    return [events(secret)], PEAK | {"observable": "m", "window": "100:160", "blind": "120:130"}


def of_two_observables(secret):
    shapes = {
        "signal_shape": "gauss(of=m, mean=125, sigma=2) * flat(of=t)",
        "background_shape": "exp(of=m) * flat(of=t)",
    }
    return [events(secret)], shapes | {
        "observable": ["m", "t"],
        "window": ["m=100:160", "t=0:1"],
        "blind": "m=120:130",
    }


def of_points(secret):
    rows = [(x, 2 * x + secret * (x == 3), 0.5 + 0.1 * secret * (x == 3)) for x in range(6)]
    return [table("p.csv", "x,y,err", rows)], {"function": "a + b*x", "poi": "b", "blind": "2.5:3.5"}


def of_trials(secret):
    return [table("k.csv", "passed,total", [(40, 100), (20 + secret, 100)])], {"blind": "*[1]"}


def of_joint_model(secret):
    spectrum = run("model", *of_spectrum(secret)[0], **PEAK)
    joint = run("combine", *of_workspace(secret)[0], spectrum)
    return [joint], {"blind": ["SR", "channel=121:129"]}


ASYMPTOTIC = {"method": "asymptotic"}
COMMON = [("model", {}), ("fit", {}), ("fit", {"asimov": 1}), ("limit", ASYMPTOTIC), ("check", {})]
OTHERS = [
    ("significance", {}),
    ("profile", {"grid": 5}),
    ("syst-table", {}),
    ("syst-table", {"method": "impacts"}),
    ("toys", {"toys": 20, "postfit": True}),
    ("limit", {"toys": 100, "at": 1}),
    ("limit", {"method": "bayes"}),
    ("belt", {"toys": 100}),
    ("lee", {"method": "bumphunter"}),
    ("model", {"to": "pyhf"}),
    ("model", {"to": "pyhf", "asimov": 0}),
    ("model", {"rename_syst": "jes=other"}),
    ("combine", {}),
]
KINDS = [
    of_earlier_results, of_templates, of_grid, of_typed_counts, of_abcd, of_datacard, of_xml, of_spectrum,
    of_events, of_two_observables, of_points, of_trials, of_joint_model,
]  # fmt: skip


def everything(command, inputs, options):
    """What a command writes, or why it does not, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            written = output(command, *inputs, **options)
        except HepstatError as error:
            written = f"refused: {error}".encode()
    return re.sub(rb"\b[0-9a-f]{64}\b", b"", written), [str(each.message) for each in caught]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::hepstat_cli.journal.HepstatWarning")
@pytest.mark.parametrize(
    ("kind", "jobs"), [(of_workspace, COMMON + OTHERS), *((kind, COMMON) for kind in KINDS)]
)
def test_no_command_tells_of_blinded_data(kind, jobs):
    seen, unblinded = [], []
    for secret in (0, 57):
        inputs, reading = kind(secret)
        seen.append([everything(command, inputs, reading | own) for command, own in jobs])
        plain = {key: value for key, value in reading.items() if "blind" not in key}
        unblinded.append(run("model", *inputs, **plain).spec)
    assert seen[0] == seen[1]
    assert unblinded[0] != unblinded[1]
    assert not seen[0][0][0].startswith(b"refused")


@pytest.mark.filterwarnings("ignore::hepstat_cli.journal.HepstatWarning")
@pytest.mark.parametrize("kind", [of_grid, of_xml, of_events, of_two_observables, of_points, of_joint_model])
def test_masked_data_move_no_fit(kind):
    seen = []
    for secret in (0, 57):
        inputs, reading = kind(secret)
        reading["mask"] = reading.pop("blind")
        document = json.loads(output("fit", *inputs, **reading))
        seen.append([each["fit"] | {"yields": None} for each in document.get("points", [document])])
    assert seen[0] == seen[1]


@pytest.mark.parametrize("kind", [of_workspace, of_spectrum])
def test_no_format_tells_of_blinded_data(kind):
    seen = []
    for secret in (0, 57):
        inputs, reading = kind(secret)
        found = [everything("fit", inputs, reading | {"format": each}) for each in get_args(OutputFormat)]
        found.append(everything("model", inputs, reading | {"format": "table"}))
        fit = run("fit", *inputs, **reading)
        seen.append(found + [everything("plot", [fit], {"format": f}) for f in ("text", "svg")])
    assert seen[0] == seen[1]
    assert not [text for text, _ in seen[0] if text.startswith(b"refused")]


def test_asimov_data_do_not_tell_which_empty_bins_had_events():
    one, other = (run("model", *of_datacard(secret)[0], asimov=0).spec for secret in (0, 57))
    assert one == other


def test_a_channel_that_is_to_be_blinded_needs_no_data():
    histograms = {"CR/data": [120], "CR/background": [100], "SR/background": [50], "SR/signal": [20]}
    write_root("h.root", histograms)
    with pytest.raises(HepstatError, match="no data, but others do"):
        run("model", "h.root")
    lacking = run("model", "h.root", blind="SR").spec
    write_root("h.root", histograms | {"SR/data": [77]})
    assert lacking == run("model", "h.root", blind="SR").spec
