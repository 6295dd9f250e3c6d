"""Many signal points over one background, each stored as its difference from that background."""

from collections.abc import Callable, Iterable

from msgspec.structs import astuple, replace

from hepstat_cli.errors import InputError, UsageError, listed, located, option
from hepstat_cli.spec.config import Config, Spec
from hepstat_cli.spec.workspace import Channel, Observation, Sample, Workspace

Values = dict[str, float | str]


def point_name(values: Values) -> str:
    """The name of a point that was given none."""
    return ",".join(f"{k}={v}" if isinstance(v, str) else f"{k}={v:.12g}" for k, v in values.items())


class PointChannel(Spec, frozen=True):
    """A channel that a point changes. A name among `samples` stands for the background's sample."""

    name: str
    samples: list[str | Sample]
    edges: list[float] | None = None
    labels: list[str] | None = None
    trials: list[float] | None = None
    masked: list[int] | None = None
    blinded: list[int] | None = None


class GridPoint(Spec, frozen=True):
    """One point. A name among `channels` stands for the background's channel, unchanged."""

    name: str
    values: Values
    channels: list[str | PointChannel]
    # Only those that are not the background's.
    observations: list[Observation] | None = None
    config: Config | None = None
    # Why the point has no model, such as a patch that does not apply.
    fault: str | None = None


class SignalGrid(Spec, frozen=True):
    """`config` names the parameter of interest; its settings are laid over those of every point."""

    background: Workspace
    points: list[GridPoint]
    config: Config
    # The points are cuts on one signal, to choose among, and not hypotheses.
    of_cuts: bool = False

    @classmethod
    def of(
        cls, background: Workspace, points: Iterable[tuple[str, Values, Workspace | InputError]]
    ) -> "SignalGrid":
        """From each point's name, values and whole workspace, or the reason why it has none."""
        stored = [
            GridPoint(name, values, [], fault=str(found))
            if isinstance(found, InputError)
            else _difference(name, values, found, background)
            for name, values, found in points
        ]
        sound = [point for point in stored if point.fault is None]
        if not sound:
            raise InputError(next((point.fault for point in stored), None) or "there are no signal points")
        pois = list(dict.fromkeys((point.config or background.config).pois for point in sound))
        if len(pois) > 1:
            raise InputError(f"the points have different parameters of interest: {listed(map(listed, pois))}")
        first = sound[0].config or background.config
        return cls(background, stored, Config("", [], tests_first=first.tests_first).with_pois(first.pois))

    def with_config(self, config: Config) -> "SignalGrid":
        """With another configuration."""
        return replace(self, config=config)

    def point(self, name: str) -> GridPoint:
        """The point of that name."""
        for point in self.points:
            if point.name == name:
                return point
        known = listed(each.name for each in self.points)
        raise UsageError(f"there is no point {name!r}", f"there are {known}", option("point"))

    def first(self) -> Workspace:
        """The model of the first point that has one."""
        return self.workspace(next((each for each in self.points if not each.fault), self.points[0]))

    def workspace(self, point: GridPoint) -> Workspace:
        """A point's whole model. Its unchanged samples are the background's own objects."""
        if point.fault is not None:
            raise InputError(point.fault)
        known = {channel.name: channel for channel in self.background.channels}
        data = {each.name: each for each in (*self.background.observations, *(point.observations or ()))}
        with located(f"point {point.name!r}"):
            channels = [_resolved(channel, known) for channel in point.channels]
        config = (point.config or self.background.config).updated(*self.config.parameters)
        config = replace(
            config.with_pois(self.config.pois).presented(self.config.presentation),
            derived=(config.derived or {}) | (self.config.derived or {}) or None,
            groups=(config.groups or {}) | (self.config.groups or {}) or None,
            tests_first=self.config.tests_first,
        ).constrained(*(self.config.constraints or ()))
        observations = [data[channel.name] for channel in channels if channel.name in data]
        return replace(self.background, channels=channels, observations=observations).with_config(config)

    def edited(self, edit: Callable[[Workspace], Workspace]) -> "SignalGrid":
        """With the same change made to the model of every point."""
        models = [
            InputError(p.fault) if p.fault is not None else edit(self.workspace(p)) for p in self.points
        ]
        # An edit may need a signal to work on, so the first point stands in for the background.
        first = next(model for model in models if isinstance(model, Workspace))
        points = [(p.name, p.values, model) for p, model in zip(self.points, models, strict=True)]
        return replace(SignalGrid.of(first, points), of_cuts=self.of_cuts)


def _difference(name: str, values: Values, workspace: Workspace, background: Workspace) -> GridPoint:
    known = {channel.name: channel for channel in background.channels}
    channels: list[str | PointChannel] = []
    for channel in workspace.channels:
        old = known.get(channel.name)
        if channel is old or channel == old:
            channels.append(channel.name)
            continue
        shared = {sample.name: sample for sample in old.samples} if old else {}
        samples = [s.name if s is (same := shared.get(s.name)) or s == same else s for s in channel.samples]
        channels.append(PointChannel(channel.name, samples, *astuple(channel)[2:]))
    observations = [each for each in workspace.observations if each not in background.observations]
    config = None if workspace.config == background.config else workspace.config
    return GridPoint(name, values, channels, observations or None, config)


def _resolved(channel: str | PointChannel, known: dict[str, Channel]) -> Channel:
    try:
        if isinstance(channel, str):
            return known[channel]
        shared = {s.name: s for s in known[channel.name].samples} if channel.name in known else {}
        samples = [shared[sample] if isinstance(sample, str) else sample for sample in channel.samples]
    except KeyError as error:
        raise InputError(f"the background has no channel or sample {error}") from None
    return Channel(channel.name, samples, *astuple(channel)[2:])
