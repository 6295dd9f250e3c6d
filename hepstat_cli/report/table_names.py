"""The names that each command's tables can have, so that a wrong one is refused before the work."""

from collections.abc import Mapping
from typing import Any

_OF_RESULT = {
    "model": "yields parameters points",
    "fit": "parameters yields postfit prefit bins correlation pois spectrum derived variations fit",
    "profile": "intervals scan profile",
    "limit": "limit derived posterior intervals exclusion cut",
    "significance": "significance cut",
    "belt": "belt derived grid",
    "efficiency": "efficiency",
    "combine": "combination tension errors correlation scan shared renamed",
    "propagate": "derived shares errors correlation",
    "syst-table": "errors impacts totals syst-table",
    "lee": "lee",
    "check": "findings agreement slices",
    "toys": "toys linearity coverage",
    "compare": "models compare roc",
    "spurious": "spurious verdict",
}
# The option that a command's table needs, with its value if only one will do.
_NEEDS: dict[tuple[str, str], tuple[str, str | None]] = {
    **{(command, "derived"): ("derive", None) for command in ("fit", "limit", "belt")},
    ("fit", "variations"): ("derive", None),
    **{("limit", name): ("method", "bayes") for name in ("posterior", "intervals")},
    **{("syst-table", name): ("method", "impacts") for name in ("impacts", "totals")},
    ("combine", "tension"): ("prediction", None),
}
_SPELLINGS = {"correlations": "correlation", "yield": "yields", "pulls": "parameters", "limits": "limit"}
_SPELLINGS |= {"ranking": "impacts"}


def split_table_name(text: str) -> tuple[str, str]:
    """From RESULT.NAME or NAME: the result or "", and the name as the tables have it."""
    owner, _, name = text.strip().lower().replace("_", "-").rpartition(".")
    return owner, _SPELLINGS.get(name, name)


def possible_tables(command: str, options: Mapping[str, Any]) -> list[str]:
    """Those that its own result can have under these options."""

    def is_met(keyword: str, value: str | None) -> bool:
        return bool(options[keyword]) and value in (None, options[keyword])

    names = _OF_RESULT[command].split()
    return [name for name in names if (command, name) not in _NEEDS or is_met(*_NEEDS[command, name])]


def needed_option(command: str, name: str) -> tuple[str, str | None] | None:
    """The option and its value, without which the command has no such table."""
    return _NEEDS.get((command, name))
