"""Fits of functions, beside RooFit and iminuit with numba-stats."""

import json
from collections.abc import Iterator

import numpy as np
import uproot
from harness import Bench, Row

_BASKET = 500_000
_FLOATING = "--signal-shape gauss --background-shape exp"
_FIXED = "--signal-shape 'gauss(mean=125, sigma=2)' --background-shape exp"
_UNBINNED = "--observable m --window 100:160"

# The peers are given starting values near the truth, and hepstat none.
_ROOFIT = """
void roofit(const char *name) {
   TFile file(name);
   RooRealVar m("m", "", 100, 160);
   RooDataSet data("data", "", m, RooFit::Import(*file.Get<TTree>("events")));
   double n = data.numEntries();
   RooRealVar mean("mean", "", 124.8, 100, 160), sigma("sigma", "", 2.1, 0.1, 60);
   RooRealVar slope("slope", "", -0.031, -1, 1);
   RooRealVar s("s", "", 0.09 * n, 0, 2 * n), b("b", "", 0.91 * n, 0, 2 * n);
   RooGaussian peak("peak", "", m, mean, sigma);
   RooExponential tail("tail", "", m, slope);
   RooAddPdf sum("sum", "", {peak, tail}, {s, b});
   sum.fitTo(data, RooFit::EvalBackend("cpu"), RooFit::PrintLevel(-1), RooFit::Offset(true));
   FILE *out = fopen("peer.txt", "w");
   fprintf(out, "%.10g", s.getVal());
   fclose(out);
}
"""
_PLANE = (
    "--observable m --observable e --window m=100:160 --window e=-0.2:0.2 "
    "--signal-shape 'gauss(of=m) * gauss(of=e)' --background-shape 'exp(of=m) * chebyshev(1, of=e)'"
)
_ROOFIT_PLANE = """
void plane(const char *name) {
   TFile file(name);
   RooRealVar m("m", "", 100, 160), e("e", "", -0.2, 0.2);
   RooDataSet data("data", "", {m, e}, RooFit::Import(*file.Get<TTree>("events")));
   double n = data.numEntries();
   RooRealVar mean("mean", "", 124.8, 100, 160), sigma("sigma", "", 2.1, 0.1, 60);
   RooRealVar shift("shift", "", 0.001, -0.2, 0.2), spread("spread", "", 0.021, 0.001, 0.4);
   RooRealVar slope("slope", "", -0.031, -1, 1), tilt("tilt", "", 0.01, -1, 1);
   RooRealVar s("s", "", 0.09 * n, 0, 2 * n), b("b", "", 0.91 * n, 0, 2 * n);
   RooGaussian peak("peak", "", m, mean, sigma), core("core", "", e, shift, spread);
   RooExponential tail("tail", "", m, slope);
   RooChebychev line("line", "", e, tilt);
   RooProdPdf signal("signal", "", peak, core), background("background", "", tail, line);
   RooAddPdf sum("sum", "", {signal, background}, {s, b});
   sum.fitTo(data, RooFit::EvalBackend("cpu"), RooFit::PrintLevel(-1), RooFit::Offset(true));
   FILE *out = fopen("peer.txt", "w");
   fprintf(out, "%.10g", s.getVal());
   fclose(out);
}
"""
_LIFETIME = (
    "--observable t --window=-6:18 --conditional error --signal-shape 'smear(decay, gauss(sigma=k*error))'"
)
_ROOFIT_LIFETIME = """
void lifetime(const char *name) {
   TFile file(name);
   RooRealVar t("t", "", -6, 18), error("error", "", 0.01, 10);
   RooDataSet data("data", "", {t, error}, RooFit::Import(*file.Get<TTree>("events")));
   RooRealVar tau("tau", "", 1.48, 0.1, 10), k("k", "", 1.08, 0.1, 10);
   RooGaussModel resolution("resolution", "", t, RooFit::RooConst(0), k, RooFit::RooConst(1), error);
   RooDecay decay("decay", "", t, tau, resolution, RooDecay::SingleSided);
   decay.fitTo(data, RooFit::ConditionalObservables(error), RooFit::EvalBackend("cpu"),
               RooFit::PrintLevel(-1), RooFit::Offset(true));
   FILE *out = fopen("peer.txt", "w");
   fprintf(out, "%.10g", tau.getVal());
   fclose(out);
}
"""
_ROOFIT_WORKSPACE = """
void workspace(int count, bool writes) {
   TString name = Form("workspace%d.root", count);
   if (writes) {
      RooWorkspace w("w");
      w.factory("CBShape::peak(m[100,160], mean[125,120,130], sigma[2,0.5,5], 1.5, 3)");
      w.factory("Exponential::tail(m, slope[-0.03,-1,0])");
      w.factory(Form("SUM::pdf(s[%g,0,1e7] * peak, b[%g,0,1e7] * tail)", 0.1 * count, 0.9 * count));
      w.import(*w.pdf("pdf")->generate(*w.var("m"), count), RooFit::Rename("data"));
      w.writeToFile(name);
      return;
   }
   auto w = TFile::Open(name)->Get<RooWorkspace>("w");
   w->pdf("pdf")->fitTo(*w->data("data"), RooFit::PrintLevel(-1), RooFit::Offset(true));
   FILE *out = fopen("peer.txt", "w");
   fprintf(out, "%.10g", w->var("s")->getVal());
   fclose(out);
}
"""
_IMINUIT = """
import sys
import numpy as np
from iminuit import Minuit, cost
from numba_stats import truncexpon, truncnorm

# Given the logarithm, iminuit skips a sort of all events in each call.
def log_density(x, s, b, mean, sigma, scale):
    density = s * truncnorm.pdf(x, 100, 160, mean, sigma) + b * truncexpon.pdf(x, 100, 160, 0, scale)
    return s + b, np.log(density)

def integral(x, s, b, mean, sigma, scale):
    return s * truncnorm.cdf(x, 100, 160, mean, sigma) + b * truncexpon.cdf(x, 100, 160, 0, scale)

if sys.argv[1].endswith(".root"):
    import uproot
    events = uproot.open(sys.argv[1])["events"]["m"].array(library="np")
    n, nll = len(events), cost.ExtendedUnbinnedNLL(events, log_density, log=True)
else:
    low, high, counts = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
    n, nll = counts.sum(), cost.ExtendedBinnedNLL(counts, np.append(low, high[-1]), integral)
fit = Minuit(nll, s=0.09 * n, b=0.91 * n, mean=124.8, sigma=2.1, scale=32)
fit.limits["s", "b", "sigma", "scale"] = (0, None)
fit.migrad().hesse()
open("peer.txt", "w").write(str(fit.values["s"]))
"""


def rows(bench: Bench) -> Iterator[Row]:
    """Unbinned, binned and χ² fits."""
    bench.write("roofit.C", _ROOFIT)
    bench.write("peer.py", _IMINUIT)
    yield from _unbinned(bench)
    yield from _two_observables(bench)
    yield from _resolution_each(bench)
    yield from _binned(bench)
    yield from _workspace(bench)


def _masses(bench: Bench, count: int) -> np.ndarray:
    """A tenth of them in a peak at 125, the rest falling from 100 to 160."""
    rng = bench.rng()
    falling = 100 - np.log1p(rng.random(count) * np.expm1(-0.03 * 60)) / 0.03
    return np.where(rng.random(count) < 0.1, rng.normal(125, 2, count), falling)


def _plane(bench: Bench, count: int) -> dict[str, np.ndarray]:
    """The same in m. In e, the peak's events are Gaussian and the rest flat."""
    rng = bench.rng()
    falling = 100 - np.log1p(rng.random(count) * np.expm1(-0.03 * 60)) / 0.03
    is_signal = rng.random(count) < 0.1
    return {
        "m": np.where(is_signal, rng.normal(125, 2, count), falling),
        "e": np.where(is_signal, rng.normal(0, 0.02, count), rng.uniform(-0.2, 0.2, count)),
    }


def _tree(bench: Bench, count: int, columns: dict[str, np.ndarray] | None = None) -> str:
    columns = columns or {"m": _masses(bench, count)}
    name = f"{count}{''.join(columns)}.root"
    with uproot.recreate(bench.folder / name, compression=None) as file:
        tree = file.mktree("events", dict.fromkeys(columns, "f8"))
        for start in range(0, count, _BASKET):
            tree.extend({key: each[start : start + _BASKET] for key, each in columns.items()})
    return name


def _beside(
    bench: Bench,
    job: str,
    ours: str,
    peer: str,
    command: str,
    faster: float | None = None,
    parameter: str = "signal_yield",
) -> Row:
    """A row, once the peer is seen to reach the same value of a parameter."""
    row = Row(job, bench.time(ours), peer, bench.time(command), faster=faster)
    found = json.loads(bench.run(f"{ours} --no-model"))["fit"]["parameters"][parameter]
    if abs(float((bench.folder / "peer.txt").read_text()) - found["value"]) > 0.05 * found["error"]:
        raise RuntimeError(f"{job}: {peer} finds another {parameter}")
    return row


def _unbinned(bench: Bench) -> Iterator[Row]:
    def fit(name: str, shapes: str = _FLOATING) -> str:
        return f"hepstat fit {name} {_UNBINNED} {shapes}"

    small, million, large = (_tree(bench, count) for count in (10_000, 1_000_000, 10_000_000))
    python = bench.peer("python")
    if python:
        # So that numba's cache is filled before anything is timed.
        bench.run(f"{python} peer.py {small}")
    yield bench.versus_startup("unbinned fit of 10,000 events", fit(small))
    peers = {
        "RooFit": bench.with_root(f"root -l -b -q 'roofit.C(\"{million}\")'"),
        "iminuit": python and f"{python} peer.py {million}",
    }
    for peer, command in peers.items():
        if command:
            yield _beside(bench, "unbinned fit of a million events", fit(million), peer, command, faster=2)
    base = bench.time(fit(million))
    job = "unbinned fit of ten million events"
    yield Row(job, bench.time(fit(large)), "a million", base, within=10, megabytes=round(10 * base.megabytes))
    voigt = fit(million, "--signal-shape 'voigt(width=0.5)' --background-shape exp")
    yield Row("the same million with voigt", bench.time(voigt), "with gauss", base)
    limit = f"hepstat limit {million} {_UNBINNED} {_FIXED} --method asymptotic"
    yield Row("unbinned limit, a million events", bench.time(limit), "our fit", base)


def _two_observables(bench: Bench) -> Iterator[Row]:
    bench.write("plane.C", _ROOFIT_PLANE)
    million, large = (_tree(bench, count, _plane(bench, count)) for count in (1_000_000, 10_000_000))
    job, ours = "a million events in two observables", f"hepstat fit {million} {_PLANE}"
    if command := bench.with_root(f"root -l -b -q 'plane.C(\"{million}\")'"):
        yield _beside(bench, job, ours, "RooFit", command, faster=3)
    base, tenfold = bench.time(ours), bench.time(f"hepstat fit {large} {_PLANE}")
    job = "ten million events in two observables"
    yield Row(job, tenfold, "a million", base, within=10, megabytes=round(10 * base.megabytes))


def _times(bench: Bench, count: int) -> dict[str, np.ndarray]:
    """A lifetime of 1.5, and errors that understate the resolution by a tenth."""
    rng = bench.rng()
    errors = rng.uniform(0.2, 1.0, count)
    return {"t": rng.exponential(1.5, count) + rng.normal(0, 1.1 * errors), "error": errors}


def _resolution_each(bench: Bench) -> Iterator[Row]:
    bench.write("lifetime.C", _ROOFIT_LIFETIME)
    million, large = (_tree(bench, count, _times(bench, count)) for count in (1_000_000, 10_000_000))
    job, ours = "a million events with a resolution each", f"hepstat fit {million} {_LIFETIME}"
    if command := bench.with_root(f"root -l -b -q 'lifetime.C(\"{million}\")'"):
        yield _beside(bench, job, ours, "RooFit", command, 3, "signal_tau")
    base, tenfold = bench.time(ours), bench.time(f"hepstat fit {large} {_LIFETIME}")
    job = "ten million events with a resolution each"
    yield Row(job, tenfold, "a million", base, within=10, megabytes=round(10 * base.megabytes))


def _binned(bench: Bench) -> Iterator[Row]:
    masses, python = _masses(bench, 100_000), bench.peer("python")
    for bins in (60, 600):
        counts, edges = np.histogram(masses, bins, (100, 160))
        table = np.column_stack([edges[:-1], edges[1:], counts])
        np.savetxt(bench.folder / f"{bins}.csv", table, "%.10g", ",", header="low,high,data", comments="")
        job, ours = f"binned fit, {bins} bins", f"hepstat fit {bins}.csv {_FLOATING}"
        if python and bins == 600:
            yield _beside(bench, job, ours, "iminuit", f"{python} peer.py {bins}.csv")
        else:
            yield bench.versus_startup(job, ours)
    yield bench.versus_startup("χ² fit, 600 bins", f"hepstat fit 600.csv {_FLOATING} --least-squares")
    yield bench.versus_startup("binned limit, 60 bins", f"hepstat limit 60.csv {_FIXED}")


def _workspace(bench: Bench) -> Iterator[Row]:
    """ROOT writes the workspaces, so these rows need it."""
    bench.write("workspace.C", _ROOFIT_WORKSPACE)
    for count in (100_000, 1_000_000):
        if not (macro := bench.with_root(f"root -l -b -q 'workspace.C({count}, true)'")):
            return
        bench.run(macro)
        peer = bench.with_root(f"root -l -b -q 'workspace.C({count}, false)'")
        job = f"fit of a RooFit workspace of {count:,} events"
        yield _beside(
            bench, job, f"hepstat fit workspace{count}.root", "RooFit", peer or "", faster=2, parameter="s"
        )
