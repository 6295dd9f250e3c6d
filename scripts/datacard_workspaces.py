"""Write the workspaces and cards that the tests of datacards read, with Combine's −ln L for each card.

It needs ROOT and CMS Combine (its library and its Python package), and writes tests/data/roofit/cards.root
and cards.json. Each card goes through text2workspace, whose model is then evaluated at random points.
"""

import json
import math
import os
import random
import sys
from array import array
from io import StringIO
from optparse import OptionParser
from pathlib import Path

import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")

from HiggsAnalysis.CombinedLimit.DatacardParser import addDatacardParserOptions, parseCard  # noqa: E402
from HiggsAnalysis.CombinedLimit.PhysicsModel import defaultModel  # noqa: E402
from HiggsAnalysis.CombinedLimit.ShapeTools import ShapeBuilder  # noqa: E402

FILE, MASS = "cards.root", 124.3
EDGES = [100.0, 110.0, 118.0, 124.0, 130.0, 160.0]
KEPT = []

# Each is a background beside a Gaussian signal.
CLASSES = {
    "double_cb": "RooDoubleCB::{}(m, dm[128,100,160], dw[6,1,20], a1[1,0.1,5], n1[3,1,9], "
    "a2[1.4,0.1,5], n2[2,1,9])",
    "double_cb_fast": "RooDoubleCBFast::{}(m, dm, dw, a1, n1, a2, n2)",
    "rotated_cb": "RooCB::{}(m, dm, dw, a2, n1, angle[0.1,-1,1])",
    "gauss_exp": "GaussExp::{}(m, dm, gw[15,1,30], a1)",
    "fermi": "RooFermi::{}(m, dm, gw)",
    "rel_bw": "RooRelBW::{}(m, dm, gw, a1)",
    "levelled": "RooLevelledExp::{}(m, gw, a1, lm[90,50,95], angle)",
    "mod_z": "RooModZPdf::{}(m, za[0.03,-1,1], zb[-0.0001,-1,1], zc[1.2,0,5])",
    "power": "RooPower::{}(m, p1[-3,-9,0])",
    "gg_zz": "RooggZZPdf_v2::{}(m, dm, gw, 40, a1, 90, 20, 30, a2, 60, 0.5)",
    "qq_zz": "RooqqZZPdf_v2::{}(m, dm, gw, 40, a1, 90, 20, 30, a2, 60, 0.5, 140, 9, 50, n1)",
}
# The factory cannot make these, which end in a flag.
WITH_OFFSET = {
    "plain_exp": ("RooExpPdf", "e1[-0.02,-1,0]"),
    "two_exps": ("RooSumTwoExpPdf", "e2[-0.02,-1,0] e3[-0.1,-1,0] frac[0.6,0,1]"),
    "power_law": ("RooPowerLawPdf", "p2[-0.5,-9,0]"),
    "two_powers": ("RooSumTwoPowerLawPdf", "p3[-0.5,-9,0] p4[-3,-9,0] share[0.6,0,1]"),
}


def card(shapes: str, columns: str, lines: str = "") -> str:
    """`columns` are CHANNEL:PROCESS:RATE, with the processes "sig…" as signals."""
    rows = list(zip(*(each.split(":") for each in columns.split()), strict=True))
    names, channels = list(dict.fromkeys(rows[1])), list(dict.fromkeys(rows[0]))
    numbers = [
        str(-names.index(each) if each.startswith("sig") else 1 + names.index(each)) for each in rows[1]
    ]
    sources = [
        f"shapes {each.replace(' w', f' {FILE} w', 1).replace(' v:', f' {FILE} v:', 1)}"
        for each in shapes.split("; ")
    ]
    observed = [str(7 if name == "count" else -1) for name in channels]
    table = [["bin", *channels], ["observation", *observed], ["bin", *rows[0]], ["process", *rows[1]]]
    table += [["process", *numbers], ["rate", *rows[2]]]
    return "\n".join(["imax *", "jmax *", "kmax *", *sources, *map(" ".join, table), *lines.split("; ")])


BINNED, EVENTS = (
    "data_obs * w:binned; * * w:$PROCESS w:$PROCESS_$SYSTEMATIC",
    "data_obs * w:events; * * w:$PROCESS",
)
COARSE = "data_obs * w:coarse; * * w:$PROCESS w:$PROCESS_$SYSTEMATIC"
CARDS = {
    name: card(BINNED, f"a:sig:20 a:{name}:280")
    for name in (*CLASSES, *WITH_OFFSET, "bernstein_fast", "mod_z_polynomial", "spline_pdf")
} | {
    "rate lines": card(
        EVENTS,
        "a:sig:20 a:bkg:1 a:power:9",
        "lumi lnN 1.1 - 0.9/1.2; flat lnU - - 1.3; side gmN 18 - - 0.5; cut trG 0.1 - -; "
        "bkg_norm flatParam; k rateParam a power 1.1 [0,3]; "
        "kk rateParam a sig sqrt(@0*@1) k,shift; shift param 1 -0.1/+0.3 [0.5,2]",
    ),
    "splines": card(BINNED, "a:sig_spline:1 a:sig_akima:1 a:bkg:1", "scale param 0 0.01; res lnN 1.05 - -"),
    "renamed": card(
        EVENTS, "a:sig:20 a:bkg:1", "shift param 1 0.2; lumi lnN 1.1 -; nuisance edit rename shift jes"
    ),
    "imports": card(
        EVENTS,
        "a:sig:20 a:bkg:1",
        f"ratio rateParam a sig {FILE}:v; shift extArg {FILE}:v; lumi lnN 1.1 -; u extArg 0.5 [0,1]; "
        "twice rateParam a bkg 2*@0*@1 u,ratio",
    ),
    "morphed pdf": card(BINNED, "a:sig:20 a:bkg:1", "tilt shape - 1; bend shape - 0.5; maybe shape? 1.2 -"),
    "morphed histogram among pdfs": card(BINNED, "a:sig_hist:-1 a:bkg:1", "jes shape 0.5 -"),
    "log-morphed histogram among pdfs": card(BINNED, "a:sig_hist:-1 a:bkg:1", "jes shapeN 1 -"),
    "histogram pdf": card(BINNED, "a:sig_hist:-1 a:hist_pdf:2", "jes shape 1 1"),
    "histograms and events": card(EVENTS, "a:sig_hist:-1 a:hist_pdf:2"),
    "parametric histogram": card(COARSE, "a:sig_coarse:-1 a:steps:1", "lumi lnN 1.1 1.02"),
    "parametric histogram with another norm": card(COARSE, "a:sig_coarse:-1 a:other_steps:2"),
    "morphed parametric histogram": card(COARSE, "a:sig_coarse:-1 a:steps:1", "tilt shape - 1"),
    "parametric histogram among pdfs": card(BINNED, "a:sig:20 a:steps:1"),
    "step function": card(COARSE, "a:sig_coarse:-1 a:stairs:1"),
    "averaged over bins": card(COARSE, "a:sig_coarse:-1 a:averaged:280"),
    "envelope": card(BINNED, "a:sig:20 a:choice:280", "index discrete"),
    "two observables": card("data_obs * w:plane; * * w:$PROCESS", "a:sig_2d:20 a:bkg_2d:1"),
    "three kinds of channel": card(
        "* count FAKE; data_obs a w:events; data_obs b w:coarse; data_obs c v:binned; * c v:$PROCESS; "
        "sig b w:sig_coarse; bkg b w:steps; * a w:$PROCESS",
        "count:sig:2 count:bkg:5 a:sig:20 a:bkg:1 b:sig:-1 b:bkg:1 c:sig:9 c:bkg:1",
        "lumi lnN 1.1 - 1.1 - 1.1 - 1.2 -; shift param 1 0.1; top rateParam count bkg 1",
    ),
}


def add(workspace, thing):
    KEPT.append(thing)
    workspace.Import(thing, ROOT.RooFit.RecycleConflictNodes()) if thing.InheritsFrom(
        "RooAbsArg"
    ) else workspace.Import(thing)
    return workspace.obj(thing.GetName())


def histogram(workspace, name, contents, edges=None):
    edges = edges or [100 + 60 * k / len(contents) for k in range(len(contents) + 1)]
    plain = ROOT.TH1D(name, "", len(contents), array("d", edges))
    for number, content in enumerate(contents, 1):
        plain.SetBinContent(number, content)
    # Importing a TH1 changes the bins of the variable, so it gets a copy.
    KEPT.append(variable := ROOT.RooRealVar(workspace["m"]))
    add(workspace, ROOT.RooDataHist(name, "", [variable], plain))


def workspaces():
    w, v = ROOT.RooWorkspace("w"), ROOT.RooWorkspace("v")
    for each, width in ((w, 2), (v, 3)):
        each.factory("m[100,160]").setBins(30)
        each.factory(f"Gaussian::sig(m, expr::peak('@0+@1', MH[125], shift[1,0,3]), {width})")
        each.factory("Exponential::bkg(m, slope[-0.03,-1,0])")
        each.factory(f"Gaussian::line(m, place[{101 + 10 * width}], 2)")
        each.factory("bkg_norm[280,0,1000]")
        histogram(
            each, "binned", [max(round(random.gauss(20 * math.exp(-0.06 * k), 2)), 1) for k in range(30)]
        )
    v.factory("expr::ratio('@0/@1', top[1.2,0,3], bottom[1.1,1,3])")
    w.factory("ExtendPdf::extended(bkg, 5)")
    m = w["m"]
    add(w, w["bkg"].generate(m, 150, ROOT.RooFit.Name("events")))
    for name, text in CLASSES.items():
        assert w.factory(text.format(name)), name
    for name, (kind, arguments) in WITH_OFFSET.items():
        add(w, getattr(ROOT, kind)(name, "", m, *map(w.factory, arguments.split()), True))
    coefficients = ROOT.RooArgList(w.factory("b1[0.7,0,5]"), w.factory("b2[0.2,0,5]"))
    add(w, ROOT.RooBernsteinFast[2]("bernstein_fast", "", m, coefficients))
    add(w, ROOT.RooModZPdf("mod_z_polynomial", "", m, w["za"], w["zb"], w["zc"], coefficients))

    def spline(name, variable, low, step, values, kind):
        places = array("d", (low + step * (k + 0.2 * (k % 2)) for k in range(len(values))))
        add(w, ROOT.RooSpline1D(name, "", w[variable], len(values), places, array("d", values), kind))

    spline("table", "m", 100, 10, [9, 7, 6.5, 4, 3.8, 2, 1.9], "CSPLINE")
    w.factory("EXPR::spline_pdf('@0', table)")
    spline("rate", "MH", 120, 0.05, [20 + math.sin(k / 9) for k in range(200)], "CSPLINE")
    spline("width", "MH", 120, 2, [2, 2.1, 2.5, 2.6], "LINEAR")
    spline("other_rate", "MH", 120, 1.5, [3, 4, 4.5, 7, 7.2, 9, 8], "AKIMA")
    w.factory("Gaussian::sig_spline(m, expr::scaled('@0*(1+@1)', MH, scale[0]), width)")
    w.factory("Gaussian::sig_akima(m, scaled, expr::smeared('3+0.2*@0', res[0,-7,7]))")
    w.factory("prod::sig_spline_norm(rate, AsymPow::asymmetric(0.8, 1.1, res))")
    add(w, factors := ROOT.ProcessNormalization("unused", "", 0.5))
    factors.addLogNormal(1.2, w["res"])
    factors.addAsymmLogNormal(0.7, 1.2, w["scale"])
    factors.addOtherFactor(w["other_rate"])
    factors.SetName("sig_akima_norm")
    add(w, factors)

    for name, change in (("tiltUp", 0.001), ("tiltDown", -0.002), ("bendUp", -0.001), ("bendDown", 0.0005)):
        w.factory(f"Exponential::bkg_{name}(m, sum::slope_{name}(slope, {change}))")
    for suffix, mean, size in (("", 12, 4), ("_jesUp", 13, 4.4), ("_jesDown", 11.5, 3.9)):
        histogram(w, f"sig_hist{suffix}", [0.3 + size * math.exp(-((k - mean) ** 2) / 18) for k in range(30)])
        histogram(w, f"falling{suffix}", [size * math.exp(-k / mean) for k in range(30)])
        w.factory(f"HistPdf::hist_pdf{suffix}(m, falling{suffix})")
    w.factory("hist_pdf_norm[140,0,500]")

    like = ROOT.TH1D("like", "", len(EDGES) - 1, array("d", EDGES))
    # This names a range of m for each bin, which the data's variable must have too.
    add(w, ROOT.RooParametricShapeBinPdf("averaged", "", w["bkg"], m, ROOT.RooArgList(w["slope"]), like))
    histogram(w, "coarse", [95, 60, 41, 37, 70], EDGES)
    histogram(w, "sig_coarse", [1, 2, 9, 8, 1], EDGES)
    histogram(w, "steps_tiltUp", [99, 62, 40, 33, 60], EDGES)
    histogram(w, "steps_tiltDown", [85, 55, 38, 35, 66], EDGES)
    bins = [
        "s0[90,0,200]",
        "s1[58,0,200]",
        "expr::s2('0.4*@0*@1', s0, tf[1,0,2])",
        "prod::s3(s1, tf, 0.6)",
        "s4[63]",
    ]
    bins = ROOT.RooArgList(*map(w.factory, bins))
    for name in ("steps", "other_steps"):
        add(w, ROOT.RooParametricHist(name, "", m, bins, like))
    add(w, ROOT.RooAddition("steps_norm", "", bins))
    w.factory("other_steps_norm[140,0,500]")
    heights = ROOT.RooArgList(*(w.factory(f"h{k}[{h},0,1]") for k, h in enumerate([0.03, 0.025, 0.02, 0.02])))
    limits = ROOT.TArrayD(len(EDGES), array("d", EDGES))
    add(w, ROOT.RooParametricStepFunction("stairs", "", m, heights, limits, len(EDGES) - 1))
    w.factory("stairs_norm[280,0,500]")

    members = ROOT.RooArgList(w["bkg"], w["two_exps"], w["bernstein_fast"])
    choice = ROOT.RooMultiPdf("choice", "", index := ROOT.RooCategory("index", ""), members)
    choice.setCorrectionFactor(0.7)
    KEPT.append(index)
    add(w, choice)
    w.factory("PROD::sig_2d(sig, Gaussian::narrow(y[0,4], 1, spread[0.7,0.1,3]))")
    w.factory("PROD::bkg_2d(bkg, Exponential::along(y, rise[0.2,-1,1]))")
    w.factory("bkg_2d_norm[90,0,500]")
    add(w, w["bkg_2d"].generate({m, w["y"]}, 100, ROOT.RooFit.Name("plane")))
    return w, v


def minus_log_likelihood(parts, constraints):
    """What Combine's CachingAddNLL sums, up to a constant."""
    total = -sum(math.log(each.getVal()) for each in constraints)
    for pdf, data in parts:
        observables, pairs = pdf.getObservables(data), list(zip(pdf.coefList(), pdf.pdfList(), strict=True))
        total += sum(
            c.getVal() + (p.getCorrection() if p.ClassName() == "RooMultiPdf" else 0) for c, p in pairs
        )
        for row in range(data.numEntries()):
            observables.assign(data.get(row))
            total -= data.weight() * math.log(sum(c.getVal() * p.getVal(observables) for c, p in pairs))
    return total


def reference(text):
    """The floating parameters with their ranges, and −ln L at some points."""
    addDatacardParserOptions(parser := OptionParser())
    options = parser.parse_args(
        ["-m", str(MASS), "--no-optimize-pdfs", "--optimize-simpdf-constraints=lhchcg"]
    )[0]
    options.fileName, options.removeMultiPdf = "card.txt", False
    parsed = parseCard(StringIO(text), options)
    KEPT.append(builder := ShapeBuilder(parsed, options))
    builder.doModelConfigs = lambda: None
    builder.setPhysics(defaultModel)
    builder.doModel()
    w, data = builder.out, builder.out.data("data_obs")
    parts = [
        (
            w.pdf(f"pdf_bin{name}_nuis") or w.pdf(f"pdf_bin{name}"),
            data.reduce(ROOT.RooFit.Cut(f"CMS_channel=={k}")),
        )
        for k, name in enumerate(parsed.bins)
    ]
    constraints = [w.pdf(f"{name}_Pdf") for name in dict.fromkeys(each[0] for each in parsed.systs)]
    w.pdf("model_s").leafNodeServerList(leaves := ROOT.RooArgSet())
    free = [each for each in leaves if each.ClassName() == "RooRealVar" and not each.isConstant()]
    starts = {each: each.getVal() for each in free if not data.get().find(each.GetName())}
    points = []
    for number in range(5):
        for each, start in starts.items():
            step = each.getError() or 0.04 * abs(start) or 0.6
            each.setVal(
                min(max(start + step * random.gauss(0, 1) * bool(number), each.getMin()), each.getMax())
            )
        values = {each.GetName(): each.getVal() for each in starts}
        for name in parsed.discretes:
            values[name] = number % w.cat(name).size()
            w.cat(name).setIndex(values[name])
        points.append([*values.values(), minus_log_likelihood(parts, constraints)])
    return {"card": text, "names": list(values), "points": points}


def main():
    os.chdir(Path(__file__).parents[1] / "tests/data/roofit")
    random.seed(1)
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-10)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-30)
    made = workspaces()
    with ROOT.TFile(FILE, "RECREATE"):
        for each in made:
            each.Write()
    rows = [f"{json.dumps(name)}: {json.dumps(reference(text))}" for name, text in CARDS.items()]
    Path("cards.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    sys.stdout.flush()
    # ROOT can crash as it deletes the workspaces.
    os._exit(0)


main()
