"""The joint model of several inputs.

Parameters of interest, and parameters that a user named, are shared by name. Channels, per-bin parameters and
those that hepstat named get their input's label as a prefix wherever two names would clash.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.document.results.combine import Renaming, SharedParameter
from hepstat_cli.editing.joining import sharing
from hepstat_cli.editing.joining.member import Member
from hepstat_cli.editing.joining.sharing import Holders, agree, require_agreement
from hepstat_cli.errors import InputError, UsageError, in_option, listed, located, option
from hepstat_cli.spec.config import Config, Settings
from hepstat_cli.spec.conventions import POI
from hepstat_cli.spec.grid import GridPoint, SignalGrid, Values
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import SIGNAL_YIELD, ParametricModel
from hepstat_cli.spec.presentation import Presentation
from hepstat_cli.spec.workspace import Measurement, Workspace
from hepstat_cli.syntax.names import family_of, matching


class JoinRules(Struct, frozen=True, kw_only=True):
    """What to share, by patterns of names. A rename's may start with `LABEL:`. A later correlation wins."""

    # Inputs by label, each with the value of its own POI when the joint one is 1.
    scales: Sequence[tuple[str, float]] = ()
    renames: Sequence[tuple[str, str]] = ()
    correlations: Sequence[tuple[str, float]] = ()
    decorrelate: Sequence[str] = ()


class Joining:
    """`spec` is the joint model, and `members` are the inputs as they stand in it."""

    def __init__(self, members: list[Member], rules: JoinRules) -> None:
        self.members = list(members)
        self.renamed: list[Renaming] = []
        self.shared: list[SharedParameter] = []
        self._settings: list[Settings] = []
        self._separate_pois: set[str] = set()
        for pattern, new in rules.renames:
            self._rename(pattern, new)
        self._taken = {name for member in self.members for name in member.definitions}
        for label, factor in rules.scales:
            with in_option("scale"):
                self._scale(label, factor)
        self.pois = self._tie_pois(rules)
        self._share(rules)
        self._separate_channels()
        self.spec = self._merged()

    def _rename(self, pattern: str, new: str) -> None:
        label, _, rest = pattern.partition(":")
        labels = [member.label for member in self.members]
        chosen, pattern = ([label], rest) if rest and label in labels else (labels, pattern)
        names = [name for member in self.members if member.label in chosen for name in member.definitions]
        if not (found := matching(pattern, dict.fromkeys(names))):
            cause = f"{pattern!r} matches none of {listed(dict.fromkeys(names))}"
            raise UsageError(cause, f"the inputs are {listed(labels)}", option("rename"))
        for number, member in enumerate(self.members):
            if member.label in chosen and (own := [name for name in found if name in member.definitions]):
                merging = dict.fromkeys([*own, *([new] if new in member.definitions else [])])
                require_agreement(new, [(member, member.definitions[name]) for name in merging])
                self._apply(number, dict.fromkeys(own, new))

    def _apply(self, number: int, names: dict[str, str]) -> None:
        member = self.members[number]
        self._note(member, "parameter", names)
        self.members[number] = member.renamed(names)

    def _note(self, member: Member, kind: Literal["parameter", "channel"], names: dict[str, str]) -> None:
        self.renamed += [Renaming(input=member.label, kind=kind, old=a, new=b) for a, b in names.items()]

    def _fresh(self, member: Member, name: str) -> str:
        while (name := f"{member.label}_{name}") in self._taken:
            pass
        self._taken.add(name)
        return name

    def _scale(self, label: str, factor: float) -> None:
        """Turn one input's POI into `factor` times a new one."""
        labels = [member.label for member in self.members]
        if label not in labels:
            raise UsageError(f"there is no input {label!r}", f"the inputs are {listed(labels)}")
        member = self.members[number := labels.index(label)]
        if len(member.config.needed_pois) > 1:
            raise UsageError(f"{member.origin} has several parameters of interest")
        if (old := "".join(member.config.needed_pois)) not in member.definitions:
            raise UsageError(f"{member.origin} has no parameter of interest")
        poi = POI if old == SIGNAL_YIELD and POI not in member.definitions else old
        self._apply(number, {old: (own := self._fresh(member, old))})
        config = self.members[number].config
        settings = [each for each in config.parameters if each.name != own]
        lower = member.definitions[old].lower / factor
        settings.append(Settings(poi, inits=[1.0], bounds=[(lower if math.isfinite(lower) else None, None)]))
        derived = (config.derived or {}) | {own: f"{factor!r} * `{poi}`"}
        config = replace(config, written_poi=poi, tests_first=False, parameters=settings, derived=derived)
        self.members[number] = self.members[number].with_config(config)

    def _tie_pois(self, rules: JoinRules) -> list[str]:
        """The joint POIs. Each input's takes the first one's name, unless some input has both names.

        If an input has several, nothing tells which belong together, so all keep their names.
        """
        pois = list({poi: None for m in self.members for poi in m.config.pois if poi in m.definitions})
        if not pois or any(len(member.config.pois) > 1 for member in self.members):
            return pois or list(self.members[0].config.pois)
        poi, *others = pois
        apart = {name for pattern in rules.decorrelate for name in matching(pattern, others)}
        for other in others:
            if other in apart or any({poi, other} <= member.definitions.keys() for member in self.members):
                continue
            holders = [n for n, member in enumerate(self.members) if other in member.definitions]
            journal.warn(
                "poi-renamed",
                f"{other!r} of {listed(self.members[n].origin for n in holders)} is taken to be {poi!r}, "
                f"so both must count the signal in one unit (see {option('scale')}); "
                f"{option('decorrelate', other)} keeps them apart",
            )
            for number in holders:
                self._apply(number, {other: poi})
        self._separate_pois = apart
        return [poi]

    def _correlations(self, rules: JoinRules, common: dict[str, Holders]) -> dict[str, float]:
        """The correlation that the rules give each name. A bare `*` means the named systematics."""
        scalars = [name for name, holders in common.items() if not any(d.per_bin for _, d in holders)]
        named = [
            name
            for name in scalars
            if name not in self.pois
            and all(d.constraint and name not in m.private and not d.fixed for m, d in common[name])
        ]
        stated: dict[str, float] = {}
        for flag, pattern, rho in [
            *((option("decorrelate"), pattern, 0.0) for pattern in rules.decorrelate),
            *((option("correlation"), pattern, rho) for pattern, rho in rules.correlations),
        ]:
            found = matching(pattern, scalars)
            if not found and (rho or not matching(pattern, [*common, *self._separate_pois])):
                raise UsageError(
                    f"{pattern!r} matches none of the parameters that the inputs can share "
                    f"({listed(scalars) or 'none'})",
                    f"give two parameters one name with {option('rename')}",
                    flag,
                )
            if pattern == "*":
                found = named if rho else found
            stated |= {name: rho for name in found if name not in self.pois or name in pattern.split(",")}
        return stated

    def _share(self, rules: JoinRules) -> None:
        everywhere: dict[str, Holders] = {}
        for member in self.members:
            for name, definition in member.definitions.items():
                everywhere.setdefault(name, []).append((member, definition))
        common = {name: holders for name, holders in everywhere.items() if len(holders) > 1}
        stated = self._correlations(rules, common)
        chosen = {new for _, new in rules.renames} | set(self.pois)
        # For each input, the names that it keeps to itself, with their share of a common parameter.
        apart: dict[str, dict[str, float]] = {member.label: {} for member in self.members}
        for name, holders in common.items():
            rho = stated.get(name, 1.0 if name in chosen or not _is_private(name, holders) else 0.0)
            rho = 0.0 if any(definition.per_bin for _, definition in holders) else rho
            differ = not all(agree(holders[0][1], definition) for _, definition in holders)
            if rho == 1 and not (differ and name in stated and all(d.is_gaussian for _, d in holders)):
                functions = [m for m, _ in holders if any(isinstance(p, ParametricModel) for p in m.parts)]
                if name == SIGNAL_YIELD and name in self.pois and name not in stated and len(functions) > 1:
                    expected, equal = option("scale", "INPUT=EVENTS"), option("correlation", f"{name}=1")
                    advice = f"give each one's expected number with {expected}, or {equal} if they are equal"
                    raise UsageError("each fit of functions counts signal events of its own", advice)
                require_agreement(name, holders)
                if holders[0][1].formula is None:
                    self._share_fully(name, holders, name in stated or name in chosen)
                    continue
                # A formula is worked out in each input, from whatever that input shares.
                rho = 0.0
            labels = [member.label for member, _ in holders]
            if rho:
                self.shared.append(SharedParameter(name=name, inputs=labels, correlation=rho))
            with in_option("correlation"):
                shares = sharing.shares(name, holders, rho) if rho else [0.0] * len(holders)
            for label, share in zip(labels, shares, strict=True):
                apart[label][name] = share
        for number, member in enumerate(self.members):
            self._set_apart(number, apart[member.label])

    def _set_apart(self, number: int, own_shares: dict[str, float]) -> None:
        member = self.members[number]
        names = {name: self._fresh(member, name) for name in own_shares}
        # If a POI itself is set apart, that of the first input becomes the joint model's.
        self.pois = [names.get(poi, poi) for poi in self.pois]
        self._apply(number, names)
        # Settings of a parameter that this input lacks must not reach another's.
        present, config = {names.get(name, name) for name in member.definitions}, self.members[number].config
        kept = [each for each in config.parameters if {each.name, family_of(each.name)} & present]
        config = replace(config, parameters=kept)
        for name, share in own_shares.items():
            if share:
                own, definition = self._fresh(member, f"{name}_own"), member.definitions[name]
                config = sharing.correlated_in_part(config, name, names[name], own, definition, share)
        self.members[number] = self.members[number].with_config(config)

    def _share_fully(self, name: str, holders: Holders, is_asked: bool) -> None:
        self.shared.append(SharedParameter(name=name, inputs=[m.label for m, _ in holders], correlation=1.0))
        if settings := sharing.common_settings(name, holders):
            self._settings.append(settings)
        if not (is_asked or holders[0][1].constraint or holders[0][1].fixed):
            journal.warn(
                "shared-free",
                f"the free parameter {name!r} is now one for {listed(m.origin for m, _ in holders)}; "
                f"{option('decorrelate', name)} gives each its own",
            )

    def _separate_channels(self) -> None:
        counts = Counter(name for member in self.members for name in member.channels)
        self._taken = set(counts)
        for number, member in enumerate(self.members):
            if names := {name: self._fresh(member, name) for name in member.channels if counts[name] > 1}:
                self._note(member, "channel", names)
                self.members[number] = member.with_channels(names)

    def _merged(self) -> Workspace | JointModel:
        configs = [member.config for member in self.members]
        groups: dict[str, list[str]] = {}
        for group, names in (item for each in configs for item in (each.groups or {}).items()):
            groups[group] = list(dict.fromkeys([*groups.get(group, ()), *names]))
        derived = {name: text for each in configs for name, text in (each.derived or {}).items()}
        settings = [each for config in configs for each in config.parameters]
        presentation = Presentation.merged(each.presentation for each in configs)
        tests_first = {each.tests_first for each in configs if len(each.pois) > 1} == {True}
        config = Config(
            "", [], derived or None, groups or None, presentation, tests_first=tests_first
        ).with_pois(self.pois)
        # Like a parameter's constraint, one that several inputs have is the same measurement.
        constraints = dict.fromkeys(each for config in configs for each in config.constraints or ())
        config = config.updated(*settings, *self._settings).constrained(*constraints)
        spectra = [each.spectrum for each in configs if each.spectrum]
        if spectra and spectra.count(spectra[0]) == len(spectra):
            config = replace(config, spectrum=spectra[0])
        parts: list[Part] = [part for member in self.members for part in member.parts]
        binned = [part for part in parts if isinstance(part, Workspace)]
        channels = [channel for part in binned for channel in part.channels]
        # A file may keep the observations of channels that it no longer has.
        owners = {channel.name: part for part in binned for channel in part.channels}
        data = [each for part in binned for each in part.observations if owners.get(each.name) is part]
        merged = Workspace(channels, data, [Measurement("combination", config)])
        others = [part for part in parts if not isinstance(part, Workspace)]
        return JointModel.of(config, [merged] * bool(binned) + others) if others else merged


def _is_private(name: str, holders: Holders) -> bool:
    """Whether each input keeps its own. One fixed alike in all, such as a mass, is shared, for a scan."""
    typed = all(m.config.settings(name).fixed and agree(holders[0][1], d) for m, d in holders)
    return not typed and any(name in member.private for member, _ in holders)


def joined_grid(specs: dict[str, ModelSpec], join: Callable[[dict[str, ModelSpec]], ModelSpec]) -> SignalGrid:
    """The points that every grid has, matched by name or else by values. `join` joins one point's models."""
    grids = {label: spec for label, spec in specs.items() if isinstance(spec, SignalGrid)}
    first = next(iter(grids.values()))
    models: list[tuple[str, Values, Workspace | InputError]] = []
    for point in first.points:
        twins = {label: twin for label, grid in grids.items() if (twin := _twin(point, grid))}
        if len(twins) < len(grids):
            continue
        try:
            with located(f"point {point.name!r}"):
                model = join(specs | {label: grids[label].workspace(twin) for label, twin in twins.items()})
        except InputError as error:
            models.append((point.name, point.values, error))
            continue
        if not isinstance(model, Workspace):
            raise InputError(
                "a grid of signal points joins only with binned models", f"choose one with {option('point')}"
            )
        models.append((point.name, point.values, model))
    if not models:
        raise InputError(f"{listed(grids)} have no signal point in common, by name or by values")
    if any(len(grid.points) > len(models) for grid in grids.values()):
        journal.warn("points-dropped", f"only the {len(models)} signal points that every grid has are kept")
    sound = next((model for _, _, model in models if isinstance(model, Workspace)), first.background)
    return SignalGrid.of(sound, models)


def _twin(point: GridPoint, grid: SignalGrid) -> GridPoint | None:
    found = [each for each in grid.points if each.name == point.name]
    found = found or [each for each in grid.points if point.values and each.values == point.values]
    return found[0] if len(found) == 1 else None
