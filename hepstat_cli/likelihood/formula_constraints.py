"""Gaussian terms on formulas of parameters: Π Gauss(datum | f(x), σ).

They are a term and not part of `Constraints`, which methods may take as one prior for each parameter.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from hepstat_cli.errors import InputError
from hepstat_cli.likelihood.constraints import Constraints
from hepstat_cli.likelihood.derived import Chain, Derived, Slopes
from hepstat_cli.likelihood.joining import joined
from hepstat_cli.likelihood.parameter_table import Parameter, apply_settings, tabulate
from hepstat_cli.likelihood.product import Likelihood
from hepstat_cli.likelihood.structure import CONSTANT, PROPORTIONAL, ChannelStructure, FormulaPowers
from hepstat_cli.likelihood.term import Derivatives, Deviance, Prediction, Term, TermData
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.numerics.hessian import Block
from hepstat_cli.spec.config import Config, FormulaConstraint
from hepstat_cli.syntax.formula import Formula, parse_formulas

if TYPE_CHECKING:
    from numpy.random import Generator


def constrained(likelihood: Likelihood, config: Config) -> Likelihood:
    """With a term for the configuration's constraints, and the parameters that only those use."""
    if not config.constraints:
        return likelihood
    formulas, names, used = _formulas(config), likelihood.parameters.names, constrained_names(config)
    if new := [_declared(name, config) for name in used if name not in names]:
        apply_settings(new, config)
        parameters, constraints, aux = tabulate(new, config.pois)
        likelihood = joined([likelihood, Likelihood(parameters, constraints, [], aux)], config.pois)
    parameters = likelihood.parameters
    numbers = {name: number for number, name in enumerate(parameters.names) if name in used}
    term = FormulaTerm(config.constraints, formulas, numbers, len(parameters))
    for each, value in zip(term.specs, term.values(parameters.start[None])[0], strict=True):
        if not math.isfinite(value) and not parameters.guessed[term.columns].any():
            raise InputError(f"the constrained formula {each.formula!r} is {value} at the starting values")
    terms = [*likelihood.shares(likelihood.observed), (term, (term.observed,))]
    return Likelihood(parameters, likelihood.constraints, terms, likelihood.observed.aux, likelihood.has_data)


def constrained_names(config: Config) -> dict[str, None]:
    """The parameters that the configuration's constraints use."""
    formulas = _formulas(config)
    return dict.fromkeys(name for each in formulas.values() for name in each.names if name not in formulas)


def with_expected_values(config: Config, point: Mapping[str, float]) -> Config:
    """With the Asimov datum of each constraint at `point`, which has every parameter."""
    numbers = {name: number for number, name in enumerate(point)}
    term = FormulaTerm(config.constraints or [], _formulas(config), numbers, len(point))
    (data,) = term.expected(np.array([list(point.values())]))
    moved = [replace(each, value=value) for each, value in zip(term.specs, data[0].tolist(), strict=True)]
    return replace(config, constraints=moved)


def formula_term(likelihood: Likelihood) -> "FormulaTerm | None":
    """The likelihood's constraints on formulas, if it has any. `constrained` makes them its last term."""
    return last if isinstance(last := likelihood.terms[-1], FormulaTerm) else None


def without_formulas(
    likelihood: Likelihood, chosen: Callable[[FormulaConstraint], bool] = lambda each: True
) -> Likelihood:
    """Without the constraints on formulas, or without the `chosen` ones."""
    if (term := formula_term(likelihood)) is None:
        return likelihood
    *terms, (_, (data,)) = likelihood.shares(likelihood.observed)
    if (kept := np.array([not chosen(each) for each in term.specs])).any():
        terms.append((term.among(kept), (data[:, kept],)))
    parameters, aux = likelihood.parameters, likelihood.observed.aux
    return Likelihood(parameters, likelihood.constraints, terms, aux, likelihood.has_data)


class FormulaTerm(Term):
    """Its data are one value for each formula. Those of penalties stay the same in toys and Asimov data."""

    family = "templates"
    is_counted = False
    is_weighted = False

    def __init__(
        self,
        specs: Sequence[FormulaConstraint],
        formulas: dict[str, Formula],
        numbers: Mapping[str, int],
        size: int,
    ) -> None:
        self.specs, self._formulas = specs, formulas
        self.observed = np.array([[each.value for each in specs]])
        self.is_penalty = np.array([each.penalty for each in specs])
        self.is_penalised = bool(self.is_penalty.any())
        above, below = np.array([(each.error, each.error_below or each.error) for each in specs]).T
        if not (np.minimum(above, below) > 0).all():
            raise InputError("the width of a constraint on a formula must be positive")
        self._gaussians = Constraints(np.arange(len(specs)), below, above, np.empty(0, np.intp), np.empty(0))
        self._derived = Derived(formulas, numbers, size)
        places = {name: place for place, name in enumerate(self._derived.formulas)}
        if self._derived.positional:
            raise InputError("a constraint cannot use the position in a bin")
        self._rows = np.array([places[_key(each)] for each in specs])
        self._chain = Chain(size + self._rows, self._derived)
        self.columns = self._chain.parameters
        self._line: tuple[Array, Array] | None = None
        # Regularisation is linear, and one product of matrices is far cheaper than a formula for each bin.
        values, slopes, at = self._evaluate(np.ones((1, size)))
        if at and not len(at.second[0]) and self._is_linear():
            self._line = values - slopes.sum(axis=2), slopes

    def _is_linear(self) -> bool:
        known = FormulaPowers(self._formulas)
        powers = (each for spec in self.specs for each in known[_key(spec)].powers.values())
        return all(each is not None and each <= CONSTANT | PROPORTIONAL for each in powers)

    def among(self, kept: Mask) -> "FormulaTerm":
        """With only some of the formulas."""
        specs = list(compress(self.specs, kept))
        return FormulaTerm(specs, self._formulas, self._derived.inputs, self._derived.size)

    def whitened(self, x: Array) -> Array:
        """(K, columns): the slopes at `x` (P,), each in units of its constraint's width there."""
        values, slopes, _ = self._evaluate(x[None])
        widths = np.where(values < self.observed, self._gaussians.below, self._gaussians.above)
        scaled: Array = slopes[0] / widths.T
        return scaled

    def values(self, x: Array) -> Array:
        """The formulas, (n, K)."""
        if self._line:
            values: Array = self._line[0] + x[:, self.columns] @ self._line[1][0].T
            return values
        return self._derived.evaluate(x, False)[0][:, self._rows]

    def _evaluate(self, x: Array) -> tuple[Array, Array, Slopes | None]:
        """The formulas, their slopes (n or 1, K, columns), and what gives their curvatures."""
        if self._line:
            return self.values(x), self._line[1], None
        values, at = self._derived.evaluate(x, True)
        assert at is not None
        return values[:, self._rows], self._chain.slopes(at), at

    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        return self._gaussians.nll(self.values(x), data[0])

    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        values, slopes, at = self._evaluate(x)
        first, second = np.zeros((2, *values.shape))
        self._gaussians.add_derivatives(values, data[0], first, second)
        total.nll += self._gaussians.nll(values, data[0])
        total.gradient[:, self.columns] += (first[:, None] @ slopes)[:, 0]
        corner = slopes.transpose(0, 2, 1) @ (second[..., None] * slopes)
        if exact and at:
            self._chain.add_curvature(corner, first, at)
        total.hessian.blocks.append(Block(self.columns, corner))

    def offset(self, data: TermData) -> float:
        return self._gaussians.offset(data[0])

    def expected(self, x: Array) -> TermData:
        return (np.where(self.is_penalty, self.observed, self.values(x)),)

    def sample(self, x: Array, rng: "Generator") -> TermData:
        return (np.where(self.is_penalty, self.observed, self._gaussians.sample(self.values(x), rng)),)

    def resample(self, data: TermData, count: int, rng: "Generator") -> TermData:
        return (
            np.where(self.is_penalty, data[0], self._gaussians.sample(data[0].repeat(count, axis=0), rng)),
        )

    def predict(
        self, x: Array, data: TermData, fixed: Mask, covariance: Covariance | None
    ) -> list[Prediction]:
        return []

    def misfit(self, x: Array, data: TermData, fixed: Mask) -> Deviance:
        """A formula of fixed parameters alone measures nothing."""
        behind = ([self._derived.inputs[name] for name in self._derived.behind[_key(s)]] for s in self.specs)
        varies = np.array([not fixed[each].all() for each in behind])
        terms = self._gaussians.terms(self.values(x[None]), data[0])[0]
        return Deviance(2 * float(terms[varies].sum()), int(varies.sum()))

    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        total = Derivatives.zero(x[None])
        self.add_derivatives(total, x[None], data, fixed, exact=False)
        variance: Array = total.hessian.matrix()[0]
        return variance

    def structure(self) -> list[ChannelStructure]:
        return [ChannelStructure([], self.columns)]

    def moved(self, numbers: Index, size: int, channels: Mask, data: TermData) -> tuple[Term, TermData]:
        inputs = {name: int(numbers[number]) for name, number in self._derived.inputs.items()}
        return FormulaTerm(self.specs, self._formulas, inputs, size), data

    def cost(self) -> int:
        return len(self.columns) * (len(self.columns) + len(self.specs))


def _key(constraint: FormulaConstraint) -> str:
    """No parameter can have this name, since a formula could not spell it."""
    return f"`{constraint.formula}`"


def _formulas(config: Config) -> dict[str, Formula]:
    own = {_key(each): each.formula for each in config.constraints or []}
    return parse_formulas((config.derived or {}) | own, list(own))


def _declared(name: str, config: Config) -> Parameter:
    if (settings := config.settings(name)).constraint == "gaussian":
        centre = (settings.auxdata or [0.0])[0]
        return Parameter(name, centre, -math.inf, centre=centre)
    return Parameter(name, lower=0.0 if settings.constraint == "poisson" else -math.inf)
