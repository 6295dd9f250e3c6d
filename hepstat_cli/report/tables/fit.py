"""Tables of a fit."""

from collections.abc import Callable
from functools import partial

from hepstat_cli.document.results.derived import DerivedQuantities
from hepstat_cli.document.results.fit import FitResult, FittedParameter
from hepstat_cli.report.pieces import piece_around, pieces_in_words
from hepstat_cli.report.table import Cell, Table, Uncertain, fixed
from hepstat_cli.report.tables.pois import compatibility_notes, several_poi_tables
from hepstat_cli.report.tables.wording import first_reasons, sentence
from hepstat_cli.report.tables.yields import BOTH, bins_table, counted_channels, yields_table
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.syntax.names import family_of

# What a terminal shows of a large model.
_MOST_PARAMETERS = 25
_MOST_REASONS = 5
_NOTABLE_PULL = 2
# In print. A larger matrix would run over many pages.
_MOST_CORRELATED = 30
# Characters in all. Beyond them, the columns of a matrix are headed by the numbers of its rows.
_LONGEST_HEADINGS = 100


def fit_tables(result: FitResult) -> list[Table]:
    """The parameters, what several POIs add, and any derived quantities."""
    derived = _derived(result.derived) if result.derived else []
    return [_parameters(result), *several_poi_tables(result), *derived]


def yields_tables(result: FitResult, look: Presentation) -> list[Table]:
    """The table of yields, if the fit has any."""
    return [yields_table(result, look)] if counted_channels(result) else []


def tables_on_request(result: FitResult, look: Presentation) -> dict[str, Callable[[], Table]]:
    """By name, the tables that are made only if they are picked."""
    found: dict[str, Callable[[], Table]] = {}
    if counted_channels(result):
        found = {stage: partial(yields_table, result, look, [stage]) for stage in BOTH}
        found["bins"] = partial(bins_table, result, look)
    return found | ({"correlation": partial(_correlation, result)} if result.correlation.names else {})


def estimate(parameter: FittedParameter) -> Uncertain | float:
    """The value with its profile interval if it has one, and else with its Hesse error."""
    lower, upper = piece_around(parameter, parameter.value)
    if lower is not None and upper is not None:
        return Uncertain(parameter.value, upper - parameter.value, parameter.value - lower)
    return parameter.value if parameter.error is None else Uncertain(parameter.value, parameter.error)


def by_interest(result: FitResult) -> list[str]:
    """Parameters in the order shown: the POIs, free ones, constrained ones (most changed first), fixed ones.

    The many per-bin parameters follow the named ones, unless the fit has moved them notably.
    """

    def rank(name: str) -> tuple[bool, bool, bool, bool, float]:
        each = result.parameters[name]
        change = max(abs(each.pull or 0), abs(1 - (each.constraint or 1)))
        is_quiet_bin = family_of(name) != name and change < _NOTABLE_PULL
        return name != result.poi, each.fixed, each.pull is not None, is_quiet_bin, -round(change, 6)

    pois = result.pois.names if result.pois else []
    return [*pois, *sorted((name for name in result.parameters if name not in pois), key=rank)]


def _parameters(result: FitResult) -> Table:
    names, members = by_interest(result), result.members or {}
    parameters = [result.parameters[name] for name in names]
    columns: dict[str, list[Cell]] = {
        "Parameter": [*names],
        "Value": [None if each.undetermined else estimate(each) for each in parameters],
        "Pull": [fixed(each.pull, 2) for each in parameters],
        "Constraint": [fixed(each.constraint, 2) for each in parameters],
        "Note": [members.get(name) or _state(each) for name, each in zip(names, parameters, strict=True)],
    }
    # The Note column already explains a fixed parameter, and one at a bound that has no interval.
    reasons = [
        f"{name}: {each.reason}" + f": {pieces_in_words(each)}" * bool(each.gaps)
        for name, each in zip(names, parameters, strict=True)
        if each.reason
        and each.reason != "fixed"
        and not (each.at_bound and each.lower is None and each.upper is None)
    ]
    notes = _quality(result) + compatibility_notes(result) + first_reasons(reasons, _MOST_REASONS)
    return Table.of_columns(
        "Fit",
        columns,
        notes=notes,
        name="parameters",
        brief=_MOST_PARAMETERS + len(result.pois.names if result.pois else ()),
    )


def _state(parameter: FittedParameter) -> str | None:
    if parameter.undetermined:
        return "undetermined"
    return "fixed" if parameter.fixed else "at a bound" if parameter.at_bound else None


def _quality(result: FitResult) -> list[str]:
    fit = result.goodness_of_fit
    chance = f"p = {fit.p_value:#.2g}" if fit.p_value is not None else fit.reason or "no p-value"
    # With few events the χ² is not expected to equal the degrees of freedom.
    differs = fit.expected_chi2 is not None and abs(fit.expected_chi2 - fit.dof) > 0.2 * fit.dof**0.5
    expected = f" ({fit.expected_chi2:.1f} expected)" if differs else ""
    return [
        *([] if result.converged else ["The fit did NOT converge."]),
        f"Goodness of fit: χ² = {fit.chi2:z.2f}{expected}, dof = {fit.dof}; {chance}",
        *(
            f"Along {each.name}{f' in {channel.name}' * (len(result.yields) > 1)}: "
            f"χ² = {own.chi2:z.2f}, dof = {own.dof}; p = {own.p_value:#.2g}"
            for channel in result.yields
            for each in channel.projections or ()
            if (own := each.goodness_of_fit) and own.p_value is not None
        ),
        f"−2 ln L = {result.twice_nll:.3f}",
    ]


def _correlation(result: FitResult) -> Table:
    places = {name: number for number, name in enumerate(result.correlation.names)}
    names, matrix = [name for name in by_interest(result) if name in places], result.correlation.matrix

    shown, title = names[:_MOST_CORRELATED], "Correlation"
    cut = f"These are the first {len(shown)} of {len(names)} parameters. CSV and the JSON have all."
    notes = [each for each in (cut * (shown != names), sentence(result.correlation.reason)) if each]
    rows: list[list[Cell]] = [[a, *(fixed(matrix[places[a]][places[b]], 2) for b in shown)] for a in shown]
    if shown == names and sum(map(len, names)) <= _LONGEST_HEADINGS:
        return Table(title, ["Parameter", *names], rows, notes=notes)
    whole: list[list[Cell]] = [[a, *(matrix[places[a]][places[b]] for b in names)] for a in names]
    flat = Table(title, ["Parameter", *names], whole)
    numbers = [str(number) for number in range(1, len(shown) + 1)]
    rows = [[number, *row] for number, row in zip(numbers, rows, strict=True)]
    return Table(title, ["", "Parameter", *numbers], rows, notes=notes, keys=2, flat=flat)


def _derived(derived: DerivedQuantities) -> list[Table]:
    """The values, and for several quantities their independent variations."""
    rows: list[list[Cell]] = [
        [name, each.formula, each.value if each.error is None else Uncertain(each.value, each.error)]
        for name, each in derived.quantities.items()
    ]
    notes = tuple(f"{name}: {each.reason}" for name, each in derived.quantities.items() if each.reason)
    found = [Table("Derived quantities", ["Name", "Formula", "Value"], rows, notes=notes, name="derived")]
    if len(derived.names) > 1:
        shifts: list[list[Cell]] = [
            [number, *variation.shifts.values()] for number, variation in enumerate(derived.variations, 1)
        ]
        found.append(
            Table("Independent variations", ["Variation", *derived.names], shifts, name="variations")
        )
    return found
