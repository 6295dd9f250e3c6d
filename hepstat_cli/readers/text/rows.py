"""Delimited text as rows of cells, and the separators that it may be using."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence

from msgspec import Struct

from hepstat_cli.errors import InputError
from hepstat_cli.syntax.quantities import POWER_OF_TEN, plain_signs

DELIMITERS = ("\t", ";", "|", ",")
# Aligned columns: gaps of two spaces or more, which let labels hold spaces, or any gap.
WIDE_GAP, GAP = "  ", " "
# The separator of a single column.
NONE = "\x1f"

_GAP_CELLS = {
    WIDE_GAP: re.compile(r'"([^"]*)"(?!\S)|(\S+(?: \S+)*)'),
    GAP: re.compile(r'"([^"]*)"(?!\S)|(\S+)'),
}
_NUMERIC = re.compile(
    r"[\s$<>~≈(±+-]*(?:\\pm\s*)?[.,]?\d"
    rf"(?:[\d\s.eE%$±+/(){{}}^_-]|\\pm|\\%|[,'’]\d|{POWER_OF_TEN}(?:\^|[⁰¹²³⁴-⁹⁺⁻]+))*"
)
# Rules under a header, Markdown's code fences, and Excel's hint.
_DECORATION = re.compile(r'(?=.*(?:---|===))[-=+|: \t]+$|```|"?sep=."?[,;\s]*$')
# ROOT writes Greek letters and accents with the sign that starts a comment.
_ROOT_LATEX = re.compile(
    r"#(?:[a-z]+\{|(?:var)?(?:alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho"
    r"|sigma|tau|upsilon|phi|chi|psi|omega)(?![a-z]))",
    re.IGNORECASE,
)
# What a spreadsheet shows for a formula that failed, or a column that is too narrow.
_BROKEN_CELL = re.compile(r"#(?:[A-Z][A-Z/0]+[!?]|N/A|NV|#{2,}(?=[,;\t]))(?:[,;|\s]|$)")
_REMARK = re.compile(r"\s#")
_END = "\x1e"


class Row(Struct, gc=False):
    """The cells of one row, without space at their ends, and the line that it starts on."""

    line: int
    cells: list[str]


def split_lines(text: str) -> list[str]:
    """Lines with any kind of end. Unlike `str.splitlines`, it numbers them as editors do."""
    text = unicodedata.normalize("NFC", text).replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def looks_numeric(cell: str) -> bool:
    """Whether a cell holds a number in any usual form: with errors, a decimal comma, a bound."""
    return bool(_NUMERIC.fullmatch(plain_signs(cell)))


def is_comment(line: str) -> bool:
    """Whether a line holds no cells."""
    line = line.lstrip()
    if line.startswith("#"):
        return not (_ROOT_LATEX.match(line) or _BROKEN_CELL.match(line))
    return line.startswith(("//", "% ")) or bool(_DECORATION.match(line))


def split_rows(lines: Sequence[str], separator: str, first_line: int = 1) -> list[Row]:
    """The rows that hold something, each cut after its last filled cell."""
    kept = [(n, line) for n, line in enumerate(lines, first_line) if line.strip() and not is_comment(line)]
    rows = []
    aligned = (Row(number, split_cells(line, separator)) for number, line in kept)
    for row in aligned if separator in _GAP_CELLS else _delimited(kept, separator):
        if "#" in lines[row.line - first_line]:
            _drop_remark(row.cells)
        while row.cells and not row.cells[-1]:
            row.cells.pop()
        if row.cells:
            rows.append(row)
    return rows


def likely_separators(lines: Sequence[str], with_header: bool) -> list[str]:
    """The separators to try, best first, by how many cells of these lines are then numbers."""
    lines = [line for line in lines if line.strip() and not is_comment(line)]
    numbers: dict[str, int] = {}
    reach: dict[str, int] = {}
    for separator in (*DELIMITERS, WIDE_GAP, GAP):
        if separator in DELIMITERS and not any(separator in line for line in lines):
            continue
        rows = [split_cells(line, separator) for line in lines]
        counts = [sum(map(looks_numeric, cells)) if len(cells) > 1 else 0 for cells in rows]
        # Where a comma splits the numbers but not the header, it is a decimal comma.
        named = not with_header or any(len(cells) > 1 and not looks_numeric(cells[-1]) for cells in rows)
        if any(counts) and (named or separator != "," or all(len(cells) > 1 for cells in rows)):
            numbers[separator], reach[separator] = sum(counts), sum(map(bool, counts))
    most = max(*reach.values(), sum(map(looks_numeric, lines)), 0) if reach else 0
    ranked = sorted((each for each in numbers if 2 * reach[each] >= most), key=lambda each: -numbers[each])
    gaps = [each for each in ranked if each in _GAP_CELLS]
    if best := next((each for each in ranked if each in DELIMITERS), None):
        # Tabs may only be there to align.
        return [best, *gaps] if best == "\t" else [best]
    if gaps and not looks_numeric(lines[-1]):
        return gaps
    if any(map(looks_numeric, lines)):
        return gaps if gaps and len(lines[-1].split()) > 1 else [NONE]
    return [next((each for each in DELIMITERS if lines and each in lines[-1]), GAP)]


def split_cells(line: str, separator: str) -> list[str]:
    """The cells of one line, even if it is a comment."""
    if separator in _GAP_CELLS:
        return [quoted or bare for quoted, bare in _GAP_CELLS[separator].findall(line)]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _delimited(lines: list[tuple[int, str]], separator: str) -> Iterator[Row]:
    # One more line, which only an unclosed quote swallows.
    texts = [line + "\n" for _, line in lines] + [_END]
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    while (start := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        if cells is None or reader.line_num > len(lines):
            cause = "a quote is not closed" + ("" if cells else ", or a cell is too long")
            raise InputError(cause, place=f"line {lines[start][0]}")
        yield Row(lines[start][0], [cell.strip() for cell in cells])


def _drop_remark(cells: list[str]) -> None:
    """Cut "# remark" from behind a row's last number."""
    for index, cell in enumerate(cells):
        front, *remark = _REMARK.split(cell, 1)
        # A first cell such as "2018 #2" is a label if numbers follow it.
        if remark and looks_numeric(front) and (index or not any(map(looks_numeric, cells[1:]))):
            cells[index:] = [front.strip()]
            return
        if index and (cell == "#" or cell.startswith("# ")) and looks_numeric(cells[index - 1]):
            del cells[index:]
            return
