"""Formulas that differ only in their names and numbers, computed together.

A transfer factor is one formula for each of hundreds of bins. As a group they cost about what one does.
"""

import re
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from hepstat_cli.numerics.arrays import Array, Index
from hepstat_cli.numerics.dual import Dual
from hepstat_cli.syntax.formula import Formula

# Whole numbers stay in the text, as they may be an index or the 2 of a square.
_UNSIGNED = r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?![\w.])"
# A minus sign is part of the number after an operator or a bracket, unless a power follows: -2.0**2 is −4.
_DECIMAL = re.compile(rf"(?:(?:^|(?<=[-+*/(,<>=])) *-(?={_UNSIGNED}(?!\s*(?:\^|\*\*))))?{_UNSIGNED}")


class QuantityGroup(Protocol):
    """Q quantities with K arguments each. All are entries of the extended parameter vector."""

    entries: Index  # (Q,)
    arguments: Index  # (K, Q)

    def evaluate(self, z: Array, with_derivatives: bool) -> Dual:
        """Their values (n, Q), with derivatives by the number of the argument."""


class FormulaGroup:
    """One formula. Its `names` stand for the arguments, and its `constants` have a value for each member."""

    def __init__(
        self, formula: Formula, entries: Index, arguments: Index, constants: dict[str, Array]
    ) -> None:
        self.formula, self.entries, self.arguments, self.constants = formula, entries, arguments, constants
        self.names = [name for name in formula.names if name not in constants]

    def evaluate(self, z: Array, with_derivatives: bool) -> Dual:
        values: dict[str, Any] = dict(self.constants)
        for slot, (name, sources) in enumerate(zip(self.names, self.arguments, strict=True)):
            value = z.take(sources, axis=1)
            values[name] = Dual.variable(value, slot) if with_derivatives else value
        return Dual.of(self.formula(values))


def grouped(formulas: Mapping[str, Formula], entries: Mapping[str, int]) -> list[QuantityGroup]:
    """The formulas, each listed after those that it uses, as groups in such an order too."""
    levels: dict[str, int] = {}
    members: dict[tuple[int, str], list[tuple[str, list[float]]]] = {}
    for name, formula in formulas.items():
        levels[name] = 1 + max((levels.get(used, 0) for used in formula.names), default=0)
        text, numbers = _skeleton(formula) or (f"only {name}", [])
        members.setdefault((levels[name], text), []).append((name, numbers))
    groups: list[QuantityGroup] = []
    for (_, text), found in sorted(members.items(), key=lambda item: item[0][0]):
        names, constants = [name for name, _ in found], np.array([own for _, own in found]).T
        arguments = np.array([[entries[used] for used in formulas[name].names] for name in names], np.intp).T
        own = np.array([entries[name] for name in names])
        if len(names) == 1:
            groups.append(FormulaGroup(formulas[names[0]], own, arguments, {}))
        else:
            by_name = {f"c{number}": each for number, each in enumerate(constants)}
            groups.append(FormulaGroup(Formula(text), own, arguments, by_name))
    return groups


def _skeleton(formula: Formula) -> tuple[str, list[float]] | None:
    """The text with v0, v1, … for its names and c0, c1, … for its decimal numbers; and those numbers."""
    slots = {name: f"v{number}" for number, name in enumerate(formula.names)}
    text, constants = formula.substituted(slots.get), list[float]()
    # An element `a[0]` is not substituted as a whole, and `pieces` takes no arrays for its numbers.
    if "[" in text or "pieces" in text.lower() or formula.text_tests:
        return None

    def named(match: re.Match[str]) -> str:
        constants.append(float(match[0]))
        return f" c{len(constants) - 1}"

    return " ".join(_DECIMAL.sub(named, text).split()), constants
