"""A card at many masses, and many cards: the same models as one by one, with each file read once."""

import pytest
from support.card_inputs import write_root

from hepstat_cli import api
from hepstat_cli.parallel import local
from hepstat_cli.readers.root.histograms import Histograms

MASSES = (100, 200, 300, 400)
CARD = """imax 1
jmax 1
kmax *
shapes * * {file} $PROCESS
shapes sig * {file} sig$MASS
bin {channel}
observation -1
bin {channel} {channel}
process sig top
process 0 1
rate -1 -1
lumi lnN 1.02 1.05
"""
ASYMPTOTIC = ("--method", "asymptotic")


@pytest.fixture(autouse=True)
def cards(hepstat):
    signals = {f"sig{mass}": [2000 / mass, mass / 50] for mass in MASSES}
    write_root("all.root", {"data_obs": [110, 45], "top": [100, 50], **signals})
    hepstat.write("card.txt", CARD.format(file="all.root", channel="sr"))
    for mass in MASSES:
        write_root(f"m{mass}.root", {"data_obs": [mass, 45], "top": [mass, 50], **signals})
        hepstat.write(f"c{mass}.txt", CARD.format(file=f"m{mass}.root", channel=f"sr{mass}"))


def test_each_point_is_the_card_at_its_mass(hepstat):
    points = hepstat("limit", "card.txt", "--mass", "100:400:4", *ASYMPTOTIC)["points"]
    assert [point["values"] for point in points] == [{"mass": mass} for mass in MASSES]
    for mass, point in zip(MASSES, points, strict=True):
        alone = hepstat("limit", "card.txt", "--mass", mass, *ASYMPTOTIC)["limit"]
        assert point["limit"]["observed"] == pytest.approx(alone["observed"], rel=1e-3)


def test_a_missing_mass_spoils_only_its_point(hepstat):
    done = hepstat.run("limit", "card.txt", "--mass", "100,150,200", *ASYMPTOTIC)
    assert (done.returncode, done.stdout.count('"observed"') >= 2) == (6, True)
    assert "sig150" in done.stdout
    assert "sig1'" in hepstat.refusal("model", "card.txt", "--mass", "1,2")


def test_a_card_without_a_mass_makes_no_curve(hepstat):
    fixed = CARD.format(file="all.root", channel="sr").replace("$MASS", "100")
    assert "the same at all" in hepstat.refusal(
        "model", hepstat.write("f.txt", fixed), "--mass", "1,2", status=2
    )
    hepstat.write("f.txt", fixed + "slope rateParam sr sig @0 MH\n")
    one, two = (
        p["limit"]["observed"] for p in hepstat("limit", "f.txt", "--mass", "1,2", *ASYMPTOTIC)["points"]
    )
    assert one == pytest.approx(2 * two, rel=1e-3)


def test_each_histogram_is_decoded_once(monkeypatch):
    read, places = Histograms.read, []
    monkeypatch.setattr(Histograms, "read", lambda *args: places.append(args[2]) or read(*args))
    api.model("card.txt", mass=MASSES)
    assert len(places) == len(set(places)) == 2 + len(MASSES)


def test_workers_change_neither_the_model_nor_its_provenance(hepstat, monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "2")
    hepstat.write("each.txt", CARD.format(file="m$MASS.root", channel="sr"))
    jobs = [
        ("model", "each.txt", "--mass", "100:400:4"),
        ("combine", *(f"c{mass}.txt" for mass in MASSES), "--mass", 100, "--no-fit"),
    ]
    found = []
    for seconds in (1e9, 0):
        hepstat.set_constant(local, "LONG_JOB_SECONDS", seconds)
        found.append(
            [(each["model"], each["provenance"][0]["inputs"]) for each in (hepstat(*j) for j in jobs)]
        )
    assert found[0] == found[1]
    assert [hepstat(*job, "-j", 1)["model"] for job in jobs] == [model for model, _ in found[1]]
    assert [len(inputs) for _, inputs in found[1]] == [5, 8]
