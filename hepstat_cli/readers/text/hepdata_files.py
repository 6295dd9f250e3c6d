"""HEPData's files: a table in YAML or CSV, and a submission in one file, a folder or an archive.

https://hepdata-submission.readthedocs.io describes the YAML. All numbers stay text, as in any other table.
"""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct

from hepstat_cli.errors import InputError
from hepstat_cli.readers.files import InputFile, open_input, read_stream
from hepstat_cli.readers.text.rows import DELIMITERS, Row, is_comment, looks_numeric, split_lines
from hepstat_cli.readers.text.table import TextTable, parse_table

# With aliases counted each time they are used. HEPData's limit for a file is 10 MB.
MAX_YAML_VALUES = 10_000_000

_YAML_KEY = re.compile(rb"dependent_variables[\"']?\s*:|^data_file:", re.MULTILINE)
_PLAIN_WORDS = {"": None, "~": None, "null": None, ".nan": "-", ".inf": "inf", "-.inf": "-inf"}
_DESCRIPTION = re.compile(r"^#: description:.*?(?=^#: data_file:)", re.MULTILINE | re.DOTALL)
_SEPARATOR = re.compile(f"[{''.join(DELIMITERS)}]")
_METADATA = re.compile(r"(?:table_doi|name|description|data_file|data_license|keyword [^:]*):")
_ENDINGS = (" low", " high", " +", " -")
_UNITS = re.compile(r"(.*?)(?: \[([^\[\]]*)\])?", re.DOTALL)


class PublishedSides(Struct, forbid_unknown_fields=True, gc=False):
    """The signed shifts of an asymmetric error. A side that is missing is ""."""

    plus: str = ""
    minus: str = ""


class PublishedError(Struct, forbid_unknown_fields=True, gc=False):
    """One error of a value. Sizes may be in per cent."""

    label: str = ""
    symerror: str = ""
    asymerror: PublishedSides | None = None


class PublishedValue(Struct, forbid_unknown_fields=True, gc=False):
    """A number with its errors, a label, or a bin. A dash is no value."""

    value: str = ""
    low: str = ""
    high: str = ""
    errors: list[PublishedError] = []


class PublishedNote(Struct):
    """A variable's header, or one of the qualifiers that say what its numbers are of."""

    name: str = ""
    units: str = ""
    value: str = ""


class PublishedVariable(Struct):
    """A column."""

    header: PublishedNote
    values: list[PublishedValue] = []
    qualifiers: list[PublishedNote] = []


class PublishedTable(Struct):
    """Independent variables say which row it is; dependent ones hold its numbers."""

    dependent_variables: list[PublishedVariable]
    independent_variables: list[PublishedVariable] = []


def published_tables(file: InputFile) -> dict[str, Callable[[], PublishedTable]]:
    """What reads each table, by its name. The table of a file that holds nothing else may have none."""
    if not file.is_archive and not _YAML_KEY.search(file.content):
        return {"": partial(_from_csv, file)}

    def table(document: dict[str, Any]) -> PublishedTable:
        if "dependent_variables" not in document:
            name = PurePosixPath(str(document["data_file"])).name
            beside = (
                _member(file, name) if file.is_archive else open_input(str(Path(file.name).parent / name))
            )
            document = next(iter(_yaml(beside)), {})
        try:
            return msgspec.convert(document, PublishedTable)
        except msgspec.ValidationError as error:
            raise InputError(f"not a HEPData table: {error}") from None

    documents = _yaml(_member(file, "submission.yaml") if file.is_archive else file)
    documents = [each for each in documents if "dependent_variables" in each or "data_file" in each]
    names = [str(each.get("name", "")) for each in documents]
    if len(set(names)) < len(names):
        raise InputError(f"two tables have the name {max(names, key=names.count)!r}")
    return {name: partial(table, each) for name, each in zip(names, documents, strict=True)}


def _member(file: InputFile, name: str) -> InputFile:
    """The file of that name in an archive, in whichever folder. Nothing is unpacked to disk."""
    import tarfile
    import zipfile
    import zlib

    def path_among(paths: list[str]) -> str:
        if len(found := [path for path in paths if PurePosixPath(path).name == name]) != 1:
            raise InputError(f"the archive must hold one {name}, not {len(found)}")
        return found[0]

    content = io.BytesIO(file.content)
    try:
        if file.content.startswith(b"PK"):
            with zipfile.ZipFile(content) as zipped:
                return InputFile(name, read_stream(zipped.open(path_among(zipped.namelist())), name))
        with tarfile.open(fileobj=content) as tarred:
            stream = tarred.extractfile(path_among([each.name for each in tarred if each.isfile()]))
            return InputFile(name, read_stream(stream or io.BytesIO(), name))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, OSError, EOFError, RuntimeError):
        raise InputError("the archive is truncated or damaged") from None


def _yaml(file: InputFile) -> list[dict[str, Any]]:
    """The documents that are mappings, with every scalar as text."""
    from hepstat_cli.readers.text.yaml_values import yaml_documents

    def scalar(event: Any) -> str | None:
        text: str = event.value
        return text if event.style else _PLAIN_WORDS.get(text, text)

    documents = yaml_documents(file, scalar, lambda _, items: items, _mapping, MAX_YAML_VALUES)
    return [each for each in documents if isinstance(each, dict)]


def _mapping(start: Any, items: list[Any]) -> dict[str, Any]:
    keys = items[::2]
    if not all(isinstance(key, str) and key != "<<" for key in keys) or len(set(keys)) < len(keys):
        raise InputError(
            "keys must be plain names, once each", place=f"from line {start.start_mark.line + 1}"
        )
    return {key: value for key, value in zip(keys, items[1::2], strict=True) if value is not None}


def _from_csv(file: InputFile) -> PublishedTable:
    """HEPData writes one block of rows for each dependent variable, or packs them all into one."""
    blocks = list(_blocks(file))
    tables = [_from_block(table, notes, is_packed=len(blocks) == 1) for notes, table in blocks]
    first = tables[0].independent_variables
    if any(table.independent_variables != first for table in tables):
        raise InputError("its blocks of rows do not all have the same bins")
    return PublishedTable([each for table in tables for each in table.dependent_variables], first)


def _blocks(file: InputFile) -> Iterator[tuple[list[str], TextTable]]:
    """Each block's lines of qualifiers, and its table."""
    # A description can run over several lines.
    text = _DESCRIPTION.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(split_lines(file.text())))
    notes: list[str] = []
    lines: list[str] = []
    # The header's first cell, which starts every block.
    has_rows, corner = False, None
    for number, line in enumerate(text.split("\n")):
        is_note = line.lstrip('"').startswith("#:")
        cells = [] if is_note or is_comment(line) else [cell.strip('" ') for cell in _SEPARATOR.split(line)]
        corner = corner or next(iter(cells), None)
        is_row = any(map(looks_numeric, cells)) and cells[0] != corner
        if has_rows and (is_note or (any(cells) and not is_row and not lines[-1].strip())):
            yield notes, parse_table(file.name, lines)
            notes, lines, has_rows = [], [""] * number, False
        notes += [line.strip('"')[2:].strip()] if is_note else []
        lines.append("" if is_note else line)
        has_rows |= is_row
    yield notes, parse_table(file.name, lines)


def _from_block(table: TextTable, notes: list[str], is_packed: bool) -> PublishedTable:
    table.shows_decimal_point |= table.separator == ","
    # Errors follow their variable. Where "-" comes before "+", or HIGH before LOW, the columns run backwards.
    ending = next((name for name in map(str.lower, table.header) if name.endswith(_ENDINGS)), "")
    if ending.endswith((" -", " high")):
        table = table.subset(table.rows, range(len(table.header))[::-1])
    # Each variable's own column, and those of its edges or errors.
    groups: list[list[int]] = []
    for column, name in enumerate(table.header):
        if groups and name.lower().endswith(_ENDINGS):
            groups[-1].append(column)
        else:
            groups.append([column])
    variables = [_variable(table, *columns) for columns in groups]
    count = _independent_count(variables) if is_packed else len(variables) - 1
    for note in (note for note in notes if not _METADATA.match(note)):
        name, _, rest = note.partition(table.separator)
        # Qualifiers are not quoted, so one may hold the separator.
        is_lone = count == len(variables) - 1
        values = [rest.strip(table.separator)] if is_lone else list(filter(None, rest.split(table.separator)))
        if len(values) == len(variables) - count:
            for variable, value in zip(variables[count:], values, strict=True):
                variable.qualifiers.append(PublishedNote(name, value=value))
    return PublishedTable(variables[count:], variables[:count])


def _independent_count(variables: list[PublishedVariable]) -> int:
    """How many leading variables say which row it is: those with bins, and as many as tell the rows apart."""
    rows = len(variables[0].values)
    for count, variable in enumerate(variables[:-1]):
        keys = {tuple(repr(each.values[row]) for each in variables[:count]) for row in range(rows)}
        is_needed = not count or len(keys) < rows or variable.values[0].low
        if variable.values[0].errors or not is_needed:
            return count
    return len(variables) - 1


def _variable(table: TextTable, column: int, *others: int) -> PublishedVariable:
    def text(row: Row, index: int) -> str:
        return table.decimal(row, index) if looks_numeric(row.cells[index]) else row.cells[index]

    endings = [table.header[index].lower().rpartition(" ")[2] for index in others]
    if endings not in (["low", "high"], ["+", "-"] * (len(others) // 2)):
        cause = f"after {table.header[column]!r}, columns must come in pairs of LOW and HIGH, or + and -"
        raise table.header_fault(cause)
    labels = [table.header[index][:-2].strip() for index in others[::2]]
    values = []
    for row in table.rows:
        own, *rest = (text(row, index) for index in (column, *others))
        if endings[:1] == ["low"]:
            values.append(PublishedValue(own, rest[0], rest[1]))
        else:
            sides = map(PublishedSides, rest[::2], rest[1::2])
            errors = [PublishedError(label, "", each) for label, each in zip(labels, sides, strict=True)]
            values.append(PublishedValue(own, errors=errors))
    header = _UNITS.fullmatch(table.header[column])
    return PublishedVariable(PublishedNote(header[1], header[2] or "") if header else PublishedNote(), values)
