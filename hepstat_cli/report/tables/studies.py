"""Tables of studies of a model: toys, comparisons, spurious signals and checks."""

from msgspec.structs import replace

from hepstat_cli.document.results.check import CheckResult, SliceComparison
from hepstat_cli.document.results.compare import CompareResult
from hepstat_cli.document.results.spurious import SpuriousResult
from hepstat_cli.document.results.toys import CoverageStudy, Linearity, ParameterStudy, StudyPoint, ToysResult
from hepstat_cli.errors import listed, option
from hepstat_cli.report.rounding import pdg_place, percent
from hepstat_cli.report.table import Cell, Fixed, Table, Uncertain, fixed, with_error
from hepstat_cli.report.tables.wording import counted

_COMPARED_BY = {"wilks": "Wilks' theorem", "exact": "an exact sum", "toys": "toys"}


def toys_tables(result: ToysResult) -> list[Table]:
    """The coverage of a method, the grid of true values, or each parameter at the one point."""
    if result.coverage:
        return [_coverage(result.coverage)]
    truth = f"toys from the {option('truth')} model"
    sources = {"model": "toys", "truth": truth, "bootstrap": "bootstrap samples"}
    note = f"{result.count:,} {sources[result.source]}; {result.failed:,} failed."
    if result.grid:
        names = result.pois or [next(iter(result.grid[0].parameters))]
        return [
            *(_grid(result.grid, name, note) for name in names),
            *([_linearity(result.linearity)] if result.linearity else []),
        ]
    return _parameters(result.parameters, note)


def _columns(studies: list[ParameterStudy]) -> dict[str, list[Cell]]:
    return {
        "Truth": [each.truth for each in studies],
        "Bias": [with_error(each.bias, each.bias_error) for each in studies],
        "Spread": [each.spread for each in studies],
        "Pull mean": [with_error(each.pull_mean, each.pull_mean_error) for each in studies],
        "Pull width": [with_error(each.pull_width, each.pull_width_error) for each in studies],
        "Coverage": [with_error(each.coverage, each.coverage_error) for each in studies],
        "At bound": [Fixed(each.at_bound, 3) if each.at_bound else None for each in studies],
    }


def _parameters(studies: dict[str, ParameterStudy], note: str) -> list[Table]:
    """A full table for CSV, and a narrower one to print, whose notes sum up the columns left out."""
    full = {"Parameter": list[Cell](studies), **_columns(list(studies.values()))}
    narrow = {name: full[name] for name in ("Parameter", "Truth", "Bias", "Spread")}
    errors = []
    for name, heading in (("Pull mean", "Pull"), ("Pull width", "Width"), ("Coverage", "Coverage")):
        error = max((cell.plus for cell in full[name] if isinstance(cell, Uncertain)), default=0)
        decimals = max(-pdg_place(error), 0) if error else 0
        narrow[heading] = [Fixed(c.value, decimals) if isinstance(c, Uncertain) else c for c in full[name]]
        errors += [f"{name.lower()} {error:.{decimals}f}"] if error else []
    notes = [note, *([f"Largest errors: {', '.join(errors)}."] if errors else [])]
    if bounded := [f"{name} {100 * each.at_bound:.3g}%" for name, each in studies.items() if each.at_bound]:
        notes.append(f"Fits on a bound: {listed(bounded, 5)}.")
    printed = Table.of_columns("Fits to toys", narrow, notes=notes, brief=30, role="summary")
    return [printed, Table.of_columns("Fits to toys", full, role="bulk")]


def _injected(points: list[dict[str, float]]) -> dict[str, list[Cell]]:
    return {f"True {name}": [point[name] for point in points] for name in points[0]}


def _grid(grid: list[StudyPoint], name: str, note: str) -> Table:
    keys = _injected([point.injected for point in grid])
    columns = _columns([point.parameters[name] for point in grid])
    if name in grid[0].injected:
        del columns["Truth"]
    title = f"Fits of {name} to toys"
    return Table.of_columns(title, keys | columns, notes=(note,), keys=len(keys), brief=40)


def _linearity(lines: list[Linearity]) -> Table:
    columns: dict[str, list[Cell]] = {
        "Parameter": [line.parameter for line in lines],
        "Slope": [Uncertain(line.slope, line.slope_error) for line in lines],
        "Intercept": [Uncertain(line.intercept, line.intercept_error) for line in lines],
        "χ²": [Fixed(line.chi2, 1) for line in lines],
        "dof": [line.dof for line in lines],
    }
    return Table.of_columns("Linearity", columns, name="linearity", role="summary")


def _coverage(coverage: CoverageStudy) -> Table:
    points, worst = coverage.points, coverage.worst
    keys = _injected([point.injected for point in points])
    columns: dict[str, list[Cell]] = {
        "Coverage": [with_error(point.coverage, point.error) or Fixed(0, 4) for point in points],
        "Failed": [point.failed or None for point in points],
    }
    where = "".join(f", {name} = {value:g}" for name, value in worst.injected.items())
    notes = (
        f"Worst: {worst.coverage:.2%}{where}. "
        f"The method {'covers' if coverage.covers else 'does not cover'} at {percent(coverage.cl)}.",
        "Summed exactly over all outcomes." if coverage.exact else f"{worst.count:,} toys at each point.",
    )
    title = f"Coverage of '{coverage.command}'"
    return Table.of_columns(title, keys | columns, name="coverage", notes=notes, keys=len(keys), brief=40)


def compare_tables(result: CompareResult) -> list[Table]:
    """The two models side by side, and the tests. CSV has the ROC curve, or without one the tests."""
    models = result.models
    columns: dict[str, list[Cell]] = {
        "Model": [model.name for model in models],
        "Parameters": [model.parameters for model in models],
        "twice_nll": [Fixed(model.twice_nll, 2) for model in models],
        "AIC": [Fixed(model.aic, 2) for model in models],
        "χ²": [Fixed(model.chi2, 1) for model in models],
        "dof": [model.dof for model in models],
        "Posterior": [with_error(p, result.posterior_error) for p in result.posterior or (None, None)],
    }
    notes = (f"No posterior: {result.reasons['posterior']}.",) if "posterior" in result.reasons else ()
    side_by_side = Table.of_columns(
        "Two models of the same data", columns, name="models", notes=notes, role="summary"
    )
    if not (roc := result.roc):
        return [side_by_side, _tests(result)]
    curve = {"Threshold": roc.threshold, "Size": roc.size, "Power": roc.power}
    tests = replace(_tests(result), role="summary")
    return [side_by_side, tests, Table.of_columns("ROC curve", curve, role="bulk", name="roc")]


def _tests(result: CompareResult) -> Table:
    error, test = result.p_value_error, result.test
    rows: dict[str, Cell] = {
        "twice_nll, first − second": Fixed(result.twice_delta_nll, 3),
        "AIC, first − second": Fixed(result.delta_aic, 2),
        "p-value": with_error(result.p_value, error if result.p_value else None),
        "p-value below": result.p_value_below,
        "Z": fixed(result.z, 2),
    }
    if result.f_test:
        rows |= {"F": result.f_test.f, "p-value of F": result.f_test.p_value}
    if test and result.roc:
        rows |= {"Size": test.size, "Power": test.power, "Area under the ROC curve": result.roc.area}
    title = f"Test of the {('first', 'second')[result.null]} model, by {_COMPARED_BY[result.method]}"
    return Table.of_quantities(title, rows)


def spurious_tables(result: SpuriousResult) -> list[Table]:
    """A row for each point, and the verdict for each channel."""
    points, channels = result.points, result.channels
    columns: dict[str, list[Cell]] = {"Channel": [p.channel for p in points]} if len(channels) > 1 else {}
    columns |= {name: [point.values[name] for point in points] for name in points[0].values}
    keys = len(columns)
    columns |= {
        "Fitted signal": [Uncertain(point.signal, point.error) for point in points],
        "Signal/error": [Fixed(point.ratio, 3) for point in points],
        "Template's error": [point.template_error for point in points],
    }
    verdicts: dict[str, list[Cell]] = {
        "Nuisance": [channel.nuisance for channel in channels],
        "Events": [channel.size for channel in channels],
        "Largest ratio": [Fixed(channel.largest_ratio, 3) for channel in channels],
        "At": [channel.at for channel in channels],
    }
    verdict = f"The test {'passes' if result.passed else 'fails'} at a threshold of {result.threshold:g}"
    fitted = Table.of_columns("Signal fitted to a signal-free template", columns, keys=keys)
    return [fitted, Table.of_columns(verdict, verdicts, name="verdict", role="summary")]


def check_tables(result: CheckResult) -> list[Table]:
    """The findings, then each channel's agreement, then the slices."""
    counts = {"error": result.errors, "warning": result.warnings, "note": result.notes}
    summary = ", ".join(counted(count, noun) for noun, count in counts.items())
    unlisted = ", ".join(f"{e.count - e.listed} {e.code}" for e in result.tallies if e.listed < e.count)
    rows = [[each.severity, each.code, each.where, each.message] for each in result.findings]
    notes = [f"Not listed, unless with {option('all')}: {unlisted}."] if unlisted else []
    columns = ["Severity", "Code", "Where", "Message"]
    findings = Table(f"Findings: {summary}", columns, rows, notes=notes, keys=2, name="findings")
    agreement = [_agreement(result)] if result.agreement else []
    return [findings, *agreement, *map(_slices, result.comparisons or ())]


def _agreement(result: CheckResult) -> Table:
    worst_first = sorted(result.agreement, key=lambda each: 2 if each.p_value is None else each.p_value)
    rows: list[list[Cell]] = [
        [e.channel, e.bins, e.data, e.model, Fixed(e.chi2, 1), Fixed(e.expected_chi2, 1), e.p_value]
        for e in worst_first
    ]
    columns = ["Channel", "Bins", "Data", "Model", "χ²", "Expected χ²", "p-value"]
    return Table("Agreement after the fit", columns, rows, role="summary", brief=10, name="agreement")


def _slices(comparison: SliceComparison) -> Table:
    rows: list[list[Cell]] = []
    for each in comparison.slices:
        ratio = None if each.ratio is None else Uncertain(each.ratio, each.ratio_error or 0)
        events = sum(each.data), sum(each.simulation)
        rows.append([each.low, each.high, *events, ratio, Fixed(each.chi2, 1), each.dof, each.p_value])
    title = f"{comparison.observable} in slices of {comparison.variable}, channel {comparison.channel}"
    columns = ["From", "To", "Data", "Simulation", "Ratio", "χ²", "Bins", "p-value"]
    return Table(title, columns, rows, keys=2, role="summary", brief=30, name="slices")
