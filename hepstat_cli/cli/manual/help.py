"""A page as text: whole, in brief, or on one topic."""

import re
import shutil
import sys
import textwrap

from hepstat_cli.cli.manual.pages import HelpEntry, Page
from hepstat_cli.errors import UsageError

MOST_LINES = 80
_USUAL_WIDTH, _WIDEST = 80, 100
_HELP_COLUMN = 26
# The shared sections that the brief help has, besides those whose options its examples use.
_ALWAYS = ("Output", "Bayesian limits", "Toys")


def whole_help(page: Page) -> str:
    """Every section in full."""
    width = _width()
    return _framed(page, [_in_full(title, entries, width) for title, entries in page.sections.items()], width)


def brief_help(page: Page) -> str:
    """The command's own sections, the most needed shared ones, and the titles of the rest.

    They are given in full, in this order, as far as `MOST_LINES` allows, and else as bare flags.
    """
    used = {word for _, lines in page.examples for line in lines for word in line.split()}
    own = [title for title in page.sections if title not in (*page.shared, "Help")]
    in_examples = [t for t in page.shared if any(used.intersection(each.flags) for each in page.sections[t])]
    # Whether each is in full.
    shown = dict.fromkeys([*own, *in_examples, *filter(page.shared.__contains__, _ALWAYS)], False)
    for title in shown:
        fuller = shown | {title: True}
        shown[title] = len(_brief(page, fuller, _USUAL_WIDTH - 1).splitlines()) <= MOST_LINES
    return _brief(page, shown, _width())


def topic_help(page: Page, topic: str) -> str:
    """The sections whose titles have a word that starts so; or else the options that mention it."""
    if topic == "all":
        return whole_help(page)
    word = re.compile(rf"(?<![a-z]){re.escape(topic.strip('-').removesuffix('s'))}", re.IGNORECASE)
    found = {title: entries for title, entries in page.sections.items() if word.search(title)}
    for title, entries in {} if found else page.sections.items():
        if matches := [each for each in entries if word.search(f"{_term(each)} {each.help}")]:
            found[title] = matches
    if not found:
        raise UsageError(f"no option of '{page.name}' is about {topic!r}", f"see {page.name} --help all")
    return "\n\n".join(_in_full(title, entries, _width()) for title, entries in found.items())


def _brief(page: Page, shown: dict[str, bool], width: int) -> str:
    blocks = [_in_full(title, page.sections[title], width) for title, is_full in shown.items() if is_full]
    bare = [
        _fill(f"{title}: {' '.join(each.flags[0] for each in page.sections[title])}", width, "  ", "      ")
        for title, is_full in shown.items()
        if not is_full
    ]
    if others := [title for title in page.shared if title not in shown]:
        bare.append(_fill(f"{', '.join(others)}.", width, "  "))
    heading = "More options, which '--help WORD' shows for any word below, or '--help all':"
    return _framed(page, blocks + ["\n".join([heading, *bare])] * bool(bare), width, gap="\n")


def _width() -> int:
    """That of the terminal, and elsewhere 80 columns."""
    on_terminal = sys.stdout and sys.stdout.isatty()
    return max(50, min(shutil.get_terminal_size().columns if on_terminal else _USUAL_WIDTH, _WIDEST)) - 1


def _framed(page: Page, sections: list[str], width: int, gap: str = "\n\n") -> str:
    """The sections between the description and the examples, whose commands are never wrapped."""
    blocks = [f"Usage: {page.name} {page.usage}"]
    blocks += [
        each if each.startswith(" ") else _fill(each, width) for each in (page.summary, *page.description)
    ]
    examples = (
        "\n".join([_fill(sentence, width, "  "), *(f"    {line}" for line in lines)])
        for sentence, lines in page.examples
    )
    return "\n\n".join([*blocks, *sections, "Examples:\n" + gap.join(examples)])


def _in_full(title: str, entries: list[HelpEntry], width: int) -> str:
    column = _HELP_COLUMN
    if not entries[0].flags:
        column = min(max(len(_term(entry)) for entry in entries) + 2, column)
    return "\n".join([f"{title}:", *(_described(entry, column, width) for entry in entries)])


def _term(entry: HelpEntry) -> str:
    return "  " + f"{', '.join(entry.flags)} {entry.value}".strip()


def _described(entry: HelpEntry, column: int, width: int) -> str:
    term, filled = _term(entry), _fill(entry.help, width, " " * column)
    return (f"{term}\n{filled}" if len(term) + 2 > column else term + filled[len(term) :]).rstrip()


def _fill(text: str, width: int, indent: str = "", later: str = "") -> str:
    wrapper = textwrap.TextWrapper(
        width, indent, later or indent, break_on_hyphens=False, break_long_words=False
    )
    return wrapper.fill(text)
