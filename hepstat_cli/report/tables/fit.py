"""Tables of a fit."""

from hepstat_cli.document.results.derived import DerivedQuantities
from hepstat_cli.document.results.fit import ChannelYields, FitResult, FittedParameter, GapYield, Yield
from hepstat_cli.report.pieces import piece_around, pieces_in_words
from hepstat_cli.report.table import Cell, Table, Uncertain, fixed
from hepstat_cli.report.tables.pois import compatibility_notes, several_poi_tables
from hepstat_cli.report.tables.wording import first_reasons
from hepstat_cli.syntax.names import family_of

# What a terminal shows of a large model.
_MOST_PARAMETERS = 25
_MOST_YIELDS = 40
_MOST_REASONS = 5
_NOTABLE_PULL = 2


def fit_tables(result: FitResult) -> list[Table]:
    """The parameters, what several POIs add, any derived quantities, and the yields."""
    derived = _derived(result.derived) if result.derived else []
    return [
        _parameters(result),
        *several_poi_tables(result),
        *derived,
        *([_yields(result)] if result.yields else []),
    ]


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
        "Fit", columns, notes=notes, brief=_MOST_PARAMETERS + len(result.pois.names if result.pois else ())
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


def _yields(result: FitResult) -> Table:
    rows: list[list[Cell]] = []
    rules, has_gaps = [], any(channel.total.in_gaps for channel in result.yields)
    for channel in result.yields:
        rules.append(len(rows))
        samples = [*channel.samples, channel.total] if len(channel.samples) != 1 else channel.samples
        for number, sample in enumerate(samples):
            name = "Total" if sample is channel.total else sample.name
            events = [_events(sample.prefit), _events(sample.postfit), *[_events(sample.in_gaps)] * has_gaps]
            rows.append([None if number else _named(channel), name, *events])
        rows.append([None, "Data", channel.total_data, channel.total_data, *[None] * has_gaps])
    if len(rows) > _MOST_YIELDS:
        return _totals(result)
    where = "Not fitted" if any(channel.unfitted for channel in result.yields) else "In the gaps"
    columns = ["Channel", "Sample", "Before the fit", "After the fit", *[where] * has_gaps]
    return Table("Yields", columns, rows, rules[1:], keys=2, role="summary")


def _totals(result: FitResult) -> Table:
    rows: list[list[Cell]] = [
        [_named(channel), channel.total_data, _events(channel.total.prefit), _events(channel.total.postfit)]
        for channel in result.yields
    ]
    columns = ["Channel", "Data", "Before the fit", "After the fit"]
    notes = ("The JSON has the yield of every sample and bin.",)
    return Table("Yields", columns, rows, notes=notes, role="summary", brief=_MOST_YIELDS)


def _named(channel: ChannelYields) -> str:
    """With a word on what was not fitted."""
    part = "" if len(channel.unfitted) == len(channel.data) else "partly "
    state = "blinded" if None in channel.data else "masked"
    return f"{channel.name} ({part}{state})" if channel.unfitted else channel.name


def _events(events: Yield | GapYield | None) -> Uncertain | None:
    return None if events is None else Uncertain(events.value, events.error)


def _derived(derived: DerivedQuantities) -> list[Table]:
    """The values, and for several quantities their independent variations."""
    rows: list[list[Cell]] = [
        [name, each.formula, each.value if each.error is None else Uncertain(each.value, each.error)]
        for name, each in derived.quantities.items()
    ]
    notes = tuple(f"{name}: {each.reason}" for name, each in derived.quantities.items() if each.reason)
    found = [Table("Derived quantities", ["Name", "Formula", "Value"], rows, notes=notes)]
    if len(derived.names) > 1:
        shifts: list[list[Cell]] = [
            [number, *variation.shifts.values()] for number, variation in enumerate(derived.variations, 1)
        ]
        found.append(Table("Independent variations", ["Variation", *derived.names], shifts))
    return found
