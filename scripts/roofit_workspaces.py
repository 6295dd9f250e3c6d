"""Write a small workspace for each RooFit class that is read, and RooFit's −ln L at random parameter values.

It needs ROOT, and writes tests/data/roofit/classes.root and classes.json, and examples/data/workspace.root.
"""

import json
import os
import random
from array import array
from pathlib import Path

import ROOT

FOLDER = Path(__file__).parent.parent / "tests" / "data" / "roofit"
EVENTS, POINTS = 60, 4

X, Y, TIME = "x[0,10]", "y[1,3]", "t[-1,8]"
PEAK = "Gaussian::peak(x,m[5,4,6],s[1,0.7,1.4])"
SLOPE = "Exponential::slope(x,c[-0.2,-0.4,-0.1])"
YIELDS = "SUM::main(ns[25,10,40]*peak,nb[35,20,50]*slope)"
RESOLUTION = "GaussModel::resolution(t,bias[0,-0.1,0.1],s[0.3,0.2,0.5])"
TAU = "tau[1.5,1,2]"
TAGGED = [
    "t[-3,8]",
    RESOLUTION,
    TAU,
    "dm[0.5,0.4,0.9]",
    "w[0.1,0,0.3]",
    "dw[0.05,0,0.1]",
    "tag[B0=1,B0bar=-1]",
]


def constrained(*commands):
    """A peak over a slope, with the constraint `extra`, whose global observables start with g."""
    return [X, PEAK, SLOPE, YIELDS, *commands, "PROD::pdf(main,extra)"]


def histogram(w, name, *axes, edges=None):
    """A RooDataHist of uneven contents, in bins of its own."""
    variables = [ROOT.RooRealVar(w[each], each) for each in axes]
    for number, each in enumerate(variables):
        each.setBins(8 - 4 * number)
    if edges:
        variables[0].setBinning(ROOT.RooBinning(len(edges) - 1, array("d", edges)))
    data = ROOT.RooDataHist(name, "", variables)
    for number in range(data.numEntries()):
        data.set(number, random.uniform(2, 9), 1)
    return data


def tabulated(kind, name, *axes, order=0, edges=None):
    def add(w):
        data = histogram(w, f"{name}_bins", *axes, edges=edges)
        w.Import(getattr(ROOT, kind)(name, "", [w[each] for each in axes], data, order))

    return add


def made(build):
    return lambda w: w.Import(build(w), RecycleConflictNodes=True)


def kernel(w):
    events = w["peak"].generate([w["x"]], 30)
    w.Import(ROOT.RooKeysPdf("keys", "", w["x"], events, ROOT.RooKeysPdf.MirrorBoth))


def correlated(name, variables, means):
    def add(w):
        matrix = ROOT.TMatrixDSym(2)
        matrix[0][0], matrix[1][1], matrix[0][1], matrix[1][0] = 0.3, 0.04, 0.05, 0.05
        pdf = ROOT.RooMultiVarGaussian(
            name, "", *(ROOT.RooArgList(*(w[k] for k in e)) for e in (variables, means)), matrix
        )
        w.Import(pdf, RecycleConflictNodes=True)

    return add


def interpolation(w):
    own = ROOT.RooStats.HistFactory.FlexibleInterpVar(
        "rate", "", [w["a"], w["b"]], 1.0, [0.8, 0.9], [1.3, 1.05]
    )
    own.setInterpCode(w["a"], 4)
    own.setInterpCode(w["b"], 0)
    w.Import(own)


def steps(w):
    limits = ROOT.TArrayD(4, array("d", [0, 2, 7, 10]))
    w.Import(ROOT.RooParametricStepFunction("pdf", "", w["x"], [w["h0"], w["h1"]], limits, 3))


def added_models(w):
    w.Import(ROOT.RooAddModel("both", "", [w["resolution"], w["wide"]], [w["f"]]), RecycleConflictNodes=True)


def envelope(w):
    index = ROOT.RooCategory("index", "")
    pdf = ROOT.RooMultiPdf("either", "", index, [w["slope"], w["line"]])
    index.setIndex(1)
    index.setConstant()
    w.Import(pdf, RecycleConflictNodes=True)


def part_of_x(w):
    w["x"].setRange("part", 2, 8)


def fine_grid(w):
    w["x"].setBins(20000, "cache")


def with_buffer(w):
    w["pdf"].setBufferFraction(1.0)


CASES = {
    "gaussian": [X, PEAK.replace("peak", "pdf")],
    "gaussian_swapped": [X, "Gaussian::pdf(m[5,4,6],x,s[1,0.7,1.4])"],
    "gaussian_of_function": [
        X,
        "expr::root('sqrt(x+1)',x)",
        "Gaussian::pdf(root,m[2,1.5,2.5],s[0.5,0.3,0.7])",
    ],
    "bifurcated": [X, "BifurGauss::pdf(x,m[5,4,6],l[1,0.7,1.4],r[2,1,3])"],
    "breit_wigner": [X, "BreitWigner::pdf(x,m[5,4,6],width[1,0.5,2])"],
    "voigtian": [X, "Voigtian::pdf(x,m[5,4,6],width[1,0.5,2],s[0.6,0.3,1])"],
    "cb_shape": [X, "CBShape::pdf(x,m[6,5,7],s[1,0.7,1.4],a[1,0.5,2],n[3,1.5,6])"],
    "cb_shape_right": [X, "CBShape::pdf(x,m[4,3,5],s[1,0.7,1.4],a[-1,-2,-0.5],n[3,1.5,6])"],
    "cb_shape_of_function": [
        X,
        "LinearVar::u(x,2,1)",
        "CBShape::pdf(u,m[9,8,10],s[2,1.5,3],a[-1,-2,-0.5],n[3,2,6])",
    ],
    "crystal_ball_single": [X, "CrystalBall::pdf(x,m[5,4,6],s[1,0.7,1.4],a[-1,-2,-0.5],n[3,1.5,6])"],
    "crystal_ball_symmetric": [
        X,
        "m[5,4,6]",
        "s[1,0.7,1.4]",
        "a[1,0.5,2]",
        "n[3,1.5,6]",
        made(lambda w: ROOT.RooCrystalBall("pdf", "", w["x"], w["m"], w["s"], w["a"], w["n"], True)),
    ],
    "crystal_ball_double": [
        X,
        "CrystalBall::pdf(x,m[5,4,6],s[1,0.7,1.4],a[1,0.5,2],n[3,1.5,6],b[1.5,1,2],k[4,2,6])",
    ],
    "crystal_ball_two_widths": [
        X,
        "CrystalBall::pdf(x,m[5,4,6],l[1,0.7,1.4],r[0.6,0.4,0.9],a[1,0.5,2],n[3,1.5,6],b[1.5,1,2],k[4,2,6])",
    ],
    "johnson": [X, "Johnson::pdf(x,m[5,4,6],l[1,0.7,1.4],gamma[0.3,-1,1],delta[1.2,0.8,2])"],
    "johnson_of_function": [
        X,
        "LinearVar::u(x,2,1)",
        "Johnson::pdf(u,m[9,8,10],l[2,1,3],gamma[0.3,-1,1],delta[1.2,0.8,2])",
    ],
    "landau": [X, "Landau::pdf(x,m[3,2.5,3.5],s[0.8,0.6,1.2])"],
    "novosibirsk": [X, "Novosibirsk::pdf(x,m[5,4.5,5.5],s[1,0.8,1.4],tail[0.1,0.02,0.15])"],
    "bukin": [
        X,
        "BukinPdf::pdf(x,m[5,4.5,5.5],s[1,0.8,1.4],xi[0.1,-0.3,0.3],l[-0.05,-0.1,0],r[0,-0.1,0.02])",
    ],
    "exponential_polynomial": [X, "LegacyExpPoly::pdf(x,{a[0.1,0,0.3],b[-0.03,-0.05,-0.01]})"],
    "lognormal": [X, "Lognormal::pdf(x,m[3,2,4],k[1.5,1.3,1.9])"],
    "lognormal_standard": [X, "Lognormal::pdf(x,m[1,0.8,1.3],k[0.4,0.3,0.6],1)"],
    "gamma": [X, "Gamma::pdf(x,shape[3,2,4],beta[1,0.7,1.4],0)"],
    "chi_square": [X, "ChiSquarePdf::pdf(x,n[5,4,7])"],
    "exponential": [X, SLOPE.replace("slope", "pdf")],
    "exponential_negated": [X, "Exponential::pdf(x,c[0.2,0.1,0.4],1)"],
    "argus": [X, "ArgusBG::pdf(x,end[10.2,10.1,11],c[-2,-4,-1],p[0.5,0.3,0.9])"],
    "dst_d0": [X, "DstD0BG::pdf(x,0.5,c[2,1,3],a[0.3,0.1,0.5],b[0.02,0,0.05])"],
    "chebychev": [X, "Chebychev::pdf(x,{a[0.2,-0.3,0.3],b[0.1,-0.3,0.3],c[0,-0.2,0.2]})"],
    "bernstein": [X, "Bernstein::pdf(x,{a[0.5,0.1,1],1,b[2,1,3],c[0.3,0.1,1]})"],
    "polynomial": [X, "Polynomial::pdf(x,{a[0.2,0,0.5],b[0.01,0,0.03]})"],
    "polynomial_orders": [
        X,
        "Polynomial::low(x,{2,a[0.2,0,0.5]},0)",
        "Polynomial::high(x,{b[0.1,0,0.3]},2)",
        "SUM::pdf(f[0.4,0.1,0.9]*low,high)",
    ],
    "power_sum": ["x[1,10]", "PowerSum::pdf(x,{1,a[0.1,0.05,0.3]},{p[-2,-3,-1.2],q[-0.5,-0.9,0]})"],
    "steps": [X, "h0[0.1,0.05,0.15]", "h1[0.08,0.04,0.12]", steps],
    "uniform": [X, PEAK, "Uniform::flat(x)", "SUM::pdf(f[0.4,0.1,0.9]*peak,flat)"],
    "generic": [
        X,
        "EXPR::pdf('(1+1/2)*TMath::Exp(-a*x)+(x>5?b:0.1)*pow(sin(x/pi),2)+x^2/100',x,a[0.3,0.1,0.5],b[0.2,0.1,0.4])",
    ],
    "generic_step": [X, "EXPR::pdf('x<5?1+a*x:0.01',x,a[0.3,0.1,0.5])"],
    "generic_two": [X, Y, "EXPR::pdf('exp(-@2*@0*@1)+@3',x,y,a[0.2,0.1,0.3],b[0.1,0.05,0.2])"],
    "functions": [
        X,
        "prod::p(a[2,1.8,2.2],b[1,0.9,1.1],1.5)",
        "sum::m(p,b,1)",
        "PolyVar::s(a,{0.2,0.1,0.05})",
        "Gaussian::peak(x,m,s)",
        made(lambda w: ROOT.RooRatio("r", "", w["b"], w["a"])),
        SLOPE,
        "SUM::pdf(r*peak,slope)",
    ],
    "interpolation": [
        X,
        PEAK,
        SLOPE,
        "a[0,-2,2]",
        "b[0,-2,2]",
        interpolation,
        "SUM::pdf(prod::ns(rate,25)*peak,nb[35,20,50]*slope)",
    ],
    "rates": [
        X,
        PEAK,
        SLOPE,
        "a[0,-2,2]",
        "b[0,-2,2]",
        "d[0,-2,2]",
        made(
            lambda w: ROOT.RooStats.HistFactory.FlexibleInterpVar(
                "rate", "", [w[k] for k in "abd"], 2.0, [1.6, 1.9, 2.2], [2.5, 2.2, 2.1], [4] * 3
            )
        ),
        "expr::nb('35*pow(1.1,a)*pow(1.2,@1)*exp(-0.05*d)*pow(1.3,a)*1.05^b',a,b,d)",
        "expr::one('pow(1.1,e)',e[0,-2,2])",
        "SUM::pdf(prod::ns(rate,one,12)*peak,nb*slope)",
    ],
    "yields": [X, PEAK, SLOPE, YIELDS.replace("main", "pdf")],
    "recursive": [
        X,
        PEAK,
        SLOPE,
        "Uniform::flat(x)",
        "RSUM::pdf(f[0.4,0.1,0.9]*peak,h[0.5,0.1,0.9]*slope,flat)",
    ],
    "extended_parts": [
        X,
        PEAK,
        SLOPE,
        "ExtendPdf::one(peak,ns[25,10,40])",
        "ExtendPdf::two(slope,nb[35,20,50])",
        "AddPdf::pdf({one,two})",
    ],
    "extended_in_range": [
        X,
        PEAK,
        SLOPE,
        lambda w: w["x"].setRange("core", 4, 6),
        "ExtendPdf::one(peak,ns[20,10,30],'core')",
        "ExtendPdf::two(slope,nb[7,4,10],'core')",
        "AddPdf::pdf({one,two})",
    ],
    "nested_yields": [X, PEAK, SLOPE, YIELDS, "Uniform::flat(x)", "SUM::pdf(f[0.7,0.5,0.9]*main,flat)"],
    "product": [
        X,
        Y,
        PEAK,
        SLOPE,
        "Exponential::side(y,d[-1,-2,0])",
        "PROD::both(peak,side)",
        "SUM::pdf(f[0.4,0.1,0.9]*both,slope)",
    ],
    "product_of_one": [X, PEAK, SLOPE, "PROD::pdf(peak,slope)"],
    "product_extended": [
        X,
        Y,
        PEAK,
        SLOPE,
        YIELDS,
        "Exponential::side(y,d[-1,-2,0])",
        "PROD::pdf(main,side)",
    ],
    "conditional_factor": [
        X,
        Y,
        "Gaussian::peak(x,expr::m('a+y',a[3,2,4],y),prod::s(k[0.5,0.4,0.7],y))",
        "Exponential::side(y,d[-1,-2,0])",
        "PROD::both(peak|y,side)",
        SLOPE,
        "SUM::pdf(ns[25,10,40]*both,nb[35,20,50]*slope)",
    ],
    "conditional_formula": [
        X,
        Y,
        "EXPR::own('exp(-a*x*y)+0.1',x,y,a[0.2,0.1,0.3])",
        "Exponential::side(y,d[-1,-2,0])",
        "PROD::pdf(own|y,side)",
    ],
    "joint_gaussian": [X, Y, "Gaussian::pdf(x,expr::m('a+y',a[3,2,4],y),s[2,1.5,3])"],
    "multivariate": [X, "y[0,4]", "mx[5,4.7,5.3]", "my[2,1.9,2.1]", correlated("pdf", "xy", ["mx", "my"])],
    "efficiency": [
        X,
        SLOPE,
        "expr::eff('0.5*(1+TMath::Erf((x-a)/2))',x,a[2,1,3])",
        "EffProd::pdf(slope,eff)",
    ],
    "histogram": [
        X,
        PEAK,
        tabulated("RooHistPdf", "h", "x", edges=[0, 1, 3, 4, 8, 10]),
        "SUM::pdf(f[0.4,0.1,0.9]*peak,h)",
    ],
    "histogram_linear": [
        X,
        PEAK,
        tabulated("RooHistPdf", "h", "x", order=1),
        "SUM::pdf(f[0.4,0.1,0.9]*peak,h)",
    ],
    "histogram_quadratic": [
        X,
        PEAK,
        tabulated("RooHistPdf", "h", "x", order=2),
        "SUM::pdf(f[0.4,0.1,0.9]*peak,h)",
    ],
    "histogram_two": [X, Y, PEAK, tabulated("RooHistPdf", "h", "x", "y"), "SUM::pdf(f[0.4,0.1,0.9]*peak,h)"],
    "histogram_conditional": [
        X,
        Y,
        PEAK,
        SLOPE,
        tabulated("RooHistPdf", "h", "x", "y"),
        "PROD::both(h|x,peak)",
        "SUM::pdf(f[0.4,0.1,0.9]*both,slope)",
    ],
    "histogram_of_parameter": [
        X,
        PEAK,
        SLOPE,
        tabulated("RooHistFunc", "rate", "m", order=1),
        "SUM::pdf(prod::ns(rate,5)*peak,nb[35,20,50]*slope)",
    ],
    "kernel": [X, PEAK, SLOPE, kernel, "SUM::pdf(f[0.4,0.1,0.9]*keys,slope)"],
    "real_sum": [
        X,
        tabulated("RooHistFunc", "h", "x"),
        tabulated("RooHistFunc", "k", "x", edges=[0, 1, 3, 4, 8, 10]),
        made(lambda w: ROOT.RooBinWidthFunction("width", "", w["k"], True)),
        "ASUM::pdf(f[0.4,0.1,0.9]*h,prod::density(k,width))",
    ],
    "real_sum_of_formulas": [
        X,
        "expr::one('1+x',x)",
        "expr::two('exp(-a*x)',x,a[0.3,0.1,0.5])",
        "ASUM::pdf(f[0.1,0.05,0.3]*one,two)",
    ],
    "real_sum_extended": [
        X,
        tabulated("RooHistFunc", "h", "x"),
        "expr::two('exp(-a*x)',x,a[0.3,0.1,0.5])",
        "b[0.5,0.2,0.9]",
        "c[10,5,15]",
        made(lambda w: ROOT.RooRealSumPdf("pdf", "", [w["h"], w["two"]], [w["b"], w["c"]], True)),
    ],
    "wrapper": [X, "expr::f('1+a*x',x,a[0.3,0.1,0.5])", "WrapperPdf::pdf(f)"],
    "convolution": [
        X,
        fine_grid,
        "BreitWigner::line(x,m[5,4,6],width[1,0.5,2])",
        "Gaussian::blur(x,0,s[0.4,0.3,0.6])",
        "FCONV::pdf(x,line,blur)",
        with_buffer,
    ],
    "decay_truth": ["t[0,8]", "TruthModel::truth(t)", f"Decay::pdf(t,{TAU},truth,SingleSided)"],
    "decay": [TIME, RESOLUTION, f"Decay::pdf(t,{TAU},resolution,SingleSided)"],
    "decay_double": ["t[-5,8]", RESOLUTION, f"Decay::pdf(t,{TAU},resolution,DoubleSided)"],
    "decay_two_widths": [
        TIME,
        RESOLUTION,
        "GaussModel::wide(t,bias,w[0.9,0.7,1.2])",
        "f[0.7,0.5,0.9]",
        added_models,
        f"Decay::pdf(t,{TAU},both,SingleSided)",
    ],
    "decay_given_error": [
        TIME,
        "error[0.1,0.5]",
        "GaussModel::resolution(t,bias[0,-0.3,0.3],s[1,0.8,1.3],error)",
        f"Decay::pdf(t,{TAU},resolution,SingleSided)",
    ],
    "decay_with_error": [
        TIME,
        "y[0.1,0.5]",
        "GaussModel::resolution(t,bias[0,-0.3,0.3],s[1,0.8,1.3],y)",
        f"Decay::life(t,{TAU},resolution,SingleSided)",
        "Gaussian::errors(y,m[0.3,0.2,0.4],0.1)",
        "PROD::pdf(life|y,errors)",
    ],
    "b_decay": [
        TIME,
        RESOLUTION,
        f"BDecay::pdf(t,{TAU},dg[0.1,0,0.3],2,a[0.3,0,0.6],c[0.5,0,0.9],d[0.3,0,0.6],dm[2,1.5,2.5],resolution,SingleSided)",
    ],
    "decay_flipped": ["t[-8,1]", RESOLUTION, f"Decay::pdf(t,{TAU},resolution,Flipped)"],
    "decay_with_tail": [
        TIME,
        "GExpModel::both(t,s[0.3,0.2,0.5],r[0.4,0.2,0.6])",
        f"Decay::pdf(t,{TAU},both,SingleSided)",
    ],
    "decay_with_late_tail": [
        TIME,
        "GExpModel::both(t,s[0.3,0.2,0.5],r[0.4,0.2,0.6],false,Flipped)",
        f"Decay::pdf(t,{TAU},both,SingleSided)",
    ],
    "tagged_mixing": [
        *TAGGED,
        "mode[mixed=-1,unmixed=1]",
        "BMixDecay::pdf(t,mode,tag,tau,dm,w,dw,resolution,DoubleSided)",
    ],
    "tagged_general": [
        *TAGGED,
        "BCPGenDecay::pdf(t,tag,tau,dm,w,a[0.2,0,0.4],b[0.6,0.4,0.8],dw,e[0.05,0,0.1],resolution,DoubleSided)",
    ],
    "tagged_effective": [
        *TAGGED,
        "BCPEffDecay::pdf(t,tag,tau,dm,w,-1,a[0.8,0.6,1],b[0.6,0.4,0.8],1,dw,resolution,DoubleSided)",
    ],
    "tagged_with_background": [
        *TAGGED,
        X,
        "Gaussian::peak(x,m[5,4,6],1)",
        SLOPE,
        "BDecay::life(t,tau,0.1,1,0,prod::cosine(a[0.2,0,0.4],expr::sign('tag',tag)),0.3,dm,resolution,DoubleSided)",
        "SUM::pdf(ns[25,10,40]*PROD::both(life,peak),nb[35,20,50]*PROD::rest(resolution,slope))",
    ],
    "charge_asymmetry": [
        X,
        PEAK,
        SLOPE,
        "EXPR::charge('1+a*tag',tag[plus=1,minus=-1],a[0.2,-0.5,0.5])",
        "SUM::pdf(f[0.4,0.1,0.9]*PROD::both(peak,charge),slope)",
    ],
    "accepted": [
        X,
        "expr::eff('a*(1-exp(-x/b))',x,a[0.8,0.6,0.95],b[2,1,3])",
        "tag[pass=1,fail=0]",
        made(lambda w: ROOT.RooEfficiency("pdf", "", w["eff"], w["tag"], "pass")),
    ],
    "hypatia": [
        X,
        "Hypatia2::pdf(x,l[-2,-3,-1],0,b[0,-0.1,0.1],s[2,1.5,3],m[5,4,6],a[1,0.6,1.4],n[3,2,4],1.5,2)",
    ],
    "three_angles": [X, Y, TIME, "EXPR::pdf('3+a*cos(x)*y+b*sin(t*y/4)',x,y,t,a[0.3,0,0.5],b[0.5,0,1])"],
    "blinded": [
        X,
        PEAK,
        SLOPE,
        "ns[25,20,40]",
        "nb[35,30,50]",
        made(lambda w: ROOT.RooUnblindUniform("true_ns", "", "a secret", 5.0, w["ns"])),
        made(lambda w: ROOT.RooUnblindPrecision("true_nb", "", "secret", 35.0, 5.0, w["nb"])),
        "SUM::pdf(true_ns*peak,true_nb*slope)",
    ],
    "fraction_in_range": [
        X,
        PEAK,
        SLOPE,
        "SUM::pdf(f[0.4,0.1,0.9]*peak,slope)",
        lambda w: (w["x"].setRange("core", 4, 6), w["pdf"].fixCoefRange("core")),
    ],
    "ranged_yields": [X, PEAK, SLOPE, YIELDS.replace("main", "pdf"), part_of_x],
    "ranged_fraction": [X, PEAK, SLOPE, "SUM::pdf(f[0.4,0.1,0.9]*peak,slope)", part_of_x],
    "binned_with_integrals": [
        X,
        PEAK,
        SLOPE,
        YIELDS,
        made(lambda w: ROOT.RooBinSamplingPdf("pdf", "", w["x"], w["main"], 1e-9)),
        lambda w: w["x"].setBins(5),
    ],
    "gauss_model": [TIME, RESOLUTION.replace("resolution", "pdf")],
    "multi_pdf": [
        X,
        PEAK,
        SLOPE,
        "Polynomial::line(x,{a[0.2,0,0.5]})",
        envelope,
        "SUM::pdf(ns[25,10,40]*peak,nb[35,20,50]*either)",
    ],
    "simultaneous": [
        X,
        PEAK,
        SLOPE,
        YIELDS,
        "SUM::other(prod::half(ns,0.5)*peak,nc[15,10,30]*slope)",
        "SIMUL::pdf(mode[one=3,two=1],one=main,two=other)",
    ],
    "simultaneous_not_extended": [X, PEAK, SLOPE, "SIMUL::pdf(mode[one=0,two=1],one=peak,two=slope)"],
    "binned": [X, PEAK, SLOPE, YIELDS.replace("main", "pdf")],
    "binned_not_extended": [X, PEAK, SLOPE, "SUM::pdf(f[0.4,0.1,0.9]*peak,slope)"],
    "binned_two": [X, Y, PEAK, SLOPE, YIELDS, "Exponential::side(y,d[-1,-2,0])", "PROD::pdf(main,side)"],
    "binned_simultaneous": [
        X,
        PEAK,
        SLOPE,
        YIELDS,
        "ExtendPdf::other(slope,nc[15,10,30])",
        "SIMUL::pdf(mode[one=3,two=1],one=main,two=other)",
    ],
    "weighted": [X, PEAK, SLOPE, YIELDS.replace("main", "pdf")],
    "constraint_gaussian": constrained("Gaussian::extra(g[5.1,0,10],m,0.2)"),
    "constraint_cut_off": constrained("Gaussian::extra(g[5.1,4.8,5.6],m,0.4)"),
    "constraint_of_function": constrained("Gaussian::extra(prod::both(m,s),g[5.1,-20,30],0.5)"),
    "constraint_floating_width": constrained("Gaussian::extra(g[5.1,-10,20],m,s)"),
    "constraint_bifurcated": constrained("BifurGauss::extra(m,g[5.1,0,10],0.2,0.4)"),
    "constraint_bifurcated_swapped": constrained("BifurGauss::extra(g[5.1,0,10],m,0.2,0.4)"),
    "constraint_lognormal": constrained("Lognormal::extra(s,g[1.1,0.01,20],1.2)"),
    "constraint_lognormal_swapped": constrained("Lognormal::extra(g[1.1,0.01,20],s,1.2)"),
    "constraint_poisson": constrained("Poisson::extra(g[70,0,1000],prod::side(nb,2))"),
    "constraint_poisson_of_sum": constrained("Poisson::extra(g[70,0,1000],sum::side(nb,ns))"),
    "constraint_gamma": constrained("Gamma::extra(nb,71,0.5,0)"),
    "constraint_multivariate": constrained(
        "gm[5.1,-20,30]", "gs[1.1,-20,30]", correlated("extra", "ms", ["gm", "gs"])
    ),
    "constraint_landau": constrained("Landau::extra(g[5.3,2,12],m,0.5)"),
    "constraint_twice": constrained(
        "Gaussian::a(g[5.1,0,10],m,0.2)", "Gaussian::b(g2[4.8,0,10],m,0.3)", "PROD::extra(a,b)"
    ),
    "counting": ["Poisson::pdf(x[9,0,100],expr::mean('mu*3+4',mu[1,0,3]))"],
    "counting_on_off": [
        "Poisson::on(x[9,0,100],sum::mean(mu[4,0,10],b[5,3,8]))",
        "Poisson::off(y[11,0,200],prod::side(b,2))",
        "PROD::pdf(on,off)",
    ],
    "counting_with_errors": [
        "Poisson::on(x[9,0,100],expr::mean('(mu*3*e+b)*1.1',mu[1,0,3],e[1,0.8,1.2],b[5,3,8]))",
        "Gaussian::side(y[5.2,-20,30],b,1)",
        "Gaussian::extra(g[1,-5,5],e,0.1)",
        "PROD::pdf(on,side,extra)",
    ],
    "counting_gaussian": ["Gaussian::pdf(x[9,-50,50],sum::mean(mu[4,0,10],5),2)"],
    "counting_correlated": [
        "x[5.2,-50,50]",
        "y[1.8,-50,50]",
        "sum::mx(mu[2,1,3],b[3,2,4])",
        "prod::my(b,0.6)",
        correlated("pdf", "xy", ["mx", "my"]),
    ],
}
# In 6.38, the default back end does not normalise these. The legacy one does.
BY_LEGACY_BACK_END = (
    "polynomial_orders",
    "product_extended",
    "binned_two",
    "charge_asymmetry",
    "tagged_with_background",
)


def data_of(name, w, observables):
    pdf = w["pdf"]
    if name.startswith("counting"):
        data = ROOT.RooDataSet("data", "", observables)
        data.add(observables)
        return data
    if name == "simultaneous_not_extended":
        parts = {"one": w["peak"].generate([w["x"]], 25), "two": w["slope"].generate([w["x"]], 35)}
        return ROOT.RooDataSet("data", "", [w["x"]], Index=w["mode"], Import=parts)
    if name == "decay_given_error":
        errors = ROOT.RooUniform("errors", "", [w["error"]]).generate([w["error"]], EVENTS)
        return pdf.generate([w["t"]], ProtoData=errors)
    data = pdf.generate(observables, EVENTS, AutoBinned=False)
    if name.startswith("binned"):
        for each in data.get():
            if each.GetName() != "mode":
                each.setBins(5)
        return data.binnedClone()
    if name != "weighted":
        return data
    weighted = ROOT.RooDataSet("data", "", observables, WeightVar="weight")
    for number in range(EVENTS):
        weighted.add(data.get(number), random.uniform(-0.2, 2))
    return weighted


def workspace(name, commands):
    random.seed(name)
    ROOT.RooRandom.randomGenerator().SetSeed(random.randrange(1, 2**31))
    w = ROOT.RooWorkspace(name)
    for each in commands:
        w.factory(each) if isinstance(each, str) else each(w)
    # Generating fills caches, which would be written too.
    twin = ROOT.RooWorkspace(w)
    variables = {each.GetName(): each for each in w["pdf"].getVariables()}
    observables = ROOT.RooArgSet(
        *(variables[k] for k in ("x", "y", "t", "error", "mode", "tag") if k in variables)
    )
    config = ROOT.RooStats.ModelConfig("ModelConfig", w)
    config.SetPdf(w["pdf"])
    config.SetObservables(observables)
    config.SetParametersOfInterest(ROOT.RooArgSet(*(variables[k] for k in ("mu", "ns") if k in variables)))
    measured = [k for k in ("g", "g2", "gm", "gs") if k in variables]
    if measured:
        config.SetGlobalObservables(",".join(measured))
    if "error" in variables:
        config.SetConditionalObservables("error")
    if name == "accepted":
        config.SetConditionalObservables("x")
    w.Import(data_of(name, twin, ROOT.RooArgSet(*(twin[k.GetName()] for k in observables))), Rename="data")
    w.Import(config)
    ROOT.RooExpensiveObjectCache.instance().clearAll()
    return w, config


def values_of(w, config):
    """−ln L at the saved parameter values, and at random ones."""
    back_end = ROOT.RooFit.EvalBackend("legacy" if w.GetName() in BY_LEGACY_BACK_END else "cpu")
    more = [ROOT.RooFit.Range("part")] * w.GetName().startswith("ranged")
    nll, rows = config.createNLL(w["data"], back_end, *more), []
    parameters = w["pdf"].getParameters(w["data"])
    free = [each for each in parameters if not each.isConstant() and not each.isCategory()]
    for _ in range(POINTS):
        rows.append({"at": {each.GetName(): each.getVal() for each in free}, "nll": nll.getVal()})
        for each in free:
            each.setVal(round(random.uniform(each.getMin(), each.getMax()), 4))
    return rows


def write_example():
    """The manual's workspace: a peak of known place and width, with a measured efficiency."""
    commands = [
        X,
        "Gaussian::peak(x,5,0.5)",
        "Exponential::slope(x,c[-0.2,-2,1])",
        "SUM::main(prod::found(ns[20,0,100],efficiency[0.8,0,1])*peak,nb[45,0,500]*slope)",
        "Gaussian::extra(g[0.8,0,2],efficiency,0.04)",
        "PROD::pdf(main,extra)",
    ]
    os.chdir(FOLDER.parents[2] / "examples" / "data")
    workspace("w", commands)[0].writeToFile("workspace.root")


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    integrals = ROOT.RooAbsReal.defaultIntegratorConfig()
    integrals.setEpsAbs(1e-11)
    integrals.setEpsRel(1e-11)
    os.chdir(FOLDER)
    found = {}
    with ROOT.TFile("classes.root", "RECREATE", "", 209) as file:
        for name, commands in CASES.items():
            w, config = workspace(name, commands)
            file.WriteObject(w, name)
            found[name] = values_of(w, config)
    lines = (f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in found.items())
    write_example()
    os.chdir(FOLDER)
    Path("classes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
