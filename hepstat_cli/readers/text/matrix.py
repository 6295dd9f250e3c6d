"""Covariance and correlation matrices, and tables of bootstrap replicas."""

import msgspec
import numpy as np

from hepstat_cli.errors import InputError, listed, located
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.text.rows import Row, likely_separators, split_lines, split_rows
from hepstat_cli.readers.text.table import TextTable, read_table
from hepstat_cli.readers.totals import names_total
from hepstat_cli.syntax.names import fold
from hepstat_cli.syntax.quantities import to_number

_INDEX_COLUMNS = ("", "replica", "toy", "index", "seed")


def read_matrix(file: InputFile, names: list[str], what: str = "measurements") -> Array:
    """A symmetric matrix, in the order of `names`. One triangle is enough, and labels give the order."""
    with located(file.name):
        if file.kind in ("json", "root"):
            matrix = matrix_in_json(file) if file.kind == "json" else _from_root(file, names)
            return _symmetric(matrix, names, what)
        if file.kind == "hepdata":
            from hepstat_cli.readers.text.hepdata_tables import matrix_table

            return _symmetric(_from_table(matrix_table(file), names), names, what)
        table = _triangle(file, len(names)) or read_table(file, header=None)
        return _symmetric(_from_table(table, names), names, what)


def _symmetric(matrix: Array, names: list[str], what: str) -> Array:
    if (shape := matrix.shape) != (len(names), len(names)):
        raise InputError(f"the matrix is {shape[0]} by {shape[1]}, but there are {len(names)} {what}")
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if len(empty := np.argwhere(np.isnan(matrix))):
        raise InputError(f"row {empty[0, 0] + 1}, column {empty[0, 1] + 1} has no value")
    if np.abs(matrix).max() > 1e200:
        raise InputError("the matrix has entries above the limit of 1e200")
    scale = np.sqrt(np.abs(np.diag(matrix)))
    if len(uneven := np.argwhere(np.abs(matrix - matrix.T) > 1e-5 * scale * scale[:, None])):
        i, j = uneven[0]
        raise InputError(
            f"the matrix is not symmetric: it has {matrix[i, j]:g} for {names[i]} with {names[j]} (row "
            f"{i + 1}, column {j + 1}), but {matrix[j, i]:g} the other way round"
        )
    return 0.5 * (matrix + matrix.T)


def read_replicas(file: InputFile, names: list[str]) -> dict[str, Array]:
    """A column for each measurement, whose `names` it has in any letter case, and a row for each replica."""
    table = read_table(file)
    kept = [n for n, name in enumerate(table.header) if name.lower() not in _INDEX_COLUMNS]
    kept = [column for column in kept if not table.holds_remarks(column)]
    for row in table.rows:
        if label := next((cell for cell in row.cells if cell[:1].isalpha() and names_total(cell)), ""):
            raise InputError(
                f"line {row.line} is called {label!r}, and is no replica", "delete it", file.name
            )
    spellings = {fold(name): name for name in names}
    columns = {table.header[column]: table.numbers(table.column(table.header[column])) for column in kept}
    return {k if k in names else spellings.get(fold(k), k): np.array(v) for k, v in columns.items()}


def matrix_in_json(file: InputFile) -> Array:
    """A list of rows. Short ones end in NaN."""
    try:
        rows = msgspec.json.decode(file.content, type=list[list[float]])
    except msgspec.DecodeError as error:
        raise InputError(f"a matrix is a list of rows of numbers: {error}") from None
    matrix = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for number, row in enumerate(rows):
        matrix[number, : len(row)] = row
    return matrix


def _from_root(file: InputFile, names: list[str]) -> Array:
    from hepstat_cli.readers.root.objects import RootFile

    root = RootFile(file)
    histogram = root.histogram(file.object) if file.object else None
    if histogram is None or len(histogram.axes) != 2:
        raise InputError("name the TH2 that holds the matrix, as in FILE:OBJECT")
    matrix = np.reshape(histogram.values, (len(histogram.axes[0]) - 1, -1))
    down, across = root.axis_labels(file.object or "")
    # An axis that grew as it was filled by label ends in empty bins without one.
    rows, columns = (len(each) - each.count("") for each in (down, across))
    if rows == columns == len(names) and not (matrix[rows:].any() or matrix[:, columns:].any()):
        matrix, down, across = matrix[:rows, :columns], down[:rows], across[:columns]
    return _in_order(matrix, down, across, names)


def _triangle(file: InputFile, size: int) -> TextTable | None:
    """A bare lower triangle, whose short first rows would pass for a title."""
    lines = split_lines(file.text()) if file.kind == "table" else []
    if not any(to_number(line.strip(",; \t")) is not None for line in lines[:10]):
        return None
    for separator in likely_separators(lines[-3:], False):
        rows = split_rows(lines, separator)[-size:]
        if [len(row.cells) for row in rows] == list(range(1, size + 1)):
            padded = [Row(row.line, row.cells + [""] * (size - len(row.cells))) for row in rows]
            return TextTable(file.name, separator, Row(0, [""] * size), padded, list(range(size)))
    return None


def _from_table(table: TextTable, names: list[str]) -> Array:
    return _in_order(*labelled_matrix(table), names)


def labelled_matrix(table: TextTable) -> tuple[Array, list[str], list[str]]:
    """The numbers of a table, with NaN for blanks, and any labels of its rows and of its columns."""

    def is_worded(column: int) -> bool:
        return all(row.cells[column] and to_number(table.decimal(row, column)) is None for row in table.rows)

    every = range(len(table.header))
    # Labels differ from row to row, and may be numbers if their column has no name.
    labels = [n for n in every if is_worded(n) and len(set(table.texts(n))) == len(table.rows) and every[1:]]
    label = 0 if table.header_line and not table.header[0] else labels[0] if labels else None
    columns = [n for n in every if n != label and not table.holds_remarks(n)] or [0]
    matrix = np.array([table.numbers(column, blank=np.nan) for column in columns]).T
    across = [table.header[column] for column in columns] if table.header_line else []
    down = [] if label is None else table.texts(label)
    return matrix, down, across


def _in_order(matrix: Array, down: list[str], across: list[str], names: list[str]) -> Array:
    """In the order of `names`, by the labels of its rows and columns. One set of labels serves both."""
    if matrix.shape != (len(names), len(names)) or not (across or down):
        return matrix
    rows, cols = (_order(each, names) for each in (down or across, across or down))
    return matrix[np.ix_(rows, cols)]


def _order(labels: list[str], names: list[str]) -> list[int]:
    """The position of each name among the labels. If no label is one of the names, the order stays."""
    labels, folded = [label.casefold() for label in labels], [name.casefold() for name in names]
    # Bins may be counted from 0 in one place, and from 1 in the other.
    are_counted = all(each in (_counted(0, names), _counted(1, names)) for each in (labels, folded))
    if labels == folded or are_counted or not set(labels) & set(folded):
        return list(range(len(names)))
    if len(set(labels)) < len(labels) or set(labels) != set(folded):
        raise InputError(f"the labels must be these, once each: {listed(names)}")
    place = {label: number for number, label in enumerate(labels)}
    return [place[name] for name in folded]


def _counted(first: int, names: list[str]) -> list[str]:
    return [str(number) for number, _ in enumerate(names, first)]
