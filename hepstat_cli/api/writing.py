"""Writing what a command made: in which format, to a terminal or a pipe, or whole to a file."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.api.options.access import refuse
from hepstat_cli.api.options.declare import Option, Text, section
from hepstat_cli.api.registry import CommandOutput
from hepstat_cli.document import Document
from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.parallel.map import Progress
from hepstat_cli.readers.files import open_input

OutputFormat = Literal["json", "table", "csv", "latex", "markdown", "hepdata"]
_SUFFIXES: dict[str, OutputFormat] = {".csv": "csv", ".tex": "latex", ".md": "markdown"}
_SUFFIXES |= dict.fromkeys((".zip", ".tgz", ".tar", ".tar.gz", ".yaml"), "hepdata")
# Unlike pathlib, os.path takes a name that is too long for one that does not exist.
_is_file = os.path.isfile


@section("Output")
class OutputOptions(TypedDict, total=False):
    format: Annotated[OutputFormat | None, Option("Default: by `output`, table on a terminal, else JSON.")]
    output: Annotated[Text, Option("Write here, whole or not at all.", "FILE", alias="o")]
    no_model: Annotated[bool, Option("Leave the model out of the JSON.")]


def output_file(options: Mapping[str, Any]) -> str | None:
    """The file to write, unless the output is returned to the caller."""
    return None if options["output"] == "-" else options["output"]


def check_output(options: OutputOptions) -> None:
    """Refuse a file or a format that cannot be written, before the work is done."""
    if (path := output_file(options)) is not None:
        require_writable(path)
        if options["format"] is None and path.lower().endswith((".pdf", ".png", ".svg")):
            place = option("output", path)
            raise UsageError("pictures come from plot", f"add | hepstat plot {place}", place)
    if (chosen := chosen_format(options)) != "json":
        refuse(options, "no_model", f"to {option('format', chosen)}")


def protect_inputs(options: OutputOptions, has_content: bool = False) -> None:
    """Refuse to write over a file that this command or an earlier one read, unless both are documents.

    A file is known by its digest, whether it came by a link, from stdin, or by way of another file.
    `has_content` says that the output is no document, whatever its format.
    """
    if (path := output_file(options)) is None or not _is_file(path):
        return
    notes, writes_document = journal.current(), not has_content and chosen_format(options) == "json"
    read = [*((name, digest()) for name, digest in notes.inputs.items()), *notes.earlier_inputs]
    # A mere copy of a file that is still there may go.
    digests = {digest for name, digest in read if not _is_file(name) or Path(name).samefile(path)}
    if not digests:
        return
    is_document = False
    with journal.keeping() as found, suppress(InputError):
        is_document = open_input(path).kind == "document"
    if any(digest() in digests for digest in found.inputs.values()) and not (is_document and writes_document):
        raise UsageError("this is an input, and would be lost", "name another file", option("output", path))


def deliver(product: CommandOutput, command: str, options: OutputOptions) -> bytes:
    """Write the output file if the options name one, and return what goes to the next command."""
    path, document, content = output_file(options), product.document, product.content
    if content is None:
        content, document = _rendered(document or Document(), command, options), None
    if path is None:
        return content
    _write_atomically(path, content)
    # A picture went to the file, and its document passes on.
    return document.to_json(with_model=not options["no_model"]) if document and not on_terminal() else b""


def require_writable(name: str) -> None:
    """Refuse a place that cannot take a file."""
    if not name or os.path.isdir(name):  # noqa: PTH112  (pathlib raises on an overlong name)
        raise UsageError("this is a directory", "name a file", option("output", name))
    if not os.access(folder := Path(name).parent, os.F_OK):
        raise UsageError(f"the directory {folder} does not exist", place=option("output", name))


def _rendered(document: Document, command: str, options: OutputOptions) -> bytes:
    """The document as JSON, or the command's own result in another format."""
    if (chosen := chosen_format(options)) == "json":
        return document.to_json(with_model=not options["no_model"])
    from hepstat_cli.report.render import render

    terminal = options["output"] is None and on_terminal()
    return render(document, command.replace("-", "_"), chosen, terminal=terminal, path=output_file(options))


def chosen_format(options: OutputOptions) -> OutputFormat:
    """The one that was asked for, or that the output's name or a terminal implies."""
    if options["format"]:
        return options["format"]
    if (path := output_file(options)) is not None:
        return next((each for suffix, each in _SUFFIXES.items() if path.lower().endswith(suffix)), "json")
    return "table" if on_terminal() and not options["no_model"] else "json"


def _write_atomically(name: str, content: bytes) -> None:
    """Replace a file in one step, so that a reader, or make, never sees half of it."""
    try:
        if Path(name).exists() and not Path(name).is_file():
            Path(name).write_bytes(content)
            return
        path = Path(name).resolve()
        draft = path.with_name(f".hepstat-{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as stream:
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                stream.write(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = (error.strerror or "cannot be written").lower()
        raise UsageError(cause, place=option("output", name)) from None


class Console(Struct, frozen=True):
    """Where remarks and progress are shown, and the width of the terminal if the output goes to one."""

    remark: Callable[[str], None] | None = None
    progress: Progress | None = None
    columns: int | None = None


CONSOLE: ContextVar[Console] = ContextVar("console", default=Console())  # noqa: B039  (it is frozen)


def on_terminal() -> bool:
    """Whether the output goes to a terminal."""
    return CONSOLE.get().columns is not None
