"""Tables of an average, or of a joint model."""

from hepstat_cli.document.results.combine import CombinedInput, CombineResult, CorrelationScan, Tension
from hepstat_cli.report.table import Cell, Fixed, Label, Shift, Table, Uncertain, as_typed, fixed, with_error

_BRIEF = 40


def combine_tables(result: CombineResult) -> list[Table]:
    """The inputs beside their combination, and then the details."""
    found = [_inputs(result), *([_tension(result, result.tension)] if result.tension else [])]
    names = [each.name for each in result.observables]
    if result.observables and len(sources := result.observables[0].breakdown) > 1:
        rows: list[list[Cell]] = [
            [Label(source), *(Shift(o.breakdown[source], -o.breakdown[source]) for o in result.observables)]
            for source in sources
        ]
        rows.append(["Total", *(Shift(each.plus, -each.minus) for each in result.observables)])
        header: list[str | Label] = ["Source", *(map(Label, names) if names[1:] else ["Error"])]
        found.append(Table("Errors by source", header, rows, (len(rows) - 1,), role="summary", name="errors"))
    if result.correlation:
        rows = [
            [Label(name), *(Fixed(rho, 2) for rho in row)]
            for name, row in zip(names, result.correlation, strict=True)
        ]
        found.append(
            Table("Correlation", ["Observable", *map(Label, names)], rows, role="summary", name="correlation")
        )
    found += [_scan(scan, names) for scan in result.scans or ()]
    if result.shared:
        rows = [[each.name, ", ".join(each.inputs), each.correlation] for each in result.shared]
        header = ["Parameter", "Inputs", "Correlation"]
        found.append(Table("Shared", header, rows, role="summary", name="shared", brief=_BRIEF))
    if result.renamed:
        rows = [[each.input, each.kind, each.old, each.new] for each in result.renamed]
        found.append(
            Table(
                "Renamed", ["Input", "Kind", "From", "To"], rows, role="summary", name="renamed", brief=_BRIEF
            )
        )
    return found


def _inputs(result: CombineResult) -> Table:
    observables, several = result.observables, len(result.observables) > 1

    def row(number: int, each: CombinedInput) -> list[Cell]:
        return [
            Label(each.name),
            *([Label(each.observable or "")] if several else []),
            as_typed(each.value, each.plus, each.minus, each.decimals),
            fixed(each.pull, 2),
            *(Fixed(observable.weights[number], 3) for observable in observables),
        ]

    combined: list[list[Cell]] = [["Combined", with_error(result.value, result.plus, result.minus)]]
    if several:
        combined = [["Combined", Label(o.name), with_error(o.value, o.plus, o.minus)] for o in observables]
    weights = [Label(f"Weight in {each.name}" if several else "Weight") for each in observables]
    header: list[str | Label] = ["Input", *["Observable"] * several, result.poi or "Value", "Pull", *weights]
    method = result.method.replace("blue", "BLUE")
    rows = combined + [row(number, each) for number, each in enumerate(result.inputs)]
    return Table(
        f"Combination ({method})",
        header,
        rows,
        (len(combined),),
        _notes(result),
        brief=_BRIEF,
        name="combination",
    )


def _notes(result: CombineResult) -> tuple[str, ...]:
    if result.chi2 is None or result.p_value is None:
        return (f"No test of compatibility: {_why_untested(result)}.",)
    notes = [f"Compatibility: χ² = {result.chi2:.2f}, dof = {result.dof}; p = {result.p_value:.2g}."]
    if result.scale_factor and result.scale_factor > 1:
        state = "the error includes it" if result.scaled else "it is not applied"
        notes.append(f"The PDG scale factor is {result.scale_factor:.2f}; {state}.")
    if result.poi and result.error is None:
        notes.append("The joint fit ends on a bound, and has no Hessian error; the test lifts that bound.")
    return (*notes, *(f"{each.name}: {each.reason}." for each in result.inputs[:_BRIEF] if each.plus is None))


def _tension(result: CombineResult, tension: Tension) -> Table:
    combined, predictions = {each.name: each for each in result.observables}, tension.predictions
    averages = [combined[each.observable] for each in predictions]
    columns: dict[str, list[Cell]] = {
        "Observable": [Label(each.name) for each in averages],
        "Combined": [with_error(each.value, each.plus, each.minus) for each in averages],
        "Prediction": [as_typed(each.value, each.plus, each.minus, each.decimals) for each in predictions],
        "Difference": [Uncertain(each.difference, each.error) for each in predictions],
        "Pull": [Fixed(each.pull, 2) for each in predictions],
    }
    together = f"χ² = {tension.chi2:.2f}, dof = {tension.dof}; " * (tension.dof > 1)
    chance = f", p = {tension.p_value:#.2g}" * (tension.p_value > 0)
    notes = [f"Tension: {together}{tension.z:.2f}σ{chance}, two-sided."]
    return Table.of_columns(
        "Comparison with the prediction", columns, notes=notes, role="summary", name="tension"
    )


def _why_untested(result: CombineResult) -> str | None:
    """Why there is no χ². Where the result has a value, its `reason` explains other missing numbers too."""
    if result.observables:
        return "no observable is measured twice, so there is no p-value or scale factor"
    if result.value is None:
        return result.reason
    is_alone = sum(each.value is not None for each in result.inputs) < 2
    return f"fewer than two inputs measure {result.poi}" if is_alone else "weighted events give no χ²"


def _scan(scan: CorrelationScan, names: list[str]) -> Table:
    rows: list[list[Cell]] = [
        [point.correlation, *map(Uncertain, point.values, point.errors), point.chi2]
        if point.values and point.errors
        else [point.correlation]
        for point in scan.points
    ]
    notes = tuple(f"At {point.correlation:g}: {point.reason}" for point in scan.points if point.reason)
    header: list[str | Label] = ["Correlation", *map(Label, names), "χ²"]
    return Table(f"Scan of the correlation of {scan.source}", header, rows, notes=notes[:3], name="scan")
