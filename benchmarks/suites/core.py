"""Fits and asymptotic limits."""

from collections.abc import Iterator

from harness import STARTUP, Bench, Row
from workspaces import published

# How many times faster than the fastest peer each limit must be.
LIMITS = {"sbottom-a": 10, "stau": 5, "3l-onshell": 40}
MEGABYTES = 200

PYHF_LIMIT = """\
import json, sys
import numpy as np, pyhf
workspace = pyhf.Workspace(json.load(open(sys.argv[1])))
model = workspace.model()
print(pyhf.infer.intervals.upper_limits.upper_limit(workspace.data(model), model, np.linspace(0.1, 4.5, 15)))
"""
ROOT_LIMIT = """\
void limit(const char *path) {
  RooMsgService::instance().setGlobalKillBelow(RooFit::ERROR);
  ROOT::Math::MinimizerOptions::SetDefaultStrategy(0);
  auto *workspace = TFile::Open(path)->Get<RooWorkspace>("combined");
  auto *model = (RooStats::ModelConfig *)workspace->obj("ModelConfig");
  auto *poi = (RooRealVar *)model->GetParametersOfInterest()->first();
  auto *null = model->Clone("null");
  poi->setVal(0);
  null->SetSnapshot(*poi);
  poi->setVal(1);
  model->SetSnapshot(*poi);
  RooStats::AsymptoticCalculator::SetPrintLevel(-1);
  RooStats::AsymptoticCalculator calculator(*workspace->data("obsData"), *null, *model);
  calculator.SetOneSided(true);
  RooStats::HypoTestInverter inverter(calculator);
  inverter.UseCLs(true);
  inverter.SetConfidenceLevel(0.95);
  inverter.SetFixedScan(15, 0.1, 4.5);
  auto *result = inverter.GetInterval();
  std::cout << result->UpperLimit() << " " << result->GetExpectedUpperLimit(0) << std::endl;
}
"""


def peer_limits(bench: Bench, workspace: str) -> dict[str, str]:
    """The command of each peer that is installed. ROOT starts from a workspace built beforehand."""
    commands = {}
    if nextstat := bench.peer("nextstat"):
        commands["NextStat"] = f"{nextstat} upper-limit -i {workspace} --expected --lo 0.05 --threads 0"
    if pyhf := bench.peer("pyhf"):
        commands["pyhf"] = f"{bench.peer('python')} {bench.write('limit.py', PYHF_LIMIT)} {workspace}"
        folder = workspace.removesuffix(".json")
        if build := bench.with_root(f"hist2workspace {folder}/FitConfig.xml"):
            bench.run(f"mkdir {folder} && {pyhf} json2xml {workspace} --output-dir {folder}")
            bench.run(build)
            (built,) = (bench.folder / folder).rglob("*combined*model.root")
            macro = bench.write("limit.C", ROOT_LIMIT)
            commands["ROOT"] = str(bench.with_root(f"""root -l -b -q '{macro}("{built}")'"""))
    return commands


def rows(bench: Bench) -> Iterator[Row]:
    """Published likelihoods beside the peers, then start-up and the cost of a pipe."""
    for name, faster in LIMITS.items() if bench.data else ():
        workspace = published(bench, name)
        peers = {peer: bench.time(command, 90) for peer, command in peer_limits(bench, workspace).items()}
        ours = bench.time(f"hepstat limit {workspace} --method asymptotic")
        for peer, timing in sorted(peers.items(), key=lambda item: item[1].seconds):
            yield Row(f"limit with bands, {name}", ours, peer, timing, faster=faster, megabytes=MEGABYTES)
    if bench.data:
        small, startup = bench.time("hepstat fit sbottom-a.json"), bench.time(STARTUP)
        yield Row(
            "fit, sbottom-a", small, "importing numpy and typer", startup, within=2, megabytes=MEGABYTES
        )
    if bench.data and (nextstat := bench.peer("nextstat")):
        for name, faster in (("sbottom-a", None), ("3l-onshell", 2)):
            ours, job = bench.time(f"hepstat fit {name}.json"), f"fit, {name}"
            theirs = bench.time(f"{nextstat} fit -i {name}.json --threads 0")
            yield Row(job, ours, "NextStat", theirs, faster=faster, megabytes=MEGABYTES)
            yield Row(
                job, ours, "pyhf", bench.time(f"{bench.peer('pyhf')} fit --optimizer minuit {name}.json")
            )
    yield bench.versus_startup("exact limit, one bin", "hepstat limit -n 7 -b 4")
    yield bench.versus_startup("p to Z", "hepstat significance --p-value 1e-7")
    first = "hepstat fit -n 55 -s 10 -b 50+-5"
    pipe = bench.time(f"{first} | hepstat limit | hepstat significance")
    yield Row("fit, limit and significance in a pipe", pipe, "the fit alone", bench.time(first))
