"""Opening an input, and telling from its content what it is."""

import hashlib
import io
import os
import re
import sys
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal

import msgspec

from hepstat_cli import journal
from hepstat_cli.errors import InputError, UsageError, option

# Text is read whole, so this bounds it, packed or unpacked. ROOT files are read in pieces, and have no limit.
MAX_BYTES = 512 * 2**20
MAX_NESTING = 100

FileKind = Literal[
    "document", "workspace", "patch", "json", "root", "xml", "datacard", "analysis", "hs3", "hepdata", "table"
]

# False for a caller in Python, whose stdin is no input.
MAY_READ_STDIN: ContextVar[bool] = ContextVar("may_read_stdin", default=True)

_ROOT_MAGIC = b"root\0"
# The key that marks each kind of JSON object.
_MARKERS: dict[str, FileKind] = {
    "hepstat": "document",
    "patches": "patch",
    "channels": "workspace",
    "dependent_variables": "hepdata",
    "NormFactors": "analysis",
    "distributions": "hs3",
}
# A URL, and any object after the last colon of its path.
_ADDRESS = re.compile(r"([A-Za-z][\w+.-]+://[^/]*/.*?)(?::(?!\d+/)([^:&=]+))?")
_JSON_START = re.compile(rb"\s*(\{|\[\s*[\[\]{\"\d-])")
_XML_START = re.compile(rb"\s*<(\?xml|!--|!DOCTYPE|Combination|Channel)")
# HEPData's YAML, the lines above its CSV, and that CSV's pairs of columns for bins or errors.
_HEPDATA = re.compile(
    rb"""^[ "']*(?:in)?dependent_variables["']? *:|^data_file:"""
    rb"""|^"?#: (?:table_doi|name|description|data_file):"""
    rb"""|[,;\t] *"?([^,;\t\r\n"]{1,200}) (?:\+|LOW)[" ]*[,;\t] *"?\1 (?:-|HIGH)""",
    re.MULTILINE,
)
# Two of these keys at the start of a line mark an analysis, so that one of them can be misspelt.
_ANALYSIS_KEY = re.compile(rb"""[\r\n][ {"']{0,8}(General|Regions|Samples|NormFactors|Systematics)["']? *:""")
_CARD_COUNT = re.compile(rb"^[ \t]*[ijk]max[ \t]+(\d|\*)", re.MULTILINE)
_CARD_ROWS = [re.compile(rb"^[ \t]*%s[ \t]" % word, re.MULTILINE) for word in (b"process", b"bin", b"rate")]


class InputFile:
    """An input. `content` is unpacked; a ROOT file on disk has only its first bytes there."""

    def __init__(
        self, name: str, content: bytes, path: Path | None = None, object: str | None = None
    ) -> None:
        self.name = name
        self.content = content.removeprefix(b"\xef\xbb\xbf")
        # Where the bytes can be read again as they are: not for stdin, a pipe or a packed file.
        self.path = path
        # What followed the colon in FILE:OBJECT.
        self.object = object
        # False among the inputs of a joint model.
        self.is_alone = True
        # The URL of a ROOT file that uproot is to fetch.
        self.address: str | None = None
        # The dict that a caller in Python gave, whose JSON is the `content`.
        self.mapping: dict[str, Any] | None = None

    @cached_property
    def kind(self) -> FileKind:
        """What the content is."""
        if self.content.startswith(_ROOT_MAGIC):
            return "root"
        head = self.content[: 2**20]
        # YAML can start with a brace too, but not with a quote after it.
        if _JSON_START.match(self.content) and not (head[1:2].isalpha() and self._is_hepdata(head)):
            return next((kind for key, kind in _MARKERS.items() if key in self.fields), "json")
        if self._is_hepdata(head):
            return "hepdata"
        if len(set(_ANALYSIS_KEY.findall(b"\n" + head))) > 1 and not self.is_archive:
            return "analysis"
        if _XML_START.match(self.content):
            return "xml"
        head = head.replace(b"\r", b"\n")
        return "datacard" if _CARD_COUNT.search(head) or all(r.search(head) for r in _CARD_ROWS) else "table"

    def _is_hepdata(self, head: bytes) -> bool:
        if self.is_archive:
            return b"submission.yaml" in self.content
        # The search is slow, and most files have none of these marks.
        marks = (b"dependent_variables", b"data_file:", b"#: ", b" LOW", b" +,", b" +;", b" +\t", b' +"')
        return any(mark in head for mark in marks) and bool(_HEPDATA.search(head.replace(b"\r", b"\n")))

    @property
    def is_archive(self) -> bool:
        """Whether the content is that of a zip or a tar file."""
        return self.content.startswith(b"PK\x03\x04") or self.content[257:263] in (b"ustar\0", b"ustar ")

    @cached_property
    def fields(self) -> dict[str, msgspec.Raw]:
        """The top level of a JSON object, still undecoded; empty for a JSON list."""
        try:
            return msgspec.json.decode(self.content, type=dict[str, msgspec.Raw])
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            found = self.json()
        # Python writes NaN and Infinity into JSON. They become null here; a reader says where they are.
        keys = found if isinstance(found, dict) else {}
        return {key: msgspec.Raw(msgspec.json.encode(value)) for key, value in keys.items()}

    def json(self) -> object:
        """The content as plain JSON values. NaN and Infinity pass, so that a reader can locate them."""
        try:
            return msgspec.json.decode(self.content)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            import json

        try:
            return json.loads(self.text())
        except json.JSONDecodeError as error:
            cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
            cause = "the JSON ends early" if cut else f"not valid JSON ({error.msg})"
            place = f"{self.name}: line {error.lineno}, column {error.colno}"
            raise InputError(cause, "the file is truncated" if cut else "", place) from None
        except RecursionError:
            cause = f"the JSON nests deeper than the limit of {MAX_NESTING}"
        except ValueError:
            cause = "the JSON holds a number with too many digits"
        raise InputError(cause, place=self.name)

    def text(self, start: int = 0, stop: int | None = None) -> str:
        """The content as text, or that between two of its bytes."""
        try:
            return self.content[start:stop].decode()
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, start + error.start) + 1
            raise InputError(f"line {line} is not UTF-8 text", "save the file as UTF-8", self.name) from None


def split_object(argument: str) -> tuple[str, str | None]:
    """FILE:OBJECT as its two parts, split where the part before a colon is a file."""
    if address := _ADDRESS.fullmatch(argument):
        return address[1], address[2]
    if not exists(argument):
        for colon in re.finditer(":", argument):
            if (front := argument[: colon.start()]) == "-" or (front and exists(front)):
                return front, argument[colon.end() :]
    return argument, None


def open_input(argument: str | None, noted: bool = True) -> InputFile:
    """Open FILE, FILE:OBJECT, or stdin for "-" and `None`, and note its digest.

    `noted=False` is for a caller that has the digest, and spares reading a whole ROOT file for it.
    """
    name, inside = split_object("-" if argument is None else argument)
    if name == "-":
        return _opened("stdin", _read_stdin(), None, inside)
    if _ADDRESS.fullmatch(name):
        remote = InputFile(without_secrets(name), _ROOT_MAGIC, None, inside)
        remote.address = name
        return remote
    path = Path(name)
    try:
        with path.open("rb") as stream:
            on_disk = path.is_file()
            if on_disk and (head := stream.peek(64)[:64]).startswith(_ROOT_MAGIC):
                if noted:
                    _hash_in_background(name, path)
                return InputFile(name, head, path, inside)
            if on_disk and path.stat().st_size > MAX_BYTES:
                raise _too_large(name)
            content = read_stream(stream, name)
    except OSError as error:
        raise InputError((error.strerror or "cannot be read").lower(), place=name) from None
    return _opened(name, content, path if on_disk else None, inside)


def without_secrets(text: str) -> str:
    """The text without the password and the query of any URL in it, which can grant access."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^?\s]*)(?:\?[^:\s]*)?", r"\1\2", text)


def exists(name: str) -> bool:
    """Whether a name is that of a file or a folder."""
    # Unlike pathlib, os.path takes a name that is too long for one that does not exist.
    return os.path.exists(name)  # noqa: PTH110


def _read_stdin() -> bytes:
    if not MAY_READ_STDIN.get():
        raise UsageError("no input: give a file, a document, a dict, or data, signal and background")
    if (
        sys.stdin is None
        or sys.stdin.isatty()
        or not (content := read_stream(sys.stdin.buffer, "stdin")).strip()
    ):
        flags = f"{option('data')}, {option('signal')} and {option('background')}"
        raise UsageError(f"no input: name a file, pipe one in, or give numbers with {flags}")
    return content


def _too_large(name: str) -> InputError:
    return InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB, packed or unpacked", place=name)


def read_stream(stream: IO[bytes] | io.BufferedIOBase, name: str) -> bytes:
    """All that a stream holds, within the limit."""
    pieces, size = [], 0
    while piece := stream.read(2**22):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_BYTES:
            raise _too_large(name)
    return b"".join(pieces)


def _opened(name: str, content: bytes, path: Path | None, inside: str | None) -> InputFile:
    digest = hashlib.sha256(content).hexdigest()
    journal.current().inputs[name] = lambda: digest
    if content.startswith(b"\x1f\x8b"):
        content, path = _unpack(content, name), None
    if not content or content.isspace():
        raise InputError("the file is empty", place=name)
    file = InputFile(name, content, path, inside)
    if file.is_archive and file.kind != "hepdata":
        raise InputError("this is an archive or a spreadsheet", "unpack it, or save it as CSV", name)
    if inside is not None and file.kind not in ("root", "hepdata"):
        raise UsageError(f"only a ROOT or a HEPData file holds objects such as {inside!r}", place=name)
    return file


def _unpack(content: bytes, name: str) -> bytes:
    import gzip
    import zlib

    try:
        return read_stream(gzip.GzipFile(fileobj=io.BytesIO(content)), name)
    except (OSError, EOFError, zlib.error):
        raise InputError("the gzip data are truncated or damaged", place=name) from None


def _hash_in_background(name: str, path: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor

    def digest() -> str:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    if name not in journal.current().inputs:
        pool = ThreadPoolExecutor(1)
        journal.current().inputs[name] = pool.submit(digest).result
        pool.shutdown(wait=False)
