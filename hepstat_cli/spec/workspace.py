"""Binned models: HistFactory JSON, with the additions that datacards, XML and formula yields need.

A sample's yield in a bin is (nominal + histosys shifts) × factors, plus its additive errors.
"""

from typing import Literal

from msgspec.structs import replace

from hepstat_cli.spec.config import Config, Spec

# What a derived quantity may use of the bin that it acts in, by the names that users write.
BIN_POSITION = {"x": "bin.x", "x_low": "bin.low", "x_high": "bin.high", "x_centre": "bin.centre"}
# An interpolation with a corner at α = 0 is rounded within this, so that a minimum there has no slope.
CORNER = 1e-3


class _Modifier(Spec, frozen=True, tag_field="type"):
    name: str


class NormFactor(_Modifier, frozen=True, tag="normfactor", omit_defaults=False):
    """Multiplies the sample by a parameter or a derived quantity. Free, unless its settings constrain it."""

    data: None = None


class Lumi(_Modifier, frozen=True, tag="lumi", omit_defaults=False):
    """A normfactor with a Gaussian constraint, which its settings must give."""

    data: None = None


class ShapeFactor(_Modifier, frozen=True, tag="shapefactor", omit_defaults=False):
    """A free factor per bin, shared across channels by bin number."""

    data: None = None


class BinFactors(_Modifier, frozen=True, tag="binfactors"):
    """Multiplies each bin by the parameter or derived quantity that `data` names for it, or by 1 for "".

    Each is free, unless its settings constrain it. The modifier's own name is only a label.
    """

    data: list[str]


class NormSysData(Spec, frozen=True):
    """The factors at +1 and −1."""

    hi: float
    lo: float


class NormSys(_Modifier, frozen=True, tag="normsys"):
    """A rate systematic, exponential outside its blending region.

    "code4" blends with HistFactory's polynomial within |α| < 1; "combine" blends the logarithm within
    |α| < 0.5, as an lnN does; "code1" blends it only within `CORNER`.
    """

    data: NormSysData
    interpolation: Literal["code4", "combine", "code1"] = "code4"


class HistoSysData(Spec, frozen=True):
    """The whole templates at +1 and −1."""

    hi_data: list[float]
    lo_data: list[float]


class HistoSys(_Modifier, frozen=True, tag="histosys"):
    """A shape systematic, which shifts a bin by a/2·[(u − d) + S(a/blend)·(u + d)], where a = scale·α.

    u and d are the templates minus the nominal. S is a smooth step, equal to ±1 beyond ±1.
    """

    data: HistoSysData
    scale: float = 1.0
    blend: float = 1.0
    # What `data` were before they were smoothed or symmetrised. Only figures use them.
    original: HistoSysData | None = None

    @property
    def templates(self) -> list[list[float]]:
        """The yields at +1 and −1."""
        return [self.data.hi_data, self.data.lo_data]

    def with_templates(self, high: list[float], low: list[float]) -> "HistoSys":
        """With other yields at +1 and −1."""
        return replace(self, data=HistoSysData(high, low), original=None)

    def treated(self, high: list[float], low: list[float]) -> "HistoSys":
        """The same, but keeping the original ones if these differ."""
        data = HistoSysData(high, low)
        return self if data == self.data else replace(self, data=data, original=self.original or self.data)


class StatError(_Modifier, frozen=True, tag="staterror"):
    """Absolute errors, pooled over the channel's samples of this name into one Gaussian factor per bin."""

    data: list[float]


class ShapeSys(_Modifier, frozen=True, tag="shapesys"):
    """Absolute errors of one sample: a Poisson-constrained factor per bin."""

    data: list[float]


class AdditiveError(_Modifier, frozen=True, tag="additive_error"):
    """Adds x·√Σ(factor·error)² to a bin, over the channel's samples of this name, with x a unit Gaussian.

    The width follows the samples' current normalisations, as in Combine's autoMCStats.
    """

    data: list[float]


Modifier = (
    NormFactor | Lumi | ShapeFactor | BinFactors | NormSys | HistoSys | StatError | ShapeSys | AdditiveError
)
# The modifiers whose data are an error for each bin.
BinErrors = StatError | ShapeSys | AdditiveError
PerBinModifier = ShapeFactor | BinErrors
MorphKind = Literal["linear", "floored", "renormalised", "log"]


def names_in(modifier: Modifier) -> list[str]:
    """The parameters or derived quantities that a modifier uses."""
    return list(filter(None, modifier.data)) if isinstance(modifier, BinFactors) else [modifier.name]


class Sample(Spec, frozen=True):
    """One process in one channel.

    `morph` says how histosys shifts act. "linear": they add. "floored": bins also stop at zero.
    "renormalised": floored, then scaled back to the nominal total. "log": they add to the logarithm of
    each bin, and the result is scaled back to the nominal total.
    """

    name: str
    data: list[float]
    modifiers: list[Modifier]
    morph: MorphKind = "linear"


class Channel(Spec, frozen=True):
    """A region. `edges` and `labels` describe its bins, and do not enter the likelihood.

    With `trials` in each bin, its data and yields are the numbers of those that pass, which are binomial.
    """

    name: str
    samples: list[Sample]
    edges: list[float] | None = None
    labels: list[str] | None = None
    trials: list[float] | None = None
    # The numbers of the bins that are predicted but not fitted.
    masked: list[int] | None = None
    # The numbers of the bins whose data have been taken out. Their observations are 0.
    blinded: list[int] | None = None

    @property
    def bins(self) -> int:
        """The number of bins."""
        return len(self.samples[0].data)


class Observation(Spec, frozen=True):
    """A channel's data."""

    name: str
    data: list[float]


class Measurement(Spec, frozen=True):
    """A named configuration."""

    name: str
    config: Config


class Workspace(Spec, frozen=True, omit_defaults=False):
    """A binned model. Once read it has one measurement; without observations, results are expected ones."""

    channels: list[Channel]
    observations: list[Observation]
    measurements: list[Measurement]
    version: str = "1.0.0"

    @property
    def config(self) -> Config:
        """The parameters of interest and the settings."""
        return self.measurements[0].config

    def with_config(self, config: Config) -> "Workspace":
        """With another configuration."""
        return replace(self, measurements=[Measurement(self.measurements[0].name, config)])
