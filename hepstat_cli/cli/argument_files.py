"""`@FILE`: words of a command line that are kept in a file.

They are quoted as in a shell, and nothing is expanded. `shlex` would not do: it ends `top=#ff0000` at
the #, and keeps a line break after a backslash.
"""

import hashlib
import re
from pathlib import Path

from hepstat_cli.api.options.declare import declarations
from hepstat_cli.api.registry import load
from hepstat_cli.errors import UsageError
from hepstat_cli.readers.files import InputFile

MAX_DEPTH = 10
MAX_FILES = 1000
MAX_BYTES = 2**22

_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
# Space, a comment, a word, or else a quote that is never closed.
_TOKEN = re.compile(
    rf"""\s+|\\\n|#.*?$|(?P<word>(?:[^\s'"\\]|{_QUOTED.pattern})++)(?!['"\\])|(?P<open>.)""",
    re.DOTALL | re.MULTILINE,
)


def expanded(arguments: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The arguments with each `@FILE` replaced by its words, and each file's name and digest.

    An option's value, such as a formula, stays.
    """
    expansion = _Expansion()
    expansion.add(arguments, [])
    return expansion.words, expansion.files


class _Expansion:
    def __init__(self) -> None:
        self.words: list[str] = []
        self.files: list[tuple[str, str]] = []
        self._take_values: set[str] = set()
        self._awaits_value = self._is_literal = False
        self._bytes = 0

    def add(self, words: list[str], within: list[Path]) -> None:
        """Add the words of the last of the files `within`, or of the command line."""
        for word in words:
            if word.startswith("@") and not (self._awaits_value or self._is_literal):
                self._add_file(word, within)
                continue
            if not self.words and not word.startswith("-") and word != "help":
                declared = declarations(load(word).options).values()
                self._take_values = {
                    flag for each in declared if each.kind is not bool for flag in each.flags
                }
            self._is_literal |= word == "--" and not self._awaits_value
            self._awaits_value = word in self._take_values and not (self._awaits_value or self._is_literal)
            self.words.append(word)

    def _add_file(self, word: str, within: list[Path]) -> None:
        place = f"{within[-1]}: {word}" if within else word
        path = (within[-1].parent if within else Path()) / word[1:]
        if len(within) >= MAX_DEPTH:
            cause = f"files of options nest deeper than the limit of {MAX_DEPTH}"
            raise UsageError(cause, "one may name itself", place)
        try:
            with path.open("rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = (getattr(error, "strerror", None) or "cannot be read").lower()
            raise UsageError(
                cause, "@ names a file of options; write ./ before any other name with it", place
            ) from None
        self.files.append((str(path), hashlib.sha256(content).hexdigest()))
        self._bytes += len(content)
        if len(self.files) > MAX_FILES or self._bytes > MAX_BYTES:
            raise UsageError(
                f"past the limit of {MAX_FILES} files or {MAX_BYTES >> 20} MiB of options", "", place
            )
        self.add(_words(InputFile(str(path), content)), [*within, path])
        if self._awaits_value:
            raise UsageError(f"it ends with {self.words[-1]}, which needs a value", place=str(path))


def _words(file: InputFile) -> list[str]:
    text, words = re.sub(r"\r\n?", "\n", file.text()), []
    for token in _TOKEN.finditer(text):
        if token["open"] or "\0" in token[0]:
            # The word itself is not shown, since it may hold blinded counts.
            place = f"{file.name}: line {text.count(chr(10), 0, token.start()) + 1}"
            cause = (
                "a quote is not closed, or a backslash ends the file" if token["open"] else "this is not text"
            )
            raise UsageError(cause, "" if token["open"] else "save the file as UTF-8", place)
        if token["word"]:
            words.append(_QUOTED.sub(_unquoted, token["word"]))
    return words


def _unquoted(match: re.Match[str]) -> str:
    escaped, single, double = match.groups()
    if double is not None:
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double)
    return escaped.strip("\n") if single is None else single
