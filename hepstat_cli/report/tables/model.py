"""A model's summary: its yields before any fit, and its parameters."""

from collections import Counter

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood import Likelihood
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.report.table import Cell, Table, Uncertain
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.regions import channels_of
from hepstat_cli.syntax.names import stem_of

_ROWS_ON_A_TERMINAL = 30


def model_tables(spec: ModelSpec) -> list[Table]:
    """The yields and the parameters; for many signal points, the points."""
    if isinstance(spec, SignalGrid):
        return [_points(spec)]
    likelihood = compile_model(spec)
    return [_yields(likelihood.whole, spec), _parameters(likelihood, spec)]


def _points(grid: SignalGrid) -> Table:
    points = grid.points
    columns: dict[str, list[Cell]] = {"Point": [point.name for point in points]}
    for name in dict.fromkeys(name for point in points for name in point.values):
        columns[name] = [point.values.get(name) for point in points]
    columns["Fault"] = [point.fault or None for point in points]
    return Table.of_columns(f"{len(points)} signal points", columns, brief=_ROWS_ON_A_TERMINAL, name="points")


def _yields(likelihood: Likelihood, spec: ModelSpec) -> Table:
    rows: list[list[Cell]] = []
    rules = []
    parameters, channels = likelihood.parameters, {each.name: each for each in channels_of(spec)}
    for each, structure in zip(likelihood.predict(parameters.start), likelihood.structure(), strict=True):
        is_known = not parameters.guessed[structure.parameters].any()
        if is_known and not (abs(each.yields) < 1e300).all():
            raise InputError("the prediction is not finite", place=f"channel {each.channel!r}")
        rules.append(len(rows))
        totals = [
            (sample.name, None if parameters.guessed[sample.parameters].any() else float(bins.sum()))
            for sample, bins in zip(structure.samples, each.yields, strict=True)
        ]
        totals += [("Total", float(each.yields.sum()) if is_known else None)] if len(totals) > 1 else []
        own = channels[each.channel]
        totals += [("Data", None if own.blinded else float(each.data.sum()))] if likelihood.has_data else []
        shown = own.name + " (masked)" * bool(own.masked) + " (blinded)" * bool(own.blinded)
        rows += [[shown, name, len(each.data), total] for name, total in totals]
    columns, most = ["Channel", "Sample", "Bins", "Events"], 2 * _ROWS_ON_A_TERMINAL
    notes = () if likelihood.has_data else (f"Results will be expected ones: {likelihood.why_no_data}.",)
    return Table("Yields before the fit", columns, rows, rules[1:], notes, keys=2, brief=most, name="yields")


def _parameters(likelihood: Likelihood, spec: ModelSpec) -> Table:
    parameters, constraints = likelihood.parameters, likelihood.constraints
    centre, width = constraints.priors(likelihood.observed.aux, len(parameters))
    roles = dict.fromkeys(constraints.gaussian.tolist(), "Gaussian")
    roles |= dict.fromkeys(constraints.poisson.tolist(), "Poisson")
    families = [stem_of(name) if parameters.per_bin[n] else name for n, name in enumerate(parameters.names)]
    sizes = Counter(families)
    floating = Counter(name for number, name in enumerate(families) if not parameters.fixed[number])
    rows: dict[str, list[Cell]] = {}
    for number, name in enumerate(families):
        role = roles.get(number, "free") if parameters.names[number] not in spec.config.pois else "POI"
        role = role if floating[name] else "fixed"
        if sizes[name] > 1:
            rows[name] = [name, role, floating[name], None, None, None]
            continue
        value: Cell = None if parameters.guessed[number] else float(parameters.start[number])
        if floating[name] and width[number] > 0:
            value = Uncertain(float(centre[number]), float(width[number]))
        # A bound of 1e-10 stands for zero.
        ends = [
            None if abs(end) > 1e300 else 0.0 if end == 1e-10 else float(end)
            for end in (parameters.lower[number], parameters.upper[number])
        ]
        rows[name] = [name, role, floating[name], value, *ends]
    # The POI and the free parameters come first: they are few, and the likeliest to be wrong.
    order = {"POI": 0, "free": 1, "fixed": 3}
    notes = [f"{name} = {formula}" for name, formula in (spec.config.derived or {}).items()]
    formulas = spec.config.constraints or []
    notes += [f"{each.formula} is measured as {each.value:g}." for each in formulas if not each.penalty]
    notes += [f"Regularised, with a width of {each.error:g}." for each in formulas if each.penalty][:1]
    absent = [name for name in spec.config.pois if name not in parameters.names]
    notes += [f"Nothing depends on the parameter of interest, {name}." for name in absent]
    title = f"Parameters: {floating.total()} of {len(parameters)} float"
    columns = ["Parameter", "Kind", "Floating", "Value", "Lower", "Upper"]
    ordered = sorted(rows.values(), key=lambda row: order.get(str(row[1]), 2))
    return Table(
        title, columns, ordered, notes=notes, role="summary", name="parameters", brief=_ROWS_ON_A_TERMINAL
    )
