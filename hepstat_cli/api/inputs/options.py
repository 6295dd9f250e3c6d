"""The options that read a model, which every command but `plot` takes."""

from typing import Annotated, Literal, TypedDict

from hepstat_cli.api.options import declare
from hepstat_cli.api.options.access import Keywords, refuse, texts
from hepstat_cli.api.options.declare import NumberAxes, NumberRanges, NumberWindows, Option, Text, Texts
from hepstat_cli.syntax.assignments import split_list


@declare.section("Data and samples")
class DataOptions(TypedDict, total=False):
    data: Annotated[
        Texts, Option("A count, a name, or FILE:OBJECT.", "WHAT", alias="n observed", holds_counts=True)
    ]
    observed: declare.Scalar | None


@declare.section("Data and samples")
class TrialOptions(DataOptions, total=False):
    trials: Annotated[Text, Option("`data` of these passed: a count, a name, or FILE:OBJECT.", "WHAT")]


@declare.section("Data and samples")
class SampleOptions(DataOptions, total=False):
    signal: Annotated[Texts, Option("A yield, a name or glob, or [NAME=]FILE:OBJECT.", "WHAT", alias="s")]
    background: Annotated[Texts, Option("The same for a background, such as 4+-1.2.", "WHAT", alias="b")]


@declare.section("Counting")
class CountingOptions(TypedDict, total=False):
    off: Annotated[float | None, Option("Events in a sideband that measures the background.", "N")]
    tau: Annotated[float | None, Option("The sideband is T times as large.", "T", check=declare.positive)]
    constraint: Annotated[
        Literal["poisson", "gaussian", "lognormal"] | None,
        Option("How the yields' errors act. Default: poisson for a background, lognormal for a signal."),
    ]


@declare.section("Templates")
class TemplateOptions(TypedDict, total=False):
    ignore: Annotated[Texts, Option("Leave out columns, histograms or channels; takes globs.", "NAME")]
    no_mc_stat: Annotated[bool, Option("Leave out the samples' simulation statistics.")]
    variations: Annotated[
        Literal["yields", "factors"] | None, Option("What X_NAMEUp holds. Default: yields, if it looks so.")
    ]
    correlated_error: Annotated[
        Texts, Option("A HEPData error that moves all bins and samples together; takes globs.", "LABEL")
    ]
    weighted_data: Annotated[bool, Option("Take weighted data as Poisson counts, as for pseudo-data.")]
    no_totals: Annotated[bool, Option("No bin, sample or measurement is the total of the others.")]
    background_covariance: Annotated[Text, Option("A simplified likelihood: the bins' covariance.", "FILE")]
    background_correlation: Annotated[Text, Option("The same, as correlations of background_err.", "FILE")]


@declare.section("Unfolding")
class ResponseOptions(TypedDict, total=False):
    response: Annotated[
        Texts,
        Option("Expected events, reconstructed bin on x and true bin on y; or a template for each.", "WHAT"),
    ]
    true_axis: Annotated[Literal["x", "y"] | None, Option("Where it has the true bins; y is down a table.")]
    true_spectrum: Annotated[
        Text, Option("The expected events in the true bins, before the detector.", "WHAT")
    ]
    luminosity: Annotated[Text, Option("Give cross-sections, for a luminosity such as 139/fb.", "VALUE/UNIT")]


@declare.section("Rates")
class RateOptions(TypedDict, total=False):
    norm_syst: Annotated[
        Texts,
        Option(
            "A log-normal rate error: lumi=2% on all, xsec:ttbar=+6%-4%, or x:SR/ttbar=5%.",
            "NAME[:SAMPLE]=10%",
        ),
    ]
    float: Annotated[
        Texts, Option("Free a normalisation, as NAME or SAMPLE_norm.", "[NAME:][CHANNEL/]SAMPLE")
    ]


@declare.section("HistFactory workspaces")
class WorkspaceOptions(TypedDict, total=False):
    patch: Annotated[Texts, Option("A JSON patch, or a patchset of many signal points.", "FILE")]
    ignore_digest: Annotated[bool, Option("Accept a patchset that was made for another workspace file.")]
    measurement: Annotated[str | None, Option("Default: the first one.", "NAME")]


@declare.section("Signal points")
class SignalOptions(TypedDict, total=False):
    signals: Annotated[Text, Option("A CSV of signal yields, with a row per point and bin.", "FILE")]
    axes: Annotated[Texts, Option("Its columns that say which point a row is. Default: all.", "NAME")]
    point: Annotated[str | None, Option("Only this point of a patchset or a grid.", "NAME")]


@declare.section("Datacards")
class CardOptions(TypedDict, total=False):
    mass: Annotated[
        declare.NumberList, Option("$MASS and MH in a card. Several make a grid of points.", "MASS,…")
    ]
    keyword: Annotated[Texts, Option("The value of $WORD in a card's shapes lines.", "WORD=VALUE")]
    poi_per_signal: Annotated[bool, Option("Scale each signal by its own r_PROCESS, not all by r.")]
    poi_map: Annotated[Texts, Option("Scale the signals matching a glob by NAME.", "NAME=[CHANNEL/]PROCESS")]


@declare.section("An analysis in a file")
class AnalysisOptions(TypedDict, total=False):
    unblind: Annotated[bool, Option("Read the data that the file blinds.")]
    no_cache: Annotated[bool, Option("Fill every histogram anew, and keep none.")]


@declare.section("RooFit workspaces")
class RooFitOptions(TypedDict, total=False):
    pdf: Annotated[
        str | None, Option("A pdf or a ModelConfig, if there are several; and constraints.", "NAME[*NAME]")
    ]
    snapshot: Annotated[str | None, Option("Take values and constancy from this snapshot.", "NAME")]
    class_formula: Annotated[
        Texts, Option("The formula of a class or an object, in the names of its members.", "CLASS=FORMULA")
    ]
    integrate_bins: Annotated[bool, Option("Integrate pdfs over bins; RooFit takes them at the centres.")]


@declare.section("Events")
class EventOptions(TypedDict, total=False):
    observable: Annotated[Texts, Option("Fit this branch or formula of events; up to 3 times.", "FORMULA")]
    cut: Annotated[Texts, Option("Keep the events that pass, in Python or ROOT spelling.", "FORMULA")]
    weight: Annotated[Texts, Option("A factor of simulated events' weight; data have none.", "FORMULA")]
    bins: Annotated[NumberAxes, Option("COUNT equal bins, or edges with commas between.", "FROM:TO:COUNT")]
    window: Annotated[
        NumberWindows,
        Option(
            "The range of a fit of functions, for an observable or channel. Commas leave gaps.",
            "[NAME=]FROM:TO",
        ),
    ]
    weight_syst: Annotated[Texts, Option("Weights that replace `weight` at ±1σ.", "NAME[:SAMPLE]=UP,DOWN")]
    kde: Annotated[Texts, Option("Smooth a template by a kernel density estimate.", "SAMPLE[=WIDTH]")]


@declare.section("Shapes")
class ShapeOptions(TypedDict, total=False):
    signal_shape: Annotated[
        Texts,
        Option(
            "A signal such as 'gauss(mean=125, sigma=2+-0.2)': gauss, breit_wigner, voigt, crystal_ball, "
            "double_crystal_ball, bifurcated_gauss, johnson, landau, decay, mixing, template(NAME), "
            "kde(FILE), formula(…), A * B or smear(A, B). A number fixes a parameter, an error "
            "constrains it, and one left out floats.",
            "SHAPE",
        ),
    ]
    background_shape: Annotated[
        Texts,
        Option(
            "A background: flat, exp, power, bernstein(N), chebyshev(N), argus, dijet(N, sqrt_s=E), "
            "or any signal shape. CHANNEL:SHAPE is for one channel.",
            "SHAPE",
        ),
    ]
    function: Annotated[
        Texts, Option("A curve that is neither: a formula such as 'a + b*x', or any shape.", "SHAPE")
    ]
    conditional: Annotated[Texts, Option("A column that shapes may use, and that is not fitted.", "NAME")]
    category: Annotated[Texts, Option("A channel of a fit of functions to events.", "NAME=CUT")]
    data_covariance: Annotated[Text, Option("The covariance of the points, for a χ² fit.", "FILE")]
    least_squares: Annotated[bool, Option("Fit a histogram by χ², with the errors that it stores.")]


@declare.section("Regions")
class MaskOptions(TypedDict, total=False):
    mask: Annotated[
        Texts,
        Option("Predict these channels, bins (SR[3:5]) or windows (120:130), but do not fit them.", "GLOB"),
    ]
    unmask: Annotated[Texts, Option("Fit them again.", "GLOB")]
    blind: Annotated[Texts, Option("Take their data out. Results are then expected ones.", "GLOB")]
    blind_above: Annotated[Text, Option("Blind the bins with more signal over background.", "RATIO")]


@declare.section("Parameters")
class ParameterOptions(MaskOptions, total=False):
    poi: Annotated[Texts, Option("A parameter of interest or a glob of them, or 'none'.", "NAME")]
    fix: Annotated[Texts, Option("Fix a parameter, glob or group; NAME alone, at its fit.", "NAME=VALUE")]
    fix_from: Annotated[Texts, Option("Fix parameters where a stored fit has them.", "FILE:NAMES")]
    constrain_from: Annotated[Texts, Option("Constrain them by that fit's covariance instead.", "FILE:NAMES")]
    range: Annotated[NumberRanges, Option("Let a parameter float here. An end may be empty.", "NAME=FROM:TO")]
    define: Annotated[Texts, Option("Name a formula. It replaces a parameter so named.", "NAME=FORMULA")]
    constrain: Annotated[Texts, Option("Add a Gaussian term on a formula of parameters.", "FORMULA=0+-1")]
    regularise: Annotated[
        float | None,
        Option(
            "Add the POIs' squared second differences over WIDTH to −2 ln L.",
            "WIDTH",
            check=declare.positive,
            alias="regularize",
        ),
    ]
    regularize: float | None
    inject: Annotated[
        declare.NumberLists,
        Option("A true value in Asimov data; in toys also a list, or FROM:TO:COUNT.", "NAME=VALUES"),
    ]
    asimov: Annotated[float | None, Option("Replace the data by their expectation, each POI at MU.", "MU")]
    postfit: Annotated[bool, Option("For `asimov` and toys, take the other values from the fit to the data.")]


class ReadingOptions(
    SampleOptions, TrialOptions, CountingOptions, TemplateOptions, ResponseOptions, RateOptions,
    WorkspaceOptions, SignalOptions, CardOptions, AnalysisOptions, EventOptions, ShapeOptions,
    RooFitOptions, ParameterOptions,
):  # fmt: skip
    """How to read a model."""


# What every reader of templates takes.
OF_TEMPLATES = (SampleOptions, TemplateOptions)


def allow_only(options: ReadingOptions, allowed: Keywords, reason: str) -> None:
    """Refuse the options of other readers. Those that act on any model after it is read are allowed."""
    allowed = (allowed, ("no_mc_stat", "variations") if options["signals"] else ())
    refuse(
        options,
        ReadingOptions,
        reason,
        but=(allowed, "integrate_bins", SignalOptions, RateOptions, ParameterOptions),
    )


def sample_texts(options: SampleOptions) -> tuple[list[str], list[str], list[str]]:
    """What was given for the data, the signals (which a response is) and the backgrounds."""
    signals = [*texts(options, "signal"), *(texts(options, "response") if "response" in options else ())]
    return texts(options, "data"), signals, texts(options, "background")


def ignored(options: TemplateOptions) -> list[str]:
    """The patterns to ignore, which can have commas between them."""
    return [pattern for text in texts(options, "ignore") for pattern in split_list(text) if pattern]
