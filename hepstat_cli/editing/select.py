"""Keeping and dropping channels, samples and systematics."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli.editing import parts
from hepstat_cli.errors import UsageError
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.parametric import Component
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import (
    AdditiveError,
    BinErrors,
    HistoSys,
    Lumi,
    NormSys,
    Sample,
    Workspace,
)
from hepstat_cli.syntax.names import Place, family_of, require_matching, require_samples


class Selection(Struct, frozen=True):
    """Globs to keep, or none to keep all, and globs to drop from those."""

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()

    def dropped(self, names: Sequence[str], what: str) -> set[str]:
        """The names that the selection leaves out."""
        kept = require_matching(self.keep, names, what) if self.keep else names
        return set(names).difference(kept).union(require_matching(self.drop, names, what))

    def with_groups(self, config: Config, names: Collection[str]) -> "Selection":
        """With the name of a group standing for those of its members that are among `names`."""

        def spelt_out(patterns: Sequence[str]) -> list[str]:
            found = []
            for pattern in patterns:
                members = [] if pattern in names else (config.groups or {}).get(pattern, [])
                found += [name for name in members if name in names] or [pattern]
            return found

        return Selection(spelt_out(self.keep), spelt_out(self.drop))


def select(model: parts.Editable, channels: Selection, samples: Selection) -> parts.Editable:
    """With some channels and their data, and with some samples in each."""
    edited = _without(model, *_left_out([model], channels, samples))
    return parts.without_leftovers(model, edited) if isinstance(edited, Workspace) else edited


def select_in_parts(model: JointModel, channels: Selection, samples: Selection) -> JointModel | Part:
    """The same for a joint model. If one part is left, that is the model."""
    gone = _left_out(model.parts(), channels, samples)
    edited: list[Part] = [_without(each.with_config(model.config), *gone) for each in model.histfactory]
    edited += [_without(each.with_config(model.config), *gone) for each in model.parametric]
    first, *others = (each for each in edited if each.channels)
    return JointModel.of(first.config, [first, *others]) if others else first


def _left_out(models: Sequence[Part], channels: Selection, samples: Selection) -> tuple[set[str], set[Place]]:
    names = [channel.name for model in models for channel in model.channels]
    if len(gone := channels.dropped(names, "channel")) == len(set(names)):
        raise UsageError("no channel would be left")
    places = [place for model in models for place in parts.places_of(model)]
    kept, lost = (
        {p for text in texts for p in require_samples(text, places, "sample")}
        for texts in (samples.keep, samples.drop)
    )
    return gone, lost | (set(places) - kept if kept else set())


def _without(model: parts.Editable, channels: set[str], places: set[Place]) -> parts.Editable:
    edited = replace(model, channels=[each for each in model.channels if each.name not in channels])
    edited = parts.map_places(edited, lambda at, each: None if at in places else each)
    if empty := [channel.name for channel in edited.channels if not parts.samples_of(channel)]:
        raise UsageError(f"channel {empty[0]!r} would have no sample left", "drop the channel too")
    edited = edited.with_config(edited.config.presented(_lasting_shades(model, edited)))
    if not isinstance(edited, Workspace):
        return edited
    observations = [each for each in edited.observations if each.name not in channels]
    return parts.carried_over(model, replace(edited, observations=observations))


def _lasting_shades(before: parts.Editable, after: parts.Editable) -> Presentation | None:
    """What keeps each sample's colour, which follows its place among the signals or among the backgrounds."""
    look, pois = before.config.presentation or Presentation(), before.config.pois

    def is_signal(sample: Sample | Component) -> bool:
        return any(m.name in pois for m in sample.modifiers) if isinstance(sample, Sample) else sample.signal

    signals = {
        each.name for channel in before.channels for each in parts.samples_of(channel) if is_signal(each)
    }

    def shades(model: parts.Editable) -> dict[str, int]:
        places: dict[bool, dict[str, int]] = {False: {}, True: {}}
        found = {}
        for name in parts.sample_names(model):
            own = places[name in signals]
            found[name] = own.setdefault(look.samples.get(name, name), len(own))
        return found

    old, new = shades(before) | look.shades, shades(after)
    kept = {name: old[name] for name in new}
    return None if kept == new else Presentation(shades=kept)


def systematics_of(workspace: Workspace) -> list[str]:
    """The parameters that stand for uncertainties: all but the POIs and the free normalisations."""
    config = workspace.config
    constrained = {each.name for each in config.parameters if each.constraint in ("gaussian", "poisson")}
    constrained |= parts.modifier_names(workspace, NormSys | HistoSys | Lumi | BinErrors)
    constrained -= {*config.pois, *(config.derived or {})}
    return [name for name in parts.parameter_names(workspace) if name in constrained]


def select_systematics(workspace: Workspace, selection: Selection) -> Workspace:
    """With some systematics. One that has an effect at its measured value is fixed there, not removed."""
    config, names = workspace.config, systematics_of(workspace)
    gone = selection.with_groups(config, names).dropped(names, "systematic")
    shifts = parts.modifier_names(workspace, NormSys | HistoSys | AdditiveError)
    formulas = [*(config.derived or {}).values(), *(each.formula for each in config.constraints or ())]
    needed = {name for formula in formulas for name in parts.formula_names(formula)}
    held = [
        replace(each, inits=measured_values(each), fixed=True)
        for each in config.parameters
        if family_of(each.name) in gone
    ]
    for each in held:
        family = family_of(each.name)
        is_neutral = set(each.inits or ()) <= {0.0 if family in shifts else 1.0}
        if not is_neutral or (each.auxdata and not each.inits):
            needed.add(family)
    changes = [Settings(name, fixed=True) for name in names if name in gone & needed]
    removed = frozenset(gone - needed)
    blank = dict.fromkeys(removed, "")
    edited = parts.map_modifiers(workspace, lambda _, m: parts.with_names(m, blank), ("drop", removed))
    return parts.without_leftovers(workspace, edited.with_config(config.updated(*changes, *held)))


def measured_values(settings: Settings) -> list[float] | None:
    """The value at which a parameter's constraint peaks. If it is fixed or that is unknown, its start."""
    if settings.fixed or not settings.auxdata:
        return settings.inits
    if settings.factors and len(settings.factors) == len(settings.auxdata) and min(settings.factors) > 0:
        return [count / tau for count, tau in zip(settings.auxdata, settings.factors, strict=True)]
    return settings.auxdata if settings.sigmas else settings.inits
