"""HistFactory workspaces, as ROOT files and as HS3 JSON."""

from collections.abc import Iterator

from harness import Bench, Row
from suites.cards import BINS, SYSTEMATICS, write_histograms, write_xml

EXPORT = """
import sys, ROOT
file = ROOT.TFile(sys.argv[1])
ROOT.RooJSONFactoryWSTool(file["combined"]).exportJSON(sys.argv[2])
"""
# Migrad and Hesse on RooFit's default back end, with the offset that makes large fits converge.
FIT = """
import sys, ROOT
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
if sys.argv[1].endswith(".json"):
    workspace = ROOT.RooWorkspace()
    ROOT.RooJSONFactoryWSTool(workspace).importJSON(sys.argv[1])
else:
    file = ROOT.TFile(sys.argv[1])
    workspace = file["combined"]
config = workspace["ModelConfig"]
fixed = config.GetGlobalObservables()
config.GetPdf().fitTo(workspace["obsData"], GlobalObservables=fixed, Offset=True, PrintLevel=-1)
"""


def rows(bench: Bench) -> Iterator[Row]:
    export, fit = bench.write("export.py", EXPORT), bench.write("fit.py", FIT)
    for channels in (2, 20):
        xml = write_xml(bench, channels, write_histograms(bench, channels))
        stored, exported = f"workspace{channels}.root", f"workspace{channels}.json"
        make = f"hist2workspace {xml} && mv out_combined_m_model.root {stored}"
        if not (make := bench.with_root(f"{make} && python {export} {stored} {exported}")):
            return
        bench.run(make)
        size = f"{channels * BINS} bins and {SYSTEMATICS} shape systematics"
        for kind, name in (("RooFit workspace", stored), ("HS3 file", exported)):
            peer = bench.time(str(bench.with_root(f"python {fit} {name}")))
            yield Row(f"fit, {kind} of {size}", bench.time(f"hepstat fit {name}"), "RooFit", peer)
