"""Rate modifiers added to the samples of a workspace."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hepstat_cli.editing.parts import map_samples, modifiers_of, places_of, sample_names
from hepstat_cli.errors import UsageError, in_option
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.conventions import WIDE
from hepstat_cli.spec.workspace import (
    Channel,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    NormSysData,
    Sample,
    Workspace,
)
from hepstat_cli.syntax.names import Place, fold, matching, require_samples


def with_rate_error(spec: Workspace, name: str, patterns: Sequence[str], factors: NormSysData) -> Workspace:
    """With a normsys on the samples that match. A name that the model has already is the same parameter."""
    namesakes = [modifier for _, _, modifier in modifiers_of(spec) if modifier.name == name]
    with in_option("norm_syst"):
        if name in spec.config.pois or not all(isinstance(each, NormSys | HistoSys) for each in namesakes):
            raise UsageError(f"{name!r} is already a parameter of another kind", "choose another name")
        chosen = [place for each in patterns for place in require_samples(each, places_of(spec), "sample")]
        spec = _adding(spec, dict.fromkeys(chosen, NormSys(name, factors)))
    return spec if namesakes else spec.with_config(spec.config.updated(Settings(name, bounds=[WIDE])))


def with_free_normalisation(spec: Workspace, text: str) -> Workspace:
    """With a normfactor on what [NAME:][CHANNEL/]SAMPLE matches. Its name defaults to SAMPLE_norm."""
    name, _, pattern = ("", "", text) if matching(text, sample_names(spec)) else text.rpartition(":")
    with in_option("float"):
        chosen, typed = require_samples(pattern, places_of(spec), "sample"), pattern.rpartition("/")[2]
        stems = {place: typed if fold(place[1]) == fold(typed) else place[1] for place in chosen}
        return _adding(
            spec, {place: NormFactor(name.strip() or f"{stem}_norm") for place, stem in stems.items()}
        )


def _adding(spec: Workspace, modifiers: Mapping[Place, Modifier]) -> Workspace:
    def extended(channel: Channel, sample: Sample) -> Sample:
        if (new := modifiers.get((channel.name, sample.name))) is None:
            return sample
        if any(type(old) is type(new) and old.name == new.name for old in sample.modifiers):
            raise UsageError(f"sample {sample.name!r} has {new.name!r} already")
        return replace(sample, modifiers=[*sample.modifiers, new])

    return map_samples(spec, extended)
