"""Tables of several parameters of interest: their correlations, and an unfolded spectrum."""

from itertools import pairwise

from hepstat_cli.document.results.fit import FitResult, UnfoldedSpectrum
from hepstat_cli.errors import listed
from hepstat_cli.report.table import Cell, Table, Uncertain, fixed

SPECTRUM_TITLE = "Unfolded spectrum"
# The correlations of more POIs than this are too wide for a page, and stay in the JSON and in HEPData.
_MOST_CORRELATED = 12


def several_poi_tables(result: FitResult) -> list[Table]:
    """None for a fit of one POI."""
    tables = [_spectrum(result.spectrum)] if result.spectrum else []
    if (pois := result.pois) and len(pois.names) <= _MOST_CORRELATED:
        rows = [
            [name, *(fixed(each, 2) for each in row)]
            for name, row in zip(pois.names, pois.correlation, strict=True)
        ]
        tables.append(
            Table("Correlations of the POIs", ["POI", *pois.names], rows, role="summary", name="pois")
        )
    return tables


def compatibility_notes(result: FitResult) -> list[str]:
    """A line on the test of a prediction, if there was one."""
    if (test := result.compatibility) is None:
        return []
    values = set(test.at.values())
    at = listed((f"{name} = {value:g}" for name, value in test.at.items()), 4)
    at = f"all {len(test.at)} POIs at {values.pop():g}" if len(values) == 1 and len(test.at) > 3 else at
    parts = [] if test.chi2 is None else [f"−2Δln L = {test.chi2:.2f}, dof = {test.dof}"]
    if test.p_value is None:
        parts.append(test.reason or "no p-value")
    elif test.toys:
        # The data count as one of the toys, so this is the least that p can be.
        relation = "<" if test.p_value * (test.toys + 1) < 1.5 else "="
        parts.append(f"p {relation} {test.p_value:#.2g} from {test.toys:,} toys")
    else:
        parts.append(f"p = {test.p_value:#.2g}")
    return [f"Compatibility with {at}: {'; '.join(parts)}"]


def bin_estimates(spectrum: UnfoldedSpectrum) -> list[Uncertain | float]:
    """Each value with its profile interval if it has one, and else with its Hesse error."""
    rows = zip(spectrum.values, spectrum.errors, spectrum.lower, spectrum.upper, strict=True)
    return [
        Uncertain(value, upper - value, value - lower)
        if lower is not None and upper is not None
        else value
        if error is None
        else Uncertain(value, error)
        for value, error, lower, upper in rows
    ]


def quantity_of(unit: str | None) -> str:
    """What the values of a spectrum are."""
    return (
        "Ratio to the prediction" if unit is None else "True events" if unit == "events" else "Cross-section"
    )


def _spectrum(spectrum: UnfoldedSpectrum) -> Table:
    keys: dict[str, list[Cell]] = {"True bin": [*(spectrum.labels or range(len(spectrum.pois)))]}
    if spectrum.edges and not spectrum.labels:
        keys = dict(zip(("From", "To"), map(list, zip(*pairwise(spectrum.edges), strict=True)), strict=True))
    unit = f" [{spectrum.unit}]" * (spectrum.unit not in (None, "events"))
    columns: dict[str, list[Cell]] = {
        quantity_of(spectrum.unit) + unit: [*bin_estimates(spectrum)],
        f"Prediction{unit}": [*(spectrum.prediction or ())],
    }
    notes = ["Regularised: 'hepstat toys' gives the bias at an injected spectrum."] * spectrum.regularised
    return Table.of_columns(
        SPECTRUM_TITLE, keys | columns, notes=notes, keys=len(keys), brief=40, name="spectrum"
    )
