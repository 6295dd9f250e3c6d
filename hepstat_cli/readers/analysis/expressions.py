"""Expressions as uproot reads them, parsed as formulas."""

from functools import lru_cache

from hepstat_cli.errors import located
from hepstat_cli.readers.analysis.entries import Text
from hepstat_cli.syntax.formula import Formula


def formula_of(text: Text) -> Formula:
    """The formula of a `Variable`, a `Filter` or a `Weight`."""
    with located(text.place):
        return _parsed(str(text))


@lru_cache(2**14)
def _parsed(text: str) -> Formula:
    return Formula(text)
