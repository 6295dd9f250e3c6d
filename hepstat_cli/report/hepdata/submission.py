"""A result as a HEPData submission: an archive, or one YAML file.

YAML events are emitted directly, since `yaml.dump` takes longer than a large fit.
"""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import yaml
from msgspec.structs import replace

from hepstat_cli import __version__
from hepstat_cli.document import Document
from hepstat_cli.report.hepdata.measurements import measurement_tables
from hepstat_cli.report.hepdata.results import HepdataTable, data_tables, from_table, label
from hepstat_cli.report.labels import plain
from hepstat_cli.report.table import Digits, Table

_LONGEST_NAME = 64
# HEPData takes no data file above 10 MB.
_MOST_VALUES = 40_000
_LIST = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_BLOCK, _INLINE = (yaml.MappingStartEvent(None, None, True, flow_style=flow) for flow in (False, True))
_END = yaml.MappingEndEvent()
_resolved: Callable[..., str] = yaml.resolver.Resolver().resolve
_represented = yaml.representer.SafeRepresenter().represent_data


def submission(document: Document, results: dict[str | None, list[Table]], path: str | None) -> bytes:
    """Packed as the suffix of `path` says: .zip, .tar, .tar.gz or .tgz. Otherwise the single YAML file.

    `results` has the printed tables of each result by its name, or under `None` those that stand alone.
    """
    tables = (table for name, printed in results.items() for table in _tables(document, name, printed))
    parts = [part for table in tables for part in table.split(_MOST_VALUES)]
    warnings = "".join(f" Warning: {label(each.message)}" for each in document.warnings)
    asimov = " These are expected results, from an Asimov sample." * document.asimov
    head = {"comment": f"Made with hepstat {__version__}.{asimov}{warnings}"}
    entries = [
        {"name": name, "description": part.description, "keywords": []}
        for name, part in zip(_names(parts), parts, strict=True)
    ]
    data = [{"independent_variables": p.independent, "dependent_variables": p.dependent} for p in parts]
    suffix = (path or "").lower()
    if not suffix.endswith((".zip", ".tar", ".tar.gz", ".tgz")):
        return as_yaml(head, *(entry | variables for entry, variables in zip(entries, data, strict=True)))
    files = {f"table{number}.yaml": as_yaml(variables) for number, variables in enumerate(data, 1)}
    index = as_yaml(head, *(entry | {"data_file": name} for entry, name in zip(entries, files, strict=True)))
    files = {"submission.yaml": index} | files
    if suffix.endswith(".zip"):
        return _zip(files)
    return _tar(files) if suffix.endswith(".tar") else gzip.compress(_tar(files), mtime=0)


def _tables(document: Document, result: str | None, printed: list[Table]) -> list[HepdataTable]:
    flat = [replace(each.flat, notes=each.notes) if each.flat else each for each in printed]
    if result is None:
        return list(map(from_table, flat))
    measured = list(measurement_tables(document, result))
    found = data_tables(document, result, flat)
    return measured + [each for each in found if all(each.name != m.name for m in measured)]


def _names(tables: list[HepdataTable]) -> list[str]:
    """Table names that are distinct, short enough for HEPData, and usable in a URL."""
    names: dict[str, None] = {}
    for number, table in enumerate(tables, 1):
        name = plain(table.name).replace("/", "-").strip()[: _LONGEST_NAME - 8].strip() or "Table"
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def _zip(files: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            # An entry made from its name alone has a fixed date.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _tar(files: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def as_yaml(*documents: dict[str, Any]) -> bytes:
    """Documents of dictionaries, lists and scalars. Each value of a table is written inline."""
    events: list[yaml.Event] = [yaml.StreamStartEvent()]
    for document in documents:
        events.append(yaml.DocumentStartEvent())
        _add(document, events.append)
        events.append(yaml.DocumentEndEvent())
    events.append(yaml.StreamEndEvent())
    text: str = yaml.emit(events, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), width=10**6)
    return text.encode()


def _add(item: Any, emit: Callable[[yaml.Event], None]) -> None:
    if isinstance(item, dict):
        emit(_INLINE if "value" in item or "low" in item else _BLOCK)
        for key, value in item.items():
            emit(_scalar(key))
            _add(value, emit)
        emit(_END)
    elif isinstance(item, list):
        emit(_LIST[0])
        for value in item:
            _add(value, emit)
        emit(_LIST[1])
    else:
        emit(_scalar(item))


@lru_cache(maxsize=8192, typed=True)
def _scalar(value: str | float) -> yaml.Event:
    """Text that would read as anything else, such as 1e5 or no, is quoted."""
    if isinstance(value, Digits):
        return yaml.ScalarEvent(None, None, (True, False), str(value))
    if isinstance(value, str):
        is_word = value.isidentifier() and _resolved(yaml.ScalarNode, value, (True, False)).endswith(":str")
        return yaml.ScalarEvent(None, None, (is_word, True), value)
    return yaml.ScalarEvent(None, None, (True, False), _represented(value).value)
