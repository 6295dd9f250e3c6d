"""Datacards, HistFactory XML, model edits and the export to pyhf."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import uproot
from harness import Bench, Row

LIMIT = "hepstat limit --method asymptotic"
PUBLISHED = {
    "realistic-multi-channel.txt": 0,
    "datacard-1-counting-experiment.txt": 0,
    "datacard-2-template-analysis.txt": 0,
    "datacard-4-abcd.txt": 0,
    "datacard_part2.txt": 800,
    "hww/comb_hww.txt": 130,
    "htt_multiple_regions.txt": 125,
    "template-analysis_shape_autoMCStats.txt": 120,
    "template-analysis_shapeInterp.txt": 200,
}
WITH_WORKSPACES = [
    "cms/datacard-3-parametric-analysis.txt",
    "cms/hzz4l_datacard.txt",
    "cms/abcd/card.txt",
    "roofit/datahist.txt",
    "roofit/envelope.txt",
]
PROCESSES = ["signal", "top", "wjets", "diboson"]
SYSTEMATICS = 15
BINS = 20
EDITS = "--drop-syst rate_0 --rebin auto --smooth '*' --symmetrise '*' --prune 0.5% --rename-sample top=tt"
READ_ALL = 'import sys, uproot; [h.values() for h in uproot.open(sys.argv[1]).values(filter_classname="TH*")]'
MASSES = "90,100,110,120,130,140,160,180,200,250,350,400"


def write_histograms(bench: Bench, channels: int) -> str:
    rng, name, edges = bench.rng(), f"shapes{channels}.root", np.linspace(0, 1, BINS + 1)
    x = edges[1:]
    histograms = {}
    for channel in range(channels):
        backgrounds = {p: rng.uniform(100, 400) * np.exp(-rng.uniform(1, 4) * x) for p in PROCESSES[1:]}
        histograms[f"c{channel}_data_obs"] = rng.poisson(sum(backgrounds.values())).astype(float)
        for process, nominal in ({"signal": 5 * x} | backgrounds).items():
            histograms[f"c{channel}_{process}"] = nominal
            for number in range(SYSTEMATICS):
                tilt = rng.normal(0, 0.04) * (x - 0.3) + rng.normal(0, 0.003, BINS)
                histograms[f"c{channel}_{process}_shape_{number}Up"] = nominal * (1 + tilt)
                histograms[f"c{channel}_{process}_shape_{number}Down"] = nominal * (1 - 0.8 * tilt)
    with uproot.recreate(bench.folder / name) as file:
        file.update({key: (values, edges) for key, values in histograms.items()})
    return name


def write_card(bench: Bench, channels: int, shapes: str | None = None) -> str:
    rng, columns = bench.rng(), [(f"c{c}", p) for c in range(channels) for p in PROCESSES]
    rates = np.array([2.0 if process == "signal" else rng.uniform(10, 40) for _, process in columns])
    counts = rng.poisson(rates.reshape(channels, -1)[:, 1:].sum(axis=1))
    rows = [
        ["bin", *(f"c{c}" for c in range(channels))],
        ["observation", *([-1] * channels if shapes else counts)],
        ["bin", *(channel for channel, _ in columns)],
        ["process", *(process for _, process in columns)],
        ["process", *(PROCESSES.index(process) for _, process in columns)],
        ["rate", *([-1] * len(columns) if shapes else rates)],
    ]
    for number in range(SYSTEMATICS):
        sizes = rng.uniform(1, 1.05, len(columns))
        rows.append([f"rate_{number} lnN", *(f"{size:.3f}" if size > 1.02 else "-" for size in sizes)])
    if shapes:
        rows.insert(0, [f"shapes * * {shapes} $CHANNEL_$PROCESS $CHANNEL_$PROCESS_$SYSTEMATIC"])
        rows += [[f"shape_{number} shape", *[1] * len(columns)] for number in range(SYSTEMATICS)]
        rows.append(["* autoMCStats 0"])
    name = f"{'shapes' if shapes else 'counts'}{channels}.txt"
    return bench.write(name, "\n".join(" ".join(map(str, row)) for row in rows))


def write_xml(bench: Bench, channels: int, shapes: str) -> str:
    for channel in range(channels):
        samples = ""
        for process in PROCESSES:
            stem, is_signal = f"c{channel}_{process}", process == "signal"
            inside = (
                '<NormFactor Name="mu" Val="1" Low="0" High="10"/>'
                if is_signal
                else '<StatError Activate="True"/>'
            )
            for name in (f"shape_{number}" for number in range(SYSTEMATICS)):
                sides = f'HistoNameHigh="{stem}_{name}Up" HistoNameLow="{stem}_{name}Down"'
                inside += f'<HistoSys Name="{name}" {sides}/>'
            samples += f'<Sample Name="{process}" HistoName="{stem}">{inside}</Sample>'
        content = f'<Data HistoName="c{channel}_data_obs"/>{samples}'
        bench.write(
            f"x{channels}_{channel}.xml",
            f'<Channel Name="c{channel}" InputFile="{shapes}">{content}</Channel>',
        )
    inputs = "".join(f"<Input>x{channels}_{channel}.xml</Input>" for channel in range(channels))
    measurement = '<Measurement Name="m" Lumi="1" LumiRelErr="0.02"><POI>mu</POI></Measurement>'
    return bench.write(
        f"top{channels}.xml", f'<Combination OutputFilePrefix="out">{inputs}{measurement}</Combination>'
    )


def thousands_of_histograms(bench: Bench, folder: Path) -> Iterator[Row]:
    card, (shapes,) = folder / "vhbb" / "card.txt", folder.glob("vhbb/*.root")
    bare, model = bench.time(f"python -c '{READ_ALL}' {shapes}"), bench.time(f"hepstat model {card}")
    yield Row("model, card of 5,700 histograms", model, "uproot reading them", bare, faster=4)
    yield Row("fit, the same card", bench.time(f"hepstat fit {card}"), "uproot reading them", bare, faster=3)
    text = (
        (folder / "template-analysis_shapeInterp.txt").read_text().replace("htt_input", f"{folder}/htt_input")
    )
    # Its rates are those of one mass.
    text = re.sub(r"(?m)^rate (.*)", lambda line: "rate" + " -1" * len(line[1].split()), text)
    model_at = f"hepstat model {bench.write('masses.txt', text)} --mass"
    many, one = bench.time(f"{model_at} {MASSES}"), bench.time(f"{model_at} 200")
    yield Row("model, card at 12 masses", many, "one mass", one, within=3)
    for name in ("dimuon/shapes_RooMultiPdf.root", "hcc/shapes_RooParametricHist.root"):
        yield bench.versus_startup(f"contents of {name}", f"hepstat model {folder}/{name} --format table")


def with_workspaces(bench: Bench, data: Path) -> Iterator[Row]:
    bare = "a bare limit", bench.time("hepstat limit -n 7 -b 4")
    for card in WITH_WORKSPACES:
        yield Row(f"limit, {card}", bench.time(f"{LIMIT} {data}/{card} --mass 125"), *bare, within=5)
    pois = "--poi-map 'r=*hcc*' --poi-map z=zcc --range r=-500:500 --minos r --minos z"
    # Combine takes about 300 bare limits for this, and the aim is a tenth of that.
    fit = bench.time(f"hepstat fit {data}/cms/hcc/card.txt {pois}")
    yield Row("two Minos intervals, cms/hcc", fit, *bare, within=30)
    limit = bench.time(f"{LIMIT} {data}/cms/dimuon/card.txt --mass 125.38")
    yield Row("limit, cms/dimuon", limit, *bare, within=50)


def rows(bench: Bench) -> Iterator[Row]:
    if bench.data:
        simplest = bench.time(f"{LIMIT} {bench.data}/root/shapes.root --ignore data_sig")
        for card, mass in PUBLISHED.items():
            ours = bench.time(f"{LIMIT} {bench.data}/cms/{card} --mass {mass}")
            yield Row(f"limit, {card}", ours, "our limit on shapes.root", simplest, within=2)
        yield from thousands_of_histograms(bench, bench.data / "cms")
        yield from with_workspaces(bench, bench.data)
    for channels in (20, 200):
        yield bench.versus_startup(
            f"limit, card of {channels} counts", f"{LIMIT} {write_card(bench, channels)}"
        )
    for channels in (1, 10):
        shapes = write_histograms(bench, channels)
        size = f"{channels * (1 + len(PROCESSES) * (1 + 2 * SYSTEMATICS))} histograms"
        bare = bench.time(f"python -c '{READ_ALL}' {shapes}")
        card, xml = write_card(bench, channels, shapes), write_xml(bench, channels, shapes)
        yield Row(f"limit, card of {size}", bench.time(f"{LIMIT} {card}"), "uproot reading them", bare)
        peer = bench.with_root(f"hist2workspace {xml}")
        against = ("hist2workspace", bench.time(peer)) if peer else ("uproot reading them", bare)
        yield Row(f"model, XML of {size}", bench.time(f"hepstat model {xml}"), *against)
        bench.run(f"hepstat model {card} -o model{channels}.json")
        model = f"hepstat model model{channels}.json"
        yield bench.versus_startup(f"six edits, model of {size}", f"{model} {EDITS}")
        yield bench.versus_startup(f"--to pyhf, model of {size}", f"{model} --to pyhf --approximate")
    yield bench.versus_startup("model, ABCD", "hepstat model --abcd 500,50,100,16 --closure 10%")
