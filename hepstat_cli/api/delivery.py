"""Writing what a command made: to a terminal or a pipe, or whole to a file."""

import os
from pathlib import Path

from hepstat_cli.api.registry import CommandOutput
from hepstat_cli.api.writing import OutputOptions, chosen_format, on_terminal, output_file
from hepstat_cli.document import Document
from hepstat_cli.errors import UsageError, option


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


def _rendered(document: Document, command: str, options: OutputOptions) -> bytes:
    """The document as JSON, or the command's own result in another format."""
    if (chosen := chosen_format(options)) == "json":
        return document.to_json(with_model=not options["no_model"])
    from hepstat_cli.api.reporting import reported

    terminal = options["output"] is None and on_terminal()
    return reported(
        document, command.replace("-", "_"), chosen, options["table"], terminal, output_file(options)
    )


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
