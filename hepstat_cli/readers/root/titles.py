"""ROOT's axis titles, written in TLatex, as labels with their mathematics between dollars."""

import re

# What hist and uproot write for an axis that was given no title.
_PLACEHOLDER = re.compile(r"Axis \d|[xyz]axis")
# A word reaches over the spaces within its braces.
_WORD = re.compile(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^\s\[\]()])+")
_MARKUP = re.compile(r"#[A-Za-z]|[_^]\{")
_FONTS = {"it": "mathit", "bf": "mathbf"}
_LONGEST = 300


def label_of_title(title: str) -> str:
    """As in "m_{#mu#mu} [GeV]". TLatex sets letters upright. A title with dollars is LaTeX already."""

    def word(found: re.Match[str]) -> str:
        if not _MARKUP.search(found[0]):
            return found[0]
        tex = re.sub(
            "#([A-Za-z]+)", lambda name: f"\\{_FONTS.get(name[1], name[1])} ", found[0].replace(" ", "~")
        )
        return rf"$\mathrm{{{tex}}}$"

    title = title.strip()[:_LONGEST]
    return "" if _PLACEHOLDER.fullmatch(title) else title if "$" in title else _WORD.sub(word, title)
