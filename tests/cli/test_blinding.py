"""Changing blinded data changes no byte of any output, but for the digests of the inputs."""

import json
import re
import shutil
import warnings
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import uproot
from support.card_inputs import XML_HISTOGRAMS, th1, write_root, write_xml
from support.twin import modifier, sample, signal, workspace

from hepstat_cli.api import output, run
from hepstat_cli.api.writing import OutputFormat
from hepstat_cli.errors import HepstatError
from hepstat_cli.journal import HepstatWarning
from hepstat_cli.readers.roofit import stored
from hepstat_cli.readers.roofit.graph import RooBinning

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


def of_conditional_events(secret):
    rng, masses = np.random.default_rng(1), np.linspace(121, 129, secret)
    rows = zip(100 + rng.exponential(40, 400), rng.exponential(1, 400), rng.uniform(1, 2, 400), strict=True)
    source = table("c.csv", "m,t,c", [*rows, *((m, 0.5, 7) for m in masses)])
    shapes = {
        "signal_shape": "gauss(of=m, mean=125, sigma=2) * exp(of=t, slope=-c)",
        "background_shape": "exp(of=m) * exp(of=t, slope=-k*c)",
    }
    windows = {"observable": ["m", "t"], "window": ["m=100:160", "t=0:9"]}
    return [source], shapes | windows | {"conditional": "c", "blind": "m=120:130"}


def of_saved_fit(secret, is_extended=True):
    """A workspace whose values and ranges were taken from its data."""
    counts = [int(900 * 0.94**k) + secret * (k == 12) for k in range(30)]
    total, moved = sum(counts), secret / 7e4 + 1e-3 / 3
    values = {"nsig": 5 + secret + moved, "nbkg": total, "f": 0.01 + moved, "c": 0.03 + moved, "s": 2 + moved}
    ranges = {"nsig": (0, total), "nbkg": (total / 2, 3 * total), "f": (0, 1), "c": (0, 1), "s": (1, 3)}
    constants = [{"name": k, "value": v, "const": True} for k, v in (("mean", 125), ("s0", 2), ("ds", 0.1))]
    coefficients = ["nsig", "nbkg"] if is_extended else ["f"]
    mixture = {"summands": ["sig", "bkg"], "coefficients": coefficients, "extended": is_extended}
    axes = [{"name": name, "min": low, "max": high} for name, (low, high) in ranges.items()]
    content = {
        "metadata": {"hs3_version": "0.2"},
        "distributions": [
            {"name": "sig", "type": "gaussian_dist", "x": "m", "mean": "mean", "sigma": "s"},
            {"name": "bkg", "type": "exponential_dist", "x": "m", "c": "c"},
            {"name": "aux", "type": "gaussian_dist", "x": "s0", "mean": "s", "sigma": "ds"},
            {"name": "sum", "type": "mixture_dist", **mixture},
        ],
        "data": [
            {
                "name": "d",
                "type": "binned",
                "contents": counts,
                "axes": [{"name": "m", "min": 100, "max": 160, "nbins": 30}],
            }
        ],
        "domains": [{"name": "default_domain", "type": "product_domain", "axes": axes}],
        "parameter_points": [
            {
                "name": "default_values",
                "parameters": [*constants, *({"name": k, "value": v} for k, v in values.items())],
            }
        ],
        "likelihoods": [{"name": "L", "distributions": ["sum"], "data": ["d"], "aux_distributions": ["aux"]}],
        "analyses": [{"name": "main", "likelihood": "L", "parameters_of_interest": coefficients[:1]}],
    }
    Path("hs3.json").write_text(json.dumps(content))
    return ["hs3.json"], {"blind": "120:130"}


def of_fractions(secret):
    return of_saved_fit(secret, is_extended=False)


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
    of_events, of_two_observables, of_points, of_trials, of_joint_model, of_saved_fit, of_fractions,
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
    ("kind", "jobs"),
    [
        (of_workspace, COMMON + OTHERS),
        (of_conditional_events, COMMON[:2]),
        *((kind, COMMON) for kind in KINDS),
    ],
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
    assert not [text for text, _ in seen[0][:2] if text.startswith(b"refused")] or kind is of_typed_counts


@pytest.mark.filterwarnings("ignore::hepstat_cli.journal.HepstatWarning")
@pytest.mark.parametrize(
    "kind", [of_grid, of_xml, of_events, of_two_observables, of_points, of_joint_model, of_conditional_events]
)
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
        found += [
            everything("fit", inputs, reading | {"table": t, "format": "csv"}) for t in ("yields", "bins")
        ]
        fit = run("fit", *inputs, **reading)
        seen.append(found + [everything("plot", [fit], {"format": f}) for f in ("text", "svg")])
    assert seen[0] == seen[1]
    assert not [text for text, _ in seen[0] if text.startswith(b"refused")]


@pytest.mark.parametrize("asimov", [{}, {"asimov": 0}])
def test_comparisons_tell_nothing_of_blinded_data(asimov):
    seen = []
    for secret in (0, 57):
        inputs, reading = of_spectrum(secret)
        for name, shape in (("a.json", "exp"), ("b.json", "power")):
            run("model", *inputs, **PEAK | {"background_shape": shape}, output=name)
        options = {"blind": reading["blind"], **asimov}
        seen.append(
            [
                everything("compare", ["a.json", "b.json"], options),
                everything("spurious", inputs, reading | asimov),
                everything("spurious", ["a.json"], options),
            ]
        )
    assert seen[0] == seen[1]


@pytest.mark.parametrize("kind", [of_spectrum, of_events])
def test_a_signal_wholly_in_the_window(kind):
    inputs, reading = kind(0)
    reading["signal_shape"] = "gauss(mean=125, sigma=0.2)"
    assert json.loads(output("fit", *inputs, **reading))["fit"]["parameters"]["signal_yield"]["value"] == 0
    assert "blinded" in json.loads(output("limit", *inputs, **reading, **ASYMPTOTIC))["limit"]["reason"]
    reading["mask"] = reading.pop("blind")
    with pytest.raises(HepstatError, match="only in masked bins"):
        run("limit", *inputs, **reading)


def test_blinding_keeps_the_warnings_about_simulation():
    with uproot.recreate("h.root") as file:
        for name, count in (("data", 120), ("background", 100), ("signal", 10)):
            histogram = th1([count, count])
            histogram.bases[1]._data[-1] = 5
            file[f"flow/{name}"] = histogram
    with pytest.warns(HepstatWarning):
        kept = run("model", run("model", "h.root:flow"), blind="*[1]").warnings
    assert [
        each.place.count("flow/") for each in kept if each.code == "flow-bins" and "data" not in each.place
    ] == [2]
    assert not [each for each in kept if "data" in each.place]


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


def test_a_card_forgets_what_its_workspace_took_from_the_data(monkeypatch):
    read, seen, plain = stored.read_workspace, [], []
    shutil.copy(Path(__file__).parents[1] / "data" / "roofit" / "cards.root", ".")
    lines = [
        "imax *",
        "jmax *",
        "kmax *",
        "shapes data_obs * cards.root w:binned",
        "shapes * * cards.root w:$PROCESS",
    ]
    lines += ["bin a", "observation -1", "bin a a", "process sig bkg", "process 0 1", "rate 20 1"]
    Path("card.txt").write_text("\n".join(lines))
    for secret in (0, 57):

        def changed(root, path, secret=secret):
            workspace = read(root, path)
            data, norm = workspace.datasets["binned"], workspace.nodes["bkg_norm"]
            data.weights[12] += secret
            norm.value, norm.binning = data.total, RooBinning(0.0, 3 * data.total)
            return workspace

        monkeypatch.setattr(stored, "read_workspace", changed)
        seen.append(
            [everything(c, ["card.txt"], own | {"mass": 125, "blind": "a[10:15]"}) for c, own in COMMON]
        )
        plain.append(run("model", "card.txt", mass=125).spec.config)
    assert seen[0] == seen[1] and plain[0] != plain[1]
    assert not [text for text, _ in seen[0] if text.startswith(b"refused")]
