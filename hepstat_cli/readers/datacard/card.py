"""A datacard as it is written, before any histogram is read."""

import re
from typing import Literal

from msgspec import Struct, field

from hepstat_cli.spec.config import Settings
from hepstat_cli.syntax.quantities import Quantity

DATA = "data_obs"
# A channel and a process.
CardColumn = tuple[str, str]
# One number, or an lnN's down/up.
Size = float | tuple[float, float]


class Effect(Struct, frozen=True, gc=False):
    """An entry of a nuisance line. `histogram` is the name that it had before any renaming."""

    size: Size
    histogram: str

    @property
    def sides(self) -> tuple[float, float]:
        """An lnN's factors at −1 and +1."""
        return self.size if isinstance(self.size, tuple) else (1 / self.size, self.size)


class Nuisance(Struct):
    """A line with an entry for each column. Those without effect are left out."""

    line: int
    name: str
    kind: str
    effects: dict[CardColumn, Effect]
    # A gmN's N, and a unif's range.
    count: int = 0
    ends: tuple[float, float] = (-1.0, 1.0)


class GaussianParam(Struct):
    """A `param` line."""

    line: int
    name: str
    size: Quantity
    bounds: tuple[float | None, float | None]


class Expression(Struct):
    """A formula of `arguments`, in ROOT's spelling unless it `is_translated`."""

    line: int
    text: str
    arguments: list[str]
    is_translated: bool = False


class Import(Struct, frozen=True):
    """Where an `extArg` or a `rateParam` is taken from."""

    line: int
    file: str
    workspace: str


class ShapeSource(Struct, frozen=True):
    """A `shapes` line: the patterns of a file and its histograms."""

    line: int
    file: str
    nominal: str = ""
    variation: str = ""

    def is_stored(self) -> bool:
        """Whether it names objects in a RooFit workspace. A table's patterns have a colon too."""
        return ":" in self.nominal and not re.search(
            r"(?i)\.(csv(\.gz)?|json|html|pkl|xlsx|h5|parquet)$", self.file
        )


class McStats(Struct, frozen=True):
    """An `autoMCStats` line. In mode 2, variations keep their own normalisation."""

    line: int
    threshold: float
    counts_signal: bool
    mode: Literal[1, 2]


class Card(Struct):
    """A whole card. `lines` has the line number of each header row, and of each group.

    `definitions` has each `rateParam` and `extArg`, and `factors` the rateParams of each column.
    `penalties` has each `constr`, as its formula in units of its width.

    The rest is for RooFit workspaces. `imports` become definitions, and so does what they and the shapes
    depend on, which is `implied`. `renamed` has the new name of a `param`, and `aliases` those of a `_norm`.
    """

    channels: list[str] = field(default_factory=list)
    observed: dict[str, float] | None = None
    signals: list[str] = field(default_factory=list)
    rates: dict[CardColumn, float] = field(default_factory=dict)
    shapes: dict[CardColumn, ShapeSource] = field(default_factory=dict)
    nuisances: list[Nuisance] = field(default_factory=list)
    priors: list[GaussianParam] = field(default_factory=list)
    definitions: dict[str, Settings | Expression] = field(default_factory=dict)
    penalties: dict[str, Expression] = field(default_factory=dict)
    factors: dict[CardColumn, list[str]] = field(default_factory=dict)
    flat: list[str] = field(default_factory=list)
    frozen: set[str] = field(default_factory=set)
    groups: dict[str, list[str]] = field(default_factory=dict)
    mc_stats: dict[str, McStats] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    imports: dict[str, Import] = field(default_factory=dict)
    implied: set[str] = field(default_factory=set)
    discrete: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)

    @property
    def uses_workspaces(self) -> bool:
        return bool(self.imports) or any(map(ShapeSource.is_stored, self.shapes.values()))
