"""From the words that were typed to the nearest that hepstat takes."""

import re
from collections import deque
from collections.abc import Iterable
from difflib import get_close_matches

from hepstat_cli.api.options.declare import Declaration, declarations
from hepstat_cli.api.registry import COMMANDS, load
from hepstat_cli.cli import HELP_FLAGS
from hepstat_cli.cli.guessing import cms_combine, vocabulary
from hepstat_cli.cli.guessing.vocabulary import folded, looked_up
from hepstat_cli.readers.files import exists, split_object
from hepstat_cli.syntax.assignments import split_optional_name
from hepstat_cli.syntax.quantities import PLUS_MINUS, starts_as_number, to_fraction

_TAKE_MEASUREMENTS = ("combine", "propagate")


def command_for(word: str, roughly: bool = True) -> list[str]:
    """The command that a word stands for, with any options that it implies; or nothing."""
    names = {folded(name): name for name in COMMANDS}
    if folded(word) in names:
        return [names[folded(word)]]
    if found := looked_up(vocabulary.COMMANDS, word):
        return found[0]
    others = " ".join(vocabulary.COMMANDS.values()).split()
    near = roughly and (_nearest(word, names) or _nearest(word, others))
    return command_for(near) if near else []


class Rewriting:
    """`words` is the command line that was probably meant, or empty. `cause` is the first thing changed."""

    def __init__(self, typed: list[str]) -> None:
        self.cause, self.command = "", ""
        # The flags that nothing stands for, and one that lacks its value.
        self.unknown: list[str] = []
        self.wanting: tuple[str, Declaration] | None = None
        self.words: list[str] = []
        self._flags: dict[str, Declaration] = {}
        self._inputs: list[str] = []
        self._options: list[list[str]] = []
        said, words = self._take_command(self._tidied(typed))
        if self.command:
            self._flags = {
                f: each for each in declarations(load(self.command).options).values() for f in each.flags
            }
            self._read(deque(words))
            self._place_inputs(folded(said))
            self.words = [self.command, *self._inputs, *(word for each in self._options for word in each)]

    def _note(self, cause: str) -> None:
        self.cause = self.cause or cause

    def _tidied(self, typed: list[str]) -> list[str]:
        """With the dashes that a slide or an editor has replaced, and each error joined to its value."""
        words: list[str] = []
        for word in typed:
            if re.match(r"-?[–—−‐‑]+[a-zA-Z]", word) and not exists(word):
                self._note(f"{word} starts with a typographic dash")
                word = word.lstrip("-–—−‐‑")
                word = "-" * min(len(word), 2) + word
            goes_on = words and (re.match(PLUS_MINUS, word) or re.search(rf"\d{PLUS_MINUS}$", words[-1]))
            if goes_on and starts_as_number(split_optional_name(words[-1])[1], sources=True):
                self._note("a value and its error are one word")
                words[-1] += word
            else:
                words.append(word)
        return words

    def _take_command(self, words: list[str]) -> tuple[str, list[str]]:
        """Set the command. Returns the word that named it, and the others."""
        words = [part for w in words for part in (w.split("=", 1) if w.startswith("--method=") else [w])]
        if words[0] in vocabulary.PROGRAMS and words[1:]:
            self._note(f"there is no command {words.pop(0)!r}")
        place = next((n for n, word in enumerate(words) if word in COMMANDS), 0)
        if command_for(words[0], roughly=False) and not words[0].startswith("-") and not exists(words[0]):
            place = 0
        said = "" if words[place].startswith("-") else words.pop(place)
        meant = [] if said not in COMMANDS and exists(said) else command_for(said)
        if place or meant != [said]:
            self._note("the command comes first" if place or not said else f"there is no command {said!r}")
        # A method may be another command here, as with Combine's -M, or with --method fc.
        flag = next((n for n, word in enumerate(words[:-1]) if word in ("-M", "--method")), None)
        is_combine = False
        if flag is not None and (method := command_for(name := words[flag + 1], roughly=False)):
            own = meant and declarations(load(meant[0]).options).get("method")
            if not (own and words[flag] == "--method" and _nearest(name, own.choices)):
                self._note("-M is Combine's" if words[flag] == "-M" else f"{said} has no method {name!r}")
                is_combine, meant = said in ("", "combine"), method
                del words[flag : flag + 2]
        elif "--two-sided" in words and meant == ["limit"]:
            self._note("a limit has one side")
            meant = ["belt"]
        elif said == "cls" and "--test-poi" not in words and any(map(_is_file, words)):
            meant += ["--at", "1"]
        if meant:
            self.command, ours = cms_combine.translated(meant[0], words, is_combine)
            if ours != words and not is_combine:
                self._note(f"{next((word for word in words if word not in ours), '-t')} is Combine's")
            words = [*ours, *meant[1:]] if self.command != "toys" or meant[0] == "toys" else ours
        return said, words

    def _read(self, words: deque[str]) -> None:
        while words:
            word = words.popleft()
            flag, equals, value = word.partition("=")
            is_named = equals and self.command not in _TAKE_MEASUREMENTS and not _is_file(word)
            if word == "--":
                self._options.append([word, *words])
                return
            if not re.match(r"--?[a-zA-Z]|--\d", word) and not (is_named and self._meanings(flag)):
                self._inputs.append(word)
            elif word in HELP_FLAGS:
                self._options.append([word, *([words.popleft()] if _starts_with_value(words) else [])])
            elif word in ("--observed", "--expected") and not _starts_with_value(words):
                self._note("a result has both the observed and the expected numbers")
            elif flag in self._flags:
                if equals and len(flag) == 2:
                    self._note(f"{flag} takes its value after a space")
                self._add(
                    [flag, "{}"] if self._flags[flag].kind is not bool else [word],
                    words,
                    value if equals else None,
                )
            elif (meanings := self._meanings(flag, roughly=flag[:2] not in self._flags)) and not (
                self._overwrites(meanings[0][0], value if equals else next(iter(words), ""))
            ):
                self._note(f"{self.command} has no option {flag}")
                self._add(meanings[0], words, value if equals else None)
            elif word[:2] in self._flags:
                self._options.append([word])
            else:
                self.unknown.append(flag)
                if not equals and words and not re.match("--?[a-zA-Z@]", words[0]) and not _is_file(words[0]):
                    words.popleft()

    def _overwrites(self, flag: str, name: str) -> bool:
        """Whether the option would write over a file, which no guess may lead to."""
        return flag in self._flags and self._flags[flag].keyword == "output" and exists(name)

    def _meanings(self, flag: str, roughly: bool = False) -> list[list[str]]:
        """What a flag that the command lacks may stand for, the likeliest first."""
        name, own = folded(flag), {folded(each): each for each in self._flags}
        if re.fullmatch(vocabulary.BACKGROUND_ERRORS, name) and "-b" in self._flags:
            return [["±", "{}"]]
        found = [[own[name], "{}"][: 1 + (self._flags[own[name]].kind is not bool)]] if name in own else []
        found += looked_up(vocabulary.OPTIONS, flag)
        found += [[f, c] for f, each in self._flags.items() for c in each.choices if folded(c) == name]
        found = [words for words in found if words[0] in self._flags or not words[0].startswith("-")]
        near = roughly and not found and name not in map(folded, COMMANDS) and _nearest(flag, own)
        return self._meanings(near) if near else found

    def _add(self, form: list[str], words: deque[str], value: str | None) -> None:
        """Add an option, whose `form` has `{}` for a value: the one given, or else the next word."""
        if "{}" in form[-1] and value is None:
            if not _starts_with_value(words):
                if form[0] in self._flags:
                    self.wanting = self.wanting or (form[0], self._flags[form[0]])
                return
            value = words.popleft()
            takes_pair = form[0] in self._flags and self._flags[form[0]].option.metavar.startswith("NAME=")
            if takes_pair and value.isidentifier() and words and _is_loose_number(words[0]):
                self._note(f"{form[0]} takes NAME=VALUE")
                value += f"={words.popleft()}"
        if form == ["{}"]:
            self._inputs.append(value or "")
        elif (pair := vocabulary.PAIRS.get(form[0])) and len(parts := re.split(pair[0], value or "")) == 2:
            self._note(f"{form[0]} takes one number")
            self._options += [[form[0], parts[0].strip()], [pair[1], parts[1].strip()]]
        elif not form[0].startswith("#"):
            self._options.append([form[0], self._value(form[0], value or "")] if "{}" in form else form)

    def _value(self, flag: str, typed: str) -> str:
        value, declared = typed, self._flags.get(flag)
        if declared and declared.choices and typed.lower() not in declared.choices:
            known = [each[-1] for each in looked_up(vocabulary.OPTIONS, typed) if each[0] == flag]
            value = next(iter(known), None) or _nearest(typed, declared.choices) or typed
        elif declared and declared.option.metavar.endswith("FROM:TO") and ":" not in typed:
            value = typed.replace(",", ":", 1)
        elif declared and declared.kind is int:
            value = re.sub(r"(?<=\d)[kM]$", lambda unit: "000" * (1 + (unit[0] == "M")), typed)
        elif flag == "--cl" and 50 <= (to_fraction(typed) or 0) < 100:
            value += "%"
        if value != typed:
            self._note(f"{flag} does not take {typed!r}")
        return value

    def _place_inputs(self, said: str) -> None:
        """Give options to the inputs that are no files: numbers, and in `propagate` formulas."""
        loose = [each for each in self._inputs if not _is_file(each)]
        if self.command == "propagate" and not self._given("derive"):
            for each in loose:
                if not starts_as_number(formula := split_optional_name(each)[1], sources=True) and re.search(
                    "[-+*/^(]", formula
                ):
                    self._note("a formula follows --derive")
                    self._inputs.remove(each)
                    self._options.append(["--derive", each])
        for derived in self._given("derive") if self.cause else ():
            if "=" not in derived[-1]:
                derived[-1] = f"result={derived[-1]}"
        if self.command == "efficiency" and self.cause and len(counts := self._given("data")) == 2:
            max(counts, key=lambda each: to_fraction(each[-1]) or 0)[0] = "--trials"
        if self.command == "lee" and (self._given("local_z") or self._given("local_p")):
            for trials in self._given("trials"):
                self._note("the trials factor is the number of --regions")
                trials[0] = "--regions"
        last = self._inputs[-1] if len(self._inputs) > 1 and not self._given("output") else ""
        if last in loose and last.endswith(vocabulary.OUTPUTS) and "://" not in last:
            self._note("the output file follows -o")
            self._options.append(["-o", self._inputs.pop()])
        numbers = [each for each in loose if starts_as_number(each)]
        if numbers and len(numbers) == len(self._inputs) and (placed := self._numbered(said, numbers)):
            self._note("each number follows its option")
            self._inputs, self._options = [], [*placed, *self._options]
        errors, backgrounds = [each for each in self._options if each[0] == "±"], self._given("background")
        for error in errors if len(backgrounds) == 1 and starts_as_number(backgrounds[0][-1]) else ():
            self._options.remove(error)
            backgrounds[0][-1] += f"+-{error[1]}"

    def _numbered(self, said: str, numbers: list[str]) -> list[list[str]]:
        if self.command == "efficiency":
            numbers = [part for each in numbers for part in each.split("/")]
        form = (vocabulary.NUMBERS.get(said) or vocabulary.NUMBERS.get(self.command, {})).get(
            len(numbers), ""
        )
        has_count, has_background = self._given("data"), self._given("background")
        if form and (has_count or has_background):
            form = (
                ""
                if numbers[1:]
                else "± {}"
                if has_count and has_background
                else "-b {}"
                if has_count
                else "-n {}"
            )
        elif self.command == "significance" and len(numbers) == 1:
            form = "--p-value {}" if 0 < (to_fraction(numbers[0]) or 0) < 1 else "--z {}"
        values = iter(numbers)
        words = [re.sub("{}", lambda _: next(values), word) for word in form.split()]
        return [words[n : n + 2] for n in range(0, len(words), 2)]

    def _given(self, keyword: str) -> list[list[str]]:
        flags = [flag for flag, each in self._flags.items() if each.keyword == keyword]
        return [each for each in self._options if each[0] in flags]


def _starts_with_value(words: deque[str]) -> bool:
    return bool(words) and not re.fullmatch("--[a-zA-Z].*|-[a-zA-Z]", words[0])


def _is_loose_number(word: str) -> bool:
    return starts_as_number(word) and not _is_file(word)


def _is_file(word: str) -> bool:
    return word == "-" or word.startswith("@") or exists(split_object(word)[0])


def _nearest(word: str, known: Iterable[str]) -> str:
    """The one that is a slip of the fingers away, or that the word is the start of."""
    names, name = {folded(each): each for each in known}, folded(word)
    begun = [each for each in names if len(name) > 2 and each.startswith(name)]
    near = begun if len(begun) == 1 else get_close_matches(name[:100], names, 1, 0.78)
    return names[near[0]] if near else ""
