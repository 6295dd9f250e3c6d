"""Dropping and renaming a parameter in some samples of some channels, written NAME:[CHANNEL/]SAMPLE."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from hepstat_cli.editing import parts
from hepstat_cli.editing.rename import rename_and_correlate, rename_parameters
from hepstat_cli.editing.select import Selection
from hepstat_cli.errors import UsageError, listed
from hepstat_cli.spec.parametric import Component
from hepstat_cli.spec.workspace import PerBinModifier, Sample, Workspace, names_in
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.names import Place, family_of, matching, require_matching, require_samples


def _split(text: str, names: Collection[str]) -> tuple[str, str] | None:
    """NAME:[CHANNEL/]SAMPLE as its two parts, unless it names parameters as it stands."""
    if matching(text, names):
        return None
    name, colon, places = text.rpartition(":")
    return (name, places) if colon else ("*", text) if "/" in text else None


def with_drops_apart(
    model: parts.Editable, selection: Selection, systematics: Sequence[str]
) -> tuple[parts.Editable, Selection]:
    """With each systematic under a name of its own where it is to be dropped, and those names selected."""
    known, drop, keep = [*systematics, *(model.config.groups or ())], [], list(selection.keep)
    for text in selection.drop:
        if (split := _split(text, known)) is None:
            drop.append(text)
            continue
        patterns = Selection([split[0]]).with_groups(model.config, systematics).keep
        places = require_samples(split[1], parts.places_of(model), "sample")
        present = _names_at(model, places)
        if not (names := [n for n in require_matching(patterns, systematics, "systematic") if n in present]):
            raise UsageError(f"{split[0]!r} does not act on {split[1]!r}")
        for name in names:
            drop.append(_unused(f"{name}_dropped", model))
            model = _split_off(model, name, drop[-1], places)
    return model, Selection(keep, drop)


def renamed_in_places(
    model: parts.Editable, names: Mapping[str, str]
) -> tuple[parts.Editable, dict[str, str]]:
    """With the renamings that name samples done; and the others."""
    known, others = [*model.config.pois, *parts.parameter_names(model)], {}
    for text, new in names.items():
        old, colon, where = text.rpartition(":")
        if text in known or not colon:
            others[text] = new
            continue
        places = require_samples(where, parts.places_of(model), "sample")
        if old not in (present := _names_at(model, places)):
            raise UsageError(f"{old!r} does not act on {where!r}", f"there are {listed(present) or 'none'}")
        # A name that a parameter has already is reached by way of a fresh one, which correlates the two.
        apart = _unused(f"{old}_renamed", model)
        model = _split_off(model, old, apart, places)
        if isinstance(model, Workspace):
            model = rename_and_correlate(model, {apart: new})
        else:
            model = rename_parameters(model, {apart: new})
    return model, others


def _unused(name: str, model: parts.Editable) -> str:
    return _unused(f"{name}_", model) if name in parts.parameter_names(model) else name


def _split_off(model: parts.Editable, old: str, new: str, places: Collection[Place]) -> parts.Editable:
    """With a new parameter, of the old one's settings and groups, in its stead in these places."""
    config, elsewhere = model.config, set(parts.places_of(model)).difference(places)
    derived = config.derived or {}
    if formulas := [name for name in _names_at(model, places) if old in _behind(name, derived) - {name}]:
        raise UsageError(f"{old!r} acts there through the formula {formulas[0]!r}, which cannot be split")
    if old not in config.pois and not any(
        old in _behind(name, derived) for name in _names_at(model, elsewhere)
    ):
        return rename_parameters(model, {old: new})
    own = [each for each in config.parameters if family_of(each.name) == old]
    if isinstance(model, Workspace) and own and old in parts.modifier_names(model, PerBinModifier):
        raise UsageError(f"the bins of {old!r} have settings of their own, so it cannot be split")

    def changed(sample: Sample | Component) -> Any:
        if isinstance(sample, Sample):
            return replace(
                sample, modifiers=[parts.with_names(each, {old: new}) for each in sample.modifiers]
            )
        shape = sample.shape.with_formulas(lambda text: Formula(text).renamed({old: new}))
        return replace(
            sample, shape=shape, events=sample.events and Formula(sample.events).renamed({old: new})
        )

    chosen = set(places)
    model = parts.map_places(model, lambda place, sample: changed(sample) if place in chosen else sample)
    config = parts.regrouped(config, lambda name: [name, new] if name == old else [name])
    config = replace(config, derived=derived | {new: derived[old]}) if old in derived else config
    return model.with_config(config.updated(*(replace(each, name=new) for each in own)))


def _names_at(model: parts.Editable, places: Collection[Place]) -> list[str]:
    """The names in the modifiers or the formulas of some samples."""
    chosen = set(places)
    samples = (each for c in model.channels for each in parts.samples_of(c) if (c.name, each.name) in chosen)
    return list(dict.fromkeys(name for each in samples for name in _names_in(each)))


def _names_in(sample: Sample | Component) -> list[str]:
    if isinstance(sample, Sample):
        return [name for each in sample.modifiers for name in names_in(each)]
    texts = filter(None, (sample.events, *sample.shape.formulas()))
    return [name for text in texts for name in parts.formula_names(text)]


def _behind(name: str, derived: Mapping[str, str]) -> set[str]:
    """A name, and all that its formula rests on."""
    found, pending = {name}, [name]
    while pending:
        new = set(parts.formula_names(derived.get(pending.pop(), "0"))) - found
        found, pending = found | new, [*pending, *new]
    return found
