"""The inputs of a joint model: their parameters as they are defined, and a check that their data differ."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import Struct

from hepstat_cli import journal
from hepstat_cli.editing.parts import modifier_names
from hepstat_cli.editing.rename import rename_channels, rename_parameters
from hepstat_cli.errors import InputError, located, option
from hepstat_cli.likelihood import Likelihood, Prediction
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.joining import constraint_terms
from hepstat_cli.numerics.tails import log_poisson
from hepstat_cli.spec.config import Config
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.ownership import PrivateNames
from hepstat_cli.spec.workspace import HistoSys, NormSys, Workspace
from hepstat_cli.syntax.names import family_of

# Thresholds on ln P(independent counts agree in every bin): below the first refuse, below the second warn.
_CERTAIN, _SUSPICIOUS = np.log(1e-6), np.log(0.02)


class Definition(Struct, frozen=True):
    """What a name stands for. `constraint` is (datum, σ above, σ below), (datum, τ), or empty."""

    start: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    # The user set these bounds; they are not a file's defaults.
    firm: bool = False
    constraint: tuple[float, ...] = ()
    per_bin: bool = False
    # It moves yields as a systematic does, about 0, rather than multiplying them.
    morphs: bool = False
    formula: str | None = None
    # Its start is a guess from the data, which must not be written down as a nominal value.
    guessed: bool = False

    def __str__(self) -> str:
        if self.formula is not None:
            return f"the formula {self.formula}"
        if self.fixed:
            return f"fixed at {self.start:g}"
        if len(self.constraint) == 3:
            centre, above, below = self.constraint
            error = f"± {above:g}" if above == below else f"+{above:g} -{below:g}"
            return f"Gaussian, {centre:g} {error}"
        if self.constraint:
            return f"Poisson, with a count of {self.constraint[0]:g} and τ = {self.constraint[1]:g}"
        return "a systematic without a constraint" if self.morphs else "a free factor"

    @property
    def is_gaussian(self) -> bool:
        """Whether it floats under a symmetric Gaussian constraint."""
        return len(self.constraint) == 3 and self.constraint[1] == self.constraint[2] and not self.fixed


class Member:
    """One input. Its `label` goes before any of its names that would clash with another input's."""

    def __init__(self, label: str, origin: str, parts: list[Part], config: Config) -> None:
        self.label, self.origin, self.config = label, origin, config
        # Workspaces and parametric models; mypy cannot pass a union to the functions that take either.
        self.parts: list[Any] = [part.with_config(config) for part in parts]

    @property
    def spec(self) -> Part | JointModel:
        """The input as a model."""
        return self.parts[0] if len(self.parts) == 1 else JointModel.of(self.config, self.parts)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The input, compiled."""
        with located(self.origin):
            return compile_model(self.spec)

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """Its parameters, with the bins of one taken together, and its derived quantities."""
        parameters, terms = self.likelihood.parameters, constraint_terms(self.likelihood)
        firm = {each.name for each in self.config.parameters if each.firm}
        binned = (part for part in self.parts if isinstance(part, Workspace))
        morphs = {name for part in binned for name in modifier_names(part, NormSys | HistoSys)}
        found = {}
        for i, name in enumerate(parameters.names):
            if parameters.per_bin[i]:
                found[family_of(name)] = Definition(per_bin=True)
                continue
            numbers = float(parameters.start[i]), float(parameters.lower[i]), float(parameters.upper[i])
            fixed, constraint = bool(parameters.fixed[i]), terms.get(i, ())
            found[name] = Definition(*numbers, fixed, name in firm, constraint, morphs=name in morphs)
        return found | {name: Definition(formula=text) for name, text in (self.config.derived or {}).items()}

    @cached_property
    def private(self) -> PrivateNames:
        """The parameters that hepstat named, which are not shared just because their names agree."""
        return PrivateNames(self.spec)

    @property
    def channels(self) -> list[str]:
        """The names of its channels."""
        return [channel.name for part in self.parts for channel in part.channels]

    def with_config(self, config: Config) -> "Member":
        """With another configuration."""
        return Member(self.label, self.origin, self.parts, config)

    def renamed(self, names: Mapping[str, str]) -> "Member":
        """With parameters and derived quantities renamed."""
        if not names:
            return self
        parts = [rename_parameters(part, names) for part in self.parts]
        return Member(self.label, self.origin, parts, parts[0].config)

    def with_channels(self, names: Mapping[str, str]) -> "Member":
        """With channels renamed."""
        parts, config = [], self.config
        for part in self.parts:
            # Each part can renumber the settings of its own per-bin parameters.
            parts.append(rename_channels(part.with_config(config), names))
            config = parts[-1].config
        return Member(self.label, self.origin, parts, config)


def require_independent(members: list[Member]) -> None:
    """Refuse two channels with the same counts, unless their backgrounds differ and chance can explain it."""
    by_data: dict[bytes, list[tuple[Member, Prediction]]] = {}
    for member in members:
        without_signal = member.likelihood.parameters.start_at(dict.fromkeys(member.config.pois, 0.0))
        for channel in member.likelihood.predict(without_signal):
            by_data.setdefault(channel.data.tobytes(), []).append((member, channel))
    for same in by_data.values():
        for (first, one), (second, other) in combinations(same, 2):
            if first is second:
                continue
            where = f"channel {one.channel!r} of {first.origin}"
            where += f" and channel {other.channel!r} of {second.origin}"
            chance = sum(log_poisson(count, count) for count in np.abs(one.data).tolist())
            backgrounds = one.yields.sum(axis=0), other.yields.sum(axis=0)
            alike = np.allclose(*backgrounds, rtol=1e-9, atol=0) and backgrounds[0].any()
            if chance < _CERTAIN or alike or first.spec == second.spec:
                advice = f"drop one (hepstat model), or add {option('independent')} if they only look alike"
                raise InputError(f"{where} hold the same data, which would count twice", advice)
            if chance < _SUSPICIOUS:
                journal.warn(
                    "same-counts",
                    f"{where} have the same counts; make sure that they share no events",
                    of_data=True,
                )
