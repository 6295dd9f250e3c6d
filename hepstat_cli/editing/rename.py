"""Renaming parameters, channels and samples throughout a model. Names that it lacks are passed over."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from hepstat_cli.editing import parts
from hepstat_cli.errors import UsageError
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.parametric import ParametricModel, PointData
from hepstat_cli.spec.presentation import Labelled
from hepstat_cli.spec.workspace import BinErrors, HistoSys, Modifier, NormSys, NormSysData, Sample, Workspace
from hepstat_cli.syntax.formula import Formula
from hepstat_cli.syntax.names import renamed


def rename_parameters(model: parts.Editable, names: Mapping[str, str]) -> parts.Editable:
    """With parameters renamed, in settings, formulas and groups too. Two given one name become one."""
    if isinstance(model, Workspace):
        model = parts.map_modifiers(model, lambda _, modifier: parts.with_names(modifier, names))
    else:
        model = parts.map_formulas(model, lambda text: Formula(text).renamed(names))
    config, new = model.config, partial(renamed, new_names=names)
    parameters: dict[str, Settings] = {}
    for each in config.parameters:
        settings = replace(each, name=new(each.name))
        if replace(parameters.setdefault(settings.name, settings), bounds=settings.bounds) != settings:
            raise UsageError(f"the parameters that would become {settings.name!r} have different settings")
    require_distinct(map(new, config.derived or {}), "derived quantities")
    derived = {new(name): Formula(text).renamed(names) for name, text in (config.derived or {}).items()}
    config = replace(config, parameters=list(parameters.values()), derived=derived or None)
    constraints = [replace(c, formula=Formula(c.formula).renamed(names)) for c in config.constraints or ()]
    spectrum = config.spectrum and replace(config.spectrum, pois=list(map(new, config.spectrum.pois)))
    config = replace(config, constraints=constraints or None, spectrum=spectrum)
    config = parts.regrouped(config, lambda name: [new(name)])
    model = model.with_config(config.with_pois(list(dict.fromkeys(map(new, config.pois)))))
    return _relabelled(model, "parameters", names)


def _relabelled(model: parts.Editable, kind: Labelled, names: Mapping[str, str]) -> parts.Editable:
    if (shown := model.config.presentation) is None:
        return model
    return model.with_config(replace(model.config, presentation=shown.renamed(kind, names)))


def rename_channels(model: parts.Editable, names: Mapping[str, str]) -> parts.Editable:
    """With channels and their observations renamed."""
    edited = replace(model, channels=[replace(c, name=names.get(c.name, c.name)) for c in model.channels])
    require_distinct((each.name for each in edited.channels), "channels")
    edited = _relabelled(edited, "channels", names)
    if not isinstance(edited, Workspace):
        return rename_parameters(edited, shifts) if (shifts := _shift_names(model, names)) else edited
    observations = [replace(each, name=names.get(each.name, each.name)) for each in edited.observations]
    former = {new.name: old.name for new, old in zip(edited.channels, model.channels, strict=True)}
    edited = replace(edited, observations=observations)
    # A per-bin parameter that spans channels is numbered in the order of their names.
    return parts.carried_over(model, edited, lambda _, slot: (former.get(slot[0], ""), slot[1]))


def _shift_names(model: ParametricModel, names: Mapping[str, str]) -> dict[str, str]:
    """The parameters that move points with errors in x are named after their channel."""
    return {
        each.data.shift_family(each.name): each.data.shift_family(names[each.name])
        for each in model.channels
        if each.name in names and isinstance(each.data, PointData) and each.data.position_errors
    }


def rename_samples(model: parts.Editable, names: Mapping[str, str]) -> parts.Editable:
    """With samples renamed in every channel."""
    model = parts.map_sample_lists(
        model, lambda old: [replace(s, name=names.get(s.name, s.name)) for s in old]
    )
    for channel in model.channels:
        require_distinct(
            (each.name for each in parts.samples_of(channel)), f"samples of channel {channel.name!r}"
        )
    return _relabelled(model, "samples", names)


def require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"two {what} would be called {name!r}")


def rename_and_correlate(workspace: Workspace, names: Mapping[str, str]) -> Workspace:
    """With parameters renamed. Two variations of one sample that come to share a name become their sum."""
    sharers = Counter(names.get(name, name) for name in parts.parameter_names(workspace))
    for _, _, modifier in parts.modifiers_of(workspace):
        if isinstance(modifier, BinErrors) and sharers[names.get(modifier.name, modifier.name)] > 1:
            raise UsageError(
                f"the per-bin errors {modifier.name!r} cannot be correlated with another parameter"
            )
    return parts.map_samples(rename_parameters(workspace, names), lambda _, sample: _merged(sample))


def _merged(sample: Sample) -> Sample:
    merged: dict[tuple[type, str], Modifier] = {}
    for each in sample.modifiers:
        key = type(each), each.name
        merged[key] = _sum(merged[key], each, sample) if key in merged else each
    return replace(sample, modifiers=list(merged.values()))


def _sum(first: Modifier, second: Modifier, sample: Sample) -> Modifier:
    def added(these: list[float], those: list[float]) -> list[float]:
        bins = zip(these, those, sample.data, strict=False)
        return [a * b / n if sample.morph == "log" and n > 0 else a + b - n for a, b, n in bins]

    match first, second:
        case NormSys(_, a), NormSys(_, b) if replace(first, data=b) == second:
            return replace(first, data=NormSysData(a.hi * b.hi, a.lo * b.lo))
        case HistoSys(), HistoSys() if (first.scale, first.blend) == (second.scale, second.blend):
            return first.with_templates(*map(added, first.templates, second.templates))
    raise UsageError(f"sample {sample.name!r} would have {first.name!r} twice, in forms that do not add")
