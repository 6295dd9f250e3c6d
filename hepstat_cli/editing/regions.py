"""Masking and blinding: the parts of a model that are predicted and not fitted, and those without data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from hepstat_cli.editing.select import measured_values
from hepstat_cli.errors import UsageError, listed, option
from hepstat_cli.spec.config import SAVED_FIT, Config, Settings
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.model import ModelSpec, kind_of
from hepstat_cli.spec.regions import channels_of
from hepstat_cli.spec.workspace import Channel, Workspace
from hepstat_cli.syntax.names import matching, split_index
from hepstat_cli.syntax.regions import ChannelPart, parse_regions

Marking = Literal["mask", "unmask", "blind"]


def with_masks(spec: ModelSpec, patterns: Sequence[str]) -> ModelSpec:
    """With these regions predicted, but not fitted."""
    return _marked(spec, patterns, "mask")


def without_masks(spec: ModelSpec, patterns: Sequence[str]) -> ModelSpec:
    """With these regions fitted again."""
    return _marked(spec, patterns, "unmask")


def blinded(spec: ModelSpec, patterns: Sequence[str]) -> ModelSpec:
    """Without the data of these regions."""
    return _forgetting(spec, _marked(spec, patterns, "blind")) if patterns else spec


def blinded_above(spec: ModelSpec, ratio: float) -> ModelSpec:
    """Without the data of the bins whose nominal signal over background exceeds `ratio`, at any point."""
    if not isinstance(spec, Workspace | SignalGrid):
        raise UsageError("the background of a fit of functions comes from the data", "blind a window")
    if not spec.config.pois:
        raise UsageError("the model has no signal")
    chosen: dict[str, set[int]] = {}
    for name, signal, background in _nominal_yields(spec):
        chosen.setdefault(name, set()).update(np.flatnonzero(signal > ratio * background.clip(0)).tolist())
    if not any(chosen.values()):
        # Going on would show the observed results.
        raise UsageError(f"no bin has a signal over background above {ratio:g}", "lower it, or name the bins")
    return _forgetting(spec, _on_parts(spec, lambda part: _with_bins(part, chosen, "blind")))


def with_blinded_masked(spec: ModelSpec) -> ModelSpec:
    """The model that the remaining data can be fitted to."""

    def masked(part: Any) -> Any:
        if isinstance(part, Workspace):
            return _with_bins(part, {each.name: set(each.blinded or ()) for each in part.channels}, "mask")
        from hepstat_cli.editing.windows import with_stretches

        return replace(part, channels=[with_stretches(each, each.blinded, "mask") for each in part.channels])

    return _on_parts(spec, masked)


def _nominal_yields(spec: Workspace | SignalGrid) -> Iterable[tuple[str, Any, Any]]:
    """Each channel's name, signal and background, at each point."""
    from hepstat_cli.likelihood.templates.build import build
    from hepstat_cli.likelihood.templates.declare import SampleCache

    cache: SampleCache = {}
    sound = (
        (spec.workspace(p) for p in spec.points if not p.fault) if isinstance(spec, SignalGrid) else [spec]
    )
    for model in (build(replace(each, observations=[]), cache).whole for each in sound):
        points = (model.parameters.start_at(dict.fromkeys(spec.config.pois, value)) for value in (0.0, 1.0))
        for without, one in zip(*map(model.predict, points), strict=True):
            yield one.channel, np.abs((one.yields - without.yields).sum(axis=0)), without.yields.sum(axis=0)


def _marked(spec: ModelSpec, patterns: Sequence[str], marking: Marking) -> ModelSpec:
    if not patterns:
        return spec
    channels = {each.name: each for each in channels_of(spec)}
    axes = {
        each.name for c in channels.values() for each in getattr(getattr(c, "data", c), "observables", ())
    }
    regions = [each for text in patterns for each in parse_regions(text, channels, axes)]
    found = {region.text: matching(region.channels, channels) for region in regions}
    used: set[str] = set()

    def marked(part: Any) -> Any:
        if not isinstance(part, Workspace):
            from hepstat_cli.editing.windows import stretches_in, with_stretches

            edited = {each.name: each for each in part.channels}
            for region, name in ((r, name) for r in regions for name in found[r.text] if name in edited):
                if stretches := stretches_in(edited[name], region):
                    edited[name] = with_stretches(edited[name], stretches, marking)
                    used.add(region.text)
            return replace(part, channels=list(edited.values()))
        chosen: dict[str, set[int]] = {}
        for region, channel in ((region, channel) for region in regions for channel in part.channels):
            if bins := _bins_in(channel, region, found[region.text]):
                chosen.setdefault(channel.name, set()).update(bins)
                used.add(region.text)
        return _with_bins(part, chosen, marking)

    edited = _on_parts(spec, marked)
    for text in (text for text in found if text not in used):
        if found[text]:
            raise UsageError(
                f"{text!r} holds no bin of {listed(found[text])}", "bins count from 0" * ("[" in text)
            )
        raise UsageError(f"no channel matches {text!r}", f"the model has {listed(channels)}")
    return edited


def _on_parts(spec: ModelSpec, edit: Callable[[Any], Any]) -> ModelSpec:
    if isinstance(spec, SignalGrid):
        return spec.edited(edit)
    if kind_of(spec) != "joint":
        edited: ModelSpec = edit(spec)
        return edited
    from hepstat_cli.spec.joint import JointModel, parts_of

    return JointModel.of(spec.config, list(map(edit, parts_of(spec))))


def _bins_in(channel: Channel, region: ChannelPart, matched: Sequence[str]) -> Sequence[int]:
    """A window takes every bin that it reaches into. A name that no channel has may be a bin's label."""
    every = range(channel.bins)
    if not matched:
        labels = set(matching(region.text, channel.labels or ()))
        return [number for number, label in enumerate(channel.labels or ()) if label in labels]
    if channel.name not in matched:
        return []
    if region.window is None:
        return every[region.bins or slice(None)]
    if (edges := channel.edges) is None:
        advice = f"name its bins, as in '{channel.name}[0:2]'"
        raise UsageError(f"channel {channel.name!r} has no axis for the window {region.text!r}", advice)
    return [k for k in every if any(edges[k] < high and low < edges[k + 1] for low, high in region.window)]


def _with_bins(workspace: Workspace, chosen: Mapping[str, set[int]], marking: Marking) -> Workspace:
    def marked(channel: Channel) -> Channel:
        bins, masked = chosen.get(channel.name, set()), set(channel.masked or ())
        if marking == "blind":
            return replace(channel, blinded=sorted(bins.union(channel.blinded or ())) or None)
        return replace(channel, masked=sorted(masked | bins if marking == "mask" else masked - bins) or None)

    if marking == "blind" and not workspace.observations:
        return workspace
    workspace = replace(workspace, channels=list(map(marked, workspace.channels)))
    if marking != "blind":
        return workspace
    # A file may keep the observations of channels that it no longer has. They go too.
    hidden = {each.name: set(each.blinded or ()) for each in workspace.channels}
    observations = [
        replace(each, data=[0.0 if k in hidden[each.name] else count for k, count in enumerate(each.data)])
        for each in workspace.observations
        if each.name in hidden
    ]
    return replace(workspace, observations=observations)


def _forgetting(before: ModelSpec, after: ModelSpec) -> ModelSpec:
    """`after`, without the starting values that came from its newly blinded channels."""
    was = {each.name: each.blinded for each in channels_of(before)}
    untouched = {each.name for each in channels_of(after) if each.blinded == was[each.name]}
    if untouched == was.keys():
        return after

    now = {each.name: each.blinded for each in channels_of(after)}

    def is_open(source: str) -> bool:
        name, number = split_index(source)
        return source in untouched or (name in now and number is not None and number not in (now[name] or ()))

    def forgetting(config: Config) -> Config:
        kept = (
            each if all(map(is_open, each.from_data or ())) else _forgotten(each)
            for each in config.parameters
        )
        return replace(config, parameters=[each for each in kept if each])

    if isinstance(after, SignalGrid):
        return after.edited(lambda each: each.with_config(forgetting(each.config)))
    return after.with_config(forgetting(after.config))


def _forgotten(settings: Settings) -> Settings | None:
    """Without what was taken from the data. One bin's entry goes whole, as its presence tells of them."""
    sources = set(settings.from_data or ())
    if settings.fixed or (settings.auxdata and SAVED_FIT not in sources):
        cause = f"the value of {settings.name} may have come from these data"
        raise UsageError(cause, f"blind them first, or give it a value with {option('fix', 'NAME=VALUE')}")
    left = replace(settings, inits=None, from_data=())
    if split_index(left.name)[1] is not None and left == Settings(left.name, from_data=()):
        return None
    if left.auxdata:
        return replace(left, inits=measured_values(left))
    if sources == {SAVED_FIT} or left.firm or not left.bounds:
        return left
    # The range of a number of events is often a multiple of the observed one. That of a fraction is not.
    opened = [
        (low, high) if high is not None and high <= 1 else (None if low is None or low < 0 else 0.0, None)
        for low, high in left.bounds
    ]
    return replace(left, bounds=opened)
