"""What every kind of model says about its parameters."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.spectrum import TrueSpectrum

# Stands for every channel, in `Settings.from_data`.
ALL_DATA = "*"
# The same, for a value that a workspace was saved with after a fit. Any auxiliary data are as measured.
SAVED_FIT = "(saved fit)"
ConstraintKind = Literal["gaussian", "poisson", "none"]


class Spec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Base of the parts of a model. A misspelt key is an error, not a default."""


class Settings(Spec, frozen=True):
    """A parameter's departures from its defaults, as in HistFactory JSON. Lists have an entry per bin.

    `name` may also be one bin of a per-bin parameter, `NAME[i]`.
    """

    name: str
    inits: list[float] | None = None
    # A null end is unbounded.
    bounds: list[tuple[float | None, float | None]] | None = None
    fixed: bool | None = None
    auxdata: list[float] | None = None
    sigmas: list[float] | None = None
    # τ of a Poisson constraint, Poisson(auxdata | τ·x).
    factors: list[float] | None = None

    # The rest extends HistFactory JSON.
    constraint: ConstraintKind | None = None
    # The width of a Gaussian below its centre, where it differs from `sigmas`.
    sigmas_below: list[float] | None = None
    # The bounds were asked for with --range, so they hold for limits and intervals too.
    firm: bool | None = None
    # The channels or bins from whose data its values were taken. Blinding any must not leave those values.
    # It is empty once they are gone: without `inits`, the parameter then has no nominal value.
    from_data: tuple[str, ...] | None = None


class FormulaConstraint(Spec, frozen=True):
    """A Gaussian term: `formula` was measured as `value` ± `error`, or + `error` − `error_below`."""

    formula: str
    value: float = 0.0
    error: float = 1.0
    error_below: float | None = None
    # Not a measurement but a choice, as in regularisation: `value` stays the same in toys and Asimov data.
    penalty: bool = False


class Config(Spec, frozen=True):
    """The parameters of interest, and the settings."""

    # As HistFactory JSON has it, one name or "" for none; or else a list. Read it through `pois`.
    written_poi: str | list[str] = field(name="poi")
    parameters: list[Settings]
    # Formulas of parameters, or of one another. Their names can stand wherever a single parameter's can.
    derived: dict[str, str] | None = None
    # Named sets of parameters, for tables of systematics.
    groups: dict[str, list[str]] | None = None
    # Labels, colours and axis titles, for figures.
    presentation: Presentation | None = None
    constraints: list[FormulaConstraint] | None = None
    spectrum: TrueSpectrum | None = None
    # A method for one POI takes the first of several, as for a datacard's signals, and does not refuse.
    tests_first: bool = False

    @property
    def pois(self) -> tuple[str, ...]:
        """The names of the parameters of interest."""
        names = self.written_poi
        return tuple(filter(None, [names] if isinstance(names, str) else names))

    @property
    def needed_pois(self) -> tuple[str, ...]:
        """Those that must exist and must not be scanned. The later signals of a datacard need not."""
        return self.pois[:1] if self.tests_first else self.pois

    def with_pois(self, names: Sequence[str]) -> "Config":
        """With other parameters of interest."""
        return replace(self, written_poi=list(names) if len(names) > 1 else "".join(names))

    def presented(self, presentation: Presentation | None) -> "Config":
        """With labels, colours or titles laid over the present ones."""
        return replace(self, presentation=Presentation.merged([presentation, self.presentation]))

    def constrained(self, *constraints: FormulaConstraint) -> "Config":
        """With more constraints on formulas."""
        return replace(self, constraints=[*(self.constraints or ()), *constraints] or None)

    def settings(self, name: str) -> Settings:
        """The settings of one parameter; blank if it has none."""
        return next((each for each in self.parameters if each.name == name), Settings(name))

    def updated(self, *changes: Settings) -> "Config":
        """With the fields that `changes` give laid over the present settings."""
        merged = {each.name: each for each in self.parameters}
        for change in changes:
            given = {key: value for key, value in asdict(change).items() if value is not None}
            merged[change.name] = replace(merged.get(change.name, change), **given)
        return replace(self, parameters=list(merged.values()))
