"""The `hepstat` application: from arguments to output and an exit status."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise

from hepstat_cli import __version__
from hepstat_cli.api.delivery import deliver
from hepstat_cli.api.registry import COMMANDS, load
from hepstat_cli.api.running import execute, printable
from hepstat_cli.api.writing import CONSOLE, Console
from hepstat_cli.cli import HELP_FLAGS, SHELLS
from hepstat_cli.errors import HepstatError, NoResultError, UsageError, listed


def run(arguments: list[str]) -> int:
    """Do what the arguments ask, and return the exit status."""
    typed = arguments
    try:
        files: list[tuple[str, str]] = []
        if any(word.startswith("@") for word in arguments):
            from hepstat_cli.cli.argument_files import expanded

            arguments, files = expanded(arguments)
        if arguments and not arguments[0].startswith("-") and arguments[0] != "help":
            return _run_command(arguments, files)
        if not arguments:
            _to_stderr(f"{_help()}\n")
            return UsageError.status
        _to_stdout(f"{_about(arguments)}\n".encode())
        return 0
    except HepstatError as error:
        from hepstat_cli.cli.guessing.advice import explained

        explanation = explained(error, typed)
        say(str(explanation))
        return explanation.status
    except MemoryError:
        say("the job needs more memory than this machine has")
        return NoResultError.status


def _run_command(arguments: list[str], files: list[tuple[str, str]]) -> int:
    from hepstat_cli.cli.arguments import read_arguments

    name, *words = arguments
    if (read := read_arguments(name, load(name).options, words)) is None:
        after = (
            word
            for flag, word in pairwise(words)
            if flag in HELP_FLAGS and word.replace("-", "").isalnum() and word[0] != "-"
        )
        _to_stdout(f"{_help(name, next(after, ''))}\n".encode())
        return 0
    inputs, options = read
    with attended():
        product, caveats = execute(name, [*inputs], options, arguments, files)
        content = deliver(product, name, options)
    for caveat in caveats:
        say(f"warning: {caveat.message} [{caveat.code}]")
    if content:
        _to_stdout(content)
    if product.status:
        say(product.fault)
    return product.status


def _about(arguments: list[str]) -> str:
    """The answer to arguments that start with no command."""
    match [*arguments[0].split("=", 1), *arguments[1:]]:
        case ["-h" | "--help" | "help"]:
            return _help()
        case ["-h" | "--help" | "help", name] if name in COMMANDS:
            return _help(name)
        case ["-h" | "--help" | "help", topic] if not topic.startswith("-"):
            return _help_on(topic)
        case ["-h" | "--help" | "help", name, topic] if name in COMMANDS:
            return _help(name, topic)
        case ["--version"]:
            return f"hepstat {__version__}"
        case ["--completion", shell] if shell in SHELLS:
            from hepstat_cli.cli.manual.completion import completion_script

            return completion_script(shell).removesuffix("\n")
        case ["--completion", *_]:
            raise UsageError(f"--completion takes one of {listed(SHELLS)}")
        case ["--version", *_]:
            raise UsageError("--version takes nothing after it")
        case ["-h" | "--help" | "help", *_]:
            raise UsageError("the help takes a command, a topic, or both")
    raise UsageError("name a command before its options", "see hepstat --help", arguments[0])


def _help(name: str | None = None, topic: str = "") -> str:
    from hepstat_cli.cli.manual.help import brief_help, topic_help, whole_help
    from hepstat_cli.cli.manual.pages import command_page, overview

    if name is None:
        return whole_help(overview())
    return topic_help(command_page(name), topic) if topic else brief_help(command_page(name))


def _help_on(word: str) -> str:
    """For a word that is no command: the one that it stands for, or the first that has such a topic."""
    from hepstat_cli.cli.guessing.rewriting import command_for

    if meant := command_for(word, roughly=False):
        return _help(meant[0])
    for name in COMMANDS:
        with suppress(UsageError):
            return f"In hepstat {name}:\n\n{_help(name, word)}"
    return _help(word)


def say(message: str) -> None:
    """One line on stderr."""
    _to_stderr(f"hepstat: {printable(message)}\n")


def _to_stderr(text: str) -> None:
    """A message that nobody can read is dropped, and changes no result or status."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


def _to_stdout(content: bytes) -> None:
    """A reader that has gone wants no more. Any other failure would lose the result."""
    if sys.stdout is None:
        raise UsageError("it is closed, so the output would be lost", place="stdout")
    try:
        with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(content)
    except OSError as error:
        raise UsageError(error.strerror or "cannot be written", place="stdout") from None


@contextmanager
def attended() -> Iterator[None]:
    """Show the library's remarks, and its progress if stderr is a terminal."""
    bar = ProgressBar()
    columns = shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None
    token = CONSOLE.set(Console(say, bar if sys.stderr and sys.stderr.isatty() else None, columns))
    try:
        yield
    finally:
        CONSOLE.reset(token)
        bar.erase()


class ProgressBar:
    """One line on stderr that appears only once the work has run for a second, and leaves no trace."""

    def __init__(self) -> None:
        self._due = time.monotonic() + 1
        self._shown = False

    def __call__(self, label: str, done: int, total: int) -> None:
        if done == total:
            self.erase()
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            bar = ("#" * (24 * done // total)).ljust(24, ".")
            self._write(f"[{bar}] {100 * done // total:2d}% {label:.45}")

    def erase(self) -> None:
        """Clear the line."""
        if self._shown:
            self._write("")

    def _write(self, line: str) -> None:
        self._shown = bool(line)
        _to_stderr(f"\r\x1b[K{line}")
