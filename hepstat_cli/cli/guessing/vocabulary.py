"""What physicists and other programs call hepstat's commands and options.

Each table maps hepstat's words to other names for them, in lower case and without dashes or underscores.
`{}` stands for a value, and `|` parts alternatives, of which the first that the command has is taken.
"""

PROGRAMS = ("hepstat", "pyhf", "cabinetry")
# A last input with such a suffix, which does not exist, is meant as the output.
OUTPUTS = (".pdf", ".png", ".svg", ".tex", ".html", ".md")

COMMANDS = {
    "limit": "limits ul upperlimit upperlimits exclusion exclude cls hypotest hypotestinverter tlimit",
    "limit --method asymptotic": "asymptoticlimits",
    "limit --nuisances plug-in": "hybridnew",
    "limit --method bayes": "bayes bayesian bayesiansimple markovchainmc mcmc",
    "significance": "pvalue pval p0 sig signif sigma z zscore discovery excess chi2 prob",
    "belt": "fc feldmancousins tfeldmancousins unified neyman interval",
    "efficiency": "eff tefficiency binomial clopperpearson",
    "combine": "average avg mean weightedmean blue combination merge combinecards",
    "propagate": "errors propagation errorpropagation",
    "fit": "mle bestfit pulls gof minos fitdiagnostics maxlikelihoodfit goodnessoffit fitto",
    "profile": "scan nll contour multidimfit likelihoodscan",
    "syst-table": "syst systematics breakdown",
    "syst-table --method impacts": "impacts ranking rank",
    "lee": "lookelsewhere global trials trialsfactor",
    "lee --method bumphunter": "bumphunter bumphunt",
    "model": "inspect show print info convert workspace build prune rename text2workspace hist2workspace",
    "model --to pyhf": "xml2json",
    "check": "validate lint validatedatacards",
    "toys": "toy toymc bias coverage generate generateonly",
    "compare": "ftest lrt",
    "sweights": "splot sweight",
    "plot": "draw brazil",
}

OPTIONS = {
    "-n {}": "n obs nobs nobserved count counts events nevents on non passed pass k successes",
    "-b {}": "b bkg bg nb nbkg bkgd backgrounds expected nexp",
    "-s {}": "s sig ns nsig",
    "--trials {}": "total ntotal",
    "--off {}": "noff sideband",
    "--cl {}": "confidence confidencelevel conf level",
    "--at {}": "testpoi mu poitest singlepoint",
    "--toys {}": "t ntoys numtoys toysh pseudoexperiments",
    "--method toys": "toybased toymc frequentist",
    "--method asymptotic": "asymptotics",
    "--method bayes": "bayesian",
    "--rule cls": "cls",
    "--method {}": "calctype",
    "--p-value {} | --local-p {} | --patch {}": "p",
    "--p-value {} | --local-p {}": "pvalue pval p0",
    "--z {} | --local-z {}": "z sigma sigmas nsigma significance",
    "--delta-chi2 {}": "dchi2 deltachisq q0 2deltanll",
    "--delta-nll {}": "dnll dll dlnl deltall deltalogl",
    "--chi2 {}": "chisq chisquare",
    "--dof {}": "df ndof",
    "--correlation {}": "rho corr",
    "--scale-factor": "pdg pdgscale scalepdg pdgscalefactor inflate",
    "--prediction {}": "theory sm",
    "--derive {}": "formula expr expression",
    "--mass {}": "m mh",
    "--poi {}": "redefinesignalpois",
    "--minimizer {}": "optimizer optimiser",
    "--postfit": "toysfrequentist",
    "--format {}": "f",
    "--format latex": "tex",
    "--format table": "text txt pretty",
    "--fix systematics": "statonly nosyst nosysts nosystematics",
    "--kind {}": "type",
    "--log x": "logx",
    "--log y": "logy",
    "--format markdown": "md",
    "-o {}": "out outfile outputfile save",
    "-j {}": "cores threads ncpu numcpu nproc workers fork",
    "--grid {}": "points",
    "{}": "d i datacard input file workspace",
    # These only steer another program's own machinery. With `{}`, they take a value.
    "#{}": "backend teststat robustfit robusthesse cmindefaultminimizerstrategy algo xrtd",
    "#": "v q verbose quiet twosided saveworkspace saveshapes savewithuncertainties savehybridresult",
}

# The background's error, which goes into the value of -b.
BACKGROUND_ERRORS = r"(?:b|bg|bkg|background)?(?:err|error|unc|uncertainty|syst)|sigmab|db"

# Two numbers in one value: what parts them, and the option of the second.
PAIRS = {"--chi2": ("/", "--dof")}

# What bare numbers are for, by the command as it was typed, or else as it was meant, and by their count.
_COUNTS = {1: "-n {} -b 0", 2: "-n {} -b {}", 3: "-n {} -b {}+-{}"}
NUMBERS = {
    **dict.fromkeys(("limit", "belt", "significance", "fit", "profile", "model"), _COUNTS),
    **dict.fromkeys(("chi2", "prob"), {2: "--chi2 {} --dof {}"}),  # noqa: RUF024
    "efficiency": {2: "-n {} --trials {}"},
    "lee": {2: "--local-z {} --regions {}"},
}


def looked_up(table: dict[str, str], name: str) -> list[list[str]]:
    """The alternatives for a name, each as words."""
    found = (ours for ours, theirs in table.items() if folded(name) in theirs.split())
    return [alternative.split() for ours in found for alternative in ours.split("|")]


def folded(name: str) -> str:
    """As the tables have it."""
    return "".join(filter(str.isalnum, name.lower().removesuffix(".py")))
