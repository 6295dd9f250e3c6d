"""What there is to say about each command, for its help, its man page and completion scripts."""

import inspect
import re

from msgspec import Struct

from hepstat_cli.api.inputs.options import ReadingOptions
from hepstat_cli.api.options.declare import Declaration, declarations
from hepstat_cli.api.registry import COMMANDS, load
from hepstat_cli.cli import HELP_FLAGS, SHELLS
from hepstat_cli.cli.manual.examples import EXAMPLES
from hepstat_cli.errors import option

_OVERVIEW = """\
Each command reads a model or measurements (ROOT, CSV, JSON, a HistFactory workspace, a Combine datacard, or
numbers on the command line), adds its result to a JSON document, and passes that on to the next. On a
terminal it shows a table instead. '@FILE' on a command line stands for the options in that file.

'hepstat COMMAND --help' and 'man hepstat-COMMAND' describe a command, and 'hepstat help WORD' the options
on a topic such as shapes or datacards. 'man hepstat-document' describes the JSON."""

_EXAMPLES = """\
An upper limit from 7 events, over a background of 4 ± 1.2:
  hepstat limit -n 7 -b 4+-1.2

Fit a spectrum, and set the errors of the result as a table for a paper:
  printf 'data,sig,bkg,bkg_err\\n53,2,50,5\\n41,9,30,4\\n' > yields.csv
  hepstat fit yields.csv | hepstat syst-table --format latex

Keep several results in one document, and draw the last:
  hepstat limit yields.csv | hepstat profile -o results.json
  hepstat plot results.json -o scan.pdf
"""

# What each command takes besides its options.
_ONE_INPUT = "[INPUT]", "A document, workspace, datacard, analysis, ROOT file, CSV or JSON; '-' is stdin."
_INPUTS = {
    "combine": ("[INPUT]...", "Measurements like 10+-1.2, tables of them, or models. LABEL= names one."),
    "efficiency": ("[INPUT]", "A table with the columns passed and total, or a ROOT file."),
    "propagate": ("[INPUT]...", "Measurements like a=3+-0.3, tables of them, or fits as NAME=FILE."),
    "compare": ("FIRST SECOND", "Two models of the same data; '-' for stdin."),
    "sweights": ("[INPUT]", "Events: a CSV, a ROOT file with one tree, or FILE:TREE."),
    "plot": ("[DOCUMENT]...", "What other commands wrote; '-' or nothing for stdin."),
}
EXIT_STATUSES = {
    "0": "Done.",
    "2": "The options are wrong, or do not apply to this input.",
    "3": "An input cannot be read, or describes something impossible.",
    "4": "The input is sound, but no trustworthy number came of it.",
    "5": "check found errors.",
    "6": "Some signal points failed; the document holds the rest.",
}


class HelpEntry(Struct, frozen=True):
    """An option, or without `flags` an argument. `value` names what it takes; a switch takes nothing."""

    flags: tuple[str, ...]
    value: str
    help: str
    choices: tuple[str, ...] = ()
    repeatable: bool = False


class Page(Struct, frozen=True):
    """`description` is a list of paragraphs. Each of `examples` is a sentence and its command lines."""

    name: str
    summary: str
    usage: str
    description: list[str]
    sections: dict[str, list[HelpEntry]]
    examples: list[tuple[str, list[str]]]
    # The titles of the sections that many commands have.
    shared: tuple[str, ...] = ()

    @property
    def options(self) -> list[HelpEntry]:
        """The entries that have flags."""
        return [entry for entries in self.sections.values() for entry in entries if entry.flags]


# Longer lists of choices go into the description.
_WIDEST_CHOICES = 50
_METAVARS = {bool: "", int: "N", float: "X"}
_HELP = HelpEntry(
    HELP_FLAGS,
    "",
    "Show the help and exit. A word after it shows the options on that topic; 'all' shows all.",
)


def overview() -> Page:
    """The page of `hepstat` itself. It loads no command."""
    options = [
        HelpEntry(("--version",), "", "Show the version and exit."),
        HelpEntry(("--completion",), "SHELL", f"Write a completion script for {_either(SHELLS)}.", SHELLS),
        HelpEntry(HELP_FLAGS, "", "Show this help and exit."),
    ]
    sections = {
        "Commands": [HelpEntry((), name, summary) for name, summary in COMMANDS.items()],
        "Options": options,
        "Exit status": [HelpEntry((), status, meaning) for status, meaning in EXIT_STATUSES.items()],
    }
    summary = "A particle physicist's statistics, as Unix commands."
    usage = "COMMAND [INPUT] [OPTIONS]"
    return Page("hepstat", summary, usage, _paragraphs(_OVERVIEW), sections, _examples(_EXAMPLES))


def command_page(name: str) -> Page:
    """The page of one command: its arguments, its own options, and then those that it shares."""
    command, (inputs, inputs_help) = load(name), _INPUTS.get(name, _ONE_INPUT)
    summary, *description = _paragraphs(_with_flags(inspect.getdoc(command.run) or ""))
    sections = {"Arguments": [HelpEntry((), inputs, inputs_help)], "Options": []}
    for declared in declarations(command.options).values():
        sections.setdefault(declared.heading, []).append(help_entry(declared))
    # The shared sections follow a command's own, and the many ways to read a model come last.
    reading = (each.heading for each in declarations(ReadingOptions).values())
    shared = [
        "Bayesian limits",
        "Fitting",
        "Toys",
        "Signal points",
        "Parallel work",
        "Output",
        "Names and colours in figures",
    ]
    for title in (last := dict.fromkeys([*shared, *reading])):
        sections[title] = sections.pop(title, [])
    filled = {title: entries for title, entries in sections.items() if entries} | {"Help": [_HELP]}
    usage = f"{inputs} [OPTIONS]"
    reads_models = declarations(ReadingOptions).keys() <= declarations(command.options).keys()
    common = tuple(title for title in last if reads_models and title in filled)
    return Page(f"hepstat {name}", summary, usage, description, filled, _examples(EXAMPLES[name]), common)


def help_entry(declared: Declaration) -> HelpEntry:
    """What the help says of an option."""
    text, choices, default = _with_flags(declared.option.help), declared.choices, declared.option.default
    value = declared.option.metavar or _METAVARS.get(declared.kind, declared.keyword.upper())
    if 0 < len("|".join(choices)) <= _WIDEST_CHOICES:
        value = "|".join(choices)
    elif choices:
        what, default_word, rest = text.partition("Default:")
        text = f"{what.strip()} One of {_either(choices)}. {default_word}{rest}".strip()
    if default is not None and "default" not in text.lower():
        text += f" Default: {default:g}." if isinstance(default, float) else f" Default: {default}."
    if declared.arity.repeatable and "repeat" not in text.lower():
        text += " Repeatable."
    flags = tuple(sorted(declared.flags, key=lambda flag: flag.startswith("--")))
    return HelpEntry(flags, value, text, choices, declared.arity.repeatable)


def _with_flags(text: str) -> str:
    """The library names an option as `keyword`."""
    return re.sub(r"`(\w+)`", lambda match: option(match[1]), text)


def _either(choices: tuple[str, ...]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]


def _paragraphs(text: str) -> list[str]:
    """Indented paragraphs keep their lines."""
    return [each if each.startswith(" ") else " ".join(each.split()) for each in text.split("\n\n")]


def _examples(text: str) -> list[tuple[str, list[str]]]:
    examples = []
    for example in text.strip("\n").split("\n\n"):
        lines = example.splitlines()
        sentence = " ".join(line for line in lines if not line.startswith("  "))
        examples.append((sentence, [line[2:] for line in lines if line.startswith("  ")]))
    return examples
