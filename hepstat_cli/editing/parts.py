"""Finding and replacing the parts of a model, and keeping its settings in step with them.

The components of a parametric model count as its samples.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from types import UnionType
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.parametric import Component, ParametricChannel, ParametricModel, conditions_of
from hepstat_cli.spec.workspace import (
    BIN_POSITION,
    BinErrors,
    BinFactors,
    Channel,
    HistoSys,
    HistoSysData,
    Modifier,
    PerBinModifier,
    Sample,
    ShapeFactor,
    Workspace,
    names_in,
)
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.names import Place, family_of, split_index

Editable = TypeVar("Editable", Workspace, ParametricModel)

# The cache of `sharing_samples`: for each edit, from a channel and a sample's id to it before and after.
_Edited = dict[tuple[str, int], tuple[Sample, Sample]]
_edited: ContextVar[dict[Hashable, _Edited] | None] = ContextVar("edited", default=None)
# A channel and a bin. A shapefactor's bins are shared by all channels, and have "" for their channel.
Slot = tuple[str, int]


def formula_names(text: str) -> list[str]:
    """The parameters and derived quantities in a formula, without bin numbers."""
    return [family_of(name) for name in Formula(text).names if name not in BIN_POSITION.values()]


def modifiers_of(workspace: Workspace) -> Iterator[tuple[Channel, Sample, Modifier]]:
    """Every modifier, with its channel and its sample."""
    for channel in workspace.channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                yield channel, sample, modifier


def modifier_names(workspace: Workspace, kinds: type | UnionType) -> set[str]:
    """The names of the modifiers of some kinds."""
    return {modifier.name for _, _, modifier in modifiers_of(workspace) if isinstance(modifier, kinds)}


def variance_of(sample: Sample) -> list[float]:
    """The sum of the squares of a sample's per-bin errors."""
    errors = [each.data for each in sample.modifiers if isinstance(each, BinErrors)]
    return [sum(each[number] ** 2 for each in errors) for number in range(len(sample.data))]


def map_contents(
    sample: Sample, yields: Callable[[list[float]], list[float]], errors: Callable[[list[float]], list[float]]
) -> Sample:
    """With one function applied to the sample's templates, and another to its per-bin errors."""

    def changed(modifier: Modifier) -> Modifier:
        if isinstance(modifier, HistoSys):
            old = modifier.original
            original = old and HistoSysData(yields(old.hi_data), yields(old.lo_data))
            return replace(modifier.with_templates(*map(yields, modifier.templates)), original=original)
        return replace(modifier, data=errors(modifier.data)) if isinstance(modifier, BinErrors) else modifier

    return replace(sample, data=yields(sample.data), modifiers=list(map(changed, sample.modifiers)))


def scaled(sample: Sample, factor: float, error_factor: float) -> Sample:
    """With its templates multiplied by one number, and its per-bin errors by another."""
    return map_contents(sample, lambda v: [x * factor for x in v], lambda v: [x * error_factor for x in v])


def samples_of(channel: Channel | ParametricChannel) -> list[Sample] | list[Component]:
    """A channel's samples or components."""
    return channel.samples if isinstance(channel, Channel) else channel.components


def sample_names(model: Workspace | ParametricModel) -> list[str]:
    """Each sample's name, once."""
    return list(dict.fromkeys(each.name for channel in model.channels for each in samples_of(channel)))


def places_of(model: Workspace | ParametricModel) -> list[Place]:
    """Each sample of each channel."""
    return [(channel.name, each.name) for channel in model.channels for each in samples_of(channel)]


def map_places(model: Editable, change: Callable[[Place, Any], Any]) -> Editable:
    """With each sample or component replaced, or left out where `change` gives `None`."""
    field, channels = "samples" if isinstance(model, Workspace) else "components", []
    for channel in model.channels:
        samples = (change((channel.name, each.name), each) for each in samples_of(channel))
        channels.append(replace(channel, **{field: [each for each in samples if each is not None]}))
    return replace(model, channels=channels)


def parameter_names(model: Workspace | ParametricModel) -> list[str]:
    """The names in the modifiers or in the shapes' formulas, then all that the derived ones depend on."""
    columns: set[str] = set()
    if isinstance(model, Workspace):
        names = [name for _, _, modifier in modifiers_of(model) for name in names_in(modifier)]
    else:
        components = [each for channel in model.channels for each in channel.components]
        formulas = [text for each in components for text in (each.events, *each.shape.formulas())]
        names = [name for text in formulas if text for name in formula_names(text)]
        columns = {name for channel in model.channels for name in conditions_of(channel.data)}
    names += [name for each in model.config.constraints or () for name in formula_names(each.formula)]
    derived, found, seen = model.config.derived or {}, list(dict.fromkeys(names)), set(names)
    for name in found:
        new = [each for each in formula_names(derived[name]) if each not in seen] if name in derived else []
        found += dict.fromkeys(new)
        seen.update(new)
    return [name for name in found if name not in columns]


def map_sample_lists(model: Editable, change: Callable[[list[Any]], list[Any]]) -> Editable:
    """With each channel's list of samples replaced."""
    field = "samples" if isinstance(model, Workspace) else "components"
    return replace(model, channels=[replace(c, **{field: change(samples_of(c))}) for c in model.channels])


def map_formulas(model: ParametricModel, change: Callable[[str], str]) -> ParametricModel:
    """With the formula of every yield, and of every argument of a shape, replaced."""

    def changed(component: Component) -> Component:
        events = component.events and change(component.events)
        return replace(component, shape=component.shape.with_formulas(change), events=events)

    return map_sample_lists(model, lambda components: list(map(changed, components)))


@contextmanager
def sharing_samples() -> Iterator[None]:
    """Inside, a sample that several workspaces share, such as a grid's background, is edited once."""
    token = _edited.set({})
    try:
        yield
    finally:
        _edited.reset(token)


def map_samples(
    workspace: Workspace, change: Callable[[Channel, Sample], Sample], key: Hashable = None
) -> Workspace:
    """With every sample replaced. `key` identifies the change with all its inputs, for `sharing_samples`."""
    shared = _edited.get()
    known = {} if shared is None or key is None else shared.setdefault(key, {})

    def changed(channel: Channel, sample: Sample) -> Sample:
        # The old sample is kept too, or its id could be reused.
        if (place := (channel.name, id(sample))) not in known:
            known[place] = sample, change(channel, sample)
        return known[place][1]

    channels = [replace(c, samples=[changed(c, sample) for sample in c.samples]) for c in workspace.channels]
    return replace(workspace, channels=channels)


def map_modifiers(
    workspace: Workspace, change: Callable[[Sample, Modifier], Modifier | None], key: Hashable = None
) -> Workspace:
    """With every modifier replaced, or left out where `change` gives `None`."""

    def changed(channel: Channel, sample: Sample) -> Sample:
        modifiers = (change(sample, each) for each in sample.modifiers)
        return replace(sample, modifiers=[each for each in modifiers if each is not None])

    return map_samples(workspace, changed, key)


def with_names(modifier: Modifier, new: Mapping[str, str]) -> Modifier | None:
    """With the parameters in it renamed. Those renamed to "" go, and `None` is left of one that has none."""
    if isinstance(modifier, BinFactors):
        names = [new.get(name, name) for name in modifier.data]
        return replace(modifier, data=names) if any(names) else None
    if modifier.name not in new:
        return modifier
    return replace(modifier, name=new[modifier.name]) if new[modifier.name] else None


def slots_of(workspace: Workspace) -> dict[str, list[Slot]]:
    """For each per-bin parameter, where `NAME[0]`, `NAME[1]`, … act. Channels come in sorted order."""
    sizes: dict[str, dict[str, int]] = {}
    for channel, _, modifier in modifiers_of(workspace):
        if isinstance(modifier, PerBinModifier):
            place = "" if isinstance(modifier, ShapeFactor) else channel.name
            known = sizes.setdefault(modifier.name, {})
            known[place] = max(channel.bins, known.get(place, 0))
    return {
        name: [(place, number) for place in sorted(known) for number in range(known[place])]
        for name, known in sizes.items()
    }


def carried_over(
    before: Workspace, after: Workspace, origin: Callable[[str, Slot], Slot] = lambda _, slot: slot
) -> Workspace:
    """`after`, with the settings of per-bin parameters renumbered to stay with their bins.

    `origin` takes a parameter's name and one of its slots in `after`, and gives the slot in `before`.
    """
    old, new = slots_of(before), slots_of(after)
    sources: dict[str, list[int]] = {}
    for family in old.keys() & new.keys():
        position = {slot: number for number, slot in enumerate(old[family])}
        found = [position[origin(family, slot)] for slot in new[family]]
        if found != list(range(len(position))):
            sources[family] = found
    if not sources:
        return after
    targets = {family: {was: now for now, was in enumerate(found)} for family, found in sources.items()}

    def moved(name: str) -> str | None:
        family, number = split_index(name)
        if number is None or family not in targets:
            return name
        return f"{family}[{targets[family][number]}]" if number in targets[family] else None

    parameters = [
        _picked(each, sources[name], len(old[name])) if name in sources else replace(each, name=name)
        for each in after.config.parameters
        if (name := moved(each.name))
    ]
    return after.with_config(regrouped(replace(after.config, parameters=parameters), lambda n: [moved(n)]))


def without_leftovers(before: Workspace, after: Workspace) -> Workspace:
    """`after`, without the settings, formulas and group members of the parameters that the edit removed."""
    config = after.config
    gone = set(parameter_names(before)) - set(parameter_names(after)) - set(config.pois)
    parameters = [each for each in config.parameters if family_of(each.name) not in gone]
    derived = {name: text for name, text in (config.derived or {}).items() if name not in gone}
    config = replace(config, parameters=parameters, derived=derived or None)
    return after.with_config(regrouped(config, lambda name: [] if family_of(name) in gone else [name]))


def regrouped(config: Config, heirs: Callable[[str], Iterable[str | None]]) -> Config:
    """With each member of a group replaced by those that `heirs` gives. Empty groups go."""
    groups = {group: chain(*map(heirs, names)) for group, names in (config.groups or {}).items()}
    kept = {group: list(dict.fromkeys(filter(None, names))) for group, names in groups.items()}
    return replace(config, groups={group: names for group, names in kept.items() if names} or None)


def per_bin_lists(settings: Settings) -> dict[str, list[Any]]:
    """The fields that are given, and have an entry for each bin."""
    return {field: value for field, value in asdict(settings).items() if isinstance(value, list)}


def _picked(settings: Settings, sources: list[int], size: int) -> Settings:
    lists = {field: values for field, values in per_bin_lists(settings).items() if len(values) == size}
    return replace(settings, **{field: [values[each] for each in sources] for field, values in lists.items()})
