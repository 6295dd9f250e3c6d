"""A failure again, with the command line that was meant or with what else may help."""

import shlex

from hepstat_cli.api.options.declare import declarations
from hepstat_cli.api.registry import COMMANDS, load
from hepstat_cli.cli import HELP_FLAGS
from hepstat_cli.cli.arguments import read_arguments
from hepstat_cli.cli.guessing.rewriting import Rewriting
from hepstat_cli.cli.manual.pages import help_entry
from hepstat_cli.errors import HepstatError, InputError, UsageError, listed
from hepstat_cli.readers.files import without_secrets

# A longer line was made by a script or a glob, and nobody would retype it.
_MOST_WORDS = 100


def explained(error: HepstatError, typed: list[str]) -> HepstatError:
    """`typed` has each `@FILE` unread, as its words may be blinded counts."""
    if not isinstance(error, UsageError | InputError) or not 0 < len(typed) <= _MOST_WORDS:
        return error
    if typed[0] in ("help", *HELP_FLAGS, "--version", "--completion") or typed[0].startswith("@"):
        return error
    if typed[-1] in ("version", "-V", "-version", "--version") and len(typed) < 3:
        return UsageError(error.cause, "did you mean: hepstat --version", error.place)
    if typed[1:] in (["help"], ["-help"], ["?"]) and typed[0] in COMMANDS:
        return UsageError(error.cause, f"did you mean: hepstat {typed[0]} --help", error.place)
    guess = Rewriting(typed)
    if guess.wanting:
        flag, entry = guess.wanting[0], help_entry(guess.wanting[1])
        return UsageError(
            guess.cause or f"{flag} requires an argument", f"{flag} {entry.value}: {entry.help}"
        )
    if guess.cause and guess.words and _is_accepted(guess.words):
        lost = f"without {listed(guess.unknown)}, " if guess.unknown else ""
        line = shlex.join(["hepstat", *map(without_secrets, guess.words)])
        return UsageError(guess.cause, f"{lost}did you mean: {line}")
    if guess.unknown and guess.command == typed[0]:
        return UsageError(f"{guess.command} has no option {guess.unknown[0]}", _elsewhere(guess))
    return error


def _is_accepted(words: list[str]) -> bool:
    try:
        read_arguments(words[0], load(words[0]).options, words[1:])
    except HepstatError:
        return False
    return "±" not in words


def _elsewhere(guess: Rewriting) -> str:
    """Where the first unknown flag belongs."""
    flag = guess.unknown[0]
    if (name := flag.lstrip("-")) in COMMANDS:
        return f"{name} is a command, as in hepstat {guess.command} … | hepstat {name}"
    owners = [
        n for n in COMMANDS if any(flag in each.flags for each in declarations(load(n).options).values())
    ]
    return f"it is one of {listed(owners, 6)}" if owners else f"see hepstat {guess.command} --help"
