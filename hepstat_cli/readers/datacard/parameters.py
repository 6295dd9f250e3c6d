"""A datacard's parameters: their ranges, constraints, formulas and groups."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.errors import InputError, listed, located, option
from hepstat_cli.readers.datacard.card import Card, CardColumn, Expression, GaussianParam, Nuisance
from hepstat_cli.readers.datacard.words import line_fault
from hepstat_cli.readers.linked import root_formula
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.conventions import measured_parameter
from hepstat_cli.syntax.formula import parse_formulas
from hepstat_cli.syntax.names import require_samples
from hepstat_cli.syntax.quantities import Quantity

MASS = "MH"
_FLAT_KINDS = ("lnU", "shapeU", "unif")


class Strengths(Struct, frozen=True):
    """Which parameter scales each signal: that of the first rule to match, or r if there are no rules.

    A rule is a parameter's name and a glob of PROCESS or CHANNEL/PROCESS. A signal that none matches stays
    at 1, as in Combine's multiSignalModel, unless `each` gives it r_PROCESS.
    """

    rules: Sequence[tuple[str, str]] = ()
    each: bool = False

    def assign(self, card: Card) -> dict[CardColumn, str]:
        """The strength of each signal column, with those of the first rule first."""
        signals = [column for column in card.rates if column[1] in card.signals]
        assigned: dict[CardColumn, str] = {}
        for name, glob in self.rules:
            for column in require_samples(glob, signals, "signal"):
                assigned.setdefault(column, name)
        for column in signals if self.each or not self.rules else ():
            assigned.setdefault(column, f"r_{column[1]}" if self.each else "r")
        return assigned


def card_config(card: Card, used: Collection[str], strengths: list[str], mass: float | None) -> Config:
    """The configuration for modifiers of the `used` names. The signal strengths are the POIs."""
    settings: dict[str, Settings] = {name: Settings(name) for name in strengths}
    frozen = card.frozen.union(*(card.aliases.get(name, ()) for name in card.frozen))
    for prior in card.priors:
        _add(settings, measured_parameter(prior.name, prior.size, prior.bounds), prior.line)
    priors = {prior.name: prior for prior in card.priors}
    for nuisance in card.nuisances:
        if nuisance.name in priors:
            _check_against_prior(nuisance, priors[nuisance.name])
        elif nuisance.name in strengths:
            raise line_fault(nuisance.line, f"{nuisance.name!r} is the name of a signal strength")
        else:
            with located(f"line {nuisance.line}"):
                own = _nuisance_settings(nuisance, nuisance.name in card.frozen)
            _add(settings, own, nuisance.line)
    if card.uses_workspaces:
        settings = {name: _spelt_out(each, name in strengths) for name, each in settings.items()}
    # As in Combine, a rateParam that exists already, by a `param` line say, keeps that definition.
    expressions, on_whole_channels = {}, _on_whole_channels(card)
    for name, definition in card.definitions.items():
        if name in settings:
            continue
        if isinstance(definition, Expression):
            expressions[name] = definition
            continue
        if name in card.implied or name in card.imports:
            settings[name] = definition
            continue
        (start,), ((lower, upper),) = definition.inits or [], definition.bounds or []
        # No Poisson mean can be negative, so neither can a factor on the whole of one.
        lower = 0.0 if lower is None and start >= 0 and name in on_whole_channels else lower
        settings[name] = Settings(name, [start], [(lower, upper)])
    if mass is not None and MASS not in expressions:
        settings.setdefault(MASS, Settings(MASS, inits=[mass], fixed=True))
    known = settings.keys() | expressions.keys()
    if taken := card.penalties.keys() & known:
        raise line_fault(card.penalties[min(taken)].line, f"{min(taken)!r} is the name of a parameter")
    for each in card.penalties.values():
        if (width := each.arguments[-1]) not in card.frozen:
            raise line_fault(each.line, f"the width {width!r} is no constant", f"write {width}[VALUE]")
    expressions |= card.penalties
    derived = {name: _formula(each, known) for name, each in expressions.items()}
    needed = _reached([*used, *card.penalties], expressions)
    written = [name for name in (*priors, *card.definitions, *card.discrete) if name not in card.implied]
    if idle := [name for name in dict.fromkeys(written) if name not in needed]:
        journal.warn("idle-parameter", f"the datacard defines {listed(idle)}, on which no yield depends")
    parameters = [
        replace(each, fixed=True) if name in frozen else each
        for name, each in settings.items()
        if name in needed and each != Settings(name)
    ]
    derived = {name: text for name, text in derived.items() if name in needed}
    groups = _groups(card, known | card.penalties.keys(), needed - derived.keys())
    config = Config("r", parameters, derived or None, groups or None, tests_first=len(strengths) > 1)
    return config.with_pois(strengths or config.pois)


def starting_values(config: Config) -> dict[str, float]:
    """Where the fit starts, for the parameters that have settings and for the formulas. Others start at 1."""
    values = {each.name: each.inits[0] if each.inits else 0.0 for each in config.parameters}
    for name, formula in parse_formulas(config.derived or {}, list(config.derived or {})).items():
        values[name] = float(formula({used: values.get(used, 1.0) for used in formula.names}))
    return values


def _add(settings: dict[str, Settings], new: Settings, line: int) -> None:
    if (first := settings.get(new.name)) in (None, Settings(new.name)):
        settings[new.name] = new
    elif first and replace(first, bounds=None) != replace(new, bounds=None):
        raise line_fault(line, f"an earlier line gives {new.name!r} another constraint")


def _nuisance_settings(nuisance: Nuisance, is_frozen: bool) -> Settings:
    name, kind = nuisance.name, nuisance.kind
    if kind == "gmN":
        # Combine starts at N + 1, and freezes there. The nominal yield, which Asimov data take, is at N.
        count = float(nuisance.count)
        start = count + 1 if is_frozen else count
        return Settings(name, [start], [(0.0, None)], auxdata=[count], factors=[1.0], constraint="poisson")
    if kind == "gmM" and nuisance.effects:
        size, *others = {effect.size for effect in nuisance.effects.values()}
        if others or isinstance(size, tuple) or size > 1:
            raise InputError(f"the gmM {name!r} needs one relative error for all its columns, at most 1")
        # A gamma density of mean 1 and shape k is, in x, the likelihood Poisson(k − 1 | k·x).
        shape, bounds = size**-2, (max(0.01, 1 - 5 * size), 1 + 5 * size)
        return Settings(name, [1.0], [bounds], auxdata=[shape - 1], factors=[shape], constraint="poisson")
    if kind == "unif":
        return Settings(name, [sum(nuisance.ends) / 2], [nuisance.ends], constraint="none", firm=True)
    if kind in _FLAT_KINDS:
        return Settings(name, bounds=[(-1.0, 1.0)], constraint="none")
    if "U" in kind:
        message = f"{kind} has a Gaussian constraint, as in Combine, where only shapeU is flat"
        journal.warn("not-flat", message, name)
    # Combine's default ranges. That of a trG ends where one of its factors reaches zero.
    reach = 4.0 if kind == "shape" else 7.0
    if kind == "trG":
        zeros = [-1 / effect.sides[1] for effect in nuisance.effects.values()]
        bounds = max([-reach, *(x for x in zeros if x < 0)]), min([reach, *(x for x in zeros if x > 0)])
        return Settings(name, bounds=[bounds], constraint="gaussian")
    return Settings(name, bounds=[(-reach, reach)])


def _spelt_out(settings: Settings, is_strength: bool) -> Settings:
    """With the defaults that a modifier would bring, since a formula brings none."""
    if settings.inits:
        return settings
    if is_strength:
        return replace(settings, inits=[1.0], bounds=[(0.0, None)])
    return replace(settings, inits=[0.0], constraint=settings.constraint or "gaussian")


def _check_against_prior(nuisance: Nuisance, prior: GaussianParam) -> None:
    is_gaussian = nuisance.kind not in (*_FLAT_KINDS, "gmN", "gmM")
    if not is_gaussian or (nuisance.line < prior.line and prior.size != Quantity(0, 1, 1)):
        advice = "Combine takes the first, so put the param line above" if is_gaussian else ""
        raise line_fault(prior.line, f"line {nuisance.line} constrains {prior.name!r} too", advice)


def _on_whole_channels(card: Card) -> set[str]:
    """The factors that multiply every process of some channel."""
    common: dict[str, set[str]] = {}
    for column, rate in card.rates.items():
        if rate:
            factors = set(card.factors.get(column, ()))
            common[column[0]] = common.get(column[0], factors) & factors
    return set().union(*common.values())


def _formula(expression: Expression, known: Collection[str]) -> str:
    if expression.is_translated:
        return expression.text
    with located(place := f"line {expression.line}"):
        if unknown := [name for name in expression.arguments if name not in known]:
            advice = f"give it with {option('mass')}" if unknown[0] == MASS else ""
            raise InputError(f"the formula's argument {unknown[0][:80]!r} is not defined in the card", advice)
        return root_formula(expression.text, expression.arguments, f"datacard {place}").text


def _reached(used: Iterable[str], expressions: dict[str, Expression]) -> set[str]:
    reached, pending = set(), list(used)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += expressions[name].arguments if name in expressions else []
    return reached


def _groups(card: Card, known: Collection[str], present: Collection[str]) -> dict[str, list[str]]:
    groups = {}
    for group, written in card.groups.items():
        members = [each for name in written for each in card.aliases.get(name, [name])]
        if unknown := [
            name for name in members if name not in known and name not in (*card.flat, *card.discrete)
        ]:
            line = card.lines[f"group {group}"]
            raise line_fault(line, f"group {group!r} has {listed(unknown)}, which the card lacks")
        if kept := [name for name in dict.fromkeys(members) if name in present]:
            groups[group] = kept
    return groups
