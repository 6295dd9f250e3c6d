"""The variables and functions that a datacard takes from workspaces.

Combine imports them all into one workspace, where a name is one variable and its first definition holds: that
of a nuisance or `param` line, then one in a `_norm`, then `extArg` and `rateParam`, and last one in a pdf.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.readers.datacard.card import Card, Expression
from hepstat_cli.readers.datacard.parameters import MASS
from hepstat_cli.readers.linked import root_formula
from hepstat_cli.readers.roofit.graph import RooCategory, RooNode, RooVariable, in_dependency_order
from hepstat_cli.readers.roofit.translation import Translation, is_variable
from hepstat_cli.spec.config import Settings
from hepstat_cli.syntax.formula import Formula, quoted


@dataclass
class CardTranslation(Translation):
    """Translates nodes of any of a card's workspaces. `export` adds what they need to its definitions."""

    card: Card = field(default_factory=Card)
    # What each name stands for: a node, or `None` for something that the card defines.
    _owners: dict[str, RooNode | None] = field(default_factory=dict)
    # Variables that go by another name than their own.
    _names: dict[RooNode, str] = field(default_factory=dict)
    _claimed: set[RooNode] = field(default_factory=set)
    _resolved: set[str] = field(default_factory=set)
    # The names that the card uses for its own parameters, or takes from a workspace.
    _of_card: set[str] = field(default_factory=set)

    def claim(
        self,
        strengths: Iterable[str],
        mass: float | None,
        norms: Mapping[str, RooNode],
        imported: Mapping[str, RooNode],
        pdfs: Iterable[RooNode],
    ) -> None:
        """Settle what each name means. `norms` go by the names that Combine gives them."""
        card = self.card
        starts = {each.name: 1.0 if each.kind[:2] == "gm" else 0.0 for each in card.nuisances}
        starts |= dict.fromkeys(strengths, 1.0) | {each.name: each.size.value for each in card.priors}
        if mass is not None and MASS not in {*starts, *card.definitions}:
            starts[MASS] = mass
        for name, start in starts.items():
            self.settings[name], self._owners[name] = Settings(name, [start], fixed=name in card.frozen), None
        self._of_card = {*starts, *card.definitions, *imported, *self._arguments()}
        for name, node in norms.items():
            if isinstance(node, RooVariable):
                # Each process gets its own copy. Functions of the variable follow the first.
                self._names.setdefault(node, name)
                self._owners.setdefault(name, node)
                card.aliases.setdefault(node.name, []).append(name)
        self._claim(norms.values())
        self._owners = dict.fromkeys(card.definitions) | self._owners
        self._owners = dict(imported) | self._owners
        self._claim(imported.values())
        self._claim(pdfs)

    def named(self, name: str) -> str:
        """The text of a name that has been claimed, with all that it needs translated."""
        waiting = [name]
        while waiting:
            if (last := waiting.pop()) in self._resolved or last not in self._owners:
                continue
            self._resolved.add(last)
            if (owner := self._owners[last]) is not None:
                self._adopt(last, owner)
            elif last not in self.settings:
                own = self.card.definitions[last]
                if isinstance(own, Expression):
                    self.derived[last] = root_formula(
                        own.text, own.arguments, f"datacard line {own.line}"
                    ).text
                    waiting += own.arguments
                else:
                    self.settings[last] = replace(own, fixed=last in self.card.frozen)
        return quoted(name)

    def claim_pdfs(self, pdfs: Iterable[RooNode]) -> None:
        """Give the names that are still free to the variables of further pdfs."""
        self._claim(pdfs)

    def name_of(self, name: str, text: str) -> str:
        # A function of one workspace must not take the name of another's variable, or of the card's.
        while name in self._of_card or isinstance(self._owners.get(name), RooVariable | RooCategory):
            name += "_"
        return super().name_of(name, text)

    def export(self, line: int) -> None:
        """Make all that was translated part of the card's definitions."""
        card = self.card
        for name in [*card.imports, *self._arguments()]:
            if self._owners.get(name) is not None:
                self.named(name)
        found: dict[str, Settings | Expression] = dict(self.settings)
        found |= {
            k: Expression(line, text, list(Formula(text).names), True) for k, text in self.derived.items()
        }
        found = {k: each for k, each in found.items() if k not in self._owners or self._owners[k] is not None}
        card.implied |= found.keys() - card.imports.keys() - card.definitions.keys()
        card.definitions |= found

    def _arguments(self) -> list[str]:
        """Those of the card's own formulas."""
        written = (*self.card.definitions.values(), *self.card.penalties.values())
        return [name for each in written if isinstance(each, Expression) for name in each.arguments]

    def _translated(self, node: RooNode) -> str:
        name = self._name(node)
        if node.name in self.columns or name not in self._owners:
            return super()._translated(node)
        owner = self._owners[name]
        if node.kind == "RooConstVar" and name not in self._of_card:
            return super()._translated(node)
        if is_variable(node) or name in self._of_card or (owner and is_variable(owner)):
            if not is_variable(node) and owner is not node and not (owner and owner.kind == node.kind):
                message = (
                    "a function in a workspace is replaced by what the name means elsewhere, as in Combine"
                )
                journal.warn("name-clash", message, name)
            return self.named(name)
        return super()._translated(node)

    def _adopt(self, name: str, owner: RooNode) -> None:
        """Define a name by a node."""
        if isinstance(owner, RooCategory):
            self.settings[name] = Settings(name, [float(owner.index)], fixed=True)
        elif isinstance(owner, RooVariable):
            plain = Translation(self.rules)
            plain.text(owner)
            self.settings[name] = replace(plain.settings.get(owner.name) or _constant(owner), name=name)
        else:
            self.derived[name] = self.formula(owner)

    def _name(self, node: RooNode) -> str:
        return self._names.get(node) or self.card.renamed.get(node.name, node.name)

    def _claim(self, tops: Iterable[RooNode]) -> None:
        for node in in_dependency_order(each for each in tops if each not in self._claimed):
            if (
                node in self._claimed
                or node.is_pdf
                or node.name in self.columns
                or node.kind == "RooConstVar"
            ):
                continue
            self._claimed.add(node)
            owner = self._owners.setdefault(name := self._name(node), node)
            if isinstance(node, RooCategory) and owner is node and name not in self.card.discrete:
                self.snapshot = {**self.snapshot, name: dataclasses.replace(node, is_constant=True)}
            if isinstance(node, RooVariable) and isinstance(owner, RooVariable):
                self._compare(name, node, owner)

    def _compare(self, name: str, variable: RooVariable, owner: RooVariable) -> None:
        """Two constants that differ stay apart, where Combine would use the first for both."""
        is_constant, value = owner.is_constant, owner.value
        if isinstance(own := self.card.definitions.get(name), Settings) and owner is variable:
            is_constant, value = name in self.card.frozen, (own.inits or [0])[0]
        if variable.is_constant == is_constant and (not is_constant or variable.value == value):
            return
        if variable.is_constant and is_constant and name not in self._of_card:
            self._names[variable] = f"{name}_{variable.value!r}"
            self._owners.setdefault(self._names[variable], variable)
            message = (
                "workspaces differ in a constant, and each keeps its value; Combine would take the first"
            )
        else:
            message = "a variable is defined twice, and not alike; as in Combine, the first definition holds"
        journal.warn("name-clash", message, name)


def _constant(variable: RooVariable) -> Settings:
    return Settings(variable.name, [variable.value], [(None, None)], fixed=True)
