"""From the nodes of a RooFit graph to formulas and shapes, by tables of rules for their classes."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.readers.roofit.graph import RooCategory, RooNode, RooVariable, in_dependency_order
from hepstat_cli.readers.roofit.tformula import spelt_for_us
from hepstat_cli.spec.config import Config, FormulaConstraint, Settings
from hepstat_cli.spec.parametric import Shape
from hepstat_cli.syntax.formula import MAX_LENGTH, Formula, quoted, unknown_before

# The observables that a pdf is normalised over. It is conditional on any other column that it uses.
Observables = Mapping[str, RooVariable]
FormulaRule = Callable[[RooNode, "Translation"], str]
# A rule gives `None` if the pdf is not in the form that it knows. The pdf's formula then serves.
ShapeRule = Callable[[RooNode, "Translation", Observables], Shape | None]

# A graph asks for the same formulas again and again.
parsed = lru_cache(maxsize=20_000)(Formula)

# Pdfs within pdfs.
MOST_NESTED, MOST_SHAPES = 18, 20_000
# A longer sum or product is cut into groups, as a formula's depth is limited.
_GROUP = 30
# Only text2workspace writes these.
_OF_TEXT2WORKSPACE = ("ProcessNormalization", "CMSHist", "RooSimultaneousOpt", "FastVerticalInterpHistPdf")


@dataclass(frozen=True)
class Rules:
    """By class. `formulas` has the value of a function, and the unnormalised density of a pdf."""

    formulas: Mapping[str, FormulaRule]
    shapes: Mapping[str, ShapeRule]


@dataclass
class Translation:
    """Gives the text of each node, and gathers the `settings`, `derived` and `constraints` behind them.

    A function of parameters becomes a derived quantity of its own name, so what the graph shares stays
    shared. A function of `columns` is written out wherever it is used.
    """

    rules: Rules
    # The names of the variables that the data give.
    columns: Collection[str] = ()
    # Variables that are numbers and not parameters, as global observables are.
    constants: Mapping[str, float] = field(default_factory=dict)
    # Clones whose values and constancy hold in place of the variables' own.
    snapshot: Mapping[str, RooVariable | RooCategory] = field(default_factory=dict)
    # The user's formulas, by object or class.
    supplied: Mapping[str, str] = field(default_factory=dict)
    settings: dict[str, Settings] = field(default_factory=dict)
    derived: dict[str, str] = field(default_factory=dict)
    constraints: list[FormulaConstraint] = field(default_factory=list)
    _uses: dict[RooNode, frozenset[str]] = field(default_factory=dict)
    _texts: dict[RooNode, str | InputError] = field(default_factory=dict)
    _depth: int = 0
    _shapes: int = 0

    def uses(self, node: RooNode) -> frozenset[str]:
        """The columns that a node depends on."""
        if node not in self._uses:
            for each in in_dependency_order([node]):
                own = frozenset([each.name] if is_variable(each) and each.name in self.columns else [])
                self._uses[each] = own.union(*(self._uses[server] for server in each.servers()))
        return self._uses[node]

    def text(self, node: RooNode) -> str:
        """A function or a variable as a name, a number or a formula in brackets."""
        if node.is_pdf and self.uses(node):
            raise refusal(node, "a pdf inside a function has no definite normalisation")
        self.uses(node)
        waiting = [node]
        while waiting:
            if (last := waiting[-1]) in self._texts:
                waiting.pop()
            elif missing := [s for s in last.servers() if s not in self._texts and not s.is_pdf]:
                waiting += missing
            else:
                # A server that cannot be translated matters only if a rule asks for it.
                try:
                    self._texts[last] = self._translated(last)
                except InputError as error:
                    self._texts[last] = error
        if isinstance(found := self._texts[node], InputError):
            raise found
        return found

    def texts(self, nodes: Iterable[RooNode]) -> list[str]:
        return [self.text(each) for each in nodes]

    def member(self, node: RooNode, *names: str) -> list[str]:
        """The texts of some of a node's servers."""
        return self.texts(node.members[name] for name in names)

    def filled(self, template: str, node: RooNode) -> str:
        """A formula with the names of a node's members in braces, for which their texts are put."""
        used = {key: each for key, each in node.members.items() if f"{{{key}}}" in template}
        return template.format(**{key: self.text(each) for key, each in used.items()})

    def formula(self, node: RooNode) -> str:
        """The value of a function, or the unnormalised density of a pdf, by the user's formula or a rule."""
        if (given := self._supplied(node)) is not None:
            with located(repr(node)):
                return self._from_user(node, given)
        if (rule := self.rules.formulas.get(class_of(node))) is not None:
            return rule(node, self)
        if class_of(node) in self.rules.shapes:
            raise refusal(node, "it cannot be read as a function of these variables")
        raise unknown(node)

    def shape(self, node: RooNode, over: Observables) -> Shape:
        """A pdf as a shape of all of some observables. It is flat in those that it does not use."""
        own = {name: each for name, each in over.items() if name in self.uses(node)}
        parts = [self._own_shape(node, own)] if own else []
        return product_of([*parts, *(Shape("flat", of=name) for name in over if name not in own)])

    def formula_shape(self, text: str, over: Observables) -> Shape:
        """A formula as a shape of those of the observables that it uses."""
        names = parsed(text).names
        own = [name for name in over if name in names] or [next(iter(over))]
        arguments = {name: quoted(name) for name in names if name not in own}
        return Shape("formula", arguments, formula=text, of=own[0] if len(own) == 1 else None)

    def value(self, node: RooNode) -> float:
        """The present value of a function of parameters."""
        return self.evaluated(self.text(node))

    def evaluated(self, text: str, changes: Mapping[str, float] | None = None) -> float:
        """The value of a formula of parameters, at their present values with any `changes`."""
        names = self._behind(text)
        if columns := names - self.settings.keys() - self.derived.keys():
            raise InputError(f"{text[:80]} must not depend on {listed(sorted(columns))}")
        needed = {name: parsed(self.derived[name]) for name in names if name in self.derived}
        present = {name: (self.settings[name].inits or [0.0])[0] for name in names - needed.keys()}
        values = {name: np.float64(value) for name, value in {**present, **(changes or {})}.items()}
        for name in needed:
            for each in unknown_before(name, needed, values):
                values[each] = needed[each](values)
        return float(parsed(text)(values))

    def parameters(self, *texts: str) -> set[str]:
        """The parameters behind some formulas."""
        return {name for name in self._behind(*texts) if name in self.settings}

    def _behind(self, *texts: str) -> set[str]:
        """All names that some formulas use, directly or through derived quantities."""
        found, waiting = set[str](), list(texts)
        while waiting:
            new = set(parsed(waiting.pop()).names) - found
            found |= new
            waiting += [self.derived[name] for name in new if name in self.derived]
        return found

    def is_constant(self, node: RooNode) -> bool:
        """Whether a function depends on no column and no floating parameter."""
        return not self.uses(node) and all(self.settings[k].fixed for k in self.parameters(self.text(node)))

    def define(self, name: str, text: str) -> str:
        """A short text for a formula: a derived quantity, unless it is short already or uses a column."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"{name!r} makes a formula longer than the limit of {MAX_LENGTH} characters")
        names = parsed(text).names
        if not names:
            return number(float(parsed(text)({})))
        if text == quoted(names[0]):
            return text
        if any(each in self.columns for each in names):
            return f"({text})"
        return quoted(self.name_of(name, text))

    def name_of(self, name: str, text: str) -> str:
        """The parameter or derived quantity that a formula of parameters is. A new one is called `name`."""
        if (own := text.strip("`")) in self.settings or own in self.derived:
            return own
        while name in self.settings or self.derived.setdefault(name, text) != text:
            name += "_"
        return name

    def new_yield(self, name: str, start: float) -> str:
        """A parameter that the workspace lacks."""
        while name in self.settings or name in self.derived:
            name += "_"
        self.settings[name] = Settings(name, [start], [(0.0, None)])
        return quoted(name)

    def is_supplied(self, node: RooNode) -> bool:
        """Whether the user's formula replaces any rule."""
        return self._supplied(node) is not None

    def with_data(self, columns: Collection[str], constants: Mapping[str, float]) -> "Translation":
        """With other columns and constants. It gathers into the same settings."""
        shared = self.snapshot, self.supplied, self.settings, self.derived, self.constraints
        return Translation(self.rules, columns, constants, *shared)

    def joined(self, name: str, operator: str, texts: Sequence[str]) -> str:
        """A sum ("+") or a product ("*") of any length."""
        neutral = number(0 if operator == "+" else 1)
        texts = [each for each in texts if each != neutral]
        while len(texts) > _GROUP:
            groups = [f" {operator} ".join(texts[k : k + _GROUP]) for k in range(0, len(texts), _GROUP)]
            texts = [self.define(f"{name}_part{len(texts)}_{k}", each) for k, each in enumerate(groups)]
        return f" {operator} ".join(texts) or neutral

    def update(self, name: str, **changes: object) -> None:
        """Change the settings of a parameter that has been met."""
        self.settings[name] = replace(self.settings[name], **changes)

    def config(self, pois: Sequence[str], used: Collection[str]) -> Config:
        """What has been gathered, for the `used` parameters."""
        unused = self.settings.keys() - used
        for name, text in self.derived.items():
            unused |= {name} if unused and unused.intersection(parsed(text).names) else set()
        derived = {name: text for name, text in self.derived.items() if name not in unused}
        config = Config("", [each for name, each in self.settings.items() if name in used], derived or None)
        return config.with_pois(pois).constrained(*self.constraints)

    def _own_shape(self, node: RooNode, own: Observables) -> Shape:
        self._shapes += 1
        if self._depth >= MOST_NESTED or self._shapes > MOST_SHAPES:
            limit = f"{MOST_NESTED} levels" if self._depth >= MOST_NESTED else f"{MOST_SHAPES} shapes"
            raise refusal(node, f"the pdf passes the limit of {limit}")
        rule = None if self.is_supplied(node) else self.rules.shapes.get(class_of(node))
        self._depth += 1
        try:
            if rule and (shape := rule(node, self, own)):
                return shape
            if len(own) > 1 and rule and class_of(node) not in self.rules.formulas:
                advice = f"if it is conditional on one of them, name that with {option('conditional')}"
                raise refusal(node, f"it cannot be normalised over {listed(own)} together", advice)
            return self.formula_shape(self.formula(node), own)
        finally:
            self._depth -= 1

    def _translated(self, node: RooNode) -> str:
        if not isinstance(node, RooVariable | RooCategory):
            return self.define(node.name, self.formula(node))
        if node.name in self.columns:
            return quoted(node.name)
        if node.name in self.constants:
            return number(self.constants[node.name])
        saved = self.snapshot.get(node.name, node)
        value = saved.value if isinstance(saved, RooVariable) else float(saved.index)
        if node.kind == "RooConstVar":
            return number(value)
        if not math.isfinite(value):
            raise refusal(node, f"its value is {value}")
        if isinstance(node, RooCategory):
            self.settings.setdefault(node.name, Settings(node.name, [value], fixed=True))
            return quoted(node.name)
        if node.binning.ends and not saved.is_constant:
            raise refusal(node, "its range depends on other variables")
        low, high = (end if math.isfinite(end) else None for end in (node.low, node.high))
        self.settings.setdefault(node.name, Settings(node.name, [value], [(low, high)], saved.is_constant))
        return quoted(node.name)

    def _supplied(self, node: RooNode) -> str | None:
        return self.supplied.get(node.name, self.supplied.get(node.kind, self.supplied.get(class_of(node))))

    def _from_user(self, node: RooNode, text: str) -> str:
        """In the names of its members, with or without underscores, or in those of its servers."""
        # A mistake is shown as it was typed.
        parsed(text)
        named: dict[str, RooNode | float] = {each.name: each for each in node.servers()}
        for key, member in node.members.items():
            entries = (
                {f"[{k}]": e for k, e in enumerate(member)} if isinstance(member, list) else {"": member}
            )
            for index, each in entries.items():
                if isinstance(each, RooNode | int | float):
                    named |= {key.strip("_") + index: each, key + index: each}
        return spelt_for_us(
            text, named, lambda each: self.text(each) if isinstance(each, RooNode) else number(each)
        )


def number(value: float) -> str:
    """A number as a formula can hold it."""
    if not math.isfinite(value):
        raise InputError(f"the model holds the number {value}")
    return f"({float(value)!r})" if math.copysign(1, value) < 0 else repr(float(value))


def class_of(node: RooNode) -> str:
    """Without its namespace."""
    return node.kind.partition("<")[0].rpartition("::")[2]


def is_variable(node: RooNode) -> bool:
    return isinstance(node, RooVariable | RooCategory)


def product_of(parts: Sequence[Shape]) -> Shape:
    return parts[0] if len(parts) == 1 else Shape("product", parts=list(parts))


def refusal(node: RooNode, cause: str, advice: str = "") -> InputError:
    return InputError(cause, advice, repr(node))


def is_from_text2workspace(node: RooNode) -> bool:
    return node.kind.startswith(_OF_TEXT2WORKSPACE)


def unknown(node: RooNode) -> InputError:
    """The refusal of a class that has no rule."""
    if is_from_text2workspace(node):
        return refusal(node, "text2workspace wrote this", "give the datacard that it was made from")
    members = [key.strip("_") for key, each in node.members.items() if isinstance(each, RooNode)]
    members += [
        f"{key.strip('_')}[i]"
        for key, each in node.members.items()
        if isinstance(each, list) and each and isinstance(each[0], RooNode) and key not in node.non_servers
    ]
    advice = f"give it with {option('class_formula', f'{node.kind}=…')}, in terms of {listed(members)}"
    return refusal(node, "hepstat has no formula for this class", advice)
