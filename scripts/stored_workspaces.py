"""Write tests/data/roofit/stored.root, with each way in which RooFit stores something. Needs ROOT."""

import os
from array import array
from pathlib import Path

import ROOT

CHAIN = 600
EVENTS = [(1.0, -0.5, "ee", 2.0), (2.5, 0.25, "mumu", 0.5), (9.0, 0.75, "ee", -1.0)]
USER_CLASS = """
class UserPdf : public RooAbsPdf {
public:
  UserPdf() {}
  UserPdf(const char* name, RooAbsReal& x, const RooArgList& all)
    : RooAbsPdf(name, name), mass("!m", "", this, x), terms("!t", "", this) { terms.add(all); }
  UserPdf(const UserPdf& other, const char* name = nullptr)
    : RooAbsPdf(other, name), mass("!m", this, other.mass), terms("!t", this, other.terms) {}
  TObject* clone(const char* name) const override { return new UserPdf(*this, name); }
  double evaluate() const override { return 1; }
  RooRealProxy mass;
  RooListProxy terms;
  int order = 3;
  double knots[3] = {1, 2, 4};
  std::string note = "free text";
  std::vector<std::vector<double>> table = {{1, 2}, {3}};
  std::map<std::string, double> named = {{"a", 1.5}, {"b", -2}};
  std::vector<bool> switches = {true, false};
  Double32_t rough = 0.5;
  ClassDefInlineOverride(UserPdf, 1)
};
"""


def events(name, variables, **options):
    x, y, mode = variables
    made = ROOT.RooDataSet(name, "Some e-vents", variables, **options)
    for x_value, y_value, label, weight in EVENTS:
        x.setVal(x_value), y.setVal(y_value), mode.setLabel(label)
        made.add(variables, weight if options else 1.0)
    return made


def datasets(workspace):
    variables = x, y, mode = [workspace[name] for name in ("x", "y", "mode")]
    plain, weighted = events("plain", variables), events("weighted", variables, WeightVar="w")
    plain.setGlobalObservables([workspace["nominal"]])
    in_tree = events("in_tree", variables, WeightVar="w")
    in_tree.convertToTreeStore()
    parts = {label: ROOT.RooDataSet(label, "", [x], WeightVar="w") for label in ("ee", "mumu")}
    for x_value, _, label, weight in EVENTS:
        x.setVal(x_value), parts[label].add([x], weight)
    weight = ROOT.RooRealVar("w", "", 1)
    linked = ROOT.RooDataSet("linked", "", [x, weight], Index=mode, Link=parts, WeightVar="w")
    # Without a weight of its own, a copy loses those of its parts.
    lossy = ROOT.RooDataSet("lossy", "", [x], Index=mode, Link=parts).Clone()
    binned = ROOT.RooDataHist("binned", "", [x, mode, y], weighted)
    return [plain, weighted, in_tree, linked, binned], lossy, parts


def model():
    workspace = ROOT.RooWorkspace("w", "A title")
    for text in (
        "Gaussian::peak(x[0,10], mean[5,4,6], width[0.5,0.1,1])",
        "Exponential::fall(x, slope[-0.2,-2,0])",
        "SUM::sum(n_peak[1,0,50]*peak, n_fall[2,0,50]*fall)",
        "Gaussian::constraint(nominal[5.1], mean, 0.2)",
        "PROD::constrained(sum, constraint)",
        "Gaussian::moving(y[-1,1], x, 20)",
        "PROD::plane(moving|x, fall)",
        "SIMUL::both(mode[mumu=-1,ee=7], ee=sum, mumu=fall)",
    ):
        workspace.factory(text)
    x, y, mean = (workspace[name] for name in ("x", "y", "mean"))
    workspace["width"].setConstant()
    x.setBinning(ROOT.RooBinning(2, array("d", [0, 2, 10]))), x.setUnit("GeV"), y.setBins(2)
    x.setRange("window", 4, 6), workspace["mode"].setRange("light", "ee")
    mean.setError(0.25), mean.setAsymError(-0.2, 0.3)
    workspace["sum"].setAttribute("Marked"), workspace["sum"].setStringAttribute("colour", "red")
    bounded = ROOT.RooRealVar("bounded", "", 0, -1, 1)
    bounded.setRange(workspace["slope"], mean)
    covariance = ROOT.TMatrixDSym(2, array("d", [4, 1, 1, 9]))
    pair, centres = [mean, workspace["slope"]], [workspace["nominal"], workspace["width"]]
    ROOT.gInterpreter.Declare(USER_CLASS)
    for each in (bounded, ROOT.RooMultiVarGaussian("pair", "", pair, centres, covariance)):
        workspace.Import(each, Silence=True)
    workspace.Import(ROOT.UserPdf("user", x, pair), Silence=True)
    config = ROOT.RooStats.ModelConfig("config", workspace)
    config.SetPdf("constrained"), config.SetObservables("x"), config.SetParametersOfInterest("n_peak")
    config.SetNuisanceParameters("mean,slope"), config.SetGlobalObservables("nominal")
    config.SetSnapshot([workspace["n_peak"]])
    workspace.Import(config)
    mean.setVal(4.5), mean.setConstant(), workspace.saveSnapshot("moved", "mean")
    mean.setVal(5), mean.setConstant(False)
    workspace.Import(ROOT.TH1D("note", "", 1, 0, 1))
    return workspace


def chain():
    """Its objects nest thousands of frames deep."""
    workspace = ROOT.RooWorkspace("chain")
    nodes = [ROOT.RooRealVar("link0", "", 1)]
    for number in range(1, CHAIN):
        nodes.append(ROOT.RooProduct(f"link{number}", "", [nodes[-1]]))
    workspace.Import(nodes[-1], Silence=True)
    return workspace, nodes


os.chdir(Path(__file__).parents[1] / "tests" / "data" / "roofit")
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.WARNING)
first, (second, _links) = model(), chain()
made, lossy, _parts = datasets(first)
for data in made:
    first.Import(data)
# LZMA, which makes the smallest file.
with ROOT.TFile("stored.root", "RECREATE", "", 209) as file:
    first.Write(), second.Write(), made[1].Write("loose"), made[4].Write("loose_bins"), lossy.Write()
os._exit(0)
