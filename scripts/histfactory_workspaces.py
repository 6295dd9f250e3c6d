"""Write the tests' HistFactory workspaces and HS3 files, with RooFit's −ln L at random points. Needs ROOT."""

import json
import os
import random
from pathlib import Path

import ROOT

Factory = ROOT.RooStats.HistFactory
FOLDER = Path(__file__).parents[1] / "tests" / "data" / "roofit"
EDGES = [[0.0, 1.0, 3.0, 3.5], [-1.0, 0.0, 2.0], [10.0, 20.0, 50.0]]
rng = random.Random(1)


def histogram(dimensions, content, error=0.0):
    """With the contents that `content` gives for each bin's number, and a relative error."""
    axes = [
        each for edges in EDGES[:dimensions] for each in (len(edges) - 1, ROOT.std.vector["double"](edges))
    ]
    kept, arguments = axes, [each if isinstance(each, int) else each.data() for each in axes]
    made = getattr(ROOT, f"TH{len(kept) // 2}D")(f"h{rng.random()}", "", *arguments)
    for number in range(made.GetNcells()):
        if not (made.IsBinUnderflow(number) or made.IsBinOverflow(number)):
            made.SetBinContent(number, value := content(number))
            made.SetBinError(number, value * error * rng.uniform(0.5, 1.5))
    ROOT.SetOwnership(made, False)
    return made


def sample(name, dimensions, size, rates=(), shapes=(), tilt=0.15):
    made = Factory.Sample(name)
    nominal = histogram(dimensions, lambda _: round(size * rng.uniform(0.5, 1.5), 2), 0.08)
    made.SetHisto(nominal)
    for each in rates:
        made.AddOverallSys(each, round(rng.uniform(0.8, 1.02), 3), round(rng.uniform(1.05, 1.2), 3))
    for each in shapes:
        shape = Factory.HistoSys()
        shape.SetName(each)
        for give in (shape.SetHistoLow, shape.SetHistoHigh):
            give(
                histogram(
                    dimensions, lambda k: round(nominal.GetBinContent(k) * (1 + rng.uniform(-tilt, tilt)), 2)
                )
            )
        made.AddHistoSys(shape)
    return made


def with_errors(made, name, dimensions, kind):
    errors = Factory.ShapeSys()
    errors.SetName(name)
    errors.SetErrorHist(histogram(dimensions, lambda _: round(rng.uniform(0.05, 0.15), 3)))
    errors.SetConstraintType(kind)
    made.AddShapeSys(errors)
    return made


def workspace(channels, configure=lambda measurement: None):
    """`channels` has each one's dimensions, the constraint of its statistical errors, and its samples."""
    measurement = Factory.Measurement("measurement")
    measurement.SetPOI("mu")
    measurement.SetLumi(1.0)
    measurement.SetLumiRelErr(0.04)
    configure(measurement)
    for name, (dimensions, constraint, samples) in channels.items():
        channel = Factory.Channel(name)
        channel.SetStatErrorConfig(0.045, constraint)
        totals = lambda k, samples=samples: sum(each.GetHisto().GetBinContent(k) for each in samples)  # noqa: E731
        channel.SetData(
            histogram(dimensions, lambda k, totals=totals: round(totals(k) * rng.uniform(0.9, 1.1)))
        )
        for each in samples:
            channel.AddSample(each)
        measurement.AddChannel(channel)
    return Factory.HistoToWorkspaceFactoryFast.MakeCombinedModel(measurement)


def signal(dimensions):
    made = sample("signal", dimensions, 12, ["theory"], ["scale"])
    made.AddNormFactor("mu", 1, -2, 10)
    return made


def modifiers():
    top, fakes = sample("top", 1, 60, ["theory", "xsec"], ["scale", "shower"]), sample("fakes", 1, 30)
    top.AddNormFactor("k_top", 1, 0, 5)
    control = sample("top", 1, 200, ["xsec"], ["scale"])
    control.AddNormFactor("k_squared", 1, 0, 5)
    other, free = sample("other", 1, 40, ["xsec"]), sample("fakes", 1, 50)
    for each in (top, control, other):
        each.ActivateStatError()
    for each in (fakes, free):
        each.AddShapeFactor("fakes")
        each.SetNormalizeByTheory(False)
    first = [signal(1), top, fakes, with_errors(sample("z", 1, 20), "z_sr", 1, Factory.Constraint.Poisson)]
    second = [control, free, with_errors(other, "other_cr", 1, Factory.Constraint.Gaussian)]
    return workspace(
        {"SR": (1, "Poisson", first), "top_CR": (1, "Gaussian", second)},
        lambda measurement: measurement.AddPreprocessFunction("k_squared", "k_top*k_top", "k_top[1,0,5]"),
    )


def constraints():
    def configure(measurement):
        measurement.AddGammaSyst("counted", 0.1)
        measurement.AddLogNormSyst("logged", 0.2)
        measurement.AddUniformSyst("flat")

    made = workspace(
        {"SR": (1, "Poisson", [signal(1), sample("b", 1, 50, ["counted", "logged", "flat"])])}, configure
    )
    # ROOT clips this count of 100 to its default range.
    made["nom_beta_counted"].setRange(0, 400)
    made["nom_beta_counted"].setVal(100)
    return made


def several_observables():
    channels = {}
    for dimensions in (2, 3):
        background = sample("b", dimensions, 50, ["xsec"], ["scale"])
        background.ActivateStatError()
        errors = with_errors(
            sample("z", dimensions, 20), f"z{dimensions}", dimensions, Factory.Constraint.Poisson
        )
        channels[f"in{dimensions}"] = (dimensions, "Poisson", [signal(dimensions), background, errors])
    return workspace(channels)


def codes():
    """A sample for each code, one that mixes them, and one that reaches its floor."""
    every = {f"code{code}": (code, code) for code in (0, 1, 2, 4, 5, 6)} | {"mixed": (1, 0), "floor": (4, 4)}
    samples = [
        sample(name, 1, 30, ["a", "b"], ["b", "c"], 0.9 if name == "floor" else 0.15) for name in every
    ]
    samples[-1].AddOverallSys("d", 0.0, 1.5)
    made = workspace({"SR": (1, "Poisson", [signal(1), *samples])})
    for name, pair in every.items():
        for node, parameters in ((f"{name}_SR_epsilon", "ab"), (f"{name}_SR_Hist_alpha", "bc")):
            for parameter, code in zip(parameters, pair, strict=True):
                if code != 6 or "epsilon" not in node:
                    made[node].setInterpCode(made[f"alpha_{parameter}"], code)
    return made


def edited():
    """As tools that combine workspaces leave them: renamed, with tied parameters, sums and formulas."""
    background = sample("b", 1, 50, ["xsec", "twin"], ["scale", "shower"])
    background.ActivateStatError()
    first = workspace({"SR": (1, "Poisson", [signal(1), background, sample("c", 1, 20), sample("d", 1, 9)])})
    made = ROOT.RooWorkspace("combined")
    made.Import(
        first["model_SR"], ROOT.RooFit.RenameAllNodes("run2"), ROOT.RooFit.RenameVariable("obs_x_SR", "x")
    )
    templates = ROOT.RooArgList(*(made[f"{name}_SR_Hist_alphanominal_run2"] for name in "cd"))
    weights = ROOT.RooArgList(made["mu"], made.factory("expr::rest('1 + 0.1 * alpha_xsec', alpha_xsec)"))
    made.Import(ROOT.RooRealSumFunc("both", "", templates, weights), ROOT.RooFit.RecycleConflictNodes())
    made.factory(
        "prod::tilted(d_SR_Hist_alphanominal_run2, expr::tilt('1 + slope * x', x, slope[0.1,-0.2,1]))"
    )
    made.factory("prod::scaled(c_SR_scaleFactors_run2, alpha_xsec, alpha_xsec, 0.1)")
    changes = "c_SR_Hist_alphanominal_run2=both, d_SR_Hist_alphanominal_run2=tilted"
    made.factory(
        f"EDIT::model(model_SR_run2, {changes}, c_SR_scaleFactors_run2=scaled, alpha_twin=alpha_xsec)"
    )
    data = ROOT.RooDataSet("obsData", "", {made["x"]}, WeightVar="weight")
    for centre, count in zip((0.5, 2.0, 3.25), (80, 95, 70), strict=True):
        made["x"].setVal(centre)
        data.add({made["x"]}, count)
    made.Import(data)
    config = ROOT.RooStats.ModelConfig("ModelConfig", made)
    config.SetPdf("model")
    config.SetParametersOfInterest("mu")
    config.SetGlobalObservables(made.allVars().selectByName("nom*"))
    made.Import(config)
    return made


def with_function():
    """Templates in one channel, and events in another."""
    made = workspace({"SR": (1, "Poisson", [signal(1), sample("b", 1, 50, ["xsec"])])})
    made.factory("Gaussian::peak(m[0,10], mass[5,4,6], 0.5)")
    made.factory(
        "SUM::spectrum(prod::n_peak(mu, 20)*peak, n_flat[60,0,500]*Exponential::fall(m, slope[-0.2,-1,0]))"
    )
    made.factory("SIMUL::both(part[SR=0,mass=1], SR=model_SR, mass=spectrum)")
    # With this attribute, RooFit would take each event for a bin.
    made["SR_model"].setAttribute("BinnedLikelihood", False)
    x, columns = made["obs_x_SR"], ROOT.RooArgSet(made["obs_x_SR"], made["m"], made["part"])
    data = ROOT.RooDataSet("events", "", columns)
    for label, variable, count in (("SR", x, 190), ("mass", made["m"], 80)):
        made["part"].setLabel(label)
        for _ in range(count):
            variable.setVal(rng.uniform(variable.getMin(), variable.getMax()))
            data.add(columns)
    made.Import(data)
    made["ModelConfig"].SetPdf(made["both"])
    made["ModelConfig"].SetObservables(columns)
    return made


FUNCTIONS = [
    "Gaussian::gauss(x[1,9], mean[5,3,7], sum::width(0.5, extra[1,0.1,3]))",
    "Exponential::fall(x, slope[-0.2,-1,0])",
    "Polynomial::power(x, {a1[0.1,0,1], a2[0.02,0,1]})",
    "Chebychev::chebyshev(x, {c1[0.3,-1,1], c2[-0.2,-1,1]})",
    "Bernstein::bernstein(x, {1, b1[2,0,9], b2[0.5,0,9]})",
    "ArgusBG::argus(x, 9.5, curvature[-2,-9,0], 0.5)",
    "CBShape::ball(x, mean, width, tail[1,0.2,3], 3)",
    "CrystalBall::balls(x, mean, extra, width, tail, 3, 1.5, 4)",
    "BifurGauss::split(x, mean, extra, width)",
    "Lognormal::logged(x, mean, k[1.6,1.1,3])",
    "Landau::landau(x, mean, extra)",
    "Gamma::gamma(x, order[2,1,5], width, 0)",
    "EXPR::written('1/2 + 1 + sin(x * a1)^2 + (x > 5 ? a2 : 0)', x, a1, a2)",
    "SUM::mixed(share[0.4,0,1] * gauss, Uniform::flat(x))",
    "SUM::counted(prod::n_peak(mu[1,0,9], efficiency[0.8,0,2], 10) * gauss, n_fall[15,0,99] * fall)",
    "ExtendPdf::extended(power, expr::n_power('n_fall * sqrt(k)', n_fall, k))",
    "Decay::decay(t[-2,8], tau[1.5,0.5,3], GaussModel::smear(t, bias[0.1], blur[0.4,0.1,1]), SingleSided)",
    "PROD::plane(gauss, Exponential::other(y[0,4], slope))",
    "PROD::measured(counted, Gaussian::known(seen[0.8], efficiency, 0.1))",
]


def functions():
    """A channel for each of the types of distribution that ROOT exports."""
    made = ROOT.RooWorkspace("w")
    pdfs = [made.factory(each) for each in FUNCTIONS]
    made.factory(
        "SIMUL::every(kind[{}], {})".format(
            *(", ".join(form.format(p.GetName()) for p in pdfs) for form in ("{0}_bin", "{0}_bin={0}"))
        )
    )
    columns = ROOT.RooArgSet(*(made[name] for name in ("x", "y", "t", "kind")))
    data = ROOT.RooDataSet("events", "", columns)
    for pdf in pdfs * 12:
        made["kind"].setLabel(f"{pdf.GetName()}_bin")
        for name in "xyt":
            made[name].setVal(round(rng.uniform(max(made[name].getMin(), -0.5), made[name].getMax()), 3))
        data.add(columns)
    made.Import(data)
    config = ROOT.RooStats.ModelConfig("ModelConfig", made)
    config.SetPdf("every")
    config.SetParametersOfInterest("mu")
    config.SetObservables(columns)
    config.SetGlobalObservables("seen")
    made.Import(config)
    return made


def reference(made, data):
    """−ln L at the start, and at points around it."""
    config = made["ModelConfig"]
    fixed = config.GetGlobalObservables() or ROOT.RooArgSet()
    nll = config.GetPdf().createNLL(made[data], GlobalObservables=fixed)
    free = [each for each in config.GetPdf().getParameters(made[data]) if not each.isConstant()]
    starts, points = [each.getVal() for each in free], []
    for number in range(6):
        for each, start in zip(free, starts, strict=True):
            moved = start + (
                rng.uniform(-2, 2) if each.GetName().startswith("alpha") else start * rng.uniform(-0.1, 0.1)
            )
            each.setVal(round(moved, 4) if number else start)
        points.append({"values": [each.getVal() for each in free], "nll": nll.getVal()})
    for each, start in zip(free, starts, strict=True):
        each.setVal(start)
    return {"data": data, "names": [each.GetName() for each in free], "points": points}


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.WARNING)
    ROOT.TH1.AddDirectory(False)
    ROOT.RooRandom.randomGenerator().SetSeed(1)
    # A ROOT file keeps the name that it was opened under.
    os.chdir(FOLDER)
    references = {}
    for make in (modifiers, constraints, several_observables, codes, with_function, functions, edited):
        made, name = make(), "histfactory-" * (make is not functions) + make.__name__.replace("_", "-")
        if make is not functions:
            made.writeToFile(f"{name}.root")
        if make in (modifiers, several_observables, functions):
            text = ROOT.RooJSONFactoryWSTool(made).exportJSONtoString()
            Path(f"{name}.hs3.json").write_text(json.dumps(json.loads(str(text))) + "\n")
        references[name] = reference(made, "obsData" if make not in (with_function, functions) else "events")
    Path("histfactory-references.json").write_text(json.dumps(references) + "\n")


if __name__ == "__main__":
    main()
