"""hepstat lee."""

import math
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.inputs.source import read_model, refuse_model
from hepstat_cli.api.jobs import ParallelOptions, workers
from hepstat_cli.api.options.access import given, parsed, parsed_each, refuse, require_one
from hepstat_cli.api.options.declare import NumberRange, Option, Text, Texts, between, section
from hepstat_cli.api.options.sampling import ToyCountOptions, seed_of
from hepstat_cli.api.registry import Inputs
from hepstat_cli.api.writing import OutputOptions
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option
from hepstat_cli.numerics.tails import z_from_log_p
from hepstat_cli.syntax.assignments import split_assignment
from hepstat_cli.syntax.quantities import parse_number, parse_probability, parse_quantity, parse_sigmas
from hepstat_cli.syntax.ranges import parse_range

if TYPE_CHECKING:
    from hepstat_cli.document.results.lee import Excursions, LeeResult

_WIDEST = 10**9
_level_complaint = between(0, 10)


def _local_p_complaint(p: float) -> str:
    return "" if 0 < p < 1 else "must lie between 0 and 1"


@section("Method")
class LeeMethodOptions(ToyCountOptions, ParallelOptions, total=False):
    method: Annotated[
        Literal["field", "upcrossings", "toys", "bumphunter"] | None,
        Option("Default: field; toys at low counts, or with `toys`."),
    ]
    level: Annotated[
        float | None,
        Option("Count upcrossings at this many σ.", "Z", check=_level_complaint, parse=parse_sigmas),
    ]
    widths: Annotated[NumberRange, Option("BumpHunter's windows, in bins. Default: 1 to half.", "FROM:TO")]


@section("From numbers alone")
class NumberOptions(TypedDict, total=False):
    local_z: Annotated[
        float | None, Option("The local significance.", "Z", check=between(-8, 1000), parse=parse_sigmas)
    ]
    local_p: Annotated[
        float | None, Option("Or the local p-value.", "P", check=_local_p_complaint, parse=parse_probability)
    ]
    upcrossings: Annotated[Text, Option("Their mean number at `level`, such as 9 or 9+-3.", "N")]
    euler: Annotated[Texts, Option("In 2D, the mean Euler characteristic at a level; give two.", "Z=N")]
    regions: Annotated[float | None, Option("Independent regions searched.", "N", check=between(1, 1e300))]


class LeeOptions(LeeMethodOptions, NumberOptions, OutputOptions, ReadingOptions):
    """The options of `lee`."""


def run(inputs: Inputs, options: LeeOptions) -> Document:
    """Correct a significance for the look-elsewhere effect.

    The input is a scan or a grid from hepstat significance. The field method takes the correlation between
    the points from the model, and samples it. The upcrossings method counts excursions in a few toys, and
    toys refits the scan on many. bumphunter needs only a histogram and its background.
    """
    if given(options, NumberOptions):
        refuse_model(inputs, options, "to bare numbers")
        refuse(options, LeeMethodOptions, "to bare numbers", but="level" if options["upcrossings"] else ())
        return Document().with_result(_from_numbers(options))
    toys, seed = options["toys"], seed_of(options)
    method = options["method"] or (None if toys is None else "toys")
    own = {"upcrossings": "level", "bumphunter": "widths"}.get(method or "", ())
    reason = f"to {option('method', method or 'field')}"
    refuse(options, ("level", "widths", ParallelOptions if method == "field" else ()), reason, but=own)
    # These load while the command before this one in the pipe still runs.
    import numpy.random  # noqa: F401

    from hepstat_cli.inference.lee.scan import global_significance

    widths = parsed(options, "widths", _widths)
    document = read_model(inputs, options)
    with workers(options):
        if method == "bumphunter":
            from hepstat_cli.inference.lee.bump_hunter import hunt

            return document.with_result(hunt(document.likelihood(needs_pois=False), widths, toys, seed))
        return document.with_result(global_significance(document, method, toys, seed, options["level"]))


def _from_numbers(options: LeeOptions) -> "LeeResult":
    from hepstat_cli.inference.lee.formulae import from_excursions, from_regions

    z, p, level = options["local_z"], options["local_p"], options["level"]
    require_one(options, "local_z", "local_p")
    require_one(options, "upcrossings", "euler", "regions")
    z = z_from_log_p(math.log(p)) if p else z or 0.0
    upcrossings, euler = option("upcrossings"), option("euler")
    if options["regions"] is not None:
        return from_regions(z, options["regions"])
    if counted := parsed_each(options, "euler", _euler_characteristic):
        if len(counted) != 2 or counted[0].level == counted[1].level:
            raise UsageError(f"{euler} is needed twice, at two different levels")
    elif level is None:
        raise UsageError(f"{upcrossings} needs {option('level')}, the significance that they cross")
    elif (found := parsed(options, "upcrossings", lambda text: _excursions(level, text))) and found.mean >= 0:
        counted = [found]
    else:
        raise UsageError(f"{upcrossings} cannot be negative")
    if z < 0:
        raise UsageError("counting excursions applies to an excess", "the local significance is negative")
    return from_excursions(z, counted)


def _euler_characteristic(text: str) -> "Excursions":
    level, count = split_assignment(text, "Z=N")
    if complaint := _level_complaint(parse_number(level)):
        raise UsageError(f"Z, in σ, {complaint}")
    return _excursions(parse_number(level), count)


def _excursions(level: float, text: str) -> "Excursions":
    from hepstat_cli.document.results.lee import Excursions

    count = parse_quantity(text)
    return Excursions(level=level, mean=count.value, error=max(count.plus, count.minus) or None)


def _widths(text: str) -> tuple[int, int]:
    least, most = parse_range(text, point=True)
    least, most = 1.0 if least == -math.inf else least, min(most, float(_WIDEST))
    if not (least.is_integer() and most.is_integer() and 1 <= least <= most):
        raise UsageError(f"{text!r} is not FROM:TO in whole bins, with 1 ≤ FROM ≤ TO")
    return int(least), int(most)
