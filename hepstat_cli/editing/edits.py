"""A set of edits, applied in one fixed order to a model of any kind. Renaming comes last."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hepstat_cli import journal
from hepstat_cli.editing.bin_factors import as_families
from hepstat_cli.editing.by_region import renamed_in_places, with_drops_apart
from hepstat_cli.editing.parts import Editable, parameter_names, sample_names, sharing_samples
from hepstat_cli.editing.rebin import at_edges, best_cuts, every_nth, rebin
from hepstat_cli.editing.rename import (
    rename_and_correlate,
    rename_channels,
    rename_parameters,
    rename_samples,
    require_distinct,
)
from hepstat_cli.editing.select import Selection, select, select_in_parts, select_systematics, systematics_of
from hepstat_cli.editing.smooth import smooth
from hepstat_cli.editing.variations import prune, symmetrise
from hepstat_cli.editing.yields import scale_luminosity, with_yield_formulas
from hepstat_cli.errors import UsageError, in_option, listed
from hepstat_cli.likelihood.compile import compile_model
from hepstat_cli.likelihood.templates.build import build
from hepstat_cli.likelihood.templates.declare import SampleCache
from hepstat_cli.spec.config import Settings
from hepstat_cli.spec.grid import SignalGrid
from hepstat_cli.spec.joint import JointModel, Part
from hepstat_cli.spec.model import ModelSpec
from hepstat_cli.spec.parametric import ParametricModel
from hepstat_cli.spec.workspace import Workspace
from hepstat_cli.syntax.names import family_of, require_matching

# How many bins to merge, the edges to keep, or a search.
Rebinning = int | list[float] | Literal["auto"]


class ModelEdits(Struct, frozen=True):
    """The edits to make. `formulas` are keyed by a glob of samples, and `binnings` by one of channels."""

    channels: Selection = Selection()
    samples: Selection = Selection()
    systematics: Selection = Selection()
    formulas: Sequence[tuple[str, str]] = ()
    definitions: Sequence[tuple[str, str]] = ()
    declared: Sequence[Settings] = ()
    luminosity: float | None = None
    shrink_errors: bool = False
    binnings: Sequence[tuple[str, Rebinning]] = ()
    least_events: float = 0.0
    smoothed: Sequence[str] = ()
    symmetrised: Sequence[str] = ()
    threshold: float | None = None
    new_channels: Mapping[str, str] = {}
    new_samples: Mapping[str, str] = {}
    new_parameters: Mapping[str, str] = {}

    def apply(self, spec: ModelSpec) -> ModelSpec:
        """The edited model. The caller has refused the edits that its kind cannot take."""
        if isinstance(spec, Workspace):
            return self._on_workspace(spec, {})
        if isinstance(spec, SignalGrid):
            return self._on_grid(spec)
        if isinstance(spec, ParametricModel):
            spec = select(spec, self.channels, self.samples)
        elif isinstance(spec, JointModel) and (self.channels, self.samples) != (Selection(), Selection()):
            spec = select_in_parts(spec, self.channels, self.samples)
            return replace(self, channels=Selection(), samples=Selection()).apply(spec)
        if (selection := self.systematics) != Selection():
            if isinstance(spec, ParametricModel):
                measured = [
                    each.name for each in spec.config.parameters if each.constraint in ("gaussian", "poisson")
                ]
                spec, selection = with_drops_apart(spec, selection, measured)
            spec = _with_systematics_fixed(spec, selection)
        if isinstance(spec, JointModel):
            return self._renamed_in_parts(spec)
        return self._renamed(spec) if isinstance(spec, ParametricModel) else spec

    def _on_grid(self, grid: SignalGrid) -> SignalGrid:
        compiled: SampleCache = {}

        def edit(workspace: Workspace) -> Workspace:
            edited = self._on_workspace(workspace, compiled)
            # The other points would repeat the remarks of the first.
            notes.on_remark = None
            return edited

        with journal.keeping() as notes, sharing_samples():
            edited = grid.edited(edit)
        for caveat in notes.caveats:
            journal.warn(caveat.code, caveat.message)
        return edited

    def _on_workspace(self, workspace: Workspace, compiled: SampleCache) -> Workspace:
        if self.channels != Selection() or self.samples != Selection():
            workspace = select(workspace, self.channels, self.samples)
        if self.systematics != Selection():
            apart = with_drops_apart(workspace, self.systematics, systematics_of(workspace))
            workspace = select_systematics(*apart)
        if self.formulas or self.declared:
            workspace = with_yield_formulas(workspace, self.formulas, self.declared, dict(self.definitions))
        if self.luminosity is not None:
            workspace = scale_luminosity(workspace, self.luminosity, self.shrink_errors)
        # The edits below compute with the yields, so check those here, after any faulty part was dropped.
        if self.binnings or self.smoothed or self.symmetrised or self.threshold is not None:
            build(workspace, compiled)
        if self.binnings:
            workspace = self._rebinned(workspace)
        if self.smoothed:
            workspace = smooth(workspace, self.smoothed)
        if self.symmetrised:
            workspace = symmetrise(workspace, self.symmetrised)
        if self.threshold is not None:
            workspace = prune(workspace, self.threshold)
        return self._renamed(workspace)

    def _rebinned(self, workspace: Workspace) -> Workspace:
        channels = {channel.name: channel for channel in workspace.channels}
        ways = {name: way for at, way in self.binnings for name in require_matching(at, channels, "channel")}
        workspace = as_families(workspace, ways)
        searched = [name for name, way in ways.items() if way == "auto"]
        cuts = best_cuts(workspace, searched, self.least_events) if searched else {}
        with in_option("rebin"):
            for name, way in ways.items():
                if isinstance(way, int):
                    cuts[name] = every_nth(channels[name], way)
                elif isinstance(way, list):
                    cuts[name] = at_edges(channels[name], way)
            return rebin(workspace, cuts)

    def _renamed(self, model: Editable) -> Editable:
        if not (self.new_channels or self.new_samples or self.new_parameters):
            return model
        model, new_parameters = renamed_in_places(model, self.new_parameters)
        self._require_known([model], new_parameters)
        return self._with_names(model, new_parameters)

    def _renamed_in_parts(self, model: JointModel) -> JointModel:
        if not (self.new_channels or self.new_samples or self.new_parameters):
            return model
        self._require_known(model.parts(), self.new_parameters)
        config, names = model.config, self.new_parameters
        edited: list[Part] = [self._with_names(each.with_config(config), names) for each in model.histfactory]
        edited += [self._with_names(each.with_config(config), names) for each in model.parametric]
        require_distinct((channel.name for each in edited for channel in each.channels), "channels")
        return JointModel.of(edited[0].config, edited)

    def _require_known(self, models: Sequence[Part], new_parameters: Mapping[str, str]) -> None:
        parameters = (name for each in models for name in (*each.config.pois, *parameter_names(each)))
        for what, names, known in (
            ("channel", self.new_channels, [channel.name for each in models for channel in each.channels]),
            (
                "sample",
                self.new_samples,
                dict.fromkeys(name for each in models for name in sample_names(each)),
            ),
            ("parameter", new_parameters, dict.fromkeys(parameters)),
        ):
            if unknown := [name for name in names if name not in known]:
                raise UsageError(
                    f"there is no {what} {unknown[0]!r} to rename", f"the model has {listed(known)}"
                )

    def _with_names(self, model: Editable, new_parameters: Mapping[str, str]) -> Editable:
        model = rename_samples(rename_channels(model, self.new_channels), self.new_samples)
        if isinstance(model, Workspace):
            return rename_and_correlate(model, new_parameters)
        return rename_parameters(model, new_parameters)


def _with_systematics_fixed(spec: ModelSpec, selection: Selection) -> ModelSpec:
    """Where modifiers cannot be taken out, a dropped systematic is held at its measured value."""
    likelihood = compile_model(spec)
    names = likelihood.parameters.names
    centre, width = likelihood.constraints.priors(likelihood.observed.aux, len(names))
    constrained = [n for n, name in enumerate(names) if width[n] > 0 and name not in spec.config.pois]
    families = list(dict.fromkeys(family_of(names[number]) for number in constrained))
    gone = selection.with_groups(spec.config, families).dropped(families, "systematic")
    held = [
        Settings(names[number], [float(centre[number])], fixed=True)
        for number in constrained
        if family_of(names[number]) in gone and not likelihood.parameters.fixed[number]
    ]
    return spec.with_config(spec.config.updated(*held))
