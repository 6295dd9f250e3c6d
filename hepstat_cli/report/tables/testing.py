"""Tables of tests: limits, what they exclude, significances, and belts."""

from collections.abc import Sequence

from msgspec.structs import replace

from hepstat_cli.document.results.bayes import BayesSummary
from hepstat_cli.document.results.belt import BeltResult, DerivedInterval
from hepstat_cli.document.results.exclusion import ExcludedRange, ExclusionResult
from hepstat_cli.document.results.lee import LeeResult
from hepstat_cli.document.results.limit import Cls, DerivedLimit, LimitResult
from hepstat_cli.document.results.significance import SignificanceResult
from hepstat_cli.report.labels import plain
from hepstat_cli.report.pieces import pieces_in_words
from hepstat_cli.report.rounding import interval_ends, percent, rounded_number
from hepstat_cli.report.table import Cell, Fixed, Label, Table, Uncertain, fixed, with_error
from hepstat_cli.report.tables.points import EXPECTED, UNBOUNDED
from hepstat_cli.report.tables.region import region_tables
from hepstat_cli.report.tables.wording import (
    counted,
    limit_title,
    nominal_signal,
    sentence,
    signal_advice,
    toy_note,
)

_INTEGRATIONS = {"quadrature": "by quadrature", "chains": "by Markov chains"}
_METHODS = {"exact": "Exact sum over the counts.", "asymptotic": "Asymptotic formulae."}
_BANDS = ("Expected −2σ", "Expected −1σ", "Expected", "Expected +1σ", "Expected +2σ")
_LEE_SAMPLES = {
    "field": "samples of the significance field",
    "upcrossings": "toys, counting excursions",
    "toys": "toys of the whole scan",
    "bumphunter": "toys of all windows",
}


def limit_tables(result: LimitResult) -> list[Table]:
    """The observed and expected numbers, one to a row, and the posteriors of a Bayesian limit."""
    method = toy_note(result.toys) if result.toys else _METHODS.get(result.method)
    notes = [note for note in (method, None if result.cls else sentence(result.reason)) if note]
    columns = ["Test", "CLs" if result.rule == "cls" else "CLs+b"] if result.cls else ["Limit", result.poi]
    tables = [replace(_limit_table(limit_title(result), columns, result.cls or result), notes=notes)]
    for name, each in (result.derived or {}).items():
        table = _limit_table(limit_title(result, name), ["Limit", Label(name)], each)
        tables.append(replace(table, notes=[f"{name} = {each.formula}"], name="derived"))
    return [*tables, *(_bayes(result.bayes, result.poi, result.cl) if result.bayes else ())]


def _limit_table(
    title: str, columns: Sequence[str | Label], numbers: LimitResult | Cls | DerivedLimit
) -> Table:
    rows: list[list[Cell]] = []
    if numbers.observed is not None:
        rows.append(["Observed", with_error(numbers.observed, numbers.observed_error)])
    errors = numbers.expected_errors or [0.0] * len(EXPECTED)
    bands = zip(EXPECTED, numbers.expected or (), errors, strict=False)
    rules = (1,) if rows and numbers.expected else ()
    rows += [[name, UNBOUNDED if value is None else with_error(value, error)] for name, value, error in bands]
    return Table(title, columns, rows, rules)


def _bayes(summary: BayesSummary, poi: str, cl: float) -> list[Table]:
    """The Bayesian limits and credible intervals, with a row for each prior."""
    notes = []
    if summary.integration in _INTEGRATIONS:
        count = counted(summary.nuisances, "nuisance")
        notes.append(f"{count} integrated out {_INTEGRATIONS[summary.integration]}.")
    notes.append(f"The numerical error of the limit is {summary.posteriors[0].error:.1g}.")
    if summary.spread is not None:
        notes.append(f"The choice of prior moves the limit by a factor of {summary.spread:.3g}.")
    limits: list[list[Cell]] = []
    intervals: list[list[Cell]] = []
    for each in summary.posteriors:
        limit = Uncertain(each.upper_limit, each.error) if summary.samples else each.upper_limit
        limits.append([each.prior, limit, each.median, each.mode])
        central, shortest = (interval_ends(ends.lower, ends.upper) for ends in (each.central, each.shortest))
        intervals.append([each.prior, *central, *shortest])
    limit_columns = ["Prior", "Upper limit", "Median", "Mode"]
    interval_columns = ["Prior", "Central from", "Central to", "Shortest from", "Shortest to"]
    first = Table(f"Posterior of {poi}", limit_columns, limits, notes=notes, role="summary", name="posterior")
    return [
        first,
        Table(
            f"Credible intervals at {percent(cl)}",
            interval_columns,
            intervals,
            role="summary",
            name="intervals",
        ),
    ]


def exclusion_tables(result: ExclusionResult) -> list[Table]:
    """A row for the observed region and for each expected one."""
    named = {"Observed": result.observed, "Theory −1σ": result.theory_down, "Theory +1σ": result.theory_up}
    named |= zip(_BANDS, result.expected or (), strict=False)
    regions = {name: region for name, region in named.items() if region}
    columns: dict[str, list[Cell]] = {
        "Limit": [*regions],
        "Points excluded": [len(region.points) for region in regions.values()],
    }
    ranges = [region.ranges or [] for region in regions.values()]
    if any(ranges):
        columns[f"Range of {result.axes[0]}"] = [", ".join(map(_range, each)) or "none" for each in ranges]
    is_open = any(r.lower_open or r.upper_open for each in ranges for r in each)
    notes = ("* The last point with a limit; the exclusion may go on.",) if is_open else ()
    what = "the prediction" if result.quantity == "cross-section" else f"{result.poi} = 1"
    title = f"Where {what} is excluded at {percent(result.cl)} CL, of {len(result.points)} points"
    return [Table.of_columns(title, columns, notes=notes, role="summary")]


def _range(span: ExcludedRange) -> str:
    ends = ((span.lower, span.lower_open), (span.upper, span.upper_open))
    return " to ".join(f"{rounded_number(end)}{'*' * is_open}" for end, is_open in ends)


def significance_tables(result: SignificanceResult) -> list[Table]:
    """One row for each number that the result has."""
    underflows, expected = result.p_value == 0, result.shown_expected_z
    cells: dict[str, Cell] = {
        "Z": _sigmas(result.z, result.z_error),
        "Z is above": fixed(result.z_bound, 3),
        "p-value": None if underflows else with_error(result.p_value, result.p_value_error),
        "p-value is below": result.p_value_bound,
        "log10 of the p-value": result.log10_p_value if underflows else None,
        f"Expected Z for {nominal_signal(result)}": None
        if expected is None
        else _sigmas(expected, result.expected_z_error),
        f"Best fit of {result.poi}": result.best_fit,
        "χ²": result.chi2,
        "Δχ²": result.delta_chi2,
        "Degrees of freedom": result.dof,
    }
    method = toy_note(result.toys) if result.toys else _METHODS.get(result.method)
    reason = result.reason if result.poi or result.z is None else None
    title = f"{'Two' if result.two_sided else 'One'}-sided significance"
    return [Table.of_quantities(title, cells, method, reason and f"Note: {reason}.", signal_advice(result))]


def _sigmas(z: float | None, error: float | None) -> Cell:
    return with_error(z, error) if error else fixed(z, 3)


def lee_tables(result: LeeResult) -> list[Table]:
    """The place of the largest excess, and its local and global significance."""
    rows: dict[str, Cell] = dict(result.at or {})
    if result.bump:
        rows |= {"Observed": result.bump.observed, "Background": result.bump.expected}
    rows |= {
        "Local Z": Fixed(result.local_z, 2),
        "Local p": result.local_p,
        "Global Z": with_error(result.global_z, result.global_z_error),
        "Global p": with_error(result.global_p, result.global_p_error),
        "Global Z above": result.global_z_above,
        "Global p below": result.global_p_below,
        "Trials factor": with_error(result.trials_factor, result.trials_factor_error),
    }
    notes = [sentence(result.reason)]
    if result.samples:
        notes.append(f"From {result.samples:,} {_LEE_SAMPLES[result.method]}; the errors are numerical.")
    if result.levels:
        needed = (f"{rounded_number(each.local_z)}σ for {each.global_z:g}σ" for each in result.levels[2::2])
        notes.append(f"A global significance needs a local one of {', and '.join(needed)}.")
    return [Table.of_quantities("Look-elsewhere effect", rows, *notes)]


def belt_tables(result: BeltResult) -> list[Table]:
    """The interval, the sensitivity and the range of the coverage. The bands are for a plot."""
    if result.region:
        return region_tables(result, result.region)
    rows = _interval_rows(result)
    if coverage := [each.coverage for each in result.coverage]:
        rows += [["Least coverage", min(coverage)], ["Greatest coverage", max(coverage)]]
    how = f"{result.toys} toys" if result.toys else "computed exactly"
    notes = [f"{result.method.title()} construction, {result.ordering} ordering, {how}."]
    if result.nuisances == "negligible":
        notes.append("The errors are too small to change the exact belt.")
    elif result.nuisances:
        notes.append(f"Nuisances: {result.nuisances}{', with ties kept' * bool(result.kept_ties)}.")
    if result.reason:
        notes.append(sentence(result.reason))
    if result.raw_upper is not None:
        raised = f"The upper end is raised from {result.raw_upper:.3g}"
        notes.append(f"{raised}, so as not to rise with the background.")
    title = f"Interval for {result.poi} at {percent(result.cl)} CL"
    tables = [Table(title, ["Quantity", "Value"], rows, notes=notes)]
    for name, each in (result.derived or {}).items():
        title = f"Interval for {plain(Label(name))} at {percent(result.cl)} CL"
        rows = _interval_rows(each, UNBOUNDED if (result.lower, result.upper) != (None, None) else None)
        notes = [f"{name} = {each.formula}"]
        tables.append(Table(title, ["Quantity", Label(name)], rows, notes=notes, name="derived"))
    return tables


def _interval_rows(result: BeltResult | DerivedInterval, no_end: str | None = None) -> list[list[Cell]]:
    lower, upper = (no_end if end is None else end for end in interval_ends(result.lower, result.upper))
    gapped: list[list[Cell]] = [["Pieces", pieces_in_words(result)]] if result.gaps else []
    return [
        ["Lower end", with_error(result.lower, result.lower_error) if result.lower_error else lower],
        ["Upper end", with_error(result.upper, result.upper_error) if result.upper_error else upper],
        *gapped,
        ["Sensitivity", with_error(result.sensitivity, result.sensitivity_error)],
    ]
