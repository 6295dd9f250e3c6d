"""What every node of a shape's tree provides.

An observable is (rows, N), or has one row. The arguments `a` are (rows, 1) arrays or duals of them. A density
need not be normalised, and may be scaled differently in each row.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from msgspec import Struct

from hepstat_cli.errors import InputError, listed, option
from hepstat_cli.likelihood.shapes.positivity import negative_minima
from hepstat_cli.likelihood.shapes.quadrature import ByObservable, Pieces, Windows, inside
from hepstat_cli.likelihood.shapes.sampler import GridSampler, Sampler
from hepstat_cli.numerics.arrays import Array
from hepstat_cli.numerics.dual import linear, value_of
from hepstat_cli.spec.parametric import Shape

T = TypeVar("T")
# Along each observable, by their number.
_PROBES = {1: 129, 2: 33, 3: 11}


class ShapeArguments(dict[str, Any]):
    """The values of a node's arguments, by role. They keep what has been computed from them."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, which is called only the first time."""
        if key not in self._known:
            self._known[key] = compute()
        known: T = self._known[key]
        return known

    def plain(self) -> "ShapeArguments":
        """Without derivatives."""
        return self.once("plain", lambda: ShapeArguments({role: value_of(v) for role, v in self.items()}))


class Guess(Struct, frozen=True):
    """Where an argument starts, and how far it may float."""

    start: float
    lower: float = -math.inf
    upper: float = math.inf
    # If the shape jumps where the argument changes sign: how near to zero a measured value may be pulled.
    least_size: float = 0.0


class Outline(Struct, frozen=True):
    """A channel's data in bins, as much as guesses need. `finest` is the least width that they resolve."""

    edges: Array
    contents: Array
    finest: float

    @property
    def centres(self) -> Array:
        """The middle of each bin."""
        return self.edges[:-1] + 0.5 * np.diff(self.edges)

    def quantiles(self, *levels: float) -> Array:
        """Where these shares of the contents lie below."""
        total = np.concatenate([[0.0], np.cumsum(np.maximum(self.contents, 1e-300))])
        places: Array = np.interp(np.array(levels) * total[-1], total, self.edges)
        return places


class Peak(Struct, frozen=True):
    """A bump in a shape, as searches see it. `location` and the keys below are roles."""

    observable: str
    location: str
    # The σ of a Gaussian that is about as wide, and the value of each width at which that is 1.
    resolution: Callable[[ShapeArguments], Any]
    widths: Mapping[str, float]
    # The arguments of its tails, and other starting values that a fit might not reach from their guesses.
    tails: Sequence[str] = ()
    variants: Sequence[Mapping[str, float]] = ()
    # Whether it can stand for the whole shape, unlike a peak that is added to something else.
    is_whole: bool = True


class ShapeNode(ABC):
    """A function of the observables in `windows`. Each argument has a role, such as "mean"."""

    windows: Windows
    roles: tuple[str, ...] = ()
    # The values of arguments that do not float when left out.
    defaults: ClassVar[dict[str, float]] = {}
    # Arguments that no fit can determine, with advice on how to give them.
    required: ClassVar[dict[str, str]] = {}
    # Arguments that have no meaning at or below some value, and those that may be zero but not negative.
    above: Mapping[str, float] = {}
    non_negative: tuple[str, ...] = ()
    # Arguments whose derivatives are not available, so that they cannot float.
    constants: tuple[str, ...] = ()
    # Arguments at which the density ends, with their observable. The likelihood of events has cusps in them.
    endpoints: Mapping[str, str] = {}
    # Arguments with whose sign the density jumps.
    jumps: tuple[str, ...] = ()
    # Arguments whose whole range is searched for minima, and those of a resolution, for which it never is.
    frequencies: tuple[str, ...] = ()
    blurs: tuple[str, ...] = ()
    # Arguments of a convolution on a grid, which cannot differ from event to event.
    gridded: tuple[str, ...] = ()
    # Whether its window must lie above zero, or may start there too.
    needs_window: Literal["above zero", "from zero", "anywhere"] = "anywhere"
    # The orders that a family of shapes comes in, and the one to take if none is given.
    orders: range | None = None
    default_order: int | None = None
    # Whether it is defined outside its window, where a convolution needs it.
    extends = True
    nodes_per_piece = 6
    # Roughly how many points its integrals take, if they have no closed form.
    extra_nodes = 0

    def __init__(self, shape: Shape, windows: Windows) -> None:
        self.shape, self.windows = shape, windows
        if self.orders is None and shape.order is not None:
            raise InputError(f"{shape.kind} has no order")
        if self.orders is not None and shape.order not in self.orders:
            first, *_, last = self.orders
            raise InputError(f"{shape.kind} needs an order from {first} to {last}, as in '{shape.kind}(3)'")

    def formulas(self) -> dict[str, str]:
        """The text of each argument."""
        kind = self.shape.kind
        if self.shape.parts or self.shape.weights:
            raise InputError(f"{kind} has no parts or weights")
        texts = {role: repr(value) for role, value in self.defaults.items()} | self.shape.arguments
        for role in (*texts, *self.roles):
            if role not in self.roles or role not in texts:
                fault = "has no argument" if role in texts else "needs the argument"
                raise InputError(f"{kind} {fault} {role!r}", f"it takes {listed(self.roles, 30) or 'none'}")
        return {role: texts[role] for role in self.roles}

    @abstractmethod
    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        """The density (rows, N) at some points."""

    @abstractmethod
    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        """Values (rows, K) of one observable, between which the density is nearly a low polynomial."""

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        """The integrals (rows, bins) over the bins of its own observables, the last running fastest."""
        pieces = Pieces(edges, {name: self.knots_along(name, a.plain()) for name in self.windows})
        nodes, weights = pieces.rule(self.nodes_per_piece)
        if all(len(edges[name]) == 2 for name in self.windows):
            return linear(lambda each: np.vecdot(each, weights)[:, None], self.density_at(nodes, a))
        return pieces.in_bins(self.density_at(nodes, a) * weights, self.nodes_per_piece)

    def area(self, a: ShapeArguments) -> Any:
        """The integral (rows, 1) over the windows."""
        return self.integrals_in({name: np.array(ends) for name, ends in self.windows.items()}, a)

    def sampler(self, a: ShapeArguments) -> Sampler:
        """Draws events, for one row of arguments."""
        edges = {k: np.linspace(*ends, 256 // len(self.windows) ** 3) for k, ends in self.windows.items()}
        pieces = Pieces(edges, {name: self.knots_along(name, a) for name in self.windows})
        sign = np.sign(self.area(a))
        cuts = {name: each[0] for name, each in pieces.cuts.items()}
        return GridSampler(cuts, lambda x: sign * self.density_at(x, a))

    def may_be_negative(self, a: ShapeArguments) -> bool:
        """Whether the density could be below zero somewhere, in any row."""
        return False

    def negative_minima(self, a: ShapeArguments) -> list[Any]:
        """The density in its dips below zero, in units of its mean: arrays (rows, dips)."""
        plain = a.plain()
        if not self.may_be_negative(plain):
            return []

        def normalised(own: ShapeArguments, x: ByObservable) -> Any:
            # The first call is for all probes. The unit needs no derivatives: it multiplies a number near 0.
            density = self.density_at(x, own)
            unit = plain.once("unit", lambda: np.copysign(np.abs(density).mean(1), density.sum(1))[:, None])
            return density / unit

        return negative_minima(
            partial(normalised, plain), partial(normalised, a), self.probes(), 1 + len(self.roles)
        )

    @property
    def probe_count(self) -> int:
        """How many `probes` there are along each observable."""
        return _PROBES[len(self.windows)]

    def probes(self) -> ByObservable:
        """Rising values of each observable, close enough together to show every dip of the density."""
        return {name: inside(*ends, self.probe_count) for name, ends in self.windows.items()}

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        """First values and default bounds, from the data. In `a`, only the given arguments count."""
        return {}

    def peaks(self) -> list[Peak]:
        """Its bumps."""
        return []

    def redundant_scales(self, outlines: Mapping[str, Outline]) -> list[tuple[tuple[str, ...], str]]:
        """Sets of roles whose common factor cancels on normalising, each with the best one to fix."""
        return []

    def coarser(self, panels: int) -> "ShapeNode":
        """With at most so many panels in the integrals of formulas, which is enough for a scan."""
        return self

    def refined(self, a: ShapeArguments) -> "ShapeNode":
        """With grids that are fine enough for one row of arguments; itself if they are already."""
        return self


class Leaf(ShapeNode):
    """A function of one observable, `x`, between `low` and `high`."""

    def __init__(self, shape: Shape, windows: Windows) -> None:
        super().__init__(shape, windows)
        self.observable = only_observable(shape, windows)
        self.low, self.high = windows[self.observable]
        if {"above zero": self.low <= 0, "from zero": self.low < 0}.get(self.needs_window):
            cause = f"{shape.kind} needs a window above 0, but it starts at {self.low:g}"
            raise InputError(cause, f"move {option('window')}")

    @abstractmethod
    def density(self, x: Array, a: ShapeArguments) -> Any:
        """See `density_at`."""

    def integrals(self, edges: Array, a: ShapeArguments) -> Any:
        """See `integrals_in`. By quadrature, unless the leaf has a closed form."""
        return super().integrals_in({self.observable: edges}, a)

    def knots(self, a: ShapeArguments) -> Array:
        """See `knots_along`."""
        return np.empty((1, 0))

    def guess(self, outline: Outline, a: ShapeArguments) -> dict[str, Guess]:
        """See `guesses`."""
        return {}

    def density_at(self, x: ByObservable, a: ShapeArguments) -> Any:
        return self.density(x[self.observable], a)

    def integrals_in(self, edges: ByObservable, a: ShapeArguments) -> Any:
        return self.integrals(edges[self.observable], a)

    def knots_along(self, name: str, a: ShapeArguments) -> Array:
        return self.knots(a)

    def guesses(self, outlines: Mapping[str, Outline], a: ShapeArguments) -> dict[str, Guess]:
        return self.guess(outlines[self.observable], a)


def only_observable(shape: Shape, windows: Windows) -> str:
    """The observable of a shape that takes just one."""
    if len(windows) > 1:
        raise InputError(f"{shape.kind} is a shape of one observable", f"give 'of': {listed(windows)}")
    return next(iter(windows))
