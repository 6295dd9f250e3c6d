"""A term: one independent measurement, and so one factor of the likelihood.

Shapes use n rows of a batch and the likelihood's P parameters. `x` is (n, P) unless it is one point (P,),
and `fixed` marks the parameters whose derivatives nobody will read.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Protocol

import numpy as np
from msgspec import Struct

from hepstat_cli.likelihood.envelopes import Envelope
from hepstat_cli.likelihood.structure import ChannelStructure
from hepstat_cli.numerics.arrays import Array, Index, Mask
from hepstat_cli.numerics.covariance import Covariance
from hepstat_cli.numerics.hessian import Block, Hessian


class Data(Struct, frozen=True):
    """Main and auxiliary data, every array with the batch as its first axis.

    Only the terms know what the arrays in `main` hold. A batch of one serves any number of rows.
    """

    main: tuple[Array, ...]
    aux: Array

    def __len__(self) -> int:
        return len(self.aux)

    @classmethod
    def stacked(cls, batches: Sequence["Data"]) -> "Data":
        """Batches of equal widths as one."""
        main = tuple(map(np.concatenate, zip(*(each.main for each in batches), strict=True)))
        return cls(main, np.concatenate([each.aux for each in batches]))

    def take(self, rows: Index | slice) -> "Data":
        """Some rows of the batch."""
        if len(self) == 1:
            return self
        return Data(tuple(part[rows] for part in self.main), self.aux[rows])

    def flat(self) -> Array:
        """Each data set as one row of numbers."""
        return np.concatenate([part.reshape(len(self), -1) for part in (*self.main, self.aux)], axis=1)


# One term's share of the data: arrays with n rows, or with one row that serves all.
TermData = tuple[Array, ...]


class Overstep(Struct, frozen=True):
    """The `heights` (n, K) of a density's dips below zero, and their `slopes` (n, P, K). The rest are 0."""

    heights: Array
    slopes: Array
    # The share of −ln L that pushes them back, (n,).
    penalty: Array

    @property
    def pressing(self) -> Mask:
        """(n, P): the parameters that move any of the dips."""
        pressing: Mask = np.count_nonzero(self.slopes, axis=2) > 0
        return pressing


class Bend(Protocol):
    """How a term's means μ curve, with J their Jacobian and w the curvature of −ln L in each."""

    def force(self, step: Array) -> Array:
        """Jᵀ·w·(the second derivative of μ along a step (n, P)), as (n, P)."""

    def curvature(self, step: Array) -> Block:
        """Σ w·(J·step)·∇²μ: what the Hessian gains as the step changes the residuals."""


class Derivatives(Struct):
    """−ln L (n,) with its gradient (n, P) and Hessian. Each term adds its share in place."""

    nll: Array
    gradient: Array
    hessian: Hessian
    # Rows with a negative mean in an empty bin. Their curvature holds only while it stays negative.
    at_wall: Mask
    # The densities that are below zero, if any are.
    edges: tuple[Overstep, ...] = ()
    # If they are asked for, those of the terms that have one.
    bends: list[Bend] | None = None

    @classmethod
    def zero(cls, x: Array, bends: bool = False) -> "Derivatives":
        """Before any term is added."""
        hessian = Hessian(np.zeros(x.shape), [])
        at_wall = np.zeros(len(x), dtype=bool)
        return cls(np.zeros(len(x)), np.zeros(x.shape), hessian, at_wall, (), [] if bends else None)


class Prediction(Struct, frozen=True):
    """One channel's data and yields, for S samples and B bins. Unbinned channels choose bins for display."""

    channel: str
    samples: list[str]
    data: Array  # (B,)
    yields: Array  # (S, B)
    # (S + 1, B + 1). The last row is for the sum of the samples, the last column for the sum of the bins.
    errors: Array | None = None
    edges: list[float] | None = None
    # Where the data are not counts.
    data_errors: Array | None = None
    # Where they are the binomial counts of so many trials.
    trials: Array | None = None
    # Stretches between the edges that are not fitted. Each is one bin that holds nothing.
    gaps: list[tuple[float, float]] | None = None
    # Where the data are points, and the yields the function's values there.
    positions: list[float] | None = None
    # (S, S), of the samples' sums over the bins.
    covariance: Array | None = None


class Deviance(Struct, frozen=True):
    """A χ² that the fit has minimised, from so many measurements that could have come out differently."""

    chi2: float
    measurements: int


class Residuals(Struct, frozen=True):
    """R independent residuals of unit variance that the fit has not minimised, and their slopes (P, R)."""

    values: Array
    slopes: Array


class Term(ABC):
    """Immutable. The methods are abstract, so no kind of term can leave one out unnoticed."""

    # Which search for other minima and start values suits it.
    family: ClassVar[Literal["templates", "shapes"]]
    # Whether its data are one array (n, bins) of independent Poisson counts.
    is_counted: bool
    # Weighted events give corrected errors, but their likelihood ratios do not follow χ².
    is_weighted: bool
    # Whether some of it is no measurement, but regularisation.
    is_penalised = False
    # Whether its exact derivatives can come with a `Bend`.
    has_bend = False
    # If the weights were themselves fitted: by source of error, the two fields (2, cells) of a `WeightError`.
    weight_errors: Mapping[str, Array] = {}

    @abstractmethod
    def nll(self, x: Array, data: TermData, fixed: Mask) -> Array:
        """−ln L less `offset`, (n,); infinite or NaN where the data are impossible."""

    @abstractmethod
    def add_derivatives(self, total: Derivatives, x: Array, data: TermData, fixed: Mask, exact: bool) -> None:
        """Add `nll` and its derivatives. Unless `exact`, the Hessian is the positive Gauss–Newton one."""

    @abstractmethod
    def offset(self, data: TermData) -> float:
        """The part of −ln L that depends on the data alone, for one data set."""

    @abstractmethod
    def expected(self, x: Array) -> TermData:
        """The data that each row of `x` fits perfectly: Asimov data."""

    @abstractmethod
    def sample(self, x: Array, rng: "np.random.Generator") -> TermData:
        """One toy for each row of `x`."""

    @abstractmethod
    def resample(self, data: TermData, count: int, rng: "np.random.Generator") -> TermData:
        """Bootstrap copies of one data set, with each event kept a Poisson(1) number of times."""

    @abstractmethod
    def predict(
        self, x: Array, data: TermData, fixed: Mask, covariance: Covariance | None
    ) -> list[Prediction]:
        """Each channel's data and yields at one point, with errors if there is a covariance."""

    @abstractmethod
    def misfit(self, x: Array, data: TermData, fixed: Mask) -> Deviance | Residuals:
        """How far the data lie from the prediction at the best fit `x` (P,)."""

    @abstractmethod
    def score_variance(self, x: Array, data: TermData, fixed: Mask) -> Array:
        """The covariance (P, P) of the gradient at one point. Without weights it equals the information."""

    def kinked(self) -> Index:
        """The parameters along which −ln L may have kinks, as at a threshold in a formula."""
        return np.empty(0, dtype=np.intp)

    def envelopes(self) -> tuple[list[Envelope], Index] | None:
        """If it has envelopes: those, and the parameters that it uses outside them."""
        return None

    def binned(self, data: TermData) -> tuple["Term", TermData]:
        """With any unbinned events in fine bins: nearly the same fit, at a cost that stays fixed."""
        return self, data

    def prepared(self, x: Array, data: TermData, fixed: Mask) -> tuple["Term", TermData]:
        """For many fits to the same `data`, with what the `fixed` values in `x` decide worked out once."""
        return self, data

    def has_few_events(self, data: TermData) -> bool:
        """Whether the Gauss–Newton Hessian, a sum over unbinned events, is too rough to steer a fit."""
        return False

    @abstractmethod
    def structure(self) -> list[ChannelStructure]:
        """What each channel depends on."""

    @abstractmethod
    def moved(self, numbers: Index, size: int, channels: Mask, data: TermData) -> tuple["Term", TermData]:
        """Some channels and their data, in a likelihood of `size` parameters where ours are at `numbers`."""

    @abstractmethod
    def cost(self) -> int:
        """Roughly how many numbers one row of `add_derivatives` works through."""
