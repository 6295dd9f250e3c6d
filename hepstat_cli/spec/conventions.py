"""What all models that hepstat builds have in common: default names, limits, and how errors are modelled."""

from collections.abc import Collection

from msgspec.structs import replace

from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.workspace import Channel, Measurement, NormSysData, Observation, Workspace
from hepstat_cli.syntax.quantities import Quantity

POI = "mu"
# The parameter of a binomial model, and its bounds.
EFFICIENCY, PROBABILITY = "efficiency", (0.0, 1.0)
# What the channel is called when the input names none.
ONLY_CHANNEL = "main"
# Bounds of a unit Gaussian that the user gave none: the usual ±5 would inflate a large significance.
WIDE = (-40.0, 40.0)
# Below the first, squares and ratios of yields underflow. Not far above the second, a double skips counts.
SMALLEST_YIELD, LARGEST_YIELD = 1e-50, 1e15


def assemble(channels: list[Channel], observations: list[Observation], settings: list[Settings]) -> Workspace:
    """A workspace whose parameter of interest is `mu`."""
    return Workspace(channels, observations, [Measurement("measurement", Config(POI, settings))])


def with_unread(workspace: Workspace, names: Collection[str]) -> Workspace:
    """With these channels, whose data were not read, blinded. If no channel has data, it stays without."""
    if not names or not workspace.observations:
        return workspace
    channels = [replace(c, blinded=list(range(c.bins))) if c.name in names else c for c in workspace.channels]
    known = {each.name: each for each in workspace.observations}
    observations = [known.get(each.name) or Observation(each.name, [0.0] * each.bins) for each in channels]
    return replace(workspace, channels=channels, observations=observations)


def log_normal(size: Quantity) -> NormSysData:
    """Factors at ±1σ: κ and 1/κ for a symmetric error, else those that reach value + plus and − minus."""
    high = 1 + size.plus / size.value
    return NormSysData(high, 1 / high if size.is_symmetric else 1 - size.minus / size.value)


def measured_parameter(name: str, size: Quantity, bounds: tuple[float | None, float | None]) -> Settings:
    """A parameter that starts at a value, with a Gaussian constraint if that has an error."""
    settings = Settings(name, [size.value], [bounds])
    if not size.has_error:
        return settings
    above, below = size.plus or size.minus, size.minus or size.plus
    sigmas_below = None if above == below else [below]
    constrained = replace(settings, constraint="gaussian", auxdata=[size.value])
    return replace(constrained, sigmas=[above], sigmas_below=sigmas_below)
