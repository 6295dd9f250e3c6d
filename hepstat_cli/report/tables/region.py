"""Tables of a confidence region in two parameters."""

from hepstat_cli.document.results.belt import BeltRegion, BeltResult
from hepstat_cli.report.rounding import percent
from hepstat_cli.report.table import Cell, Table


def region_tables(result: BeltResult, region: BeltRegion) -> list[Table]:
    """How far the region reaches, and for CSV and HEPData every point of the grid."""
    grids = region.p_value, region.twice_delta_nll, region.critical, region.toys
    points: list[list[Cell]] = [
        [x, y, *(grid[i][j] for grid in grids)]
        for i, x in enumerate(region.grid[0])
        for j, y in enumerate(region.grid[1])
    ]
    accepted = [
        (x, y)
        for x, row in zip(region.grid[0], region.p_value, strict=True)
        for y, p_value in zip(region.grid[1], row, strict=True)
        if p_value >= 1 - result.cl
    ]
    inside = [*accepted, *(point for line in region.lines for point in line)]
    rows: list[list[Cell]] = []
    notes = [
        f"{len(accepted)} of {len(points)} grid points are accepted; the best fit is the best of the grid."
    ]
    for number, (name, axis) in enumerate(zip(region.parameters, region.grid, strict=True)):
        values = [point[number] for point in inside]
        rows.append([name, region.best_fit[number], min(values, default=None), max(values, default=None)])
        if ends := [f"{end:g}" for end in (axis[0], axis[-1]) if end in values]:
            notes.append(f"The region reaches the edge of the grid at {name} = {' and '.join(ends)}.")
    title = f"Feldman–Cousins region at {percent(result.cl)}"
    columns = [*region.parameters, "p_value", "twice_delta_nll", "critical", "toys"]
    return [
        Table(title, ["Parameter", "Best fit", "Lowest", "Highest"], rows, notes=notes, role="summary"),
        Table("Tests on the grid", columns, points, keys=2, role="bulk", name="grid"),
    ]
