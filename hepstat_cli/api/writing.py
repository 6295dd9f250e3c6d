"""Where a command's output goes, and in which format: the options and their checks."""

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
from hepstat_cli.errors import InputError, UsageError, option
from hepstat_cli.parallel.map import Progress
from hepstat_cli.readers.files import open_input

OutputFormat = Literal["json", "table", "csv", "latex", "markdown", "html", "hepdata"]
_SUFFIXES: dict[str, OutputFormat] = {".csv": "csv", ".tex": "latex", ".md": "markdown"}
_SUFFIXES |= dict.fromkeys((".html", ".htm"), "html")
_SUFFIXES |= dict.fromkeys((".zip", ".tgz", ".tar", ".tar.gz", ".yaml"), "hepdata")
# Unlike pathlib, os.path takes a name that is too long for one that does not exist.
_is_file = os.path.isfile


@section("Output")
class OutputOptions(TypedDict, total=False):
    format: Annotated[OutputFormat | None, Option("Default: by `output`, table on a terminal, else JSON.")]
    output: Annotated[Text, Option("Write here, whole or not at all.", "FILE", alias="o")]
    table: Annotated[
        str | None, Option("Only this table, such as yields, parameters or correlation.", "NAME")
    ]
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
    else:
        refuse(options, "table", "to JSON, which is the whole document")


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


def require_writable(name: str) -> None:
    """Refuse a place that cannot take a file."""
    if not name or os.path.isdir(name):  # noqa: PTH112  (pathlib raises on an overlong name)
        raise UsageError("this is a directory", "name a file", option("output", name))
    if not os.access(folder := Path(name).parent, os.F_OK):
        raise UsageError(f"the directory {folder} does not exist", place=option("output", name))


def chosen_format(options: OutputOptions) -> OutputFormat:
    """The one that was asked for, or that the output's name or a terminal implies."""
    if options["format"]:
        return options["format"]
    is_picked = options.get("table") is not None
    if (path := output_file(options)) is not None:
        other: OutputFormat = "table" if is_picked and not path.lower().endswith(".json") else "json"
        return next((each for suffix, each in _SUFFIXES.items() if path.lower().endswith(suffix)), other)
    return "table" if is_picked or (on_terminal() and not options["no_model"]) else "json"


class Console(Struct, frozen=True):
    """Where remarks and progress are shown, and the width of the terminal if the output goes to one."""

    remark: Callable[[str], None] | None = None
    progress: Progress | None = None
    columns: int | None = None


CONSOLE: ContextVar[Console] = ContextVar("console", default=Console())  # noqa: B039  (it is frozen)


def on_terminal() -> bool:
    """Whether the output goes to a terminal."""
    return CONSOLE.get().columns is not None
