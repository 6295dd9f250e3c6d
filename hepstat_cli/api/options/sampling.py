"""The options of commands that draw random numbers. Each group adds to the one before."""

from typing import Annotated, TypedDict

from msgspec.structs import replace

from hepstat_cli.api.options.access import given, only_with, refuse
from hepstat_cli.api.options.declare import Option, between, section
from hepstat_cli.errors import option
from hepstat_cli.inference.ensemble.plan import DEFAULT_BETA, DEFAULT_PRECISION, Nuisances, ToyPlan
from hepstat_cli.inference.testing.method import PValueMethod
from hepstat_cli.numerics.seeding import DEFAULT_SEED
from hepstat_cli.syntax.quantities import parse_probability

_seed_complaint = between(0, 2**63 - 1)


@section("Toys")
class ToyCountOptions(TypedDict, total=False):
    toys: Annotated[int | None, Option("Draw this many toys for each hypothesis.", check=between(2, 10**9))]
    seed: Annotated[int | None, Option(f"The random seed. Default: {DEFAULT_SEED}.", check=_seed_complaint)]


@section("Toys")
class PrecisionOptions(ToyCountOptions, total=False):
    precision: Annotated[
        float | None,
        Option(
            "Draw toys until the Monte Carlo error is this small: relative on a limit, "
            f"absolute on a significance. Default: {DEFAULT_PRECISION}.",
            "ERROR",
            check=lambda x: "" if 1e-4 <= x <= 0.5 else "must lie between 0.0001 and 0.5; write 0.01 for 1%",
            parse=parse_probability,
        ),
    ]


@section("Toys")
class ToyOptions(PrecisionOptions, total=False):
    nuisances: Annotated[
        Nuisances | None, Option("How toys treat the nuisances; plug-in is the LHC's way. Default: auto.")
    ]
    beta: Annotated[
        float | None,
        Option(
            f"Berger-Boos searches the 1 - P confidence region, and adds P. Default: {DEFAULT_BETA}.",
            "P",
            check=lambda p: "" if 0 < p < 0.5 else "must lie between 0 and 0.5",
            parse=parse_probability,
        ),
    ]


def seed_of(options: ToyCountOptions) -> int:
    """The seed. It enters the provenance when a random stream first uses it."""
    return DEFAULT_SEED if options["seed"] is None else options["seed"]


def plug_in_toys(options: PrecisionOptions) -> ToyPlan:
    """As many toys as the options say."""
    if options["toys"] is not None:
        refuse(options, "precision", f"with {option('toys')}, which fixes their number")
    precision = options["precision"] or DEFAULT_PRECISION
    return ToyPlan(count=options["toys"], precision=precision, seed=seed_of(options))


def toy_plan(options: ToyOptions) -> ToyPlan:
    """The toys that the options ask for."""
    only_with(options, "beta", "nuisances", "berger-boos")
    nuisances, beta = options["nuisances"] or "auto", options["beta"]
    return replace(plug_in_toys(options), nuisances=nuisances, beta=beta or DEFAULT_BETA)


def chosen_method(options: ToyOptions, asked: PValueMethod) -> PValueMethod:
    """The method to run. Options that only toys can honour choose toys, or are refused."""
    if asked in ("asymptotic", "exact"):
        refuse(options, ToyOptions, f"to {option('method', asked)}")
    idle = ("seed", "precision", "nuisances") if options["nuisances"] == "auto" else ("seed", "precision")
    return "toys" if given(options, ToyOptions, but=idle) else asked
